/*
 * Seccomp programs, compiled at build time by generate.c. Two apply to every command: the
 * allowlist, which also binds the guest, and a short one on top that refuses some arguments and
 * hands some calls to the guest.
 */
#pragma once

#include <linux/filter.h>
#include <stddef.h>

typedef struct {
    const struct sock_filter *instructions;
    size_t count;
} Filter;

typedef enum {
    ALLOW_NESTED = 1,
    ALLOWLIST_VARIANTS = 2,
} AllowlistOption;

typedef enum {
    INTERCEPT_RENAME = 1,
    INTERCEPT_CONNECT = 2,
    REFUSE_SET_ID = 4, /* no setuid or setgid bit on any file */
    REFUSE_ATTRIBUTES = 8,
    COMMAND_VARIANTS = 16,
} CommandOption;

/* Indexed by a sum of options. */
extern const Filter ALLOWLIST_FILTERS[ALLOWLIST_VARIANTS];
extern const Filter COMMAND_FILTERS[COMMAND_VARIANTS];
