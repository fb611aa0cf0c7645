/* One attempt at a request, through libcurl. Memory does not grow with the size of an object. */
#pragma once

#include <curl/curl.h>

#include "base/progress.h"
#include "storage/s3/response.h"

typedef struct {
    S3Settings settings;
    Progress progress;
    CURL *curl;     /* keeps the connection between requests */
    bool needs_md5; /* the server has asked for it with each PUT */
} S3Client;

int s3_client_init(S3Client *client, Error *error);
void s3_client_done(S3Client *client);
#define AUTO_S3_CLIENT CLEANUP(s3_client_done)

/* Success means that a whole response came, whatever it says. A redirect is never followed. */
S3Outcome s3_transport(S3Client *client, const S3Request *request, S3Response *response,
                       Error *error);
