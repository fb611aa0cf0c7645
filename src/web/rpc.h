/* The Connect protocol with JSON, as E2B's clients speak it to a sandbox. */
#pragma once

#include "web/operation.h"

/* Sets `body`, from plain JSON or from the one frame that opens a stream. */
int rpc_read_request(Call *call, bool is_stream, Error *error);

/* From Connect-Timeout-Ms. It is 0 if there is none. */
int rpc_read_timeout(const Call *call, Nanoseconds *timeout, Error *error);

/* The dialect that a request speaks, by its own head: for a method that Cordon does not have. */
Dialect rpc_recognize(const Call *call);

/* Sends one message of a stream, and takes it over. */
int rpc_send(Call *call, json_t *message, Error *error);

/* Ends a stream. `failure` may be NULL. */
int rpc_end_stream(Call *call, const Error *failure, Error *error);

/* The body of an error. A 409 is `already_exists`, a 404 `not_found`, and so on. */
json_t *rpc_describe_error(const Error *failure);

/* How long a stream may be silent before the client wants a sign of life. */
Nanoseconds rpc_keepalive_interval(const Call *call);

/* The name in the request's Basic credentials, to be freed; or NULL for the default account. */
char *rpc_account(const Call *call);
