/*
 * Builds a layout in the new mount namespace, and enters it. One tmpfs, the scratch, holds the
 * root's skeleton, every private directory, and the layers of each overlay. Nothing is ever
 * created on a host file system, and no link is followed on the way to a mount point.
 */
#pragma once

#include "isolation/namespace/ground.h"
#include "isolation/namespace/sources.h"

/*
 * While the root is built, the current directory is the scratch. Executing the guest closes the
 * descriptors.
 */
typedef struct {
    const Blueprint *blueprint;
    const Layout *layout;
    int scratch; /* stays valid after the root has changed */
    Ground ground;
} Site;

/* Builds what lies outside every grant. Their sources may be missing, unless a mount is kept. */
int root_begin(Site *site, const Blueprint *blueprint, const Source *sources, Error *error);

/* Adds the grants, and makes this the root of the calling process. */
int root_enter(Site *site, const Source *sources, Error *error);
