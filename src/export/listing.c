#include "export/listing.h"

#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/sorted.h"
#include "base/text.h"
#include "base/tree.h"
#include "export/change.h"
#include "export/overtaken.h"
#include "git/index.h"
#include "layers/pile.h"

enum { MOST_NOTES = 5 };

typedef struct {
    Stage *stage;
    const Roots *roots;
    const ListingOptions *options;
    size_t root;
    size_t left_out;
    char *opaque; /* the outermost opaque directory that the walk is in, or has just left */
} Listing;

static int host_root(const Listing *listing)
{
    return listing->roots->hosts[listing->root];
}

static char *absolute(const Listing *listing, const char *path)
{
    return path_join(listing->stage->roots.items[listing->root], path);
}

static bool is_hidden(const Listing *listing, const char *path)
{
    AUTO_FREE char *whole = absolute(listing, path);
    return path_is_within(whole, &listing->stage->hidden);
}

static bool holds_hidden(const Listing *listing, const char *path)
{
    AUTO_FREE char *whole = absolute(listing, path);
    return sorted_holds_any(whole, &listing->stage->hidden);
}

static void note(Listing *listing, const char *path, const char *reason)
{
    if (listing->left_out++ < MOST_NOTES) {
        list_adopt(listing->options->notes, text_format("%s is not kept: %s", path, reason));
    }
}

/* `host` has a mode of 0 if nothing is there. */
static Change describe(const Listing *listing, const char *path, const struct stat *host,
                       mode_t new_mode)
{
    /* A directory's time moves with its entries, which are judged one by one. */
    bool is_own_time = !S_ISDIR(host->st_mode) || S_ISDIR(new_mode);
    return (Change){
        .root = listing->root,
        .path = (char *)path,
        .new_mode = carried_mode(new_mode),
        .old_mode = host->st_mode,
        .old_inode = host->st_ino,
        .old_size = host->st_size,
        .old_modified = nanoseconds_from(host->st_mtim),
        .old_changed = nanoseconds_from(host->st_ctim),
        .overtaken = is_own_time && is_changed_since_start(listing->stage, host),
        .is_set_id = S_ISREG(new_mode) && new_mode & (S_ISUID | S_ISGID),
    };
}

static void record(const Listing *listing, Change change)
{
    change.path = text_copy(change.path);
    APPEND(listing->stage->changes, listing->stage->change_count, change);
}

typedef struct {
    const Listing *listing;
    const char *top;
} Deletion;

/* The sandbox never saw hidden files, so it cannot have meant to delete them. */
static TreeStep delete_entry(const TreeEntry *entry, void *context, Error *error)
{
    (void)error;
    const Deletion *deletion = context;
    AUTO_FREE char *path = path_join(deletion->top, entry->path);
    if (is_hidden(deletion->listing, path)) {
        return TREE_SKIP;
    }
    if (!holds_hidden(deletion->listing, path)) {
        record(deletion->listing, describe(deletion->listing, path, &entry->status, 0));
    }
    return TREE_ENTER;
}

static int delete_contents(const Listing *listing, const char *path, const struct stat *host,
                           Error *error)
{
    Deletion deletion = {listing, path};
    if (!S_ISDIR(host->st_mode)) {
        return 0;
    }
    return tree_walk(host_root(listing), path, delete_entry, &deletion, error);
}

static int delete_tree(const Listing *listing, const char *path, const struct stat *host,
                       Error *error)
{
    if (host->st_mode == 0 || is_hidden(listing, path)) {
        return 0;
    }
    if (!holds_hidden(listing, path)) {
        record(listing, describe(listing, path, host, 0));
    }
    return delete_contents(listing, path, host, error);
}

static int examine_host(const Listing *listing, const char *path, struct stat *host, Error *error)
{
    if (stat_exactly(host_root(listing), path, host) == 0) {
        return 0;
    }
    *host = (struct stat){0};
    return means_absent(errno) ? 0 : fail_errno(error, "cannot examine %.200s", path);
}

static int delete_missing(const Listing *listing, const char *directory, Error *error)
{
    AUTO_LIST List names = {0};
    if (list_directory(host_root(listing), directory, &names) < 0) {
        return fail_errno(error, "cannot list %s", directory);
    }

    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(directory, names.items[i]);
        struct stat status;
        if (stat_exactly(listing->roots->uppers[listing->root], path, &status) == 0) {
            continue;
        }
        if (examine_host(listing, path, &status, error) < 0 ||
            delete_tree(listing, path, &status, error) < 0) {
            return -1;
        }
    }
    return 0;
}

static bool is_opaque(Listing *listing, const TreeEntry *entry)
{
    if (listing->opaque && path_below(entry->path, listing->opaque)) {
        return true;
    }
    if (!is_marked_opaque(entry->parent, entry->name)) {
        return false;
    }
    text_replace(&listing->opaque, entry->path);
    return true;
}

static char *index_digest_of(int root, const char *path)
{
    AUTO_CLOSE int file = open_regular(root, path);
    return file < 0 ? NULL : git_index_digest(file);
}

/* Even `git status` rewrites the index. Returns false if that is all that happened to it. */
static bool compare_index(const Listing *listing, Change *change)
{
    if (!text_equals(path_name(change->path), "index") || !change_is_git_data(change)) {
        return true;
    }

    AUTO_FREE char *path = absolute(listing, change->path);
    const ListingOptions *options = listing->options;
    bool is_held = options->index >= 0 && text_equals(path, options->index_path);
    AUTO_FREE char *before = is_held ? git_index_digest(options->index)
                                     : index_digest_of(host_root(listing), change->path);
    AUTO_FREE char *after = index_digest_of(listing->roots->uppers[listing->root], change->path);
    if (before && after && text_equals(before, after)) {
        return false;
    }

    /* Of a submodule's index that the host wrote meanwhile, the first state is not known. */
    if (is_held || !change->overtaken) {
        change->index_digest = take_text(&before);
    }
    return true;
}

static int compare_entry(Listing *listing, const TreeEntry *entry, const struct stat *host,
                         Error *error)
{
    Change change = describe(listing, entry->path, host, entry->status.st_mode);
    if (change_only_keeps_mode(&change) && !(change.new_mode & S_IWUSR)) {
        change.overtaken = false;
        record(listing, change);
    } else if (!change_is_on_host(listing->roots, &change, host) &&
               compare_index(listing, &change)) {
        record(listing, change);
    }

    if (!S_ISDIR(change.new_mode)) {
        return delete_contents(listing, entry->path, host, error);
    }
    bool replaces_all = is_opaque(listing, entry) && S_ISDIR(host->st_mode);
    return replaces_all ? delete_missing(listing, entry->path, error) : 0;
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

static TreeStep list_entry(const TreeEntry *entry, void *context, Error *error)
{
    Listing *listing = context;
    mode_t mode = entry->status.st_mode;
    bool is_ordinary = S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode);
    struct stat host;
    if (examine_host(listing, entry->path, &host, error) < 0) {
        return TREE_FAIL;
    }

    bool covers_hidden = !S_ISDIR(mode) && is_ordinary && holds_hidden(listing, entry->path);
    if (is_hidden(listing, entry->path) || covers_hidden) {
        if (is_ordinary) {
            note(listing, entry->path, "it would replace what is hidden (see --show)");
        }
        return TREE_SKIP;
    }
    if (!is_ordinary) {
        return delete_tree(listing, entry->path, &host, error) < 0 ? TREE_FAIL : TREE_SKIP;
    }
    if (lend_access(entry, error) < 0 || compare_entry(listing, entry, &host, error) < 0) {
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

int stage_list_changes(Stage *stage, const Roots *roots, const ListingOptions *options,
                       Error *error)
{
    for (size_t root = 0; root < roots->count; root++) {
        Listing listing = {.stage = stage, .roots = roots, .options = options, .root = root};
        if (faccessat(roots->uppers[root], ".", R_OK | X_OK, 0) < 0) {
            chmod(fd_path(roots->uppers[root]).text, S_IRWXU);
        }
        int result = tree_walk(roots->uppers[root], "", list_entry, &listing, error);
        free(listing.opaque);
        if (result < 0) {
            stage_drop_changes(stage);
            return fail_within(error, "cannot list the changes");
        }
        if (listing.left_out > MOST_NOTES) {
            list_adopt(options->notes,
                       text_format("nor are %zu more", listing.left_out - MOST_NOTES));
        }
    }

    if (stage->change_count > 0) {
        stage_sort_changes(stage);
        drop_idle_directories(stage);
        overtaken_find_indirect(stage, roots);
    }
    return 0;
}
