#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ELLIPSIS "..."

enum { KEPT_AT_EACH_END = (ERROR_MESSAGE_SIZE - sizeof ELLIPSIS) / 2 };

/* A message that is too long loses its middle: the cause and the fix come last. */
static void store(Error *error, const char *text)
{
    size_t length = strlen(text);
    if (length < sizeof error->message) {
        memcpy(error->message, text, length + 1);
    } else {
        snprintf(error->message, sizeof error->message, "%.*s" ELLIPSIS "%s", KEPT_AT_EACH_END,
                 text, text + length - KEPT_AT_EACH_END);
    }
}

static void store_formatted(Error *error, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(error->message, sizeof error->message, format, arguments);

    char *whole = NULL;
    if (length >= ERROR_MESSAGE_SIZE && vasprintf(&whole, format, again) >= 0) {
        store(error, whole);
        free(whole);
    }
    va_end(again);
}

static void add_text(Error *error, const char *separator, const char *text)
{
    char whole[2 * ERROR_MESSAGE_SIZE + 2];
    snprintf(whole, sizeof whole, "%s%s%s", error->message, separator, text);
    store(error, whole);
}

void error_set(Error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    store_formatted(error, format, arguments);
    va_end(arguments);

    error->number = 0;
}

void error_set_errno(Error *error, const char *format, ...)
{
    int number = errno;

    va_list arguments;
    va_start(arguments, format);
    store_formatted(error, format, arguments);
    va_end(arguments);

    add_text(error, ": ", strerror(number));
    error->number = number;
    errno = number;
}

void error_set_number(Error *error, int number, const char *format, ...)
{
    /* The values may include the message that is being replaced. */
    Error made = {.number = number};

    va_list arguments;
    va_start(arguments, format);
    store_formatted(&made, format, arguments);
    va_end(arguments);

    *error = made;
}

void error_prefix(Error *error, const char *format, ...)
{
    Error cause = *error;

    va_list arguments;
    va_start(arguments, format);
    store_formatted(error, format, arguments);
    va_end(arguments);

    add_text(error, ": ", cause.message);
}

void error_advise(Error *error, const char *format, ...)
{
    Error advice;

    va_list arguments;
    va_start(arguments, format);
    store_formatted(&advice, format, arguments);
    va_end(arguments);

    add_text(error, "; ", advice.message);
}
