/*
 * The `network` and `secrets` sections in the shape of the file, with only the keys that are set.
 * The loader reads them back, which is how the broker gets its rules.
 */
#pragma once

#include "policy/network.h"

/* Adds both sections to a policy's object. A proxy's password and headers' values are left out. */
void network_add_to_json(const Network *network, json_t *policy);

/* The same, with nothing but what the broker needs, and with those values. */
void network_add_rules_to_json(const Network *network, json_t *policy);

/* "vault", "env:NAME" and so on; NULL for the default. The caller frees it. */
char *secret_describe_source(const Secret *secret);
