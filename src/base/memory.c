#include "base/memory.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 8 };

static void *require(void *memory)
{
    if (!memory) {
        fputs("cordon: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *allocate(size_t size)
{
    return require(calloc(1, size ? size : 1));
}

void *reallocate(void *memory, size_t size)
{
    return require(realloc(memory, size ? size : 1));
}

/* The capacity is not stored: it is the count, rounded up to a power of two. */
void *array_grow(void *items, size_t count, size_t item_size)
{
    if (count == 0) {
        return reallocate(items, FIRST_CAPACITY * item_size);
    }

    bool is_full = count >= FIRST_CAPACITY && (count & (count - 1)) == 0;
    return is_full ? require(reallocarray(items, 2 * count, item_size)) : items;
}
