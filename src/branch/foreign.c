#include "branch/foreign.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "layers/store.h"
#include "portable/manifest.h"

/* It ends in the format's number. */
#define HEADER "cordon inventory 1\n"

static char *place_of(const char *layer)
{
    return text_format(STATE_LAYERS "/%s/" LAYER_INVENTORY, layer);
}

int foreign_write(const State *state, const char *layer, const Buffer *nodes, Error *error)
{
    AUTO_FREE char *path = place_of(layer);
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO_CLOSE int file = openat(state->directory, path, flags, S_IRUSR);
    if (file < 0 || write_all(file, HEADER, strlen(HEADER)) < 0 ||
        write_all(file, nodes->data, nodes->size) < 0) {
        return fail_errno(error, "cannot write in %s", state->path);
    }
    return 0;
}

uint64_t foreign_size(const State *state, const char *layer)
{
    AUTO_FREE char *path = place_of(layer);
    struct stat status;
    return fstatat(state->directory, path, &status, 0) < 0 ? 0 : (uint64_t)status.st_size;
}

int foreign_read_nodes(const State *state, const char *layer, Buffer *nodes, Error *error)
{
    AUTO_FREE char *path = place_of(layer);
    if (read_file(state->directory, path, LARGEST_SECTIONS + strlen(HEADER), nodes) < 0) {
        return fail_errno(error, "cannot read %s/%s", state->path, path);
    }
    if (!text_after(buffer_text(nodes), HEADER)) {
        return fail(error, "%s/%s is damaged, or a later Cordon wrote it", state->path, path);
    }

    size_t size = nodes->size - strlen(HEADER);
    memmove(nodes->data, nodes->data + strlen(HEADER), size);
    buffer_truncate(nodes, size);
    return 0;
}

int foreign_read(const State *state, const char *layer, Inventory *inventory, Error *error)
{
    AUTO_BUFFER Buffer nodes = {0};
    if (foreign_read_nodes(state, layer, &nodes, error) < 0) {
        return -1;
    }
    if (inventory_decode(inventory, &nodes, error) < 0) {
        AUTO_FREE char *path = place_of(layer);
        return fail_within(error, "%s/%s is damaged", state->path, path);
    }
    return 0;
}
