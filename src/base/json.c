#include "base/json.h"

#include <stdio.h>

#include "base/escape.h"

enum { SIGNIFICANT_DIGITS = 12 };

json_t *json_from_text(const char *text)
{
    if (!text) {
        return json_null();
    }
    if (is_utf8(text)) {
        return json_string(text);
    }

    AUTO_FREE char *escaped = escape_text(text);
    return json_string(escaped);
}

json_t *json_from_list(const List *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        json_array_append_new(array, json_from_text(list->items[i]));
    }
    return array;
}

char *json_to_line(const json_t *value)
{
    size_t flags = JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(SIGNIFICANT_DIGITS);
    char *line = json_dumps(value, flags);
    if (!line) {
        abort();
    }
    return line;
}

void json_print_line(const json_t *value)
{
    AUTO_FREE char *line = json_to_line(value);
    puts(line);
}
