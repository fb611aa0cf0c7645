#include <stdio.h>
#include <string.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/choose.h"
#include "cli/commands.h"
#include "export/change.h"
#include "export/conflicts.h"
#include "export/patch.h"
#include "export/review.h"

enum { MOST_REMARKS = 20 };

static const char *type_name(mode_t mode)
{
    if (S_ISDIR(mode)) {
        return "directory";
    }
    if (S_ISLNK(mode)) {
        return "symlink";
    }
    return S_ISREG(mode) ? "file" : "special";
}

static json_t *mode_to_json(mode_t mode)
{
    return mode ? json_sprintf("%06o", mode) : json_null();
}

static json_t *change_to_json(const Stage *stage, const Roots *roots, const Change *change)
{
    AUTO_FREE char *label = change_label(stage, change);
    AUTO_FREE char *bytes = is_utf8(label) ? NULL : hex_of(label, strlen(label));
    bool is_conflict = change_standing(stage, roots, change) == STANDING_CONFLICT;
    mode_t mode = change->new_mode ? change->new_mode : change->old_mode;
    struct stat status;
    bool has_size = S_ISREG(change->new_mode) &&
                    stat_exactly(roots->uppers[change->root], change->path, &status) == 0;

    json_t *object = json_object();
    json_object_set_new(object, "path", json_from_text(label));
    if (bytes) {
        json_object_set_new(object, "path_hex", json_string(bytes));
    }
    json_object_set_new(object, "change", json_string(change_verb(change)));
    json_object_set_new(object, "type", json_string(type_name(mode)));
    json_object_set_new(object, "mode", mode_to_json(change->new_mode));
    json_object_set_new(object, "old_mode", mode_to_json(change->old_mode));
    json_object_set_new(object, "size", has_size ? json_integer(status.st_size) : json_null());
    json_object_set_new(object, "conflict", json_boolean(is_conflict));
    return object;
}

static void print_json(const Stage *stage, const Roots *roots)
{
    for (size_t i = 0; i < stage->change_count; i++) {
        if (!change_is_implied(stage, i)) {
            AUTO_JSON json_t *object = change_to_json(stage, roots, &stage->changes[i]);
            json_print_line(object);
        }
    }
}

/* What a commit or a fetch writes. Anything else there, such as a hook, may make git run a program.
 */
static bool is_routine_git_data(const Change *change)
{
    static const char *const routine[] = {
        "objects/[0-9a-f][0-9a-f]/**",
        "objects/pack/**",
        "refs/**",
        "logs/**",
        "index",
        "*HEAD",
        "*MSG",
        "packed-refs",
    };
    const char *inner = change->root > 0 ? change->path : text_after(change->path, ".git/");
    const char *worktree = inner ? text_after(inner, "worktrees/") : NULL;
    if (worktree && strchr(worktree, '/')) {
        inner = strchr(worktree, '/') + 1;
    }

    for (size_t i = 0; inner && !S_ISLNK(change->new_mode) && i < LENGTH(routine); i++) {
        if (path_matches(routine[i], inner)) {
            return true;
        }
    }
    return false;
}

/* A patch has two modes for a file, 644 and 755. */
static bool has_unshown_mode(const Change *change)
{
    if (!S_ISREG(change->new_mode)) {
        return false;
    }
    if (!S_ISREG(change->old_mode)) {
        return change->new_mode & S_IWOTH;
    }
    mode_t changed = (change->old_mode ^ change->new_mode) & PERMISSION_BITS;
    return changed & ~(mode_t)(changed & S_IXUSR ? 0111 : 0);
}

static char *remark_on(const Stage *stage, const Roots *roots, const Change *change)
{
    AUTO_FREE char *label = change_label(stage, change);
    if (change_standing(stage, roots, change) == STANDING_CONFLICT) {
        return text_format("%s changed on the host since the run began; apply will stop", label);
    }
    if (change_is_git_data(change)) {
        return is_routine_git_data(change)
                   ? NULL
                   : text_format("not in the patch, and may make git run a program: %s %s",
                                 change_verb(change), label);
    }
    if (!patch_carries(change) || has_unshown_mode(change)) {
        mode_t mode = change->new_mode ? change->new_mode : change->old_mode;
        return text_format("not in the patch: %s %s %s (mode %03o)", change_verb(change),
                           type_name(mode), label, mode & PERMISSION_BITS);
    }
    return NULL;
}

/* Whoever reads only the patch must not take it for all that apply would do. */
static void print_remarks(const Stage *stage, const Roots *roots)
{
    size_t remarks = 0;
    size_t in_git = 0;
    for (size_t i = 0; i < stage->change_count; i++) {
        const Change *change = &stage->changes[i];
        if (change_is_implied(stage, i)) {
            continue;
        }
        AUTO_FREE char *remark = remark_on(stage, roots, change);
        in_git += change_is_git_data(change);
        if (remark && remarks++ < MOST_REMARKS) {
            notice("%s", remark);
        }
    }

    if (remarks > MOST_REMARKS) {
        notice("and %zu more like those; --json lists every change", remarks - MOST_REMARKS);
    }
    if (in_git > 0) {
        notice(
            "apply also makes %zu change%s to git's own data, such as commits; --json lists them",
            in_git, text_plural(in_git));
    }
}

int command_diff(Arguments *arguments)
{
    bool wants_stat = false;
    bool wants_json = false;
    const Switch switches[] = {{"--stat", &wants_stat}, {"--json", &wants_json}, {0}};
    AUTO_LIST List words = {0};
    Error error;
    if (arguments_parse(arguments, switches, &words, 1, &error) < 0) {
        return report(&error, EXIT_WRONG_USAGE);
    }
    if (wants_stat && wants_json) {
        notice("--stat and --json cannot be combined");
        return EXIT_WRONG_USAGE;
    }

    AUTO_STATE State state = {0};
    AUTO_STAGE Stage stage = {0};
    AUTO_ROOTS Roots roots = {0};
    SandboxId id;
    if (choose_stage(&state, &words, &id, &error) < 0 ||
        review_load(&state, &id, &stage, &error) < 0 ||
        roots_open_staged(&roots, &state, &stage, &error) < 0) {
        return report(&error, EXIT_FAILURE);
    }
    if (wants_json) {
        print_json(&stage, &roots);
        return EXIT_SUCCESS;
    }

    if (patch_print(&state, &stage, &roots, wants_stat ? PATCH_STAT : PATCH_FULL, &error) < 0) {
        return report(&error, EXIT_FAILURE);
    }
    print_remarks(&stage, &roots);
    return EXIT_SUCCESS;
}
