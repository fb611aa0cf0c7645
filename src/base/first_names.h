/* For keeping hard links in a copy: under which name each file was first met. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Zeroed is empty. */
typedef struct {
    void *tree;
} FirstNames;

/*
 * Returns what was first offered for this file, which may be `name` itself. A name is whatever the
 * caller knows a file by, and must last as long as the set.
 */
const void *first_names_offer(FirstNames *names, const struct stat *file, const void *name);

/* For a set that needs no names: whether the file is met for the first time. */
bool first_names_is_new(FirstNames *names, const struct stat *file);

void first_names_done(FirstNames *names);
