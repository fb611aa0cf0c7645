/*
 * The one error type. A function that can fail returns a negative value (or NULL) and fills an
 * Error; only a front end prints it. An Error holds no pointers, so it needs no cleanup.
 */
#pragma once

enum { ERROR_MESSAGE_SIZE = 1024 };

typedef struct {
    int number; /* the errno behind the failure, an HTTP status negated, or 0 */
    char message[ERROR_MESSAGE_SIZE];
} Error;

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

void error_set(Error *error, const char *format, ...) PRINTF_LIKE(2);

/* Adds ": " and the text of errno, which is left as it was. */
void error_set_errno(Error *error, const char *format, ...) PRINTF_LIKE(2);

/* For a failure that callers tell apart by its number, though no system call gave it. */
void error_set_number(Error *error, int number, const char *format, ...) PRINTF_LIKE(3);

/* The same with the HTTP status that it deserves, which leases/status.h reads. */
#define error_set_status(error, status, ...) error_set_number(error, -(status), __VA_ARGS__)

/* Puts context and ": " in front of the message. */
void error_prefix(Error *error, const char *format, ...) PRINTF_LIKE(2);

/* Adds "; " and advice after the message. */
void error_advise(Error *error, const char *format, ...) PRINTF_LIKE(2);

/* For `return fail(...)`. Macros, so that compilers and analysers can see the -1. */
#define fail(...) (error_set(__VA_ARGS__), -1)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), -1)
#define fail_as(...) (error_set_number(__VA_ARGS__), -1)
#define fail_within(...) (error_prefix(__VA_ARGS__), -1)
