#include "export/remarks.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "export/change.h"
#include "export/conflicts.h"
#include "export/patch.h"

enum { MOST_OF_A_KIND = 20 };

/* Returns a line about the change, or NULL. */
typedef char *Remark(const Stage *stage, const Roots *roots, const Change *change);

static bool matches_any(const char *const *patterns, const char *path)
{
    for (; *patterns; patterns++) {
        if (path_matches(*patterns, path)) {
            return true;
        }
    }
    return false;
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
        "**/objects/[0-9a-f][0-9a-f]/*",
        "**/objects/pack/*",
        "**/objects/info/packs",
        "**/objects/info/commit-graph",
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

    if (change->new_mode == 0 || S_ISDIR(change->new_mode)) {
        return !S_ISREG(change->old_mode) || !matches_any(steering, change->path);
    }
    if (S_ISLNK(change->new_mode)) {
        return false;
    }
    return path_matches("**/hooks/*.sample", change->path) ||
           (!matches_any(steering, change->path) && matches_any(routine, change->path));
}

static char *remark_on_git(const Stage *stage, const Roots *roots, const Change *change)
{
    (void)roots;
    if (!change_is_git_data(change) || is_routine_git_data(change)) {
        return NULL;
    }
    AUTO_FREE char *label = change_label(stage, change);
    return text_format("%s %s, which may make git run a program (no patch shows it)",
                       change_verb(change), label);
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

static void add_kind(const Stage *stage, const Roots *roots, Remark *remark, List *lines)
{
    size_t count = 0;
    for (size_t i = 0; i < stage->change_count; i++) {
        if (!change_is_worth_listing(stage, roots, i)) {
            continue;
        }
        AUTO_FREE char *line = remark(stage, roots, &stage->changes[i]);
        if (line && count++ < MOST_OF_A_KIND) {
            list_add(lines, line);
        }
    }
    if (count > MOST_OF_A_KIND) {
        list_adopt(lines, text_format("and %zu more like those", count - MOST_OF_A_KIND));
    }
}

void remarks_on_git(const Stage *stage, const Roots *roots, List *lines)
{
    add_kind(stage, roots, remark_on_git, lines);
}

void remarks_on_patch(const Stage *stage, const Roots *roots, List *lines)
{
    remarks_on_git(stage, roots, lines);
    add_kind(stage, roots, remark_on_conflict, lines);
    add_kind(stage, roots, remark_on_omission, lines);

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
