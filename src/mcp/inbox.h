/*
 * JSON-RPC messages, one a line, from a client that may send anything. A line is measured as it
 * arrives, so one that passes a limit is never stored or parsed, and its ID is still found.
 */
#pragma once

#include "base/json.h"

enum {
    MCP_LARGEST_MESSAGE = 4 * 1024 * 1024,
    MCP_DEEPEST_MESSAGE = 32,
    MCP_MOST_VALUES = 10000,
    MCP_LONGEST_ID = 256,
    MCP_LONGEST_BATCH = 100,
};

typedef enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_UNKNOWN_METHOD = -32601,
    RPC_INVALID_PARAMETERS = -32602,
} RpcCode;

typedef enum { RPC_FAULTY, RPC_REQUEST, RPC_NOTIFICATION, RPC_RESPONSE, RPC_BATCH } RpcKind;

/* The pointers after `whole` are borrowed from it. */
typedef struct {
    RpcKind kind;
    json_t *whole;
    json_t *id;         /* a string or an integer; NULL if there is none that can be repeated */
    const char *method; /* of a request or a notification */
    json_t *parameters; /* an object, or NULL */
    json_t *result;     /* of a response; NULL if that is an error */
    RpcCode code;       /* these two are for RPC_FAULTY */
    Error fault;
} RpcMessage;

void rpc_message_done(RpcMessage *message);

/* One of the messages in an RPC_BATCH, whose `whole` is an array. It is never a batch itself. */
RpcMessage rpc_batch_member(const RpcMessage *batch, size_t index);

/* Whether a value is fit to be an ID or a progress token. */
bool rpc_is_id(const json_t *value);

/* A string that holds no NUL; else NULL. */
const char *rpc_text(const json_t *value);

/* Zeroed is empty. */
typedef struct {
    Buffer line;
    Buffer outline; /* the line without what its nested values hold */
    size_t size;
    size_t depth;
    size_t deepest;
    size_t values;
    bool is_in_string;
    bool is_escaped;
} Inbox;

void inbox_done(Inbox *inbox);

/* Takes bytes up to the end of the next message. Returns false if they ran out before that. */
bool inbox_take(Inbox *inbox, Reader *bytes, RpcMessage *message);
