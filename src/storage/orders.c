#include "storage/orders.h"

#include <string.h>

#include "base/text.h"

static int fail_mismatch(Error *error)
{
    return fail(error, "cordon and cordon-s3 come from different versions; install again");
}

int s3_send_begin(int socket, const S3Settings *settings, uint64_t total, Error *error)
{
    AUTO_FRAME Frame frame = {.type = S3_BEGIN};
    buffer_add_terminated(&frame.payload, settings->key_id);
    buffer_add_terminated(&frame.payload, settings->secret_key);
    buffer_add_optional(&frame.payload, settings->token);
    buffer_add_terminated(&frame.payload, settings->region);
    buffer_add_optional(&frame.payload, settings->endpoint);
    buffer_add_optional(&frame.payload, settings->ca_bundle);
    buffer_add_u32(&frame.payload, settings->is_fips);
    buffer_add_u32(&frame.payload, settings->is_dual_stack);
    buffer_add_u32(&frame.payload, settings->attempts);
    buffer_add_u64(&frame.payload, (uint64_t)settings->patience);
    buffer_add_u64(&frame.payload, total);
    return channel_send(socket, &frame, error);
}

int s3_read_begin(const Frame *frame, S3Settings *settings, uint64_t *total, Error *error)
{
    Reader reader = reader_over(frame->payload.data, frame->payload.size);
    settings->key_id = reader_copy_text(&reader);
    settings->secret_key = reader_copy_text(&reader);
    settings->token = reader_copy_optional(&reader);
    settings->region = reader_copy_text(&reader);
    settings->endpoint = reader_copy_optional(&reader);
    settings->ca_bundle = reader_copy_optional(&reader);
    settings->is_fips = reader_u32(&reader) != 0;
    settings->is_dual_stack = reader_u32(&reader) != 0;
    settings->attempts = reader_u32(&reader);
    settings->patience = (Nanoseconds)reader_u64(&reader);
    *total = reader_u64(&reader);
    if (frame->type != S3_BEGIN || reader_require_end(&reader, error) < 0) {
        return fail_mismatch(error);
    }
    return 0;
}

int s3_send_object(int socket, S3Order order, const BucketObject *object, Error *error)
{
    AUTO_BUFFER Buffer payload = {0};
    buffer_add_terminated(&payload, object->url);
    buffer_add_optional(&payload, object->type);
    buffer_add_u64(&payload, object->size);
    buffer_add(&payload, object->digest.text, DIGEST_TEXT_SIZE - 1);

    /* The frame only borrows the file. */
    Frame frame = {.type = order, .payload = payload, .fds = {object->file}, .fd_count = 1};
    return channel_send(socket, &frame, error);
}

int s3_read_object(const Frame *frame, BucketObject *object, Error *error)
{
    Reader reader = reader_over(frame->payload.data, frame->payload.size);
    *object = (BucketObject){.file = frame->fds[0]};
    object->url = reader_text(&reader);
    object->type = reader_optional(&reader);
    object->size = reader_u64(&reader);
    const unsigned char *digest = reader_bytes(&reader, DIGEST_TEXT_SIZE - 1);
    if (frame->type < S3_PUT || frame->type > S3_DELETE || frame->fd_count != 1 ||
        reader_require_end(&reader, error) < 0) {
        return fail_mismatch(error);
    }
    memcpy(object->digest.text, digest, DIGEST_TEXT_SIZE - 1);
    return 0;
}

int s3_send_answer(int socket, const Error *failure, Error *error)
{
    AUTO_FRAME Frame frame = {.type = failure ? S3_FAILED : S3_DONE};
    if (failure) {
        frame.value = (uint32_t)failure->number;
        buffer_add_text(&frame.payload, failure->message);
    }
    return channel_send(socket, &frame, error);
}

int s3_read_answer(const Frame *frame, Error *error)
{
    if (frame->type == S3_DONE) {
        return 0;
    }
    if (frame->type != S3_FAILED) {
        return fail_mismatch(error);
    }
    error_set(error, "%s", buffer_text(&frame->payload));
    error->number = (int)frame->value;
    return -1;
}
