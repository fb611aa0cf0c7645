/*
 * One request to S3, and its URL and signed headers. libcurl's own signer is not used: in 7.88 it
 * neither sorts nor completes a query, and sends no hash of the body.
 */
#pragma once

#include "base/list.h"
#include "storage/bucket.h"
#include "storage/location.h"
#include "storage/settings.h"

#define S3_DIGEST_HEADER "x-amz-meta-sha256"

/* Zeroed is none. */
typedef struct {
    const char *text; /* NULL for a range of `file` */
    int file;
    uint64_t offset;
    uint64_t size;
    Digest digest;
} S3Body;

/* Where a download goes. */
typedef struct {
    int file;
    uint64_t size;
    uint64_t received;

    /* A later attempt goes on from `received`. Only a digest can tell if the object changed. */
    bool is_resumed;
} S3Sink;

typedef struct {
    const char *method;
    const Location *location;      /* an empty key means the bucket itself */
    const char *query;             /* made by s3_query_add, or NULL */
    const BucketObject *described; /* whose type and digest are to be stored, or NULL */
    S3Body body;
    const char *md5;    /* of the body, in base64; or NULL */
    S3Sink *sink;       /* or NULL */
    const char *result; /* the XML element that success consists of, or NULL */
    bool must_be_new;   /* the server is to refuse it if the key is taken */
} S3Request;

/* A query is signed as it stands, so names must be added in the order of their bytes. */
void s3_query_add(Buffer *query, const char *name, const char *value);

/* The caller frees it. */
char *s3_request_url(const S3Request *request, const S3Settings *settings);

/* Each is "name:value". The last is the signature of the others. */
List s3_request_headers(const S3Request *request, const S3Settings *settings, time_t now);
