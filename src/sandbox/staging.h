/* A running sandbox's stage: making room for it, and listing its changes at the end. */
#pragma once

#include <sys/stat.h>

#include "db/stages.h"
#include "plan/plan.h"

typedef struct {
    const Plan *plan;
    const char *directory; /* the sandbox's own */
    bool is_in_memory;
    int index; /* git replaces its index by renaming, so this keeps the one from the start */
    struct stat *tops; /* each root, as it was at the start */
} Staging;

int staging_prepare(Staging *staging, Error *error);
void staging_done(Staging *staging);

/* `scratch` is the instance's. If this fails, the stage stays in the phase STAGE_RUNNING. */
int staging_collect(const Staging *staging, int scratch, Stage *stage, List *notes, Error *error);
