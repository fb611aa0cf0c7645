/*
 * Builds a layout in the new mount namespace, and enters it. One tmpfs, the scratch, holds the
 * root's skeleton, every private directory, and the layers of each overlay. Nothing is ever
 * created on a host file system, and no link is followed on the way to a mount point.
 */
#pragma once

#include "isolation/namespace/sources.h"

/* Returns a descriptor for the scratch, which stays valid after the root has changed. */
int root_enter(const Launch *launch, const Source *sources, Error *error);
