#include "export/gate/view.h"

#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "export/change.h"

/* As many as the kernel follows. */
enum { MOST_LINKS = 40 };

static const Change *change_in(const View *view, const char *path)
{
    const Change *change =
        view->has_changes ? stage_find_change(view->stage, view->root, path) : NULL;
    return change && change->course == COURSE_GOES ? change : NULL;
}

bool view_has(const View *view, const char *path)
{
    const Change *change = change_in(view, path);
    struct stat status;
    return change ? change->new_mode != 0
                  : stat_exactly(view->roots->hosts[view->root], path, &status) == 0;
}

static char *link_in(const View *view, const char *path)
{
    const Change *change = change_in(view, path);
    if (!change) {
        return read_link(view->roots->hosts[view->root], path);
    }
    return S_ISLNK(change->new_mode) ? read_link(view->roots->uppers[view->root], path) : NULL;
}

typedef struct {
    const View *view;
    char *place; /* has no link in it */
    size_t links;
    List *turns; /* or NULL */
} Walk;

static void note_turn(const Walk *walk, const char *place)
{
    if (walk->turns) {
        list_adopt(walk->turns, text_format("%s/", place));
    }
}

static void note_link(const Walk *walk, const char *link, const char *rest)
{
    if (!walk->turns) {
        return;
    }
    note_turn(walk, link);
    AUTO_FREE char *whole = path_join(link, rest);
    AUTO_FREE char *unlinked = path_absolute("/", whole);
    if (unlinked[1]) {
        list_add(walk->turns, unlinked + 1);
    }
}

static bool walk_along(Walk *walk, const char *path);

static bool follow(Walk *walk, const char *target, const char *rest)
{
    if (target[0] == '/') {
        target = path_below(target, walk->view->stage->roots.items[walk->view->root]);
        text_replace(&walk->place, "");
    }
    AUTO_FREE char *path = target ? path_join(target, rest) : NULL;
    return path && walk->links++ < MOST_LINKS && walk_along(walk, path);
}

static bool go_up(Walk *walk)
{
    if (!*walk->place) {
        return false;
    }
    note_turn(walk, walk->place);
    AUTO_FREE char *parent = path_parent(walk->place);
    text_replace(&walk->place, parent);
    return true;
}

static bool walk_along(Walk *walk, const char *path)
{
    for (path += strspn(path, "/"); *path;) {
        AUTO_FREE char *name = text_copy_part(path, strcspn(path, "/"));
        path += strlen(name);
        path += strspn(path, "/");
        if (text_equals(name, "..") && !go_up(walk)) {
            return false;
        }
        if (text_equals(name, "..") || text_equals(name, ".")) {
            continue;
        }

        AUTO_FREE char *next = path_join(walk->place, name);
        AUTO_FREE char *target = link_in(walk->view, next);
        if (target) {
            note_link(walk, next, path);
            return follow(walk, target, path);
        }
        text_replace(&walk->place, next);
        if (strlen(next) >= PATH_MAX) {
            return false;
        }
    }
    return true;
}

char *view_resolve(const View *view, const char *path)
{
    Walk walk = {.view = view, .place = text_copy("")};
    if (!walk_along(&walk, path)) {
        free(walk.place);
        return NULL;
    }
    return walk.place;
}

void view_list_turns(const View *view, const char *path, List *places)
{
    Walk walk = {.view = view, .place = text_copy(""), .turns = places};
    walk_along(&walk, path);
    free(walk.place);
}
