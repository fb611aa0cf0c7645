/* What the server knows of its connection. server.c has the loop, and the others serve it. */
#pragma once

#include "mcp/elicitation.h"
#include "mcp/job.h"
#include "mcp/outbox.h"
#include "mcp/steward.h"
#include "mcp/tools.h"

enum { MCP_MOST_CALLS = 32, MCP_MOST_JOBS = 32 };

typedef enum {
    CALL_WAITING,    /* for its turn */
    CALL_AT_STEWARD, /* for the sandbox's start, or for its own request */
    CALL_WATCHING,   /* a job, until that ends or the deadline passes */
} CallPhase;

/* A tools/call that is not answered yet. */
typedef struct {
    Asker asker;
    McpTool tool;
    json_t *arguments; /* checked; or NULL */
    CallPhase phase;
    StewardRequest request; /* at the steward */
    unsigned starts;        /* that it has asked for */

    Job *job;            /* its own; or NULL */
    unsigned job_number; /* else that of the background job which it watches */

    json_t *progress_token; /* or NULL */

    /* Steady times. */
    Nanoseconds arrived;
    Nanoseconds deadline;      /* or 0 */
    Nanoseconds next_progress; /* or 0 */
} ToolCall;

/* It is forgotten once its end has been reported. */
typedef struct {
    unsigned number;
    Job *job;
} BackgroundJob;

typedef struct {
    const McpSettings *settings;
    bool takes_batches; /* by the version that was agreed */
    Outbox outbox;
    Steward steward;
    Elicitor elicitor;
    State state; /* opened once the sandbox is this connection's */

    ToolCall calls[MCP_MOST_CALLS]; /* in the order of their arrival */
    size_t call_count;
    BackgroundJob background[MCP_MOST_JOBS];
    size_t background_count;
    unsigned last_job_number;
} Desk;
