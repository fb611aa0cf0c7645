#include "kubernetes/runner/mirror.h"

#include <string.h>

#include "base/memory.h"
#include "base/sorted.h"
#include "base/text.h"

void mirror_done(Mirror *mirror)
{
    for (size_t i = 0; i < mirror->count; i++) {
        pod_done(&mirror->pods[i]);
    }
    free(mirror->pods);
    free(mirror->version);
    *mirror = (Mirror){0};
}

static int compare_with_pod(const void *name, const void *pod)
{
    return strcmp(name, ((const Pod *)pod)->name);
}

/* Where a Pod of that name is or would be. */
static size_t find_place(const Mirror *mirror, const char *name)
{
    return sorted_position(name, mirror->pods, mirror->count, sizeof(Pod), compare_with_pod);
}

Pod *mirror_find(const Mirror *mirror, const char *name)
{
    size_t place = find_place(mirror, name);
    bool is_there = place < mirror->count && text_equals(mirror->pods[place].name, name);
    return is_there ? &mirror->pods[place] : NULL;
}

static Pod *add_pod(Mirror *mirror, const char *name)
{
    size_t place = find_place(mirror, name);
    APPEND(mirror->pods, mirror->count, (Pod){0});
    Pod *pod = &mirror->pods[place];
    memmove(pod + 1, pod, (mirror->count - 1 - place) * sizeof *pod);
    *pod = (Pod){.name = text_copy(name)};
    return pod;
}

static Pod *take_object(Mirror *mirror, const json_t *object)
{
    if (!pod_belongs(object, mirror->site)) {
        return NULL;
    }
    Pod *pod = mirror_find(mirror, pod_name_of(object));
    if (!pod && mirror->count >= MIRROR_MOST_PODS) {
        return NULL;
    }
    pod = pod ? pod : add_pod(mirror, pod_name_of(object));

    /* A request that was sent again has made it anew. It stays over, and has to be deleted too. */
    const char *uid = cluster_field(json_object_get(object, "metadata"), "uid");
    if (pod->is_leaving && !(pod->uid && text_equals(pod->uid, uid))) {
        pod->is_gone = false;
        pod->is_leaving = false;
    }
    pod_update(pod, object);
    mirror->changes++;
    return pod;
}

void mirror_take_created(Mirror *mirror, const json_t *object)
{
    if (!mirror_find(mirror, pod_name_of(object))) {
        take_object(mirror, object);
    }
}

void mirror_take_deleted(Mirror *mirror, const char *name, bool is_gone)
{
    Pod *pod = mirror_find(mirror, name);
    if (pod) {
        pod_note_leaving(pod);
        pod->is_gone = pod->is_gone || is_gone;
        mirror->changes++;
    }
}

static const char *version_of(const json_t *object)
{
    return cluster_field(json_object_get(object, "metadata"), "resourceVersion");
}

int mirror_take_page(Mirror *mirror, const json_t *page, Error *error)
{
    /* Anything else that was taken for an empty list would lose every sandbox. */
    if (!text_equals(cluster_field(page, "kind"), "PodList") || !version_of(page)[0]) {
        return fail(error, "the API server's answer is not a list of Pods");
    }
    const json_t *items = json_object_get(page, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        take_object(mirror, json_array_get(items, i));
    }
    return 0;
}

void mirror_end_list(Mirror *mirror, const json_t *last_page, Nanoseconds begun)
{
    for (size_t i = 0; i < mirror->count; i++) {
        if (mirror->pods[i].seen < begun) {
            mirror_take_deleted(mirror, mirror->pods[i].name, true);
        }
    }
    text_replace(&mirror->version, version_of(last_page));
    mirror->changes++;
}

static int take_event(Mirror *mirror, const char *line, size_t length, Error *error)
{
    AUTO_JSON json_t *event = cluster_parse(line, length);
    const char *type = cluster_field(event, "type");
    const json_t *object = json_object_get(event, "object");
    if (text_equals(type, "ERROR")) {
        AUTO_FREE char *words = cluster_words(cluster_field(object, "message"));
        return fail(error, "the API server ended the watch: %s", words);
    }
    if (!type[0] || !version_of(object)[0]) {
        return fail(error, "the API server sent something other than an event");
    }

    const Pod *pod = text_equals(type, "BOOKMARK") ? NULL : take_object(mirror, object);
    if (pod && text_equals(type, "DELETED")) {
        mirror_take_deleted(mirror, pod->name, true);
    }
    text_replace(&mirror->version, version_of(object));
    return 0;
}

int mirror_take_events(Mirror *mirror, Buffer *stream, Error *error)
{
    const char *text = buffer_text(stream);
    size_t taken = 0;
    for (const char *end = NULL; (end = memchr(text + taken, '\n', stream->size - taken));) {
        size_t length = (size_t)(end - text) - taken;
        if (length > 0 && take_event(mirror, text + taken, length, error) < 0) {
            free(take_text(&mirror->version));
            return -1;
        }
        taken += length + 1;
    }
    if (taken > 0) {
        memmove(stream->data, stream->data + taken, stream->size - taken);
        buffer_truncate(stream, stream->size - taken);
    }
    return 0;
}

void mirror_sweep(Mirror *mirror, const List *kept)
{
    size_t count = 0;
    for (size_t i = 0; i < mirror->count; i++) {
        if (mirror->pods[i].is_gone && !list_search(kept, mirror->pods[i].name)) {
            pod_done(&mirror->pods[i]);
        } else {
            mirror->pods[count++] = mirror->pods[i];
        }
    }
    mirror->count = count;
}
