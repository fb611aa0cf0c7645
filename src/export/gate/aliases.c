#include "export/gate/aliases.h"

#include <dirent.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "export/change.h"
#include "export/gate/runs_later.h"
#include "export/gate/triggers.h"
#include "export/gate/view.h"
#include "git/commands.h"
#include "git/index.h"

/* A directory of hooks or settings with more entries is not searched for links. */
enum { MOST_ENTRIES = 1000 };

static void add_end(const View *host, const char *path, bool only_if_linked, List *aliases)
{
    AUTO_FREE char *end = view_resolve(host, path);
    if (end && *end && !(only_if_linked && text_equals(end, path))) {
        list_add(aliases, end);
    }
    if (!end || !text_equals(end, path)) {
        view_list_turns(host, path, aliases);
    }
}

static void add_links_within(const View *host, const char *directory, List *aliases)
{
    AUTO_LIST List names = {0};
    list_directory(host->roots->hosts[0], directory, &names);
    for (size_t i = 0; i < names.count && i < MOST_ENTRIES; i++) {
        AUTO_FREE char *path = path_join(directory, names.items[i]);
        add_end(host, path, true, aliases);
    }
}

/* The path below the workspace, by whichever name that was reached; or NULL. The caller frees it.
 */
static char *in_workspace(const View *host, const char *absolute)
{
    const char *workspace = host->stage->roots.items[0];
    const char *below = path_below(absolute, workspace);
    if (below || text_equals(absolute, "/")) {
        return text_copy_optional(below);
    }

    AUTO_FREE char *real = realpath(absolute, NULL);
    if (real) {
        return text_copy_optional(path_below(real, workspace));
    }
    AUTO_FREE char *parent = path_parent(absolute);
    AUTO_FREE char *start = in_workspace(host, parent);
    return start ? path_join(start, path_name(absolute)) : NULL;
}

static void add_place(const View *host, const char *absolute, List *aliases)
{
    AUTO_FREE char *path = in_workspace(host, absolute);
    if (path && *path) {
        list_add(aliases, path);
        add_end(host, path, true, aliases);
        add_links_within(host, path, aliases);
    }
}

static void add_link(const View *host, const char *link, List *aliases)
{
    AUTO_LIST List ways = runs_later_ways_through(host, link);
    for (size_t i = 0; i < ways.count; i++) {
        add_end(host, ways.items[i], true, aliases);
        add_links_within(host, ways.items[i], aliases);
    }
}

static void add_links_at_top(const View *host, const char *top, List *aliases)
{
    int directory = open_exactly(host->roots->hosts[0], top, O_RDONLY | O_DIRECTORY);
    DIR *stream = directory < 0 ? NULL : fdopendir(directory);
    if (!stream) {
        close_fd(&directory);
        return;
    }
    for (const struct dirent *entry = readdir(stream); entry; entry = readdir(stream)) {
        if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) {
            AUTO_FREE char *path = path_join(top, entry->d_name);
            add_link(host, path, aliases);
        }
    }
    closedir(stream);
}

typedef struct {
    const View *host;
    const char *top;
    List *aliases;
} Tracking;

static bool add_tracked_link(const GitIndexEntry *entry, void *context)
{
    const Tracking *tracking = context;
    AUTO_FREE char *whole = S_ISLNK(entry->mode) ? path_join(tracking->top, entry->path) : NULL;
    const char *path = whole ? path_below(whole, tracking->host->stage->roots.items[0]) : NULL;
    if (path) {
        add_link(tracking->host, path, tracking->aliases);
    }
    return true;
}

static void add_hook_links(const View *host, const GitRepository *repository, List *aliases)
{
    AUTO_FREE char *hooks = path_join(repository->common, "hooks");
    AUTO_LIST List names = {0};
    list_directory(AT_FDCWD, hooks, &names);
    add_place(host, hooks, aliases);
    for (size_t i = 0; i < names.count && i < MOST_ENTRIES; i++) {
        AUTO_FREE char *hook = path_join(hooks, names.items[i]);
        if (!text_ends_with(hook, ".sample")) {
            add_place(host, hook, aliases);
        }
    }
}

/* `top` is absolute, and may lie above the workspace. Without a repository the user's settings
 * count. */
static void add_repository(const View *host, const char *top, List *aliases)
{
    CLEANUP(git_repository_done) GitRepository repository = {0};
    Error ignored;
    git_repository_find(&repository, top, &ignored);

    AUTO_LIST List places = {0};
    git_commands_list(&repository, top, &places);
    for (size_t i = 0; i < places.count; i++) {
        add_place(host, places.items[i], aliases);
    }
    if (repository.common) {
        add_hook_links(host, &repository, aliases);
    }

    AUTO_CLOSE int index = git_repository_open_index(&repository);
    if (index >= 0) {
        git_index_read(index, git_repository_hash_size(&repository), add_tracked_link,
                       &(Tracking){host, top, aliases});
    }
}

static void add_if_repository(const View *host, const char *directory, List *aliases)
{
    AUTO_FREE char *git = path_join(directory, ".git");
    if (view_has(host, git)) {
        AUTO_FREE char *top = path_join(host->stage->roots.items[0], directory);
        add_repository(host, top, aliases);
        add_links_at_top(host, directory, aliases);
    }
}

/* The changes are in path order, so each directory on the way to one is looked at once. */
static void add_inner_repositories(const View *host, List *aliases)
{
    const char *last = "";
    for (size_t i = 0; i < host->stage->change_count; i++) {
        const Change *change = &host->stage->changes[i];
        if (change->course != COURSE_GOES || change_is_git_data(change)) {
            continue;
        }
        const char *path = change->path;
        for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
            size_t length = (size_t)(slash - path);
            if (strncmp(last, path, length + 1) != 0) {
                AUTO_FREE char *directory = text_copy_part(path, length);
                add_if_repository(host, directory, aliases);
            }
        }
        last = path;
    }
}

/* It finds what git does not track, such as a link in .vscode. */
static void add_linked_trigger(const View *host, const char *part, List *aliases)
{
    if (part[0] != '/' || !text_ends_with(part, "/")) {
        return;
    }
    AUTO_FREE char *path = text_copy_part(part + 1, strlen(part) - 2);
    AUTO_FREE char *first = text_copy_part(path, strcspn(path, "/"));
    if (view_has(host, first)) {
        add_end(host, path, true, aliases);
        add_links_within(host, path, aliases);
    }
}

List aliases_find(const Stage *stage, const Roots *roots)
{
    View host = {stage, roots, 0, false};
    List aliases = {0};
    for (size_t i = 0; i < stage->guarded.count; i++) {
        struct stat status;
        if (stat(stage->guarded.items[i], &status) < 0 || !S_ISDIR(status.st_mode)) {
            add_place(&host, stage->guarded.items[i], &aliases);
        }
    }

    AUTO_FREE char *top = git_top_above(stage->roots.items[0]);
    add_repository(&host, top ? top : stage->roots.items[0], &aliases);
    add_inner_repositories(&host, &aliases);
    add_links_at_top(&host, "", &aliases);
    for (size_t i = 0; i < TRIGGER_COUNT; i++) {
        for (const char *const *part = TRIGGERS[i].parts; *part; part++) {
            add_linked_trigger(&host, *part, &aliases);
        }
    }
    return aliases;
}
