/*
 * cordon-image
 *
 * Fills a layer for the `cordon` that started it: see images/orders.h. It is two processes.
 *
 * The supplier (supplier.h) has the input: a file, a directory (packer.h, layout.h) or a registry
 * (registry.h). It moves bytes into pipes, and parses no part of an image.
 *
 * The unpacker (unpacker.h) is confined to the layer. It asks for files by name (depot.h), learns
 * from them what the image consists of (oci.h, docker_archive.h, outline.h), checks them
 * (intake.h), and applies each layer (extract.h, rootfs.h).
 *
 * So the process that reads an image's bytes holds no descriptor of anything outside the layer.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/escape.h"
#include "base/owners.h"
#include "base/process.h"
#include "images/worker/confine.h"
#include "images/worker/supplier.h"
#include "images/worker/unpacker.h"

static int be_unpacker(const ImageOrder *order, InputKind kind, int socket)
{
    Error error;
    Error unsent;
    AUTO_UNPACKED Unpacked unpacked = {0};
    if (process_tie_to_parent(socket, "cordon-image", &error) < 0 ||
        confine_unpacker(order->layer, socket, &error) < 0 ||
        unpacker_run(order, kind, socket, &unpacked, &error) < 0) {
        return image_failure_send(socket, &error, &unsent);
    }
    return image_answer_send(socket, &unpacked, &unsent);
}

static int carry_out(const ImageOrder *order, Frame *answer, Error *error)
{
    InputKind kind = INPUT_ARCHIVE;
    if (owners_enter(error) < 0 || supplier_examine(order, &kind, error) < 0) {
        return -1;
    }

    /* A core dump would hold credentials. Until now, it would have kept the maps from being set. */
    prctl(PR_SET_DUMPABLE, 0);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot make a socket for the unpacker");
    }
    AUTO_CLOSE int socket = ends[0];

    /* Before any credential is read, so that the unpacker's memory holds none. */
    pid_t unpacker = fork();
    if (unpacker == 0) {
        _exit(be_unpacker(order, kind, ends[1]) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    close_fd(&ends[1]);
    if (unpacker < 0) {
        return fail_errno(error, "cannot start the unpacker");
    }

    int result = supplier_serve(order, kind, socket, answer, error);
    kill(unpacker, SIGKILL);
    process_wait(unpacker);
    return result;
}

static int serve(Error *error)
{
    CLEANUP(channel_done) Channel channel = {.socket = STDIN_FILENO};
    channel.largest_payload = IMAGE_LARGEST_MESSAGE;
    AUTO_FRAME Frame frame = {0};
    ChannelEvent event = channel_await(&channel, &frame, error);
    if (event != CHANNEL_FRAME) {
        return event == CHANNEL_CLOSED ? 0 : -1;
    }

    ImageOrder order;
    Error failure;
    AUTO_FRAME Frame answer = {0};
    if (image_order_read(&frame, &order, &failure) < 0 ||
        carry_out(&order, &answer, &failure) < 0) {
        return image_failure_send(STDIN_FILENO, &failure, error);
    }
    return channel_send(STDIN_FILENO, &answer, error);
}

int main(void)
{
    /* A lock that was inherited must not outlive its owner. */
    close_all_but((const int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, 3);

    ignore_write_signals();

    Error error;
    if (process_tie_to_parent(STDIN_FILENO, "cordon-image", &error) < 0 || serve(&error) < 0) {
        notice("%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
