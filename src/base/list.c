#include "base/list.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

void list_done(List *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i]);
    }
    free(list->items);
    *list = (List){0};
}

void list_adopt(List *list, char *text)
{
    APPEND(list->items, list->count, text);
    list->items = array_grow(list->items, list->count, sizeof(char *));
    list->items[list->count] = NULL;
}

void list_add(List *list, const char *text)
{
    list_adopt(list, text_copy(text));
}

void list_add_all(List *list, const List *others)
{
    for (size_t i = 0; i < others->count; i++) {
        list_add(list, others->items[i]);
    }
}

bool list_contains(const List *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (text_equals(list->items[i], text)) {
            return true;
        }
    }
    return false;
}

static int compare_items(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void list_sort(List *list)
{
    if (list->count > 1) {
        qsort(list->items, list->count, sizeof(char *), compare_items);
    }
}

bool list_search(const List *list, const char *text)
{
    return list->count > 0 &&
           bsearch(&text, list->items, list->count, sizeof(char *), compare_items);
}

List list_split(const char *text, char separator)
{
    List parts = {0};
    while (*text) {
        const char *end = strchrnul(text, separator);
        if (end > text) {
            list_adopt(&parts, text_copy_part(text, (size_t)(end - text)));
        }
        text = *end ? end + 1 : end;
    }
    return parts;
}

char *list_join(const List *list, const char *separator)
{
    Buffer joined = {0};
    for (size_t i = 0; i < list->count; i++) {
        buffer_add_text(&joined, i > 0 ? separator : "");
        buffer_add_text(&joined, list->items[i]);
    }
    return buffer_take(&joined);
}

void buffer_add_list(Buffer *buffer, const List *list)
{
    buffer_add_u32(buffer, (uint32_t)list->count);
    for (size_t i = 0; i < list->count; i++) {
        buffer_add_terminated(buffer, list->items[i]);
    }
}

List reader_list(Reader *reader)
{
    List list = {0};
    for (uint32_t left = reader_u32(reader); left > 0; left--) {
        const char *text = reader_text(reader);
        if (!text) {
            break;
        }
        list_add(&list, text);
    }
    return list;
}
