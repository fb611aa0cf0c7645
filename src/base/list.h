/* A list that owns its strings. Zeroed is empty; otherwise `items` ends in NULL, like argv. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"

typedef struct {
    char **items;
    size_t count;
} List;

void list_done(List *list);
#define AUTO_LIST CLEANUP(list_done)

/* list_add copies the text; list_adopt takes it over. */
void list_add(List *list, const char *text);
void list_adopt(List *list, char *text);
void list_add_all(List *list, const List *others);

bool list_contains(const List *list, const char *text);

/* Sorts by bytes. list_search is list_contains for a sorted list. */
void list_sort(List *list);
bool list_search(const List *list, const char *text);

/* The parts of `text` between separators, without the empty ones. */
List list_split(const char *text, char separator);
char *list_join(const List *list, const char *separator);

/* A list as bytes: a 32-bit count, then each string with its NUL. */
void buffer_add_list(Buffer *buffer, const List *list);
List reader_list(Reader *reader);
