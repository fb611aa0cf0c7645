#include "images/worker/docker_archive.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "images/names.h"

/*
 * The manifest has only paths, but tools name a file after its digest: HASH.json, sha256:HASH or
 * blobs/sha256/HASH. Returns NULL for any other name. The caller frees it.
 */
static char *digest_in_path(const char *path)
{
    const char *name = path_name(path);
    const char *hash = text_after(name, "sha256:");
    hash = hash ? hash : name;
    AUTO_FREE char *digest = text_format("sha256:%.*s", (int)strcspn(hash, "."), hash);
    return is_content_digest(digest) ? take_text(&digest) : NULL;
}

/* Without those that have no name, and are only there as what another was built on. */
static json_t *drop_parents(const json_t *images)
{
    AUTO_JSON json_t *parents = json_object();
    for (size_t i = 0; i < json_array_size(images); i++) {
        json_object_set_new(parents, member_text(json_array_get(images, i), "Parent"), json_true());
    }

    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(images); i++) {
        json_t *image = json_array_get(images, i);
        AUTO_FREE char *id = digest_in_path(member_text(image, "Config"));
        bool is_parent = id && json_object_get(parents, id);
        if (!is_parent || json_array_size(json_object_get(image, "RepoTags")) > 0) {
            json_array_append(kept, image);
        }
    }
    return kept;
}

static const json_t *choose_image(const json_t *images, const char *name, Error *error)
{
    if (json_array_size(images) == 0) {
        error_set(error, "its manifest.json lists no image");
        return NULL;
    }

    AUTO_LIST List labels = {0};
    const json_t *fitting = NULL;
    bool is_ambiguous = false;
    for (size_t i = 0; i < json_array_size(images); i++) {
        const json_t *image = json_array_get(images, i);
        const json_t *tags = json_object_get(image, "RepoTags");
        for (size_t j = 0; j < json_array_size(tags); j++) {
            const char *tag = json_string_value(json_array_get(tags, j));
            list_add(&labels, tag ? tag : "");
            if (tag && label_fits(tag, name)) {
                is_ambiguous |= fitting && fitting != image;
                fitting = image;
            }
        }
    }

    if (json_array_size(images) == 1) {
        return json_array_get(images, 0);
    }
    if (!fitting || is_ambiguous) {
        fail_to_choose(&labels, name, error);
        return NULL;
    }
    return fitting;
}

static int add_layer(const char *path, Outline *outline, Error *error)
{
    /* Elsewhere a layer's name may be its diff_id, or an ID that is the hash of nothing. */
    AUTO_FREE char *digest = text_after(path, "blobs/sha256/") ? digest_in_path(path) : NULL;
    Descriptor descriptor = {{.kind = WANT_FILE, .name = path}, digest, SIZE_UNKNOWN};
    return outline_add_layer(outline, &descriptor, error);
}

int docker_archive_read(Depot *depot, const json_t *images, const char *name, Outline *outline,
                        Error *error)
{
    AUTO_JSON json_t *candidates = drop_parents(images);
    const json_t *image = choose_image(candidates, name, error);
    if (!image) {
        return -1;
    }

    const json_t *layers = json_object_get(image, "Layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const char *path = json_string_value(json_array_get(layers, i));
        if (!path) {
            return fail(error, "its manifest.json gives no path for layer %zu", i + 1);
        }
        if (add_layer(path, outline, error) < 0) {
            return -1;
        }
    }

    const char *path = member_text(image, "Config");
    if (!*path) {
        return fail(error, "its manifest.json names no configuration");
    }
    AUTO_FREE char *digest = digest_in_path(path);
    Descriptor descriptor = {{.kind = WANT_FILE, .name = path}, digest, SIZE_UNKNOWN};
    return outline_read_configuration(outline, depot, &descriptor, error);
}
