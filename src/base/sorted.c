#include "base/sorted.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"

size_t sorted_position(const void *key, const void *items, size_t count, size_t size,
                       int (*compare)(const void *key, const void *item))
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare(key, (const char *)items + middle * size) > 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static int compare_with_text(const void *text, const void *item)
{
    return strcmp(text, *(char *const *)item);
}

static size_t find_position(const List *sorted, const char *text)
{
    return sorted_position(text, sorted->items, sorted->count, sizeof(char *), compare_with_text);
}

void sorted_add(List *sorted, const char *text)
{
    size_t position = find_position(sorted, text);
    size_t later = sorted->count - position;
    list_add(sorted, text);

    char *copy = sorted->items[sorted->count - 1];
    memmove(sorted->items + position + 1, sorted->items + position, later * sizeof copy);
    sorted->items[position] = copy;
}

bool sorted_holds_any(const char *directory, const List *sorted)
{
    if (sorted->count == 0 || list_search(sorted, directory)) {
        return sorted->count > 0;
    }
    bool needs_slash = *directory && !text_equals(directory, "/");
    AUTO_FREE char *start = text_format("%s%s", directory, needs_slash ? "/" : "");
    size_t position = find_position(sorted, start);
    return position < sorted->count && path_below(sorted->items[position], directory);
}
