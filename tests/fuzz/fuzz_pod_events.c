#include "fuzz.h"

#include <ctype.h>

#include "kubernetes/runner/mirror.h"

/* After it the mirror has each Pod of the page, and the others are gone. */
static void take_list(Mirror *mirror, const char *line, size_t length)
{
    AUTO_JSON json_t *page = cluster_parse(line, length);
    Nanoseconds begun = clock_steady();
    Error error;
    for (size_t i = 0; i < mirror->count; i++) {
        mirror->pods[i].seen = 0;
    }
    if (mirror_take_page(mirror, page, &error) < 0) {
        return;
    }
    mirror_end_list(mirror, page, begun);
    require(mirror->version && mirror->version[0]);

    AUTO_LIST List listed = {0};
    const json_t *items = json_object_get(page, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (pod_belongs(item, mirror->site)) {
            require(mirror_find(mirror, pod_name_of(item)) != NULL);
            list_add(&listed, pod_name_of(item));
        }
    }
    for (size_t i = 0; i < mirror->count; i++) {
        require(mirror->pods[i].is_gone || list_contains(&listed, mirror->pods[i].name));
    }
}

/*
 * The input is a watch's stream, in two pieces. What follows its last newline is a page of the next
 * list. A sandbox can write its Pod's last words.
 */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    CLEANUP(mirror_done) Mirror mirror = {.site = "site"};
    AUTO_BUFFER Buffer stream = {0};
    Error error;
    buffer_add(&stream, bytes, size / 2);
    if (mirror_take_events(&mirror, &stream, &error) == 0) {
        buffer_add(&stream, bytes + size / 2, size - size / 2);
        mirror_take_events(&mirror, &stream, &error);
    }

    const uint8_t *newline = memrchr(bytes, '\n', size);
    const uint8_t *page = newline ? newline + 1 : bytes;
    take_list(&mirror, (const char *)page, size - (size_t)(page - bytes));

    mirror_sweep(&mirror, &(List){0});
    for (const Pod *pod = mirror.pods; pod && pod < mirror.pods + mirror.count; pod++) {
        require(mirror_find(&mirror, pod->name) == pod);
        require(!strpbrk(pod->name, "/?%#"));
        for (const char *next = pod->reason; *next; next++) {
            require(!iscntrl((unsigned char)*next));
        }
    }
    return 0;
}
