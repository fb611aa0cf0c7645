/* The ferry's inner half. It is part of the sandbox, and nothing outside relies on it. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "channel/messages.h"
#include "ferry/ferry.h"
#include "ferry/inside_network.h"
#include "ferry/inside_terminal.h"
#include "ferry/loans.h"

#define GAUGE_PAUSE (100 * MILLISECOND)

enum { MOST_WAITING_OUTWARD = 4 * 1024 * 1024 };

/* The command's end of a lane, from SLIP_OPEN until the frame that carries it. */
typedef struct {
    uint32_t lane;
    int fd;
} FarEnd;

typedef struct {
    const FerryInside *given;
    Line line;
    Lanes lanes;
    Jetty jetty;
    Channel guest;
    Mailbag to_guest;
    FarEnd *far_ends;
    size_t far_end_count;
    Gauge gauge;
    Nanoseconds next_gauge;
    uint32_t *commands; /* the streams of those that were passed on, and have not ended */
    size_t command_count;
} Inner;

/* A command of another account opens /dev/stdout by name. */
static int make_ends(LaneKind kind, int *near_end)
{
    int ends[2];
    int result = kind == LANE_SOCKET ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                                     : pipe2(ends, O_CLOEXEC);
    if (result < 0) {
        return -1;
    }
    *near_end = ends[kind == LANE_INPUT ? 1 : 0];
    fcntl(*near_end, F_SETFL, O_NONBLOCK);
    fchmod(*near_end, DEFFILEMODE);
    return ends[kind == LANE_INPUT ? 0 : 1];
}

static void open_lane(Inner *inner, const Slip *slip)
{
    LaneKind kind = (LaneKind)slip->value;
    if (kind == LANE_TERMINAL) {
        Mailbag *signals = inner->given->has_bare_terminals ? &inner->to_guest : NULL;
        if (!station_open(&inner->lanes, slip->lane, signals)) {
            lanes_refuse(&inner->lanes, slip->lane);
        }
        return;
    }

    int near_end = -1;
    int far_end = make_ends(kind, &near_end);
    if (far_end < 0) {
        lanes_refuse(&inner->lanes, slip->lane);
        return;
    }
    Lane *lane = lanes_add(&inner->lanes, slip->lane, kind, near_end);
    lane->is_reading = kind != LANE_INPUT;
    lane->is_writing = kind != LANE_OUTPUT;
    APPEND(inner->far_ends, inner->far_end_count, (FarEnd){slip->lane, far_end});
}

static int open_stand_in(Inner *inner, uint32_t id, uint32_t command)
{
    Lane *lane = lanes_find(&inner->lanes, id);
    if (!lane) {
        return id == 0 ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    }
    lane->command = command;
    for (size_t i = 0; i < inner->far_end_count; i++) {
        if (inner->far_ends[i].lane == id) {
            return take_fd(&inner->far_ends[i].fd);
        }
    }
    return lane->kind == LANE_TERMINAL ? station_copy_slave(lane) : -1;
}

static void drop_far_ends(Inner *inner)
{
    while (inner->far_end_count > 0) {
        close_fd(&inner->far_ends[--inner->far_end_count].fd);
    }
}

static void flush_files(const Inner *inner)
{
    if (inner->given->flush_files) {
        inner->given->flush_files();
    }
}

/* If a stand-in is missing, the guest refuses the command for that. */
static void pass_to_guest(Inner *inner, const Slip *slip)
{
    Reader reader = reader_over(slip->payload, slip->size);
    Frame frame = {.type = reader_u32(&reader), .stream = slip->lane, .value = slip->value};
    uint32_t count = reader_u32(&reader);
    uint32_t last_id = 0;
    for (uint32_t i = 0; i < count && i < FRAME_MOST_FDS; i++) {
        uint32_t id = reader_u32(&reader);
        bool is_repeated = frame.fd_count > 0 && id == last_id;
        int fd = is_repeated ? fcntl(frame.fds[frame.fd_count - 1], F_DUPFD_CLOEXEC, 0)
                             : open_stand_in(inner, id, frame.stream);
        if (fd >= 0) {
            frame.fds[frame.fd_count++] = fd;
            last_id = id;
        }
    }
    drop_far_ends(inner);
    buffer_add(&frame.payload, reader.next, reader.left);

    if (frame.type == MESSAGE_FLUSH) {
        flush_files(inner);
        frame_done(&frame);
        return;
    }
    if (frame.type == MESSAGE_EXEC) {
        APPEND(inner->commands, inner->command_count, frame.stream);
        inner->next_gauge = clock_sooner(inner->next_gauge, clock_steady() + GAUGE_PAUSE);
    }
    mailbag_add(&inner->to_guest, &frame);
}

static void tell_gauge(Inner *inner)
{
    Gauge now = inner->given->read_gauge();
    if (now.tasks != inner->gauge.tasks || now.is_out_of_memory != inner->gauge.is_out_of_memory ||
        now.private_bytes != inner->gauge.private_bytes) {
        AUTO_BUFFER Buffer rest = {0};
        buffer_add_u64(&rest, now.private_bytes);
        line_send(&inner->line,
                  (Slip){SLIP_GAUGE, now.tasks, now.is_out_of_memory, rest.data, rest.size});
    }
    inner->gauge = now;

    /* A command that was passed on may not have started yet, however long ago that was. */
    bool is_alone = now.tasks <= 1 && inner->command_count == 0;
    inner->next_gauge = is_alone ? 0 : clock_steady() + GAUGE_PAUSE;
}

/* The supervisor takes it that a command's output is out before it hears of its end. */
static void settle_streams(Inner *inner, const Frame *frame)
{
    for (size_t i = 0; i < inner->lanes.count; i++) {
        Lane *lane = inner->lanes.items[i];
        bool is_concerned = frame->type == MESSAGE_EXITED || lane->kind == LANE_TERMINAL;
        if (lane->command == frame->stream && lane->kind != LANE_CONNECTION && is_concerned) {
            loan_settle(lane);
            lane_send_rest(lane);
        }
    }
}

static void forget_command(Inner *inner, uint32_t stream)
{
    for (size_t i = 0; i < inner->command_count; i++) {
        if (inner->commands[i] == stream) {
            inner->commands[i] = inner->commands[--inner->command_count];
            return;
        }
    }
}

static void on_guest(void *context, short events)
{
    (void)events;
    Inner *inner = context;
    Error ignored;
    AUTO_FRAME Frame frame = {0};
    ChannelEvent event = channel_receive(&inner->guest, &frame, &ignored);
    if (event == CHANNEL_CLOSED || event == CHANNEL_FAILED) {
        tell_gauge(inner);
        line_say(&inner->line, SLIP_GONE, 0, 0);
        channel_done(&inner->guest);
        inner->to_guest.socket = -1;
    }
    if (event != CHANNEL_FRAME) {
        return;
    }

    if (frame.type == MESSAGE_EXITED || frame.type == MESSAGE_STOPPED) {
        settle_streams(inner, &frame);
    }
    if (frame.type == MESSAGE_EXITED || frame.type == MESSAGE_FAILED) {
        forget_command(inner, frame.stream);
    }
    if (frame.type == MESSAGE_EXITED || frame.type == MESSAGE_STARTED) {
        tell_gauge(inner);
    }
    if (frame.type == MESSAGE_EXITED) {
        flush_files(inner);
    }
    AUTO_BUFFER Buffer payload = {0};
    buffer_add_u32(&payload, frame.type);
    buffer_add(&payload, frame.payload.data, frame.payload.size);
    line_send(&inner->line,
              (Slip){SLIP_FRAME, frame.stream, frame.value, payload.data, payload.size});
}

static int hear(Inner *inner, const Slip *slip, Error *error)
{
    switch (slip->type) {
    case SLIP_FRAME:
        pass_to_guest(inner, slip);
        return 0;
    case SLIP_OPEN:
        open_lane(inner, slip);
        return 0;
    case SLIP_MODES:
        station_set_modes(&inner->lanes, slip);
        return 0;
    case SLIP_CONNECT:
        jetty_connect(&inner->jetty, slip);
        return 0;
    case SLIP_DATAGRAM:
        jetty_answer(&inner->jetty, slip);
        return 0;
    default:
        return lanes_hear(&inner->lanes, slip, error);
    }
}

static void on_stream(void *context, short events)
{
    Inner *inner = context;
    if (events & ~POLLOUT) {
        line_read(&inner->line);
    }
}

static int take_turn(Inner *inner, Turn *turn, Error *error)
{
    if (inner->next_gauge != 0 && clock_steady() >= inner->next_gauge) {
        tell_gauge(inner);
    }
    turn_end_by(turn, inner->next_gauge);
    line_write(&inner->line);
    lanes_watch(&inner->lanes, turn);
    mailbag_send(&inner->to_guest, turn);

    size_t outward = backlog_size(&inner->line.output);
    turn_watch(turn, inner->line.stream, outward > 0 ? POLLIN | POLLOUT : POLLIN, on_stream, inner);
    if (outward < MOST_WAITING_OUTWARD) {
        jetty_watch(&inner->jetty, turn);
        turn_watch(turn, inner->guest.socket, POLLIN, on_guest, inner);
    }
    if (turn_take(turn, error) < 0) {
        return -1;
    }

    Slip slip;
    int result = 0;
    while ((result = line_next(&inner->line, &slip, error)) > 0) {
        if (hear(inner, &slip, error) < 0) {
            return -1;
        }
    }
    return result;
}

static void inner_done(Inner *inner)
{
    lanes_done(&inner->lanes);
    line_done(&inner->line);
    jetty_done(&inner->jetty);
    channel_done(&inner->guest);
    mailbag_done(&inner->to_guest);
    drop_far_ends(inner);
    free(inner->far_ends);
    free(inner->commands);
}

int ferry_inside_run(const FerryInside *inside, const Voyage *voyage, Error *error)
{
    CLEANUP(inner_done)
    Inner inner = {
        .given = inside,
        .line = {.stream = inside->stream, .largest_payload = SLIP_LARGEST_INWARD},
        .lanes = {.line = &inner.line, .next_id = FIRST_INNER_LANE},
        .guest = {.socket = inside->guest, .largest_payload = FRAME_LARGEST_FROM_GUEST},
        .to_guest = {.socket = inside->guest},
    };
    jetty_init(&inner.jetty, &inner.lanes, inside, voyage->is_captured);
    if (fcntl(inside->stream, F_SETFL, O_NONBLOCK) < 0) {
        return fail_errno(error, "cannot set up the ferry's stream");
    }
    line_say(&inner.line, SLIP_READY, 0, 0);

    CLEANUP(turn_done) Turn turn = {0};
    while (!inner.line.has_ended) {
        if (take_turn(&inner, &turn, error) < 0) {
            return -1;
        }
    }
    return 0;
}
