#include "link/pump.h"

#include <poll.h>
#include <sys/socket.h>

#include "link/websocket.h"

/* A trunk gives up sooner. This is for one that is not running. */
#define LONGEST_SILENCE (30 * SECOND)

/* For what one side had sent before it ended. */
#define LAST_PATIENCE SECOND

enum { BATCH_SIZE = 256 * 1024 };

/* One direction. It is filled only when it is empty, so its bytes never move. */
typedef struct {
    Buffer bytes;
    size_t sent;
    bool may_fill; /* its source may have more */
    bool has_ended;
} Flow;

typedef struct {
    const Pump *pump;
    int local;
    WebSocket *websocket;
    Buffer scratch;
    Flow outward;
    Flow inward;
    bool is_local_gone;
    Nanoseconds deadline;
    Nanoseconds next_check;
} Run;

static void run_done(Run *run)
{
    websocket_free(&run->websocket);
    buffer_done(&run->scratch);
    buffer_done(&run->outward.bytes);
    buffer_done(&run->inward.bytes);
}

static bool is_empty(const Flow *flow)
{
    return flow->bytes.size == 0;
}

static void note_sent(Flow *flow, size_t size)
{
    flow->sent += size;
    if (flow->sent == flow->bytes.size) {
        buffer_truncate(&flow->bytes, 0);
        flow->sent = 0;
    }
}

static void fill_outward(Run *run)
{
    Flow *flow = &run->outward;
    char *room = buffer_reserve(&run->scratch, BATCH_SIZE);
    ssize_t size = 0;
    if (flow->may_fill) {
        size = recv(run->local, room, BATCH_SIZE, MSG_DONTWAIT);
        flow->has_ended = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
        flow->may_fill = run->is_local_gone;
    }
    websocket_encode(run->websocket, room, size > 0 ? (size_t)size : 0, &flow->bytes);
}

static void send_outward(Run *run)
{
    Flow *flow = &run->outward;
    for (ssize_t size = 1; size > 0 && !is_empty(flow);) {
        size_t left = flow->bytes.size - flow->sent;
        size = run->pump->send(run->pump->connection, flow->bytes.data + flow->sent, left);

        /* After a failure there may still be something to read, so only reading ends the pump. */
        note_sent(flow, size < 0 ? left : (size_t)size);
    }
}

static void move_outward(Run *run)
{
    if (is_empty(&run->outward)) {
        fill_outward(run);
    }
    send_outward(run);
}

/* A TLS library may hold what poll does not tell of, so it is asked until it has nothing. */
static void fill_inward(Run *run)
{
    Flow *flow = &run->inward;
    char *room = buffer_reserve(&run->scratch, BATCH_SIZE);
    size_t total = 0;
    ssize_t size = 1;
    while (size > 0 && total < BATCH_SIZE) {
        size = run->pump->receive(run->pump->connection, room + total, BATCH_SIZE - total);
        total += size > 0 ? (size_t)size : 0;
    }
    flow->has_ended = websocket_decode(run->websocket, room, total, &flow->bytes) < 0 || size < 0;
    flow->may_fill = size > 0 && !flow->has_ended;
    if (!is_empty(flow) && !run->is_local_gone) {
        run->deadline = clock_steady() + LONGEST_SILENCE;
    }
}

static void move_inward(Run *run)
{
    Flow *flow = &run->inward;
    if (is_empty(flow) && flow->may_fill) {
        fill_inward(run);
    }
    if (!is_empty(flow)) {
        size_t left = flow->bytes.size - flow->sent;
        ssize_t size =
            send(run->local, flow->bytes.data + flow->sent, left, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size >= 0 || (errno != EAGAIN && errno != EINTR)) {
            note_sent(flow, size < 0 ? left : (size_t)size);
        }
    }
}

static struct pollfd watch(int fd, const Flow *from, const Flow *to)
{
    short events = (short)((is_empty(from) ? POLLIN : 0) | (is_empty(to) ? 0 : POLLOUT));
    return (struct pollfd){.fd = fd, .events = events};
}

static bool can_move(const Flow *flow)
{
    return is_empty(flow) && flow->may_fill;
}

static void wait_for_either(Run *run)
{
    struct pollfd local = watch(run->is_local_gone ? -1 : run->local, &run->outward, &run->inward);
    struct pollfd remote = watch(run->pump->remote, &run->inward, &run->outward);
    struct pollfd both[] = {local, remote};
    both[1].fd = remote.events ? remote.fd : -1;
    int timeout = clock_poll_timeout(clock_sooner(run->deadline, run->next_check));
    poll(both, LENGTH(both), can_move(&run->inward) || can_move(&run->outward) ? 0 : timeout);

    run->outward.may_fill = run->outward.may_fill || both[0].revents & ~POLLOUT;
    run->inward.may_fill = run->inward.may_fill || both[1].revents & ~POLLOUT;
    if (both[0].revents & (POLLHUP | POLLERR)) {
        run->is_local_gone = true;
        run->deadline = clock_steady() + LAST_PATIENCE;
    }
}

/* NULL while it goes on. */
static const char *find_reason_to_end(Run *run)
{
    Nanoseconds now = clock_steady();
    if (run->inward.has_ended && is_empty(&run->inward)) {
        return "the connection was closed";
    }
    if (run->outward.has_ended || now >= run->deadline) {
        return "the connection was given up";
    }
    if (run->next_check != 0 && now >= run->next_check) {
        run->next_check = now + run->pump->interval;
        return run->pump->may_go_on(run->pump->context) ? NULL : "the connection is not wanted";
    }
    return NULL;
}

/* Returns whether all has gone. */
static bool drain_outward(Run *run, Nanoseconds deadline)
{
    struct pollfd remote = {.fd = run->pump->remote, .events = POLLOUT};
    send_outward(run);
    while (!is_empty(&run->outward) && clock_steady() < deadline) {
        poll(&remote, 1, clock_poll_timeout(deadline));
        send_outward(run);
    }
    return is_empty(&run->outward);
}

/* Only a far side that has closed is owed an answer, so no other is waited for. */
static void send_close(Run *run)
{
    Nanoseconds deadline = clock_steady() + (run->inward.has_ended ? LAST_PATIENCE : 0);
    if (drain_outward(run, deadline)) {
        websocket_encode_close(run->websocket, &run->outward.bytes);
        drain_outward(run, deadline);
    }
}

void pump_run(const Pump *pump, int local, Error *reason)
{
    CLEANUP(run_done)
    Run run = {
        .pump = pump,
        .local = local,
        .websocket = websocket_new(pump->is_client),
        .inward = {.may_fill = true},
        .deadline = clock_steady() + LONGEST_SILENCE,
        .next_check = pump->may_go_on ? clock_steady() + pump->interval : 0,
    };
    const char *end = NULL;
    while (!end) {
        wait_for_either(&run);
        move_inward(&run);
        move_outward(&run);
        end = find_reason_to_end(&run);
    }
    send_close(&run);
    error_set(reason, "%s", end);
}
