/*
 * Where the S3 server is and who calls it, from the variables and files that AWS's own tools read.
 * Only keys that are written there count: no program is run and no service is asked for any.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"

typedef struct {
    char *key_id;
    char *secret_key;
    char *token; /* or NULL */
    char *region;
    char *endpoint;  /* http[s]://HOST[:PORT][/PATH] with no final slash, or NULL for AWS */
    char *ca_bundle; /* an absolute path, or NULL for the system's */
    bool is_fips;    /* these two choose among AWS's own endpoints */
    bool is_dual_stack;
    uint32_t attempts;    /* at each request */
    Nanoseconds patience; /* with a connection on which nothing moves */
} S3Settings;

/* What it gives is safe to put in a header. An error never quotes a key or the endpoint. */
int s3_settings_load(S3Settings *settings, Error *error);
void s3_settings_done(S3Settings *settings);
#define AUTO_S3_SETTINGS CLEANUP(s3_settings_done)
