/* An isolation tier: a way to get the guest running behind a boundary, with a channel to it. */
#pragma once

#include <sys/resource.h>

#include "base/mounts.h"
#include "channel/channel.h"
#include "isolation/layout.h"
#include "limits/restraints.h"

typedef struct {
    const Layout *layout;
    const Restraints *restraints;
    const MountTable *host_mounts;
    const char *directory; /* the sandbox's own, which holds its stage */
    bool nested;
} Launch;

typedef struct {
    pid_t pid; /* 0 if it is not running. When this process ends, the whole sandbox does */
    int pidfd;
    Channel channel;

    /* Views of the inside, which come from the tier and not from the guest. */
    int processes; /* its /proc */
    int scratch;   /* the memory that holds its private files, and its stage if that is in memory */
} Instance;

#define INSTANCE_NONE                                                                              \
    ((Instance){.pidfd = -1, .channel = {.socket = -1}, .processes = -1, .scratch = -1})

/* A start has three steps, so that the caller can work while the kernel does. */
typedef struct {
    const char *name;

    /* Makes the first process. The caller must have only one thread. */
    int (*create)(const Launch *launch, Instance *instance, Error *error);

    /* Lets it build the boundary. The stage must exist by now. */
    int (*build)(const Launch *launch, Instance *instance, Error *error);

    /* Waits for the boundary. From then on the guest takes commands. */
    int (*await)(const Launch *launch, Instance *instance, Error *error);
} Tier;

extern const Tier NAMESPACE_TIER;

/* Ends every process of the sandbox. instance_reap returns once they are gone. */
void instance_kill(const Instance *instance);
void instance_reap(Instance *instance, struct rusage *usage);
void instance_done(Instance *instance);
