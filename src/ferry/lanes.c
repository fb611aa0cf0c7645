#include "ferry/lanes.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "ferry/loans.h"

#define READER_PATIENCE SECOND
#define GATHERING_TIME MILLISECOND

enum {
    CREDITS_IN_WINDOW = 4,
    SHARES_OF_WIDENING = 16, /* a window takes no more than one, of what is left */
    WIDEST_WINDOW = DISTANT_WINDOW + DISTANT_WIDENING / SHARES_OF_WIDENING,
    LARGEST_PIPE = 1024 * 1024,
    LINE_FULL = 256 * 1024, /* with this much waiting for the stream, no lane is read */
};

static const Manner PLAIN = {0};

static uint32_t first_window(const Lanes *lanes)
{
    return lanes->is_distant ? DISTANT_WINDOW : LANE_WINDOW;
}

static void lane_free(Lane *lane)
{
    lane->lanes->widened -= lane->window - first_window(lane->lanes);
    if (lane->manner->release) {
        lane->manner->release(lane);
    }
    if (lane->has_failed && lane->kind == LANE_CONNECTION && lane->fd >= 0) {
        struct linger reset = {.l_onoff = 1};
        setsockopt(lane->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    }
    close_fd(&lane->fd);
    buffer_done(&lane->pending.buffer);
    free(lane);
}

void lanes_done(Lanes *lanes)
{
    while (lanes->count > 0) {
        lane_free(lanes->items[--lanes->count]);
    }
    free(lanes->items);
}

Lane *lanes_add(Lanes *lanes, uint32_t id, LaneKind kind, int fd)
{
    Lane *lane = allocate(sizeof *lane);
    *lane = (Lane){
        .lanes = lanes,
        .id = id,
        .kind = kind,
        .fd = fd,
        .is_reading = true,
        .credit = first_window(lanes),
        .is_writing = true,
        .window = first_window(lanes),
        .manner = &PLAIN,
    };
    APPEND(lanes->items, lanes->count, lane);
    return lane;
}

uint32_t lanes_next_id(Lanes *lanes)
{
    uint32_t id = lanes->next_id;
    lanes->next_id += 2;
    return id;
}

static bool is_closed(const Lane *lane)
{
    return !lane->is_reading && !lane->is_writing;
}

Lane *lanes_find(const Lanes *lanes, uint32_t id)
{
    for (size_t i = lanes->count; i > 0; i--) {
        if (lanes->items[i - 1]->id == id && !is_closed(lanes->items[i - 1])) {
            return lanes->items[i - 1];
        }
    }
    return NULL;
}

static void stop_writing(Lane *lane)
{
    lane->is_writing = false;
    lane->owed = 0;
    backlog_drop(&lane->pending, backlog_size(&lane->pending));
}

static void refuse_more(Lane *lane)
{
    loan_settle(lane);
    line_say(lane->lanes->line, SLIP_REFUSAL, lane->id, 0);
    stop_writing(lane);
}

void lanes_refuse(Lanes *lanes, uint32_t id)
{
    line_say(lanes->line, SLIP_END, id, true);
    line_say(lanes->line, SLIP_REFUSAL, id, 0);
}

void lane_abort(Lane *lane)
{
    lanes_refuse(lane->lanes, lane->id);
    stop_writing(lane);
    lane->is_reading = false;
    lane->has_failed = true;
}

/*
 * A call is dear in a vehicle, and a stream of small writes would cost several more for each. So
 * bulk output is left to gather in a larger pipe. Short messages never wait.
 */
static void let_gather(Lane *lane, size_t last_size)
{
    bool was_bulk = lane->carried >= LANE_WINDOW;
    lane->carried += last_size;
    if (lane->kind != LANE_OUTPUT || lane->carried < LANE_WINDOW) {
        return;
    }
    if (!was_bulk && fcntl(lane->fd, F_GETPIPE_SZ) < LANE_WINDOW) {
        fcntl(lane->fd, F_SETPIPE_SZ, LANE_WINDOW);
    }
    if (last_size >= PIPE_BUF && last_size < SLIP_LARGEST_DATA / 2) {
        lane->gathers_until = clock_steady() + GATHERING_TIME;
    }
}

/* Returns whether there may be more. */
static bool read_some(Lane *lane, int64_t allowance)
{
    static char bytes[SLIP_LARGEST_DATA];
    size_t room = (size_t)MIN((int64_t)sizeof bytes, allowance);
    ssize_t size =
        lane->manner->take ? lane->manner->take(lane, bytes, room) : read(lane->fd, bytes, room);
    if (size > 0) {
        lane->credit -= size;
        let_gather(lane, (size_t)size);
        line_send(lane->lanes->line,
                  (Slip){SLIP_DATA, lane->id, loan_is_open(lane), bytes, (size_t)size});
    } else if (size == 0 && !lane->was_reset) {
        line_say(lane->lanes->line, SLIP_END, lane->id, false);
        lane->is_reading = false;
    } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
        lane_abort(lane);
    }
    return size > 0;
}

void lane_send_rest(Lane *lane)
{
    while (lane->is_reading && lane->credit + LANE_OVERDRAFT > 0 &&
           read_some(lane, lane->credit + LANE_OVERDRAFT)) {
    }
}

/* Returns by how much. It doubles with each round trip. */
static uint32_t widen(Lane *lane)
{
    Lanes *lanes = lane->lanes;
    size_t share = (DISTANT_WIDENING - lanes->widened) / SHARES_OF_WIDENING;
    if (!lanes->is_distant || backlog_size(&lane->pending) > 0 || lane->window >= share) {
        return 0;
    }
    uint32_t more = (uint32_t)MIN(lane->uncredited, share - lane->window);
    lane->window += more;
    lanes->widened += more;
    return more;
}

static void note_written(Lane *lane, size_t size)
{
    /* At a pipe's usual size, its reader and this process would wake each other at each record. */
    bool becomes_bulk = lane->delivered < LARGEST_PIPE && lane->delivered + size >= LARGEST_PIPE;
    if (becomes_bulk && lane->lanes->is_distant && lane->kind == LANE_OUTPUT) {
        fcntl(lane->fd, F_SETPIPE_SZ, LARGEST_PIPE);
    }

    backlog_drop(&lane->pending, size);
    lane->delivered += size;
    lane->owed -= MIN(lane->owed, size);
    lane->pardon = lane->pardon ? clock_steady() + READER_PATIENCE : 0;
    lane->uncredited += lane->on_loan > 0 ? 0 : (uint32_t)size;
    if (lane->uncredited >= lane->window / CREDITS_IN_WINDOW) {
        line_say(lane->lanes->line, SLIP_CREDIT, lane->id, lane->uncredited + widen(lane));
        lane->uncredited = 0;
    }
}

static void write_some(Lane *lane)
{
    const char *bytes = backlog_front(&lane->pending);
    size_t waiting = backlog_size(&lane->pending);
    if (lane->is_connecting || !lane->is_writing) {
        return;
    }
    if (waiting > 0) {
        ssize_t size = lane->manner->give ? lane->manner->give(lane, bytes, waiting)
                                          : write(lane->fd, bytes, waiting);
        if (size < 0 && errno != EAGAIN && errno != EINTR) {
            /* A reset that comes after the peer's own end is an EPIPE, and has cut nothing. */
            lane->was_reset = lane->kind == LANE_CONNECTION && errno != EPIPE;
            refuse_more(lane);
            return;
        }
        note_written(lane, size > 0 ? (size_t)size : 0);
    }
    if (lane->has_end && backlog_size(&lane->pending) == 0) {
        if (lane->is_reading && !lane->has_failed) {
            shutdown(lane->fd, SHUT_WR);
        }
        stop_writing(lane);
    }
}

static int hear_data(Lane *lane, const Slip *slip, Error *error)
{
    bool may_overdraw = lane->kind != LANE_CONNECTION && !lane->lanes->is_distant;
    size_t most = lane->window + (may_overdraw ? LANE_OVERDRAFT : 0);
    if (!lane->is_writing) {
        return 0;
    }
    if (lane->has_end || backlog_size(&lane->pending) + slip->size > most) {
        return fail(error, "more data came than was allowed");
    }
    bool was_empty = backlog_size(&lane->pending) == 0;
    buffer_add(&lane->pending.buffer, slip->payload, slip->size);
    if (slip->value && lane->kind == LANE_INPUT) {
        loan_accept(lane, slip->size);
    }
    if (was_empty) {
        write_some(lane);
    }
    return 0;
}

int lanes_hear(Lanes *lanes, const Slip *slip, Error *error)
{
    Lane *lane = lanes_find(lanes, slip->lane);
    if (!lane) {
        return 0;
    }
    switch (slip->type) {
    case SLIP_DATA:
        return hear_data(lane, slip, error);
    case SLIP_CREDIT:
        lane->credit =
            MIN(lane->credit + slip->value, lanes->is_distant ? WIDEST_WINDOW : LANE_WINDOW);
        loan_collect(lane, slip->value);
        return 0;
    case SLIP_END:
        lane->has_end = true;
        lane->has_failed = lane->has_failed || slip->value;
        write_some(lane);
        return 0;
    default:
        /* Its writer must not wait for room while what is pending waits for it to read. */
        if (lanes->is_distant && lane->is_writing) {
            shutdown(lane->fd, SHUT_RD);
        }
        lane->is_reading = false;
        return 0;
    }
}

static void finish_connecting(Lane *lane)
{
    int failure = 0;
    if (getsockopt(lane->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure}) < 0 ||
        failure != 0) {
        lane_abort(lane);
        return;
    }
    lane->is_connecting = false;
    write_some(lane);
}

static bool wants_to_read(const Lane *lane)
{
    return lane->is_reading && lane->credit > 0 && !loan_is_open(lane) && lane->gathers_until == 0;
}

static bool may_read(const Lane *lane)
{
    return wants_to_read(lane) && backlog_size(&lane->lanes->line->output) < LINE_FULL;
}

static bool may_write(const Lane *lane)
{
    return backlog_size(&lane->pending) > 0 && !lane->is_held;
}

static void react(void *context, short events)
{
    Lane *lane = context;
    bool is_broken = events & (POLLERR | POLLHUP);
    if (is_closed(lane)) {
        return;
    }
    if (lane->is_connecting) {
        finish_connecting(lane);
        return;
    }
    if (is_broken && lane->kind == LANE_TERMINAL) {
        lane_abort(lane);
        return;
    }

    if (may_write(lane) && (is_broken || events & POLLOUT)) {
        write_some(lane);
    } else if (is_broken && lane->is_writing && !lane->is_reading) {
        refuse_more(lane);
    }
    if ((is_broken || events & POLLIN) && may_read(lane)) {
        read_some(lane, lane->credit);
    } else if (events & POLLIN && lane->lanes->is_distant && wants_to_read(lane)) {
        read_some(lane, MIN(lane->credit, DISTANT_LEAST_SHARE));
    }
}

void lane_serve(Lane *lane)
{
    react(lane, may_read(lane) ? POLLIN | POLLOUT : POLLOUT);
}

static void watch_lane(Lane *lane, Turn *turn)
{
    short events = (short)((may_read(lane) ? POLLIN : 0) | (may_write(lane) ? POLLOUT : 0));

    /* A writer must learn that its reader has gone, even while it is silent. */
    bool heeds_hang_up = !lane->is_reading || lane->kind == LANE_TERMINAL;
    if (lane->is_connecting) {
        turn_watch(turn, lane->fd, POLLOUT, react, lane);
    } else if (events || heeds_hang_up) {
        turn_watch(turn, lane->fd, events, react, lane);
    }
    turn_end_by(turn, lane->due);
    turn_end_by(turn, lane->gathers_until);
    turn_end_by(turn, lane->owed > 0 ? lane->pardon : 0);
}

void lanes_watch(Lanes *lanes, Turn *turn)
{
    Nanoseconds now = clock_steady();
    for (size_t i = 0; i < lanes->count; i++) {
        Lane *lane = lanes->items[i];
        if (lane->due != 0 && now >= lane->due && !is_closed(lane)) {
            lane->due = 0;
            lane->manner->tend(lane);
        }
        if (now >= lane->gathers_until) {
            lane->gathers_until = 0;
        }
        if (lane->pardon != 0 && now >= lane->pardon) {
            lane->owed = 0;
        }
    }

    for (size_t i = lanes->count; i > 0; i--) {
        Lane *lane = lanes->items[i - 1];
        if (is_closed(lane)) {
            lanes->items[i - 1] = lanes->items[--lanes->count];
            lane_free(lane);
        } else {
            watch_lane(lane, turn);
        }
    }
}

/* Without the ferry it would all be in the pipe by now. So the pipe grows, to take it if it can. */
void lanes_mark_debts(Lanes *lanes, uint32_t command, bool is_forgivable)
{
    for (size_t i = 0; i < lanes->count; i++) {
        Lane *lane = lanes->items[i];
        if (lane->command != command || backlog_size(&lane->pending) == 0) {
            continue;
        }
        lane->owed = backlog_size(&lane->pending);
        lane->pardon = is_forgivable ? clock_steady() + READER_PATIENCE : 0;
        if (lane->kind == LANE_OUTPUT) {
            fcntl(lane->fd, F_SETPIPE_SZ, LARGEST_PIPE);
        }
    }
}

bool lanes_owe(const Lanes *lanes, uint32_t command)
{
    for (size_t i = 0; i < lanes->count; i++) {
        if (lanes->items[i]->command == command && lanes->items[i]->owed > 0) {
            return true;
        }
    }
    return false;
}
