/* Places with ordinary names that the host runs all the same, since a link or a setting says so. */
#pragma once

#include "export/roots.h"

/*
 * Paths in the workspace, each with all below it and in any case. One that ends in a slash has
 * nothing below it, and only a link in its place matters. It reads the host's side only.
 */
List aliases_find(const Stage *stage, const Roots *roots);
