#include "plan/hide.h"

#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/sorted.h"
#include "base/text.h"
#include "base/tree.h"
#include "base/units.h"
#include "db/memos.h"
#include "plan/patterns.h"
#include "plan/placing.h"
#include "plan/planted.h"

/* Listing a directory larger than this takes longer than reading a memo. */
#define LARGE_DIRECTORY (8 * KIB)

/* In a direct workspace each one is a mount. */
enum { MOST_HIDDEN = 4096 };

typedef struct {
    const Plan *plan;
    const char *top; /* of the current walk */
    List matched;
    List shown;
} Search;

static void search_done(Search *search)
{
    list_done(&search->matched);
    list_done(&search->shown);
}

static int list_default_names(const char *workspace, List *found, Error *error)
{
    AUTO_LIST List names = {0};
    if (list_directory(AT_FDCWD, workspace, &names) < 0) {
        return fail_errno(error, "cannot list the workspace %s", workspace);
    }
    for (size_t i = 0; i < names.count; i++) {
        if (is_hidden_by_default(names.items[i])) {
            list_add(found, names.items[i]);
        }
    }
    return 0;
}

/* A directory's change time moves with every name that comes or goes, once its tick has passed. */
static int recall_default_names(const char *workspace, const State *state, List *found,
                                Error *error)
{
    struct stat status;
    if (stat(workspace, &status) < 0 || (uint64_t)status.st_size < LARGE_DIRECTORY ||
        clock_wall() - nanoseconds_from(status.st_ctim) < 2 * SECOND) {
        return list_default_names(workspace, found, error);
    }

    AUTO_FREE char *name = text_format("hidden:%s", workspace);
    AUTO_FREE char *stamp = text_format("%lx %lx %lld", status.st_dev, status.st_ino,
                                        (long long)nanoseconds_from(status.st_ctim));
    AUTO_FREE char *known = memo_recall(state, name, stamp);
    if (known) {
        *found = list_split(known, '/');
        return 0;
    }
    if (list_default_names(workspace, found, error) < 0) {
        return -1;
    }
    AUTO_FREE char *joined = list_join(found, "/");
    memo_store(state, name, stamp, joined);
    return 0;
}

static bool leads_to_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* A directory named .env is a Python environment. */
static int find_defaults(Search *search, const State *state, Error *error)
{
    const Plan *plan = search->plan;
    AUTO_LIST List names = {0};
    if (recall_default_names(plan->workspace, state, &names, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(plan->workspace, names.items[i]);
        Candidate candidate = {plan->workspace, path, false};
        if (!leads_to_directory(path) && !patterns_cover(&plan->policy->show, &candidate)) {
            list_add(&search->matched, path);
        }
    }
    return 0;
}

/* Returns whether what lies inside needs a look too. */
static bool consider(Search *search, const char *path, mode_t mode)
{
    const Policy *policy = search->plan->policy;
    bool is_directory = S_ISDIR(mode) || (S_ISLNK(mode) && leads_to_directory(path));
    Candidate candidate = {search->plan->workspace, path, is_directory};
    if (!patterns_cover(&policy->hide, &candidate)) {
        return !text_equals(path_name(path), ".git") &&
               patterns_reach_into(&policy->hide, &candidate);
    }
    if (patterns_cover(&policy->show, &candidate)) {
        list_add(&search->shown, path);
        return false;
    }
    list_add(&search->matched, path);
    return patterns_reach_into(&policy->show, &candidate);
}

static TreeStep visit(const TreeEntry *entry, void *context, Error *error)
{
    (void)error;
    Search *search = context;
    AUTO_FREE char *path = path_join(search->top, entry->path);
    if (!consider(search, path, entry->status.st_mode) || !S_ISDIR(entry->status.st_mode)) {
        return TREE_SKIP;
    }
    /* What the caller can neither enter nor chmod, the sandbox cannot either. */
    bool is_closed =
        faccessat(entry->parent, entry->name, X_OK, 0) < 0 && entry->status.st_uid != geteuid();
    return is_closed ? TREE_SKIP : TREE_ENTER;
}

static int walk(Search *search, const char *top, Error *error)
{
    search->top = top;
    if (tree_walk(AT_FDCWD, top, visit, search, error) < 0) {
        return fail_within(error, "cannot look for files to hide in %s", top);
    }
    return 0;
}

/* In .gitignore a slash in front means the top. Taken so here, it would quietly hide nothing. */
static int refuse_if_meant_for_workspace(const Plan *plan, const char *pattern, Error *error)
{
    CLEANUP(globfree) glob_t found = {0};
    AUTO_FREE char *relative = text_format(".%s", pattern);
    if (plan->workspace && glob(relative, GLOB_PERIOD | GLOB_NOSORT, NULL, &found) == 0) {
        return fail(error,
                    "hide %s: a slash in front names a path of the host, and there is none; for "
                    "the workspace's, write %s",
                    pattern, relative);
    }
    return 0;
}

static char *absolute_match(const Plan *plan, const char *match)
{
    return path_absolute(plan->workspace ? plan->workspace : "/", match);
}

/* glob passes by what it may not enter, without a word. */
static int refuse_closed_on_the_way(const Plan *plan, const char *pattern, Error *error)
{
    for (const char *slash = strchr(pattern + 1, '/'); slash && slash[1];
         slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *start = text_copy_part(pattern, (size_t)(slash - pattern));
        CLEANUP(globfree) glob_t found = {0};
        glob(start, GLOB_PERIOD | GLOB_NOSORT, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            AUTO_FREE char *path = absolute_match(plan, found.gl_pathv[i]);
            if (refuse_closed_directory(plan, path, error) < 0) {
                return -1;
            }
        }
    }
    return 0;
}

/* A path may be spelled through links, or lead into .git, and the walk would miss both. */
static int find_by_path(Search *search, const char *pattern, Error *error)
{
    CLEANUP(globfree) glob_t found = {0};
    if (refuse_closed_on_the_way(search->plan, pattern, error) < 0) {
        return -1;
    }
    if (glob(pattern, GLOB_PERIOD | GLOB_NOSORT, NULL, &found) != 0) {
        return pattern[0] == '/' ? refuse_if_meant_for_workspace(search->plan, pattern, error) : 0;
    }

    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *name = path_name(found.gl_pathv[i]);
        if (text_equals(name, ".") || text_equals(name, "..")) {
            continue;
        }
        AUTO_FREE char *path = absolute_match(search->plan, found.gl_pathv[i]);
        AUTO_FREE char *real = realpath(path, NULL);
        bool is_directory = leads_to_directory(path);
        if (consider(search, path, is_directory ? S_IFDIR : S_IFREG) && is_directory && real &&
            text_equals(real, path) && walk(search, path, error) < 0) {
            return -1;
        }
    }
    return 0;
}

static int find_if_path(Search *search, const char *pattern, Error *error)
{
    bool is_on_host = pattern[0] == '/';
    if (strstr(pattern, "**")) {
        return is_on_host
                   ? fail(error, "hide %s: ** works only in patterns that start in the workspace",
                          pattern)
                   : 0;
    }
    bool is_path = is_on_host || (search->plan->workspace && pattern_is_anchored(pattern));
    return is_path ? find_by_path(search, pattern, error) : 0;
}

static int find_all(Search *search, const State *state, Error *error)
{
    const Plan *plan = search->plan;
    bool has_relative = false;
    for (size_t i = 0; i < plan->policy->hide.count; i++) {
        const char *pattern = plan->policy->hide.items[i];
        has_relative = has_relative || pattern[0] != '/';
        if (find_if_path(search, pattern, error) < 0) {
            return -1;
        }
    }
    if (!plan->workspace) {
        return 0;
    }
    if (has_relative && walk(search, plan->workspace, error) < 0) {
        return -1;
    }
    return find_defaults(search, state, error);
}

/* A link in the workspace must not take /dev/null, or all of /usr, away. */
static bool is_too_common(const Plan *plan, const char *path, const char *real)
{
    const Mount *outer = layout_find(&plan->layout, real);
    if (!outer || !plan->workspace || !path_below(path, plan->workspace)) {
        return false;
    }
    return outer->kind == MOUNT_DEVICE ||
           (outer->kind == MOUNT_SYSTEM && text_equals(real, outer->path));
}

/* Hiding a link would hide nothing, so what it leads to is hidden. */
static int conceal_match(Plan *plan, const char *path, Error *error)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real) {
        return refuse_closed_directory(plan, path, error);
    }
    if (is_reserved(real) || is_too_common(plan, path, real)) {
        return 0;
    }
    if (plan->hidden.count >= MOST_HIDDEN) {
        return fail(error, "more than %d paths would be hidden; hide their directories instead",
                    MOST_HIDDEN);
    }

    /* Without the links, the next run would see no reason to hide what they led to. */
    bool is_in_sight = mount_is_from_host(layout_find(&plan->layout, real));
    if (!text_equals(real, path) && is_in_sight && pin_links(plan, path, error) < 0) {
        return -1;
    }
    if (conceal(plan, real, error) < 0) {
        error_advise(error, "make an exception with --show");
        return -1;
    }
    return 0;
}

/* A path that is hidden later may hold earlier ones, whose whiteouts could then not be made. */
static void drop_inner_whiteouts(Mount *mount)
{
    list_sort_paths(&mount->removed);
    List outermost = {0};
    for (size_t i = 0; i < mount->removed.count; i++) {
        const char *path = mount->removed.items[i];
        if (outermost.count == 0 || !path_below(path, outermost.items[outermost.count - 1])) {
            list_add(&outermost, path);
        }
    }
    list_done(&mount->removed);
    mount->removed = outermost;
}

/* In a worktree or a submodule .git is only a pointer, and whoever hides it means the history. */
static int conceal_git_data(Plan *plan, Error *error)
{
    if (!plan->git.common) {
        return 0;
    }
    AUTO_FREE char *pointer = path_join(plan->workspace, ".git");
    AUTO_FREE char *common = text_copy(plan->git.common);
    return is_concealed(plan, pointer) ? conceal(plan, common, error) : 0;
}

/* A name is held in place only by mounts in the namespace of whoever renames it. */
static void warn_of_loose_masks(Plan *plan)
{
    for (size_t i = 0; plan->policy->nested && i < plan->hidden.count; i++) {
        if (lies_in_writable_grant(plan, plan->hidden.items[i])) {
            list_adopt(&plan->warnings,
                       text_format("with nested: true the sandbox can rename or delete %s, though "
                                   "not read it; a staged workspace prevents that",
                                   plan->hidden.items[i]));
            return;
        }
    }
}

/* A named sandbox can run for days, and the host may make such a file meanwhile. */
static void hide_ahead(Plan *plan)
{
    static const char usual[] =
        ".env .env.local .env.development .env.development.local .env.test "
        ".env.test.local .env.staging .env.production .env.production.local";
    AUTO_LIST List names = list_split(usual, ' ');
    for (size_t i = 0; i < plan->policy->hide.count; i++) {
        const char *pattern = plan->policy->hide.items[i];
        AUTO_FREE char *path = path_absolute("/", pattern);
        if (pattern[0] != '/' && !strpbrk(path + 1, "/*?[\\") && !list_contains(&names, path + 1)) {
            list_add(&names, path + 1);
        }
    }

    Mount *workspace = layout_find(&plan->layout, plan->workspace);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(plan->workspace, names.items[i]);
        struct stat status;
        if (lstat(path, &status) < 0 && errno == ENOENT &&
            !patterns_cover(&plan->policy->show, &(Candidate){plan->workspace, path, true})) {
            list_add(&workspace->removed, names.items[i]);
        }
    }
}

int plan_hiding(Plan *plan, const State *state, Error *error)
{
    CLEANUP(search_done) Search search = {.plan = plan};
    if (find_all(&search, state, error) < 0) {
        return -1;
    }

    list_sort_paths(&search.matched);
    list_sort(&search.shown);
    for (size_t i = 0; i < search.matched.count; i++) {
        const char *path = search.matched.items[i];
        if (!sorted_holds_any(path, &search.shown) && conceal_match(plan, path, error) < 0) {
            return -1;
        }
    }
    if (conceal_git_data(plan, error) < 0) {
        return -1;
    }
    if (plan->is_named && plan->roots.count > 0) {
        hide_ahead(plan);
    }
    for (size_t i = 0; i < plan->layout.count; i++) {
        drop_inner_whiteouts(&plan->layout.mounts[i]);
    }
    warn_of_loose_masks(plan);
    return 0;
}
