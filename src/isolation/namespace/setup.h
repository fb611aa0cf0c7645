/* The life of a sandbox's first process, from its clone until it executes the guest. */
#pragma once

#include "isolation/namespace/identity.h"
#include "isolation/tier.h"

/* Sends one frame on `socket`: its views of the inside, or the reason that it failed. */
_Noreturn void setup_run(const Launch *launch, const Identity *identity, int socket);
