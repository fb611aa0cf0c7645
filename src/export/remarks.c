#include "export/remarks.h"

#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "export/change.h"
#include "export/conflicts.h"
#include "export/patch.h"

#define LARGEST_PACKED_REFS (256 * MIB)

enum { MOST_OF_A_KIND = 20 };

/* Returns a line about the change, or NULL. */
typedef char *Remark(const Stage *stage, const Roots *roots, const Change *change);

static const char *const OBJECTS[] = {"**/objects/[0-9a-f][0-9a-f]/*", "**/objects/pack/*-*.*",
                                      NULL};

static bool matches_any(const char *const *patterns, const char *path)
{
    for (; *patterns; patterns++) {
        if (path_matches(*patterns, path)) {
            return true;
        }
    }
    return false;
}

/* NULL for a name such as git~1, which git takes for its own and other programs do not. */
static const char *path_in_git(const Change *change)
{
    if (change->root > 0) {
        return change->path;
    }
    for (const char *rest = change->path; rest; rest = strchr(rest + 1, '/')) {
        const char *below = path_below(rest + (*rest == '/'), ".git");
        if (below) {
            return below;
        }
    }
    return NULL;
}

/*
 * What a commit, a fetch or `git init` writes. A submodule's directory can have any name, such as
 * "refs", so the names that steer git count wherever they stand.
 */
static bool is_routine_git_data(const Change *change)
{
    static const char *const steering[] = {
        "**/hooks/**", "**/config", "**/config.worktree", "**/commondir", "**/.git", NULL,
    };
    static const char *const routine[] = {
        "**/objects/pack/multi-pack-index",
        "**/objects/info/packs",
        "**/objects/info/commit-graph",
        "**/objects/info/commit-graphs/*",
        "**/refs/**",
        "**/logs/**",
        "**/index",
        "**/*HEAD",
        "**/*MSG",
        "**/AUTO_MERGE",
        "**/packed-refs",
        "**/description",
        "**/info/exclude",
        NULL,
    };

    const char *path = path_in_git(change);
    if (!path || S_ISLNK(change->new_mode)) {
        return false;
    }
    bool steers = !*path || matches_any(steering, path);
    if (change->new_mode == 0 || S_ISDIR(change->new_mode)) {
        return change->old_mode == 0 || S_ISDIR(change->old_mode) ||
               (!steers && !text_equals(path, "HEAD"));
    }
    /* An object's name is the hash of its contents, so git never changes one. */
    if (change->old_mode != 0 && matches_any(OBJECTS, path)) {
        return false;
    }
    return path_matches("**/hooks/*.sample", path) ||
           (!steers && (matches_any(OBJECTS, path) || matches_any(routine, path)));
}

static char *remark_on_git(const Stage *stage, const Roots *roots, const Change *change)
{
    (void)roots;
    if (!change_is_git_data(change) || is_routine_git_data(change)) {
        return NULL;
    }
    AUTO_FREE char *label = change_label(stage, change);
    const char *path = path_in_git(change);
    return text_format("%s %s, which may %s (no patch shows it)", change_verb(change), label,
                       path && !matches_any(OBJECTS, path) ? "make git run a program"
                                                           : "change what you check out or run");
}

static char *remark_on_conflict(const Stage *stage, const Roots *roots, const Change *change)
{
    if (change_standing(stage, roots, change) != STANDING_CONFLICT) {
        return NULL;
    }
    AUTO_FREE char *label = change_label(stage, change);
    return text_format("%s changed on the host since the run began; apply will stop", label);
}

/* A patch has two modes for a file, 644 and 755, and none for a directory. */
static bool has_unshown_mode(const Change *change)
{
    if (!S_ISREG(change->old_mode) || !S_ISREG(change->new_mode)) {
        return change_opens_to_all(change);
    }
    mode_t changed = (change->old_mode ^ change->new_mode) & PERMISSION_BITS;
    return changed & ~(mode_t)(changed & S_IXUSR ? 0111 : 0);
}

static char *remark_on_omission(const Stage *stage, const Roots *roots, const Change *change)
{
    bool is_git_data = change_is_git_data(change);
    if (is_git_data ? !change_opens_to_all(change)
                    : patch_carries(roots, change) && !has_unshown_mode(change)) {
        return NULL;
    }
    AUTO_FREE char *label = change_label(stage, change);
    mode_t mode = change->new_mode ? change->new_mode : change->old_mode;
    return text_format("not in the patch: %s %s %s (mode %03o)", change_verb(change),
                       change_type(change), label, mode & ALLPERMS);
}

static bool is_plain_directory(const Change *change)
{
    return S_ISDIR(change->new_mode ? change->new_mode : change->old_mode) &&
           !change_opens_to_all(change);
}

static bool always(const Change *change)
{
    (void)change;
    return true;
}

/*
 * Only the minor ones are cut short, and none if `is_minor` is NULL. Otherwise decoys could push
 * the one that matters out of sight.
 */
static void add_kind(const Stage *stage, const Roots *roots, Remark *remark,
                     bool (*is_minor)(const Change *change), List *lines)
{
    size_t minor = 0;
    for (size_t i = 0; i < stage->change_count; i++) {
        const Change *change = &stage->changes[i];
        AUTO_FREE char *line =
            change_is_worth_listing(stage, roots, i) ? remark(stage, roots, change) : NULL;
        if (line && (!is_minor || !is_minor(change) || minor++ < MOST_OF_A_KIND)) {
            list_add(lines, line);
        }
    }
    if (minor > MOST_OF_A_KIND) {
        list_adopt(lines, text_format("and %zu more like those", minor - MOST_OF_A_KIND));
    }
}

/* The lines of packed-refs are "HASH NAME", among others that have no space or start with "#". */
static List read_packed_names(int root, const char *path)
{
    AUTO_CLOSE int file = open_regular(root, path);
    AUTO_BUFFER Buffer text = {0};
    if (file >= 0) {
        read_all(file, LARGEST_PACKED_REFS, &text);
    }

    List names = {0};
    AUTO_LIST List lines = list_split(buffer_text(&text), '\n');
    for (size_t i = 0; i < lines.count; i++) {
        const char *space = strchr(lines.items[i], ' ');
        if (space && lines.items[i][0] != '#') {
            list_add(&names, space + 1);
        }
    }
    list_sort(&names);
    return names;
}

static size_t count_lost_names(const Roots *roots, const Change *change)
{
    AUTO_LIST List before = read_packed_names(roots->hosts[change->root], change->path);
    AUTO_LIST List after = read_packed_names(roots->uppers[change->root], change->path);
    size_t count = 0;
    for (size_t i = 0; i < before.count; i++) {
        count += !list_search(&after, before.items[i]);
    }
    return count;
}

static size_t count_deleted_history(const Roots *roots, const Change *change)
{
    const char *path = S_ISREG(change->old_mode) ? path_in_git(change) : NULL;
    if (!path) {
        return 0;
    }
    if (text_equals(path_name(path), "packed-refs")) {
        return count_lost_names(roots, change);
    }
    bool is_reference = path_matches("**/refs/**", path) && !path_matches("**/logs/refs/**", path);
    return !S_ISREG(change->new_mode) && (is_reference || matches_any(OBJECTS, path));
}

void remarks_on_git(const Stage *stage, const Roots *roots, List *lines)
{
    add_kind(stage, roots, remark_on_git, NULL, lines);

    size_t deleted = 0;
    for (size_t i = 0; i < stage->change_count; i++) {
        deleted += count_deleted_history(roots, &stage->changes[i]);
    }
    if (deleted > 0) {
        list_adopt(lines, text_format("deleted %zu of git's objects and references, as git gc and "
                                      "git branch -d do; no patch shows whether history is lost",
                                      deleted));
    }
}

void remarks_on_patch(const Stage *stage, const Roots *roots, List *lines)
{
    remarks_on_git(stage, roots, lines);
    add_kind(stage, roots, remark_on_conflict, always, lines);
    add_kind(stage, roots, remark_on_omission, is_plain_directory, lines);

    size_t in_git = 0;
    for (size_t i = 0; i < stage->change_count; i++) {
        in_git += change_is_git_data(&stage->changes[i]) && !change_is_implied(stage, i);
    }
    if (in_git > 0) {
        list_adopt(lines, text_format("apply also makes %zu change%s to git's own data, such as "
                                      "commits; --json lists them",
                                      in_git, text_plural(in_git)));
    }
}
