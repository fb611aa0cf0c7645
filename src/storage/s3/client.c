#include "storage/s3/client.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define FIRST_PAUSE (250 * MILLISECOND)
#define LONGEST_PAUSE (20 * SECOND)

enum { BAD_REQUEST = 400, READ_SIZE = 65536 };

/* Between half of it and all of it, so that clients which failed together come back apart. */
static void pause_about(Nanoseconds pause)
{
    uint32_t half = (uint32_t)(pause / MILLISECOND / 2);
    clock_sleep((half + randombytes_uniform(half + 1)) * MILLISECOND);
}

static int persevere(S3Client *client, const S3Request *request, S3Response *response, Error *error)
{
    Nanoseconds pause = FIRST_PAUSE;
    for (uint32_t attempt = 1;; attempt++) {
        s3_response_done(response);
        response->attempts = attempt;
        if (request->sink && !request->sink->is_resumed) {
            request->sink->received = 0;
        }
        response->outcome = s3_transport(client, request, response, error);
        if (response->outcome == S3_SUCCESS) {
            response->outcome = s3_response_judge(response, request, &client->settings, error);
        }
        if (response->outcome != S3_FAULT || attempt >= client->settings.attempts) {
            break;
        }

        pause_about(pause);
        pause = 2 * pause < LONGEST_PAUSE ? 2 * pause : LONGEST_PAUSE;
    }

    if (response->outcome == S3_FAULT && response->attempts > 1) {
        error_advise(error, "gave up after %" PRIu32 " attempts", response->attempts);
    }
    return response->outcome == S3_SUCCESS ? 0 : -1;
}

static void free_hash(EVP_MD_CTX **hash)
{
    EVP_MD_CTX_free(*hash);
}

/* In base64, for the caller to free; or NULL. */
static char *md5_of(const S3Body *body, Error *error)
{
    CLEANUP(free_hash) EVP_MD_CTX *hash = EVP_MD_CTX_new();
    if (!hash || !EVP_DigestInit_ex(hash, EVP_md5(), NULL)) {
        error_set(error, "the server wants Content-MD5, and OpenSSL here offers no MD5");
        return NULL;
    }
    for (uint64_t done = 0; done < body->size;) {
        char bytes[READ_SIZE];
        errno = ENODATA;
        ssize_t count = pread(body->file, bytes, (size_t)MIN(body->size - done, sizeof bytes),
                              (off_t)(body->offset + done));
        if (count <= 0) {
            error_set_errno(error, "cannot read the file");
            return NULL;
        }
        EVP_DigestUpdate(hash, bytes, (size_t)count);
        done += (uint64_t)count;
    }

    unsigned char sum[EVP_MAX_MD_SIZE] = {0};
    unsigned size = 0;
    EVP_DigestFinal_ex(hash, sum, &size);
    char text[sodium_base64_ENCODED_LEN(EVP_MAX_MD_SIZE, sodium_base64_VARIANT_ORIGINAL)];
    return text_copy(
        sodium_bin2base64(text, sizeof text, sum, size, sodium_base64_VARIANT_ORIGINAL));
}

/* A bucket with Object Lock wants the MD5 of what is put. No other is worth that pass over it. */
int s3_call(S3Client *client, const S3Request *request, S3Response *response, Error *error)
{
    bool is_put = text_equals(request->method, "PUT");
    if (!is_put || !client->needs_md5) {
        int result = persevere(client, request, response, error);
        if (!is_put || response->status != BAD_REQUEST ||
            !strcasestr(xml_text(&response->document, "Message"), "Content-MD5")) {
            return result;
        }
        client->needs_md5 = true;
    }

    AUTO_FREE char *md5 = md5_of(&request->body, error);
    S3Request summed = *request;
    summed.md5 = md5;
    return md5 ? persevere(client, &summed, response, error) : -1;
}

int s3_download(S3Client *client, const Location *location, const BucketObject *object,
                Error *error)
{
    S3Sink sink = {.file = object->file, .size = object->size, .is_resumed = true};
    S3Request request = {.method = "GET", .location = location, .sink = &sink};
    AUTO_S3_RESPONSE S3Response response = {0};
    if (s3_call(client, &request, &response, error) < 0) {
        return -1;
    }
    if (sink.received < sink.size) {
        return fail(error,
                    "the object has only %" PRIu64 " of the %" PRIu64 " bytes that were stored",
                    sink.received, sink.size);
    }
    return 0;
}
