#include "isolation/namespace/ground.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"

/* An overlay cannot rename a directory of a snapshot or an image. The copy has no other owners. */
static int move_by_copying(int directory, const char *name, const char *aside)
{
    AUTO_CLOSE int tree = open_exactly(directory, name, O_PATH | O_DIRECTORY);
    Error error;
    if (tree < 0) {
        return -1;
    }
    if (tree_copy(tree, directory, aside, &error) < 0) {
        Error ignored;
        tree_remove(directory, aside, &ignored);
    } else if (tree_remove(directory, name, &error) == 0) {
        return 0;
    }
    errno = error.number ?: EXDEV;
    return -1;
}

static int move_aside(int directory, const char *name)
{
    AUTO_FREE char *aside = text_format("%.200s.moved-%llx", name, (long long)clock_wall());
    if (renameat2(directory, name, directory, aside, RENAME_NOREPLACE) == 0) {
        return 0;
    }
    return errno == EXDEV ? move_by_copying(directory, name, aside) : -1;
}

static int enter(int directory, const char *name, bool moves_aside)
{
    int flags = O_PATH | O_DIRECTORY;
    if (mkdirat(directory, name, 0755) == 0) {
        return open_exactly(directory, name, flags);
    }
    int inner = open_exactly(directory, name, flags);
    if (inner >= 0 || (errno != ENOENT && (!moves_aside || move_aside(directory, name) < 0))) {
        return inner;
    }
    return mkdirat(directory, name, 0755) < 0 ? -1 : open_exactly(directory, name, flags);
}

static int make_way(int root, const char *path, bool moves_aside)
{
    int directory = open_exactly(root, path, O_PATH | O_DIRECTORY);
    if (directory >= 0 || !*path) {
        return directory;
    }
    AUTO_FREE char *name = path_parent(path);
    AUTO_CLOSE int parent = make_way(root, name, moves_aside);
    return parent < 0 ? -1 : enter(parent, path_name(path), moves_aside);
}

int ground_make_directory(int root, const char *path)
{
    return make_way(root, path, true);
}

int ground_find_directory(int root, const char *path)
{
    return make_way(root, path, false);
}

void ground_done(Ground *ground)
{
    if (ground->last_path) {
        close_fd(&ground->last);
    }
    free(take_text(&ground->last_path));
}

int ground_reach_parent(Ground *ground, const char *path)
{
    AUTO_FREE char *above = path_parent(path);
    if (!ground->last_path || !text_equals(ground->last_path, above)) {
        ground_done(ground);
        ground->last = ground_make_directory(ground->root, above);
        ground->last_path = ground->last < 0 ? NULL : take_text(&above);
    }
    return ground->last;
}

int ground_clear(int root, const char *path)
{
    AUTO_FREE char *above = path_parent(path);
    AUTO_CLOSE int parent = ground_make_directory(root, above);
    const char *name = path_name(path);
    if (parent < 0) {
        return -1;
    }
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT ||
        (errno == EISDIR &&
         (unlinkat(parent, name, AT_REMOVEDIR) == 0 || move_aside(parent, name) == 0))) {
        return take_fd(&parent);
    }
    return -1;
}

bool ground_has_file(int root, const char *path, const char *text)
{
    AUTO_CLOSE int file = open_regular(root, path);
    AUTO_BUFFER Buffer contents = {0};
    return file >= 0 && read_all(file, strlen(text), &contents) == 0 &&
           text_equals(buffer_text(&contents), text);
}

bool ground_has_link(int root, const char *path, const char *text)
{
    AUTO_FREE char *target = read_link(root, path);
    return target && text_equals(target, text);
}
