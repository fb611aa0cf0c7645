#include "export/gate/approvals.h"

#include <string.h>

#include "base/escape.h"
#include "base/path.h"
#include "base/text.h"
#include "export/change.h"
#include "export/gate/findings.h"

/* All that lies at or below the place counts as equal to it. Sorted changes have that together. */
static int compare_with_place(const void *place_item, const void *change_item)
{
    const Change *place = place_item;
    const Change *change = change_item;
    if (place->root != change->root) {
        return place->root < change->root ? -1 : 1;
    }
    return path_below(change->path, place->path) ? 0 : path_compare(place->path, change->path);
}

static bool has_change_within(const Stage *stage, size_t root, const char *path)
{
    Change place = {.root = root, .path = (char *)path};
    return path && stage->change_count > 0 &&
           bsearch(&place, stage->changes, stage->change_count, sizeof place, compare_with_place);
}

static char *label_of_place(const Stage *stage, const char *workspace, const char *place)
{
    const char *below = path_below(place, workspace);
    if (below && !*below) {
        return text_copy(WHOLE_PATH);
    }
    if (below) {
        return has_change_within(stage, 0, below) ? text_copy(below) : NULL;
    }
    for (size_t root = 1; root < stage->roots.count; root++) {
        if (has_change_within(stage, root, path_below(place, stage->roots.items[root]))) {
            return text_copy(place);
        }
    }
    return NULL;
}

/* A name that is hard to type can be copied from a finding. */
static char *label_shown_as(const Stage *stage, const char *typed)
{
    for (size_t i = 0; strstr(typed, "\\x") && i < stage->change_count; i++) {
        AUTO_FREE char *label = change_label(stage, &stage->changes[i]);
        AUTO_FREE char *shown = escape_text(label);
        if (text_equals(shown, typed)) {
            return take_text(&label);
        }
    }
    return NULL;
}

static char *resolve(const Stage *stage, const char *workspace, const char *typed)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_FREE char *from_top = path_absolute(workspace, typed);
    AUTO_FREE char *from_here = path_absolute(here ? here : workspace, typed);

    /* In a subdirectory, "." must not come to mean the whole workspace. */
    bool is_local = typed[strspn(typed, ".")] == '\0' || text_after(typed, "./");
    if (is_local && here && path_below(here, workspace)) {
        return label_of_place(stage, workspace, from_here);
    }
    char *label = label_of_place(stage, workspace, from_top);
    label = label ? label : label_of_place(stage, workspace, from_here);
    return label ? label : label_shown_as(stage, typed);
}

int approvals_resolve(const Stage *stage, const char *workspace, const List *typed, List *accepted,
                      Error *error)
{
    for (size_t i = 0; i < typed->count; i++) {
        char *label = resolve(stage, workspace, typed->items[i]);
        if (label) {
            list_adopt(accepted, label);
        } else if (error) {
            return fail(error,
                        "--accept %.300s: no change has that path; give it as a finding does, "
                        "without a line or a member",
                        typed->items[i]);
        }
    }
    return 0;
}

const char *approvals_find(const List *accepted, const char *label)
{
    for (size_t i = 0; i < accepted->count; i++) {
        if (path_below(label, accepted->items[i])) {
            return accepted->items[i];
        }
    }
    for (size_t i = 0; i < accepted->count; i++) {
        if (text_equals(accepted->items[i], WHOLE_PATH)) {
            return accepted->items[i];
        }
    }
    return NULL;
}
