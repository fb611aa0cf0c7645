/*
 * cordon-inlet: see uplink/inlet.h. Standard input brings the broker's two feeds, and then each
 * pump's socket. It ends with that, or when the worker breaks the rules.
 */
#include <stdio.h>
#include <sys/resource.h>

#include "base/capabilities.h"
#include "base/process.h"
#include "base/units.h"
#include "channel/messages.h"
#include "isolation/mediation/handover.h"
#include "isolation/namespace/landlock.h"
#include "isolation/seccomp/filters.h"
#include "link/trunk.h"
#include "network/crossing.h"
#include "uplink/inlet.h"

enum { FRAMES_PER_TURN = 64 };

typedef struct {
    Channel holder;
    Listeners feeds;
    Trunk *trunk;
    Channel uplink;
    int newcomer; /* a channel that takes the place of `uplink` at the next turn; or -1 */
    Frame held;   /* what the broker had no room for; its type is 0 if there is none */
    bool is_over;
} Feeder;

/* Returns false if the broker has no room for it yet. One that has died takes everything. */
static bool hand_over(Feeder *feeder, const Frame *frame)
{
    const Buffer *payload = &frame->payload;
    ssize_t result = 0;
    if (frame->type == CROSSING_CONNECTION && frame->fd_count == 1) {
        result = handover_send_bytes(feeder->feeds.connections, frame->fds[0], buffer_text(payload),
                                     payload->size + 1);
    } else if (frame->type == CROSSING_QUESTION) {
        result = send(feeder->feeds.questions, payload->data, payload->size, MSG_NOSIGNAL);
    } else if (frame->type == CROSSING_FINISH) {
        Error ignored;
        message_send(feeder->uplink.socket, (MessageType)CROSSING_FINISH, 0, 0, &ignored);
    } else {
        feeder->is_over = true;
    }
    return result >= 0 || errno != EAGAIN;
}

static void on_uplink(void *context, short events)
{
    (void)events;
    Feeder *feeder = context;
    for (int i = 0; i < FRAMES_PER_TURN && !feeder->is_over; i++) {
        Error ignored;
        ChannelEvent event = feeder->held.type
                                 ? CHANNEL_FRAME
                                 : channel_receive(&feeder->uplink, &feeder->held, &ignored);
        if (event == CHANNEL_CLOSED) {
            channel_done(&feeder->uplink);
        }
        feeder->is_over = event == CHANNEL_FAILED;
        if (event != CHANNEL_FRAME || !hand_over(feeder, &feeder->held)) {
            return;
        }
        frame_done(&feeder->held);
    }
}

static void on_channel(void *context, int socket)
{
    Feeder *feeder = context;
    close_fd(&feeder->newcomer);
    feeder->newcomer = socket;
}

static void take_newcomer(Feeder *feeder)
{
    if (feeder->newcomer < 0) {
        return;
    }
    channel_done(&feeder->uplink);
    feeder->uplink =
        (Channel){.socket = take_fd(&feeder->newcomer), .largest_payload = CROSSING_LARGEST};
    crossing_prepare_socket(feeder->uplink.socket);
}

static void on_dialback(void *context, short events)
{
    (void)events;
    const Feeder *feeder = context;
    char nothing;
    int socket = handover_receive_bytes(feeder->feeds.connections, &nothing, sizeof nothing);
    if (socket >= 0) {
        trunk_open(feeder->trunk, socket);
    }
}

/* The uplink has given its own. */
static void on_answer(void *context, short events)
{
    (void)events;
    const Feeder *feeder = context;
    char nothing;
    while (recv(feeder->feeds.questions, &nothing, sizeof nothing, 0) >= 0) {
        /* The broker sends one for each question, and no more. */
    }
}

static void on_holder(void *context, short events)
{
    (void)events;
    Feeder *feeder = context;
    AUTO_FRAME Frame frame = {0};
    Error ignored;
    ChannelEvent event = channel_receive(&feeder->holder, &frame, &ignored);
    if (event == CHANNEL_FRAME && frame.fd_count == 1) {
        trunk_attach(feeder->trunk, take_fd(&frame.fds[0]));
    } else if (event != CHANNEL_WAITING) {
        feeder->is_over = true;
    }
}

static int take_turn(Feeder *feeder, Turn *turn, Error *error)
{
    if (trunk_watch(feeder->trunk, turn, error) < 0) {
        return -1;
    }
    take_newcomer(feeder);

    const Listeners *feeds = &feeder->feeds;
    if (feeder->held.type) {
        bool is_question = feeder->held.type == CROSSING_QUESTION;
        turn_watch(turn, is_question ? feeds->questions : feeds->connections, POLLOUT, on_uplink,
                   feeder);
    } else {
        turn_watch(turn, feeder->uplink.socket, POLLIN, on_uplink, feeder);
    }
    turn_watch(turn, feeds->connections, POLLIN, on_dialback, feeder);
    turn_watch(turn, feeds->questions, POLLIN, on_answer, feeder);
    turn_watch(turn, feeder->holder.socket, POLLIN, on_holder, feeder);
    return turn_take(turn, error);
}

/* It keeps its sockets, and can open, dial, signal and execute nothing. */
static int confine(Error *error)
{
    raise_file_limit();
#ifndef __SANITIZE_ADDRESS__
    setrlimit(RLIMIT_DATA, &(struct rlimit){GIB, GIB});
#endif

    if (capabilities_drop_all() < 0) {
        return fail_errno(error, "cannot drop the inlet's capabilities");
    }
    if (landlock_allow_only_reading(&(List){0}, error) < 0) {
        return -1;
    }
    if (filter_install(&INLET_FILTERS[0], 0) < 0) {
        return fail_errno(error, "cannot install the inlet's seccomp filter");
    }
    return 0;
}

static int serve(Feeder *feeder, Error *error)
{
    AUTO_FRAME Frame feeds = {0};
    if (message_expect(&feeder->holder, MESSAGE_DESCRIPTORS, 2, &feeds, error) < 0) {
        return fail(error, INLET_PROGRAM " is started by cordon, for one sandbox");
    }
    feeder->feeds = (Listeners){take_fd(&feeds.fds[0]), take_fd(&feeds.fds[1])};
    feeder->trunk = trunk_new(&(TrunkSettings){.on_channel = on_channel, .context = feeder});

    CLEANUP(turn_done) Turn turn = {0};
    int result = confine(error);
    while (result == 0 && !feeder->is_over) {
        result = take_turn(feeder, &turn, error);
    }
    return result;
}

int main(void)
{
    ignore_write_signals();

    close_all_but((const int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, 3);

    static Feeder feeder = {
        .holder = {.socket = STDIN_FILENO}, .uplink = {.socket = -1}, .newcomer = -1};
    Error error;
    if (serve(&feeder, &error) < 0) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
