/* Sizes, durations and numbers, as people type them. */
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "base/error.h"

#define KIB ((uint64_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define TIB (1024 * GIB)

/* "2g", "2GB", "2 GiB", "1.5G". Every unit is a power of 1024; a bare number is bytes. */
int parse_size(const char *text, uint64_t *bytes, Error *error);

/* "90s", "1h30m", "1.5 hours". A bare number is seconds. */
int parse_duration(const char *text, Nanoseconds *duration, Error *error);

/* "2", "1.5", ".5". No sign and no exponent. */
int parse_number(const char *text, double *number, Error *error);

/* Short forms that the parsers read back. The caller frees them. */
char *format_size(uint64_t bytes);
char *format_duration(Nanoseconds duration);
