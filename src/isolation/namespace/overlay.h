/*
 * A staged mount. From the top, its layers are: the stage, which takes the writes; stand-ins for
 * hidden files that git tracks; whiteouts for everything hidden; and the host's directory.
 */
#pragma once

#include "isolation/namespace/sources.h"

/* Returns the detached overlay. Its layers are laid out in the current directory, under N/. */
int overlay_build(const Mount *mount, const Source *source, Error *error);
