/* Jansson, for strings that may hold any bytes. */
#pragma once

#include <jansson.h>

#include "base/cleanup.h"
#include "base/list.h"

#define AUTO_JSON CLEANUP(json_decrefp)

/* A JSON string, or null for NULL. Text that is not UTF-8 is escaped as escape_text does. */
json_t *json_from_text(const char *text);
json_t *json_from_list(const List *list);

/* One line without its newline, keys in the order they were set. The caller frees it. */
char *json_to_line(const json_t *value);

/* Prints one line on standard output. It is all ASCII, so it cannot steer a terminal. */
void json_print_line(const json_t *value);
