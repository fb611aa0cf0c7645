/* Why a machine refuses user namespaces. The kernel says only EPERM, for many different causes. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

typedef struct {
    bool is_wsl_1;
    bool is_kernel_too_old;
    bool lacks_user_namespaces;
    bool has_no_namespaces_left; /* user.max_user_namespaces is 0 */
    bool forbids_unprivileged;   /* kernel.unprivileged_userns_clone is 0, and we are not root */
    bool is_restricted_by_apparmor;
    bool is_in_chroot;
    bool is_in_container;
    bool is_under_seccomp;
} HostFacts;

HostFacts host_facts_gather(void);

/* The cause and its fix, or NULL if the facts do not explain this errno. */
const char *host_facts_explain(const HostFacts *facts, int number);

/* Adds that explanation to an error, where there is one. Returns -1. */
int diagnose(Error *error);
