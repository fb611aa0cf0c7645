#include "leases/errand.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/process.h"
#include "isolation/mediation/handover.h"
#include "leases/status.h"
#include "named/remote.h"
#include "policy/address.h"
#include "sandbox/relay.h"

/* Of a guest that answers by itself, and of a server on its loopback. */
#define GUEST_PATIENCE (10 * SECOND)

int inside_await_frame(Channel *contact, int watched, Nanoseconds deadline, Frame *frame,
                       Error *error)
{
    for (;;) {
        ChannelEvent event = channel_receive(contact, frame, error);
        if (event == CHANNEL_CLOSED) {
            return reject(error, STATUS_BAD_GATEWAY, "the sandbox has stopped");
        }
        if (event != CHANNEL_WAITING) {
            return event == CHANNEL_FRAME ? 0 : -1;
        }
        struct pollfd sources[] = {{contact->socket, POLLIN, 0}, {watched, POLLRDHUP, 0}};
        if (poll(sources, LENGTH(sources), clock_poll_timeout(deadline)) == 0) {
            return fail(error, "the sandbox gave no answer in time");
        }
        if (sources[1].revents) {
            return reject(error, STATUS_BAD_REQUEST, "the client has left");
        }
    }
}

static int reject_start(const Frame *frame, Error *error)
{
    message_to_error(frame, error);
    int number = error->number;
    bool is_of_disk = number == EIO || number == ENOSPC || number == EDQUOT;
    if (is_of_disk || number == REMOTE_IS_LOST || number == REMOTE_IS_AWAY) {
        return -1;
    }
    error->number = 0;
    if (number == ESRCH) {
        return reject_as(error, STATUS_UNAUTHORIZED);
    }
    return reject_as(error, number == EAGAIN ? STATUS_TOO_MANY : STATUS_BAD_REQUEST);
}

static int submit(const Channel *contact, Frame order, const Command *command, Error *error)
{
    command_encode(command, &order.payload);
    int result = channel_send(contact->socket, &order, error);
    buffer_done(&order.payload);
    return result;
}

pid_t inside_await_start(Channel *contact, int watched, Error *error)
{
    AUTO_BUFFER Buffer note = {0};
    for (int result = 0; result == 0;) {
        AUTO_FRAME Frame frame = {0};
        result = inside_await_frame(contact, watched, 0, &frame, error);
        if (frame.type == MESSAGE_STARTED) {
            return (pid_t)(frame.value & INT32_MAX);
        }
        if (frame.type == MESSAGE_FAILED) {
            return reject_start(&frame, error);
        }
        if (frame.type == MESSAGE_EXITED) {
            int status = frame.value == EXIT_NOT_EXECUTABLE ? STATUS_FORBIDDEN : STATUS_BAD_REQUEST;
            return reject(error, status, "%s", note.size ? note.data : "the command did not start");
        }
        if (frame.type == MESSAGE_NOTE && note.size == 0) {
            buffer_add_text(&note, buffer_text(&frame.payload));
        }
    }
    return -1;
}

int inside_submit(const Channel *contact, const Command *command, const CommandStreams *streams,
                  Error *error)
{
    Frame order = {.type = MESSAGE_EXEC,
                   .value = streams->is_terminal ? STDIN_FILENO : NO_TERMINAL,
                   .fds = {streams->input, streams->output, streams->errors},
                   .fd_count = FRAME_MOST_FDS};
    return submit(contact, order, command, error);
}

pid_t inside_execute(Channel *contact, const Command *command, const CommandStreams *streams,
                     int watched, Error *error)
{
    return inside_submit(contact, command, streams, error) < 0
               ? -1
               : inside_await_start(contact, watched, error);
}

int inside_decide(Channel *contact, const Command *command, int watched, Error *error)
{
    Frame order = {.type = MESSAGE_EXEC, .value = DECIDE_ONLY};
    return submit(contact, order, command, error) < 0 ? -1
                                                      : inside_await_start(contact, watched, error);
}

void command_streams_done(CommandStreams *streams)
{
    close_fd(&streams->input);
    close_fd(&streams->output);
    close_fd(&streams->errors);
}

int inside_open_pipes(Errand *errand, bool has_input, CommandStreams *far_ends, Error *error)
{
    far_ends->input = has_input ? relay_open_pipe(&errand->input, true, error)
                                : open("/dev/null", O_RDONLY | O_CLOEXEC);
    far_ends->output = relay_open_pipe(&errand->output, false, error);
    far_ends->errors = relay_open_pipe(&errand->errors, false, error);
    if (far_ends->input < 0 || far_ends->output < 0 || far_ends->errors < 0) {
        return fail_errno(error, "cannot make the command's streams");
    }
    return 0;
}

int inside_ask(Channel *contact, MessageType question, uint32_t value, MessageType wanted,
               Frame *answer, Error *error)
{
    if (message_send(contact->socket, question, STREAM_OF_COMMAND, value, error) < 0 ||
        inside_await_frame(contact, -1, clock_steady() + GUEST_PATIENCE, answer, error) < 0) {
        return -1;
    }
    if (answer->type == MESSAGE_FAILED) {
        return reject_start(answer, error);
    }
    return answer->type == wanted && answer->fd_count > 0
               ? 0
               : fail(error, "the guest's answer is wrong");
}

void errand_done(Errand *errand)
{
    channel_done(&errand->contact);
    close_fd(&errand->input);
    close_fd(&errand->output);
    close_fd(&errand->errors);
}

int inside_await_status(Channel *contact, Nanoseconds deadline, Error *error)
{
    for (;;) {
        AUTO_FRAME Frame frame = {0};
        if (inside_await_frame(contact, -1, deadline, &frame, error) < 0) {
            return -1;
        }
        if (frame.type == MESSAGE_EXITED) {
            return (int)frame.value;
        }
        if (frame.type == MESSAGE_FAILED) {
            return reject_start(&frame, error);
        }
    }
}

static int socket_option(int socket, int name)
{
    int value = -1;
    getsockopt(socket, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* The guest is not trusted to have sent what it was asked for. */
static bool connect_to_loopback(int socket, uint16_t port)
{
    /* On the landlock tier it comes connected. */
    if (handover_is_meant(socket)) {
        return socket_option(socket, SO_TYPE) == SOCK_STREAM && handover_is_paired(socket) &&
               fcntl(socket, F_SETFL, O_NONBLOCK) == 0;
    }

    Address address;
    address_parse(socket_option(socket, SO_DOMAIN) == AF_INET6 ? "::1" : "127.0.0.1", &address);
    Endpoint endpoint = endpoint_make(&address, port);
    if (socket_option(socket, SO_PROTOCOL) != IPPROTO_TCP ||
        fcntl(socket, F_SETFL, O_NONBLOCK) < 0 ||
        (connect(socket, &endpoint.any, endpoint_size(&endpoint)) < 0 && errno != EINPROGRESS)) {
        return false;
    }
    struct pollfd watched = {socket, POLLOUT, 0};
    return poll(&watched, 1, GUEST_PATIENCE / MILLISECOND) > 0 &&
           socket_option(socket, SO_ERROR) == 0;
}

int inside_connect_port(Channel *contact, uint16_t port, Error *error)
{
    AUTO_FRAME Frame answer = {0};
    if (inside_ask(contact, MESSAGE_OPEN_SOCKETS, port, MESSAGE_DESCRIPTORS, &answer, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < answer.fd_count; i++) {
        if (connect_to_loopback(answer.fds[i], port)) {
            return take_fd(&answer.fds[i]);
        }
    }
    return reject(error, STATUS_BAD_GATEWAY, "the sandbox is running, but port %u is not open",
                  port);
}
