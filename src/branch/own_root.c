#include "branch/own_root.h"

#include "authority/stores.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"
#include "branch/foreign.h"
#include "channel/accounts.h"
#include "layers/merge.h"
#include "layers/store.h"

#define PLANTED_ANYWHERE "dev proc run sys tmp var/tmp "
#define PLANTED_ON_HOST PLANTED_ANYWHERE "bin etc lib lib32 lib64 libx32 sbin usr"
#define PLANTED_ON_IMAGE                                                                           \
    PLANTED_ANYWHERE "etc/apt/apt.conf.d/00cordon etc/hostname etc/hosts etc/resolv.conf "         \
                     "usr/local/bin/sudo"

#define PLANTED_FILES "home/user/.pki/nssdb/" STORE_BROWSER
#define PLANTED_IF_EMPTY                                                                           \
    "home/user/.pki/nssdb home/user/.pki opt root usr/local/bin usr/local usr var/lib var"

typedef enum { PLANTED_TREE, PLANTED_FILE, PLANTED_EMPTY_DIRECTORY } Planted;

static bool is_tenants_home(const State *state, const Branch *branch)
{
    AUTO_FREE char *above = path_parent(state->path);
    return text_equals(path_name(above), STATE_TENANTS) &&
           branch->stacks[PART_HOME].layers.count > 0;
}

bool branch_shows_own_root(const State *state, const Branch *branch)
{
    size_t of_image = branch->image != NULL;
    return branch->roots.count == 0 &&
           (branch->stacks[PART_SYSTEM].layers.count > of_image || is_tenants_home(state, branch));
}

/* The sandbox may have left a link on the way. */
static int remove_planted(int tree, const char *path, Planted kind, Error *error)
{
    AUTO_FREE char *above = path_parent(path);
    AUTO_CLOSE int parent = open_exactly(tree, above, O_PATH | O_DIRECTORY);
    if (parent < 0 || faccessat(parent, ".", W_OK | X_OK, 0) < 0) {
        return 0;
    }
    if (kind != PLANTED_TREE) {
        unlinkat(parent, path_name(path), kind == PLANTED_FILE ? 0 : AT_REMOVEDIR);
        return 0;
    }
    return tree_remove(parent, path_name(path), error);
}

static int remove_each(int tree, const char *paths, Planted kind, Error *error)
{
    AUTO_LIST List each = list_split(paths, ' ');
    for (size_t i = 0; i < each.count; i++) {
        if (remove_planted(tree, each.items[i], kind, error) < 0) {
            return -1;
        }
    }
    return 0;
}

int own_root_merge(const State *state, const Branch *branch, int tree, size_t *too_deep,
                   Error *error)
{
    bool is_home = is_tenants_home(state, branch);
    const char *place = is_home ? &USUAL_HOME[1] : "";
    if (is_home && make_directories(tree, place, S_IRWXU) < 0) {
        return fail_errno(error, "cannot write in %s", state->path);
    }
    AUTO_CLOSE int target = open_exactly(tree, place, O_RDONLY | O_DIRECTORY);
    if (target < 0) {
        return fail_errno(error, "cannot write in %s", state->path);
    }

    const Stack *stack = &branch->stacks[is_home ? PART_HOME : PART_SYSTEM];
    MergeOptions options = {.copies_top = stack->is_open, .reclaims = true};
    options.too_deep = too_deep;
    AUTO_PILE Pile pile = {0};
    if (pile_open(&pile, state, stack, branch->image != NULL, error) < 0 ||
        pile_merge(&pile, target, options, error) < 0) {
        return -1;
    }
    if (remove_each(tree, branch->image ? PLANTED_ON_IMAGE : PLANTED_ON_HOST, PLANTED_TREE, error) <
            0 ||
        remove_each(tree, PLANTED_FILES, PLANTED_FILE, error) < 0) {
        return -1;
    }
    return remove_each(tree, PLANTED_IF_EMPTY, PLANTED_EMPTY_DIRECTORY, error);
}

static bool is_set_id(const Inventory *inventory, const Node *node)
{
    const Node *file =
        node->kind == NODE_HARD_LINK ? inventory_find(inventory, node->target) : node;
    return file->kind == NODE_FILE && file->mode & (S_ISUID | S_ISGID);
}

static int list_set_ids(const State *state, const Stack *stack, size_t position, const char *place,
                        List *paths, Error *error)
{
    CLEANUP(inventory_done) Inventory inventory = {0};
    AUTO_PILE Pile above = {0};
    if (foreign_read(state, stack->layers.items[position], &inventory, error) < 0 ||
        pile_open(&above, state, stack, position + 1, error) < 0) {
        return -1;
    }
    for (const Node *node = inventory.nodes; node < inventory.nodes + inventory.count; node++) {
        if (is_set_id(&inventory, node) && !pile_has(&above, node->path)) {
            list_adopt(paths, path_join(place, node->path));
        }
    }
    return 0;
}

int own_root_list_set_ids(const State *state, const Branch *branch, List *paths, Error *error)
{
    bool is_home = is_tenants_home(state, branch);
    const Stack *stack = &branch->stacks[is_home ? PART_HOME : PART_SYSTEM];
    for (size_t i = 0; i < stack->layers.count; i++) {
        if (layer_is_foreign(state, stack->layers.items[i]) &&
            list_set_ids(state, stack, i, is_home ? &USUAL_HOME[1] : "", paths, error) < 0) {
            return -1;
        }
    }
    return 0;
}
