/* The head of an HTTP message, or its trailers, in either version of the protocol. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/cleanup.h"

enum { HEAD_LARGEST = 64 * 1024, HEAD_MOST_FIELDS = 256 };

enum {
    STATUS_CONTINUE = 100,
    STATUS_SWITCHING = 101,
    STATUS_OK = 200,
    STATUS_CREATED = 201,
    STATUS_ACCEPTED = 202,
    STATUS_NO_CONTENT = 204,
    STATUS_PARTIAL = 206,
    STATUS_FOUND = 302,
    STATUS_NOT_MODIFIED = 304,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_TOO_SLOW = 408,
    STATUS_CONFLICT = 409,
    STATUS_UNMET_CONDITION = 412,
    STATUS_TOO_LARGE = 413,
    STATUS_TARGET_TOO_LONG = 414,
    STATUS_WRONG_TYPE = 415,
    STATUS_BAD_RANGE = 416,
    STATUS_UPGRADE_REQUIRED = 426,
    STATUS_TOO_MANY = 429,
    STATUS_HEAD_TOO_LARGE = 431,
    STATUS_INTERNAL = 500,
    STATUS_UNSUPPORTED = 501,
    STATUS_BAD_GATEWAY = 502,
    STATUS_UNAVAILABLE = 503,
    STATUS_DISK_FULL = 507,
};

typedef struct {
    char *name; /* in the case that it came in */
    char *value;
    bool is_secret; /* HTTP/2 must keep it out of its table for compression */
} Field;

/* Zeroed is empty. */
typedef struct {
    char *method; /* of a request */
    char *target;
    char *authority; /* HTTP/2's; else NULL */
    int status;      /* of a response */
    char *reason;    /* may be NULL */
    bool is_old;     /* HTTP/1.0 */

    Field *fields;
    size_t count;
    size_t size;
} Head;

void head_done(Head *head);
#define AUTO_HEAD CLEANUP(head_done)

/* For what a peer sent: it returns false past the limits. */
bool head_receive(Head *head, const char *name, size_t name_length, const char *value,
                  size_t value_length);

/* Names are compared without case. head_set leaves one field of that name, and returns it. */
bool field_is(const Field *field, const char *name);
const char *head_find(const Head *head, const char *name);
size_t head_count(const Head *head, const char *name);
Field *head_set(Head *head, const char *name, const char *value);
void head_remove(Head *head, const char *name);

/* Whether any such field has the word in its list, as in "Connection: keep-alive, Upgrade". */
bool head_has_token(const Head *head, const char *name, const char *token);

/* Whether a request waits for a 100. In HTTP/1.0 none does: it would take that for the answer. */
bool head_expects_continue(const Head *head);

/* Whether Content-Type is that media type, in any case and with any parameters. */
bool head_has_type(const Head *head, const char *type);

/* What follows the scheme, which has no case, in "Bearer TOKEN"; else NULL. `value` may be NULL. */
const char *value_after_scheme(const char *value, const char *scheme);
