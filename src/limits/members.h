/*
 * Which processes are a sandbox's. It is known by a descriptor: its own /proc, or, where it has
 * none, the guest's directory in the host's. Then they are the guest and its descendants.
 */
#pragma once

#include "base/cleanup.h"
#include "base/list.h"

typedef struct {
    int proc;     /* where the numbers lead */
    char *first;  /* the guest's number */
    bool is_host; /* others are there too */
    List numbers; /* parents first, as far as that is known */
} Members;

/* members_open leaves out the numbers. */
Members members_open(int processes);
Members members_list(int processes);
void members_done(Members *members);
#define AUTO_MEMBERS CLEANUP(members_done)

/*
 * A container's root may not look into or trace the processes of a user that it has borrowed. For
 * a child of the supervisor, these take on that user's IDs for the one purpose. Elsewhere they do
 * nothing.
 */
void members_prepare_to_inspect(int processes);
void members_prepare_to_trace(int processes);

/* It does nothing if the number has gone to a process outside meanwhile. */
void members_signal(const Members *members, const char *number, int signal);

/* Whether two processes have one address space: 1 or 0; or -1 if the kernel does not say. */
int members_share_memory(const Members *members, const char *one, const char *other);
