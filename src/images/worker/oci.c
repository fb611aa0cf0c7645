#include "images/worker/oci.h"

#include "base/text.h"
#include "images/names.h"
#include "images/worker/bounds.h"

/* The descriptor borrows from the JSON. */
static int read_descriptor(const json_t *object, WantKind kind, Descriptor *descriptor,
                           Error *error)
{
    const char *digest = member_text(object, "digest");
    const json_t *size = json_object_get(object, "size");
    if (!is_content_digest(digest)) {
        return fail(error, "a manifest has '%.100s' in place of a digest", digest);
    }
    if (!json_is_integer(size) || json_integer_value(size) < 0) {
        return fail(error, "a manifest gives no valid size for %s", digest);
    }
    *descriptor = (Descriptor){{.kind = kind, .name = digest}, digest, json_integer_value(size)};
    return 0;
}

/* The compression is told from the bytes, since tools have often got it wrong here. */
static bool is_layer_type(const char *type)
{
    return (text_after(type, "application/vnd.oci.image.layer.") ||
            text_after(type, "application/vnd.docker.image.rootfs.")) &&
           !text_ends_with(type, "+encrypted");
}

/* Old tools leave the type out. */
static bool is_configuration_type(const char *type)
{
    return !*type || text_equals(type, "application/vnd.oci.image.config.v1+json") ||
           text_equals(type, "application/vnd.docker.container.image.v1+json");
}

/*
 * An index may also list signatures, bills of materials, and types that are yet to be defined. The
 * specification has a reader pass over those.
 */
static bool leads_to_image(const json_t *entry)
{
    const char *type = member_text(entry, "mediaType");
    bool is_known = !*type || text_after(type, "application/vnd.oci.image.manifest.v1") ||
                    text_after(type, "application/vnd.oci.image.index.v1") ||
                    text_after(type, "application/vnd.docker.distribution.manifest.");
    return is_known && is_configuration_type(member_text(entry, "artifactType"));
}

static int read_manifest(Depot *depot, const json_t *manifest, Outline *outline, Error *error)
{
    /* The specification forbids parsing any other kind. Old manifests of Docker's name no kind. */
    const json_t *configuration = json_object_get(manifest, "config");
    const char *kind = member_text(configuration, "mediaType");
    if (!is_configuration_type(kind) && !text_equals(kind, "application/octet-stream")) {
        return fail(error, "it is no image: its configuration's type is '%.100s'", kind);
    }

    Descriptor descriptor;
    const json_t *layers = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const char *type = member_text(layer, "mediaType");
        if (!is_layer_type(type)) {
            return fail(error, "layer %zu is no file system: its type is '%.100s'", i + 1, type);
        }
        if (read_descriptor(layer, WANT_BLOB, &descriptor, error) < 0 ||
            outline_add_layer(outline, &descriptor, error) < 0) {
            return -1;
        }
    }

    if (read_descriptor(configuration, WANT_BLOB, &descriptor, error) < 0) {
        return -1;
    }
    return outline_read_configuration(outline, depot, &descriptor, error);
}

static bool is_baseline(const char *variant)
{
    static const char *const baselines[] = {"", "v1", "v8", "v8.0", "power8", "rva20u64"};

    for (size_t i = 0; i < LENGTH(baselines); i++) {
        if (text_equals(variant, baselines[i])) {
            return true;
        }
    }
    return false;
}

/* 0 is unfit. A later variant, such as amd64's v3, is the last resort: it may not run here. */
static int rank_entry(const json_t *entry)
{
    enum { UNFIT, LATER_VARIANT, UNSTATED, BASELINE };
    const json_t *platform = json_object_get(entry, "platform");
    const char *variant = member_text(platform, "variant");
    if (!leads_to_image(entry) || !platform_fits(platform)) {
        return UNFIT;
    }
    if (!json_is_object(platform)) {
        return UNSTATED;
    }
    return is_baseline(variant) ? BASELINE : LATER_VARIANT;
}

static const json_t *choose_platform(const json_t *entries, Error *error)
{
    const json_t *best = NULL;
    AUTO_LIST List others = {0};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (rank_entry(entry) > (best ? rank_entry(best) : 0)) {
            best = entry;
        }
        if (leads_to_image(entry)) {
            list_adopt(&others, platform_format(json_object_get(entry, "platform")));
        }
    }
    if (!best) {
        AUTO_FREE char *offer = list_join(&others, ", ");
        error_set(error, "it has no image for %s%s%.400s", OWN_PLATFORM,
                  others.count ? ", only for " : "", offer);
    }
    return best;
}

static int follow(Depot *depot, const Descriptor *descriptor, int depth, Outline *outline,
                  Error *error);

static int read_index(Depot *depot, const json_t *entries, int depth, Outline *outline,
                      Error *error)
{
    if (depth == IMAGE_MOST_INDEXES) {
        return fail(error, "its indexes are nested more than %d deep", IMAGE_MOST_INDEXES);
    }
    Descriptor descriptor;
    const json_t *entry = choose_platform(entries, error);
    if (!entry || read_descriptor(entry, WANT_MANIFEST, &descriptor, error) < 0) {
        return -1;
    }
    return follow(depot, &descriptor, depth + 1, outline, error);
}

static int follow(Depot *depot, const Descriptor *descriptor, int depth, Outline *outline,
                  Error *error)
{
    AUTO_JSON json_t *document = intake_document(depot, descriptor, NULL, error);
    if (!document) {
        return -1;
    }

    /* One that is both could be read as either, under one digest. */
    const json_t *entries = json_object_get(document, "manifests");
    bool is_manifest = json_object_get(document, "layers") != NULL;
    if (json_integer_value(json_object_get(document, "schemaVersion")) != 2 ||
        is_manifest == (entries != NULL)) {
        return fail(error, "%.200s is neither a manifest nor an index of schema version 2",
                    descriptor->want.name);
    }
    return is_manifest ? read_manifest(depot, document, outline, error)
                       : read_index(depot, entries, depth, outline, error);
}

int oci_read_version(Depot *depot, const char *version, Outline *outline, Error *error)
{
    Descriptor descriptor = {
        .want = {.kind = WANT_MANIFEST, .name = version},
        .digest = is_content_digest(version) ? version : NULL,
        .size = SIZE_UNKNOWN,
    };
    return follow(depot, &descriptor, 0, outline, error);
}

static const char *label_of(const json_t *entry)
{
    const json_t *annotations = json_object_get(entry, "annotations");
    const char *whole = member_text(annotations, "io.containerd.image.name");
    return *whole ? whole : member_text(annotations, "org.opencontainers.image.ref.name");
}

/* Entries with one label, or with none, are one image for several platforms. */
static const char *choose_label(const json_t *entries, const char *name, Error *error)
{
    AUTO_JSON json_t *seen = json_object();
    AUTO_LIST List labels = {0};
    const char *last = "";
    const char *fitting = NULL;
    size_t fitting_count = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *label = label_of(entry);
        if (!*label || !leads_to_image(entry) || json_object_get(seen, label)) {
            continue;
        }
        json_object_set_new(seen, label, json_true());
        list_add(&labels, label);
        last = label;
        if (label_fits(label, name)) {
            fitting = label;
            fitting_count++;
        }
    }

    if (labels.count <= 1) {
        return last;
    }
    if (fitting_count != 1) {
        fail_to_choose(&labels, name, error);
        return NULL;
    }
    return fitting;
}

int oci_read_layout(Depot *depot, const char *name, Outline *outline, Error *error)
{
    Descriptor descriptor = {{.kind = WANT_FILE, .name = "index.json"}, .size = SIZE_UNKNOWN};
    AUTO_JSON json_t *index = intake_document(depot, &descriptor, NULL, error);
    const json_t *entries = json_object_get(index, "manifests");
    const char *label = index ? choose_label(entries, name, error) : NULL;
    if (!label) {
        return -1;
    }

    AUTO_JSON json_t *chosen = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        if (text_equals(label_of(entry), label)) {
            json_array_append(chosen, entry);
        }
    }
    return read_index(depot, chosen, 0, outline, error);
}
