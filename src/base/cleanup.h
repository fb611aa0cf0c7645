/* Scope-bound ownership of memory and descriptors. No cleanup changes errno. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_indirect)
#define AUTO_CLOSE CLEANUP(close_fd)

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

static inline void free_indirect(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}

/* Closes *fd unless it is negative, and leaves it -1. */
static inline void close_fd(int *fd)
{
    if (*fd >= 0) {
        int saved = errno;
        close(*fd);
        errno = saved;
    }
    *fd = -1;
}

/* These two move ownership out of a variable that has a cleanup. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline char *take_text(char **text)
{
    char *taken = *text;
    *text = NULL;
    return taken;
}
