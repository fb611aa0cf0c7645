/*
 * Holds a task's processes still from outside. Its own supervisor cannot be relied on for that: it
 * may be suspended, or stuck on a terminal. The jailer is a detached process, which lasts until it
 * is released or the sandbox ends.
 */
#pragma once

#include "isolation/tier.h"

/*
 * Fills in `pid`, `pidfd` and `processes` of the sandbox that has this directory in the state, and
 * returns whether it runs. Its supervisor must be known to hold its lock. The caller closes the two
 * with sighting_done.
 */
bool sighting_take(int directory, Instance *instance);
void sighting_done(Instance *instance);

/*
 * Starts a jailer, or has the one that is there try again. Returns 1 once no thread but the guest's
 * can run, and 0 if the jailer or the sandbox has ended meanwhile.
 */
int jailer_start(int directory, const Instance *instance, Error *error);

/* Returns once any jailer has let go. */
void jailer_release(int directory);
