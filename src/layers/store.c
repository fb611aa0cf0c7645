#include "layers/store.h"

#include "base/durability.h"
#include "base/file.h"
#include "base/owners.h"
#include "base/text.h"
#include "db/database.h"

#define NAMED_LAYERS "SELECT layer FROM stacks UNION SELECT layer FROM images"

static char *tree_path(const char *layer)
{
    return text_format(STATE_LAYERS "/%s/upper", layer);
}

bool attribute_is_portable(const char *name)
{
    if (text_after(name, "user.")) {
        return !text_after(name, OVERLAY_ATTRIBUTES);
    }
    return text_equals(name, "security.capability") ||
           text_equals(name, "system.posix_acl_access") ||
           text_equals(name, "system.posix_acl_default");
}

bool layer_is_foreign(const State *state, const char *layer)
{
    AUTO_FREE char *path = text_format(STATE_LAYERS "/%s/" LAYER_INVENTORY, layer);
    return faccessat(state->directory, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int layer_open(const State *state, const char *layer, Error *error)
{
    SandboxId id;
    AUTO_FREE char *path = tree_path(layer);
    if (!sandbox_id_parse(layer, &id) || !state_share(state, &id)) {
        return fail(error, "the layer %.100s was removed meanwhile", layer);
    }
    int tree = open_exactly(state->directory, path, O_PATH | O_DIRECTORY);
    int readable = tree < 0 ? -1 : open_exactly(tree, "", O_RDONLY | O_DIRECTORY);
    if (readable >= 0) {
        close_fd(&tree);
        return readable;
    }
    /* A sandbox can close its own top directory to everyone. */
    return tree < 0 ? fail_errno(error, "cannot open %s/%s", state->path, path) : tree;
}

int layer_create(const State *state, SandboxId *layer, Error *error)
{
    *layer = sandbox_id_new();
    AUTO_FREE char *path = tree_path(layer->text);
    if (!state_share(state, layer) || make_directories(state->directory, path, S_IRWXU) < 0) {
        return fail_errno(error, "cannot make a layer in %s", state->path);
    }
    return layer_open(state, layer->text, error);
}

void layer_let_go(const State *state, const char *layer)
{
    SandboxId id;
    if (sandbox_id_parse(layer, &id)) {
        state_release(state, &id);
    }
}

void layer_abandon(const State *state, const SandboxId *layer)
{
    AUTO_FREE char *path = state_sandbox_path(state, STATE_LAYERS, layer);
    Error ignored;
    owners_remove_tree(AT_FDCWD, path, &ignored);
    state_release(state, layer);
}

int layer_flush(int tree, Error *error)
{
    return durability_flush(tree) < 0 ? fail_errno(error, "cannot write the files to the disk") : 0;
}

int layers_list_unnamed(State *state, List *layers, Error *error)
{
    AUTO_LIST List present = {0};
    AUTO_LIST List named = {0};
    list_directory(state->directory, STATE_LAYERS, &present);
    if (database_list(state, NAMED_LAYERS, &named, error) < 0) {
        return -1;
    }
    list_sort(&named);
    for (size_t i = 0; i < present.count; i++) {
        if (!list_search(&named, present.items[i])) {
            list_add(layers, present.items[i]);
        }
    }
    return 0;
}

int layer_is_named(State *state, const char *layer, Error *error)
{
    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT 1 FROM stacks WHERE layer = ?1 UNION SELECT 1 FROM images "
                      "WHERE layer = ?1";
    if (query_prepare(&query, state, sql, error) < 0) {
        return -1;
    }
    query_bind_text(&query, layer);
    return query_step(&query, error);
}

static int remove_unnamed(State *state, const char *layer, bool *has_flushed, Error *error)
{
    int found = layer_is_named(state, layer, error);
    if (found != 0) {
        return found < 0 ? -1 : 0;
    }
    /* Or a power cut could bring back a record that names it. */
    if (!*has_flushed && database_flush(state, error) < 0) {
        return -1;
    }
    *has_flushed = true;
    AUTO_FREE char *path = text_format(STATE_LAYERS "/%s", layer);
    return owners_remove_tree(state->directory, path, error) < 0 ? -1 : 1;
}

static int collect_one(State *state, const char *layer, bool *has_flushed, Error *error)
{
    /* Claiming one that is in use, even for a moment, could fail a sandbox that starts on it. */
    int found = layer_is_named(state, layer, error);
    if (found != 0) {
        return found < 0 ? -1 : 0;
    }

    /* Through a descriptor of its own, the lock also meets what this process holds. */
    State apart = {.locks = openat(state->directory, STATE_LOCKS, O_RDWR | O_CLOEXEC)};
    SandboxId id;
    bool is_free = sandbox_id_parse(layer, &id) && state_claim(&apart, &id);
    int result = is_free ? remove_unnamed(state, layer, has_flushed, error) : 0;
    close_fd(&apart.locks);
    return result;
}

int layer_collect(State *state, const char *layer, Error *error)
{
    return collect_one(state, layer, &(bool){false}, error);
}

/* All lost their names before the list was made, so one flush serves. */
int layers_collect(State *state, Error *error)
{
    bool has_flushed = false;
    AUTO_LIST List layers = {0};
    int result = layers_list_unnamed(state, &layers, error);
    for (size_t i = 0; result >= 0 && i < layers.count; i++) {
        result = collect_one(state, layers.items[i], &has_flushed, error);
    }
    return result < 0 ? -1 : 0;
}
