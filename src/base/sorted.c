#include "base/sorted.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/path.h"
#include "base/text.h"

/* The position of the first item that does not come before the text. */
static size_t find_position(const List *sorted, const char *text)
{
    size_t low = 0;
    for (size_t high = sorted->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(sorted->items[middle], text) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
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
