/* An Error that knows which HTTP status it deserves. */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "http/head.h"

/* For `return reject(error, STATUS_NOT_FOUND, ...)`. */
#define reject(...) (error_set_status(__VA_ARGS__), -1)

/* Gives an error from elsewhere a status, unless it has one. It returns -1. */
int reject_as(Error *error, int status);

/* An error that was given none is the server's fault, unless its number says whose it is. */
int error_status(const Error *error);

/* {"code": STATUS, "message": TEXT} */
json_t *error_to_json(const Error *error);
