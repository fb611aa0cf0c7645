#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void add_text(Error *error, const char *text)
{
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, "%s", text);
}

void error_set(Error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);

    error->number = 0;
}

void error_set_errno(Error *error, const char *format, ...)
{
    int number = errno;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);

    add_text(error, ": ");
    add_text(error, strerror(number));
    error->number = number;
    errno = number;
}

void error_prefix(Error *error, const char *format, ...)
{
    Error cause = *error;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);

    add_text(error, ": ");
    add_text(error, cause.message);
}

void error_advise(Error *error, const char *format, ...)
{
    char advice[ERROR_MESSAGE_SIZE];

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(advice, sizeof advice, format, arguments);
    va_end(arguments);

    add_text(error, "; ");
    add_text(error, advice);
}
