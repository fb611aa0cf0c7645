#include "storage/bucket.h"

#include <signal.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "storage/location.h"
#include "storage/orders.h"

#define LARGEST_LISTING (128 * MIB)

struct Bucket {
    pid_t helper; /* -1 once it has been waited for */
    Channel channel;
};

int bucket_check(const char *url, Error *error)
{
    AUTO_S3_SETTINGS S3Settings settings = {0};
    if (location_check_prefix(url, error) < 0) {
        return -1;
    }
    return s3_settings_load(&settings, error);
}

/* Nothing else is passed on: a variable such as LD_LIBRARY_PATH may lead into a workspace. */
static List proxy_variables(void)
{
    static const char *const names[] = {
        "https_proxy", "HTTPS_PROXY", "http_proxy", "no_proxy", "NO_PROXY",
    };

    List variables = {0};
    for (size_t i = 0; i < LENGTH(names); i++) {
        const char *value = getenv(names[i]);
        list_adopt(&variables, text_format("%s=%s", names[i], value ? value : ""));
    }
    return variables;
}

static int start_helper(Bucket *bucket, Error *error)
{
    AUTO_LIST List environment = proxy_variables();
    Helper helper = {
        .arguments = (const char *const[]){"cordon-s3", NULL},
        .environment = (const char *const *)environment.items,
        .output = -1,
        .errors = STDERR_FILENO,
    };
    bucket->helper = helper_start_linked(&helper, &bucket->channel.socket, error);
    return bucket->helper < 0 ? -1 : 0;
}

Bucket *bucket_open(uint64_t total, Error *error)
{
    AUTO_S3_SETTINGS S3Settings settings = {0};
    if (s3_settings_load(&settings, error) < 0) {
        return NULL;
    }

    Bucket *bucket = allocate(sizeof *bucket);
    bucket->helper = -1;
    bucket->channel = (Channel){.socket = -1, .largest_payload = ERROR_MESSAGE_SIZE};
    if (start_helper(bucket, error) < 0 ||
        s3_send_begin(bucket->channel.socket, &settings, total, error) < 0) {
        bucket_close(&bucket);
    }
    return bucket;
}

/* Between orders it has nothing to finish. Returns how it ended. */
static int stop_helper(Bucket *bucket)
{
    pid_t helper = bucket->helper;
    bucket->helper = -1;
    if (helper < 0) {
        return -1;
    }
    kill(helper, SIGKILL);
    return process_wait(helper);
}

void bucket_close(Bucket **bucket)
{
    if (!*bucket) {
        return;
    }

    int saved = errno;
    stop_helper(*bucket);
    close_fd(&(*bucket)->channel.socket);
    channel_done(&(*bucket)->channel);
    free(*bucket);
    *bucket = NULL;
    errno = saved;
}

static int carry_out(Bucket *bucket, S3Order order, const BucketObject *object, Error *error)
{
    if (s3_send_object(bucket->channel.socket, order, object, error) < 0) {
        return fail_within(error, "cannot hand %s to cordon-s3", object->url);
    }

    AUTO_FRAME Frame answer = {0};
    if (channel_await(&bucket->channel, &answer, error) != CHANNEL_FRAME) {
        return fail(error, "cordon-s3 ended with status %d before it had moved %s",
                    stop_helper(bucket), object->url);
    }
    return s3_read_answer(&answer, error);
}

int bucket_put(Bucket *bucket, const BucketObject *object, Error *error)
{
    return carry_out(bucket, S3_PUT, object, error);
}

int bucket_get(Bucket *bucket, const BucketObject *object, Error *error)
{
    return carry_out(bucket, S3_GET, object, error);
}

static int open_memory(Error *error)
{
    int file = memfd_create("object", MFD_CLOEXEC);
    return file < 0 ? fail_errno(error, "cannot make a file in memory") : file;
}

static int send_bytes(Bucket *bucket, S3Order order, const char *url, const Buffer *contents,
                      Error *error)
{
    AUTO_CLOSE int file = open_memory(error);
    if (file < 0) {
        return -1;
    }
    if (write_all(file, contents->data, contents->size) < 0) {
        return fail_errno(error, "cannot hand %s to cordon-s3", url);
    }
    BucketObject object = {.url = url, .file = file, .size = contents->size};
    return carry_out(bucket, order, &object, error);
}

static int receive_bytes(Bucket *bucket, S3Order order, const char *url, size_t limit,
                         Buffer *contents, Error *error)
{
    AUTO_CLOSE int file = open_memory(error);
    BucketObject object = {.url = url, .file = file, .size = limit};
    if (file < 0 || carry_out(bucket, order, &object, error) < 0) {
        return -1;
    }
    if (lseek(file, 0, SEEK_SET) < 0 || read_all(file, limit, contents) < 0) {
        return fail_errno(error, "cannot take %s from cordon-s3", url);
    }
    return 0;
}

int bucket_write(Bucket *bucket, const char *url, const Buffer *contents, Error *error)
{
    return send_bytes(bucket, S3_WRITE, url, contents, error);
}

int bucket_create(Bucket *bucket, const char *url, const Buffer *contents, Error *error)
{
    return send_bytes(bucket, S3_CREATE, url, contents, error);
}

int bucket_read(Bucket *bucket, const char *url, size_t limit, Buffer *contents, Error *error)
{
    return receive_bytes(bucket, S3_READ, url, limit, contents, error);
}

int bucket_delete(Bucket *bucket, const char *url, Error *error)
{
    return send_bytes(bucket, S3_DELETE, url, &(Buffer){0}, error);
}

int bucket_list(Bucket *bucket, const char *url, List *names, Error *error)
{
    AUTO_BUFFER Buffer bytes = {0};
    if (receive_bytes(bucket, S3_LIST, url, LARGEST_LISTING, &bytes, error) < 0) {
        return -1;
    }
    Reader reader = reader_over(bytes.data, bytes.size);
    for (const char *name = reader_text(&reader); name; name = reader_text(&reader)) {
        list_add(names, name);
    }
    return 0;
}
