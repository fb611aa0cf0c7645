#include "export/scan.h"

#include <string.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "export/change.h"
#include "export/overtaken.h"
#include "git/index.h"

enum { MOST_NOTES = 5 };

typedef struct {
    Stage *stage;
    const Roots *roots;
    const ScanOptions *options;
    size_t root;
    size_t left_out;
    char *opaque; /* the outermost opaque directory that the walk is in, or has just left */
} Scan;

static int host_root(const Scan *scan)
{
    return scan->roots->hosts[scan->root];
}

static char *absolute(const Scan *scan, const char *path)
{
    return path_join(scan->stage->roots.items[scan->root], path);
}

static bool is_hidden(const Scan *scan, const char *path)
{
    AUTO_FREE char *whole = absolute(scan, path);
    return path_is_within(whole, &scan->stage->hidden);
}

static bool holds_hidden(const Scan *scan, const char *path)
{
    AUTO_FREE char *whole = absolute(scan, path);
    return path_holds_any(whole, &scan->stage->hidden);
}

static void note(Scan *scan, const char *path, const char *reason)
{
    if (scan->left_out++ < MOST_NOTES) {
        list_adopt(scan->options->notes, text_format("%s is not kept: %s", path, reason));
    }
}

/* `host` has a mode of 0 if nothing is there. */
static Change describe(const Scan *scan, const char *path, const struct stat *host, mode_t new_mode)
{
    /* A directory's time moves with its entries, which are judged one by one. */
    bool is_own_time = !S_ISDIR(host->st_mode) || S_ISDIR(new_mode);
    return (Change){
        .root = scan->root,
        .path = (char *)path,
        .new_mode = carried_mode(new_mode),
        .old_mode = host->st_mode,
        .old_inode = host->st_ino,
        .old_size = host->st_size,
        .old_modified = nanoseconds_from(host->st_mtim),
        .old_changed = nanoseconds_from(host->st_ctim),
        .overtaken = is_own_time && is_changed_since_start(scan->stage, host),
    };
}

static void record(const Scan *scan, Change change)
{
    change.path = text_copy(change.path);
    APPEND(scan->stage->changes, scan->stage->change_count, change);
}

typedef struct {
    const Scan *scan;
    const char *top;
} Deletion;

/* The sandbox never saw hidden files, so it cannot have meant to delete them. */
static TreeStep delete_entry(const TreeEntry *entry, void *context, Error *error)
{
    (void)error;
    const Deletion *deletion = context;
    AUTO_FREE char *path = path_join(deletion->top, entry->path);
    if (is_hidden(deletion->scan, path)) {
        return TREE_SKIP;
    }
    if (!holds_hidden(deletion->scan, path)) {
        record(deletion->scan, describe(deletion->scan, path, &entry->status, 0));
    }
    return TREE_ENTER;
}

static int delete_contents(const Scan *scan, const char *path, const struct stat *host,
                           Error *error)
{
    Deletion deletion = {scan, path};
    if (!S_ISDIR(host->st_mode)) {
        return 0;
    }
    return tree_walk(host_root(scan), path, delete_entry, &deletion, error);
}

static int delete_tree(const Scan *scan, const char *path, const struct stat *host, Error *error)
{
    if (host->st_mode == 0 || is_hidden(scan, path)) {
        return 0;
    }
    if (!holds_hidden(scan, path)) {
        record(scan, describe(scan, path, host, 0));
    }
    return delete_contents(scan, path, host, error);
}

static int examine_host(const Scan *scan, const char *path, struct stat *host, Error *error)
{
    if (stat_exactly(host_root(scan), path, host) == 0) {
        return 0;
    }
    *host = (struct stat){0};
    return means_absent(errno) ? 0 : fail_errno(error, "cannot examine %.200s", path);
}

static int delete_missing(const Scan *scan, const char *directory, Error *error)
{
    AUTO_LIST List names = {0};
    if (list_directory(host_root(scan), directory, &names) < 0) {
        return fail_errno(error, "cannot list %s", directory);
    }

    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(directory, names.items[i]);
        struct stat status;
        if (stat_exactly(scan->roots->uppers[scan->root], path, &status) == 0) {
            continue;
        }
        if (examine_host(scan, path, &status, error) < 0 ||
            delete_tree(scan, path, &status, error) < 0) {
            return -1;
        }
    }
    return 0;
}

static bool is_opaque(Scan *scan, const TreeEntry *entry)
{
    if (scan->opaque && path_below(entry->path, scan->opaque)) {
        return true;
    }
    char value = 0;
    AUTO_FREE char *path = path_join(fd_path(entry->parent).text, entry->name);
    if (lgetxattr(path, "user.overlay.opaque", &value, 1) != 1 || value != 'y') {
        return false;
    }
    text_replace(&scan->opaque, entry->path);
    return true;
}

static char *index_digest_of(int root, const char *path)
{
    AUTO_CLOSE int file = open_regular(root, path);
    return file < 0 ? NULL : git_index_digest(file);
}

/* Even `git status` rewrites the index. Returns false if that is all that happened to it. */
static bool compare_index(const Scan *scan, Change *change)
{
    if (!text_equals(path_name(change->path), "index") || !change_is_git_data(change)) {
        return true;
    }

    AUTO_FREE char *path = absolute(scan, change->path);
    const ScanOptions *options = scan->options;
    bool is_held = options->index >= 0 && text_equals(path, options->index_path);
    AUTO_FREE char *before =
        is_held ? git_index_digest(options->index) : index_digest_of(host_root(scan), change->path);
    AUTO_FREE char *after = index_digest_of(scan->roots->uppers[scan->root], change->path);
    if (before && after && text_equals(before, after)) {
        return false;
    }

    /* Of a submodule's index that the host wrote meanwhile, the first state is not known. */
    if (is_held || !change->overtaken) {
        change->index_digest = take_text(&before);
    }
    return true;
}

static int compare_entry(Scan *scan, const TreeEntry *entry, const struct stat *host, Error *error)
{
    Change change = describe(scan, entry->path, host, entry->status.st_mode);
    if (change_only_keeps_mode(&change) && !(change.new_mode & S_IWUSR)) {
        change.overtaken = false;
        record(scan, change);
    } else if (!change_is_on_host(scan->roots, &change, host) && compare_index(scan, &change)) {
        record(scan, change);
    }

    if (!S_ISDIR(change.new_mode)) {
        return delete_contents(scan, entry->path, host, error);
    }
    bool replaces_all = is_opaque(scan, entry) && S_ISDIR(host->st_mode);
    return replaces_all ? delete_missing(scan, entry->path, error) : 0;
}

/* The mode that was recorded is the one that counts, so the copy may be made readable. */
static int lend_access(const TreeEntry *entry, Error *error)
{
    mode_t mode = entry->status.st_mode;
    mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((mode & needed) != needed && change_mode(entry->parent, entry->name, mode | needed) < 0) {
        return fail_errno(error, "cannot read the staged %s", entry->path);
    }
    return 0;
}

static TreeStep scan_entry(const TreeEntry *entry, void *context, Error *error)
{
    Scan *scan = context;
    mode_t mode = entry->status.st_mode;
    bool is_ordinary = S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
    struct stat host;
    if (examine_host(scan, entry->path, &host, error) < 0) {
        return TREE_FAIL;
    }

    bool covers_hidden = !S_ISDIR(mode) && is_ordinary && holds_hidden(scan, entry->path);
    if (is_hidden(scan, entry->path) || covers_hidden) {
        if (is_ordinary) {
            note(scan, entry->path, "it would replace what is hidden (see --show)");
        }
        return TREE_SKIP;
    }
    if (!is_ordinary) {
        if (S_ISFIFO(mode)) {
            note(scan, entry->path, "only files, directories and links are");
        }
        return delete_tree(scan, entry->path, &host, error) < 0 ? TREE_FAIL : TREE_SKIP;
    }
    if (lend_access(entry, error) < 0 || compare_entry(scan, entry, &host, error) < 0) {
        return TREE_FAIL;
    }
    return TREE_ENTER;
}

/* Goes backwards, so that it is settled what a directory holds when its own turn comes. */
static void drop_idle_directories(Stage *stage)
{
    Change *end = stage->changes + stage->change_count;
    Change *kept = end;
    for (size_t i = stage->change_count; i > 0; i--) {
        Change change = stage->changes[i - 1];
        bool holds_change =
            kept < end && kept->root == change.root && path_below(kept->path, change.path);
        if (change_only_keeps_mode(&change) && !holds_change) {
            free(change.path);
        } else {
            *--kept = change;
        }
    }
    stage->change_count = (size_t)(end - kept);
    memmove(stage->changes, kept, stage->change_count * sizeof *kept);
}

int scan_changes(Stage *stage, const Roots *roots, const ScanOptions *options, Error *error)
{
    for (size_t root = 0; root < roots->count; root++) {
        Scan scan = {.stage = stage, .roots = roots, .options = options, .root = root};
        if (faccessat(roots->uppers[root], ".", R_OK | X_OK, 0) < 0) {
            chmod(fd_path(roots->uppers[root]).text, S_IRWXU);
        }
        int result = tree_walk(roots->uppers[root], "", scan_entry, &scan, error);
        free(scan.opaque);
        if (result < 0) {
            stage_drop_changes(stage);
            return fail_within(error, "cannot list the changes");
        }
        if (scan.left_out > MOST_NOTES) {
            list_adopt(options->notes, text_format("nor are %zu more", scan.left_out - MOST_NOTES));
        }
    }

    if (stage->change_count > 0) {
        stage_sort_changes(stage);
        drop_idle_directories(stage);
        overtaken_find_indirect(stage, roots);
    }
    return 0;
}
