/*
 * JSON-RPC messages on their way to standard output. Nothing here waits for the client, which may
 * itself be waiting to write. Each call takes over the JSON that it is given, but for an ID.
 */
#pragma once

#include "mcp/inbox.h"

/* Zeroed is empty. */
typedef struct {
    Buffer bytes;
    size_t sent;
} Outbox;

void outbox_done(Outbox *outbox);

/* The answers to a batch of requests. They go out as one array when its last holder lets go. */
typedef struct Batch Batch;

/* The caller holds the new one. The other two take NULL. */
Batch *batch_new(void);
void batch_hold(Batch *batch);
void batch_release(Batch *batch, Outbox *outbox);

/* Where an answer belongs. */
typedef struct {
    json_t *id;
    Batch *batch; /* NULL if the request came alone */
} Asker;

void outbox_answer(Outbox *outbox, Asker asker, json_t *result);

/* Without an ID the error has none: unlike JSON-RPC, the protocol takes no null there. */
void outbox_refuse(Outbox *outbox, Asker asker, RpcCode code, const char *reason);

/* A request of the server's own; or a notification, if `id` is NULL. */
void outbox_send(Outbox *outbox, json_t *id, const char *method, json_t *parameters);

/* The result of a tool's call. */
void outbox_answer_text(Outbox *outbox, Asker asker, const char *text, bool is_error);

size_t outbox_backlog(const Outbox *outbox);

/* Writes as much as the client takes now. Returns false once it can take no more for good. */
bool outbox_flush(Outbox *outbox);
