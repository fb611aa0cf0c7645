/* Tries kernel features for real, each in a child process. An error names the cause and its fix. */
#pragma once

#include "base/error.h"

int probe_user_namespace(Error *error);

/* The other six namespaces, with a tmpfs and a /proc mounted in them. */
int probe_namespaces(Error *error);

int probe_nested_namespace(Error *error);

/* A filter that refuses a call, and one that hands calls to a listener. */
int probe_seccomp(Error *error);

/* Whether Landlock, from ABI 2, really refuses a write. */
int probe_landlock(Error *error);
