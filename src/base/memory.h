/*
 * Allocation that cannot fail: running out of memory ends the program, and the sandbox with it.
 * Every size that comes from outside is capped before it gets here.
 */
#pragma once

#include <stddef.h>

/* Returns zeroed memory. */
void *allocate(size_t size) __attribute__((returns_nonnull));
void *reallocate(void *memory, size_t size) __attribute__((returns_nonnull));

/* Makes room for item number `count` in an array that only this function has ever grown. */
void *array_grow(void *items, size_t count, size_t item_size) __attribute__((returns_nonnull));

/* Appends a value to an array that is kept as a pointer and a count. */
#define APPEND(items, count, ...)                                                                  \
    do {                                                                                           \
        (items) = array_grow((items), (count), sizeof(__typeof__(*(items))));                      \
        (items)[count] = __VA_ARGS__;                                                              \
        (count)++;                                                                                 \
    } while (0)
