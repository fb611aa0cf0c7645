/* The life of a sandbox's first process, from its clone until it executes the guest. */
#pragma once

#include "isolation/namespace/identity.h"

/*
 * On `socket` it expects the blueprint, the sources that only root can make, and the cgroups. It
 * sends one frame: its views of the inside, or the reason that it failed.
 */
_Noreturn void setup_run(const Identity *identity, int socket);
