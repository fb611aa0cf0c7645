/*
 * cordon-s3
 *
 * Moves objects to and from S3 for the `cordon` that started it: see storage/orders.h. It is a
 * program of its own so that nothing else has to load libcurl.
 */
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/escape.h"
#include "base/process.h"
#include "storage/orders.h"
#include "storage/s3/small_objects.h"
#include "storage/s3/upload.h"

static const struct {
    const char *verb;
    int (*carry_out)(S3Client *client, const Location *location, const BucketObject *object,
                     Error *error);
} ORDERS[] = {
    [S3_PUT] = {"store", s3_upload},     [S3_GET] = {"fetch", s3_download},
    [S3_WRITE] = {"store", s3_write},    [S3_CREATE] = {"store", s3_create},
    [S3_READ] = {"fetch", s3_read},      [S3_LIST] = {"list", s3_list},
    [S3_DELETE] = {"remove", s3_delete},
};

static int move_object(S3Client *client, const Frame *order, Error *error)
{
    BucketObject object;
    AUTO_LOCATION Location location = {0};
    if (s3_read_object(order, &object, error) < 0 ||
        location_parse(&location, object.url, error) < 0) {
        return -1;
    }

    int result = ORDERS[order->type].carry_out(client, &location, &object, error);
    progress_hide(&client->progress);
    client->progress.finished += object.size;
    if (result < 0) {
        return fail_within(error, "cannot %s %s", ORDERS[order->type].verb, object.url);
    }
    return 0;
}

static int begin(S3Client *client, const Frame *order, Error *error)
{
    uint64_t total = 0;
    if (s3_read_begin(order, &client->settings, &total, error) < 0) {
        return -1;
    }
    client->progress = progress_start(total);
    return s3_client_init(client, error);
}

static int obey(S3Client *client, const Frame *order, Error *error)
{
    if (!client->curl) {
        return begin(client, order, error);
    }

    Error failure;
    bool has_failed = move_object(client, order, &failure) < 0;
    return s3_send_answer(STDIN_FILENO, has_failed ? &failure : NULL, error);
}

static int serve(Error *error)
{
    AUTO_S3_CLIENT S3Client client = {0};
    CLEANUP(channel_done) Channel channel = {.socket = STDIN_FILENO};
    channel.largest_payload = S3_LARGEST_ORDER;
    for (;;) {
        AUTO_FRAME Frame order = {0};
        ChannelEvent event = channel_await(&channel, &order, error);
        if (event != CHANNEL_FRAME) {
            return event == CHANNEL_CLOSED ? 0 : -1;
        }
        if (obey(&client, &order, error) < 0) {
            return -1;
        }
    }
}

int main(void)
{
    /* A core dump would hold the keys. */
    prctl(PR_SET_DUMPABLE, 0);

    /* A lock that was inherited must not outlive its owner. */
    close_all_but((const int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, 3);

    ignore_write_signals();

    Error error;
    if (process_tie_to_parent(STDIN_FILENO, "cordon-s3", &error) < 0 || serve(&error) < 0) {
        notice("%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
