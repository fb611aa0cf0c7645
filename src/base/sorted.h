/* For what is in order. A list must be in that of list_sort. */
#pragma once

#include "base/list.h"

/* As bsearch, but returns the position of the first item that does not come before the key. */
size_t sorted_position(const void *key, const void *items, size_t count, size_t size,
                       int (*compare)(const void *key, const void *item));

/* Copies the text to its place. */
void sorted_add(List *sorted, const char *text);

/* path_holds_any, without looking at every path. */
bool sorted_holds_any(const char *directory, const List *sorted);
