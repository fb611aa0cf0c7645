/* For a list that is in the order of list_sort. */
#pragma once

#include "base/list.h"

/* Copies the text to its place. */
void sorted_add(List *sorted, const char *text);

/* path_holds_any, without looking at every path. */
bool sorted_holds_any(const char *directory, const List *sorted);
