/* The one decision function: may this caller use this tool in this way? It does no I/O. */
#pragma once

#include <stddef.h>

#include "policy/policy.h"

#define TOOL_EXEC "exec"
#define TOOL_APPLY "apply"

typedef struct {
    const char *identity; /* established by Cordon: the real uid */
    const char *user;     /* the caller's own labels, each of which may be NULL */
    const char *agent;
    const char *task;
} Caller;

typedef struct {
    const Caller *caller;
    const char *tool;
    const json_t *parameters;
} Request;

/* Deny comes first, so that a zeroed decision refuses. */
typedef enum { VERDICT_DENY, VERDICT_ALLOW, VERDICT_ASK } Verdict;

typedef struct {
    Verdict verdict;
    const char *rule; /* lives as long as the policy */
} Decision;

Decision policy_decide(const Policy *policy, const Request *request);
const char *verdict_name(Verdict verdict);
