/*
 * Sessions and connections. The dialler speaks first, with the session that it knows and its bid: a
 * random number that it changes whenever it begins a session. The other side goes on with its own
 * session if that is the one named, or was begun for that bid, whose answer may have been lost.
 * Else it begins a new one. Its answer names the session, and each side sends again what the other
 * lacks.
 */
#include "link/trunk.h"

#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/process.h"
#include "link/slips.h"
#include "link/traffic.h"

#define LONGEST_BEAT (5 * SECOND)
#define SHORTEST_BEAT (20 * MILLISECOND)
#define LEAST_PATIENCE SECOND

enum {
    MISSED_BEATS = 4,
    RECEIPT_BATCH = 256 * 1024,
    MOST_KEPT = 8 * 1024 * 1024,   /* with this much not confirmed, no more is numbered */
    MOST_FRESH = 12 * 1024 * 1024, /* more than all lanes can add once they are no longer read */
};

struct Trunk {
    TrunkSettings settings;
    uint64_t bid; /* the dialler's own; on the other side, the one that the session was begun for */
    uint64_t session;
    uint64_t generation;
    Nanoseconds last_heard;
    bool is_broken;
    Error fault;

    /* Of the session. */
    Traffic traffic;
    Backlog kept;
    uint64_t confirmed; /* the number of the first byte that is kept */
    uint64_t received;

    /* Of the connection. */
    Line line;
    bool is_greeted;
    uint64_t receipted;
    Nanoseconds beat;
    Nanoseconds last_sent;
    Nanoseconds silent_since;
};

typedef struct {
    uint64_t session;
    uint64_t bid;
    uint64_t received;
} Greeting;

static uint64_t pick_number(void)
{
    uint64_t number = 0;
    randombytes_buf(&number, sizeof number);
    return number | 1;
}

static void pass_over(int number)
{
    (void)number;
}

/* Unlike SIG_IGN, a handler does not reach the programs that this process starts. */
static void survive_broken_pipes(void)
{
    struct sigaction action;
    if (sigaction(SIGPIPE, NULL, &action) == 0 && action.sa_handler == SIG_DFL) {
        action = (struct sigaction){.sa_handler = pass_over, .sa_flags = SA_RESTART};
        sigaction(SIGPIPE, &action, NULL);
    }
}

Trunk *trunk_new(const TrunkSettings *settings)
{
    survive_broken_pipes();
    Trunk *trunk = allocate(sizeof *trunk);
    trunk->settings = *settings;
    trunk->settings.beat = MAX(MIN(settings->beat ?: LONGEST_BEAT, LONGEST_BEAT), SHORTEST_BEAT);
    trunk->bid = pick_number();
    trunk->line.stream = -1;
    traffic_init(&trunk->traffic, settings);
    return trunk;
}

static void detach(Trunk *trunk)
{
    close_fd(&trunk->line.stream);
    line_done(&trunk->line);
    trunk->line = (Line){.stream = -1, .largest_payload = SLIP_LARGEST_DATA};
    trunk->is_greeted = false;
}

void trunk_free(Trunk *trunk)
{
    if (trunk) {
        detach(trunk);
        traffic_done(&trunk->traffic);
        buffer_done(&trunk->kept.buffer);
        free(trunk);
    }
}

static void say_hello(Trunk *trunk)
{
    AUTO_BUFFER Buffer payload = {0};
    buffer_add_u64(&payload, trunk->session);
    buffer_add_u64(&payload, trunk->bid);
    buffer_add_u64(&payload, trunk->received);
    uint32_t beat = (uint32_t)(trunk->settings.beat / MILLISECOND);
    line_send(&trunk->line, (Slip){SLIP_HELLO, 0, beat, payload.data, payload.size});
    trunk->last_sent = clock_steady();
}

void trunk_attach(Trunk *trunk, int socket)
{
    detach(trunk);
    fcntl(socket, F_SETFL, O_NONBLOCK);
    trunk->line.stream = socket;
    trunk->beat = LONGEST_BEAT;
    trunk->silent_since = clock_steady();
    if (trunk->settings.is_dialler) {
        say_hello(trunk);
    }
}

void trunk_open(Trunk *trunk, int socket)
{
    traffic_open(&trunk->traffic, socket, 0);
}

bool trunk_open_for(Trunk *trunk, int socket, Party party)
{
    if (!traffic_admits(&trunk->traffic, party)) {
        return false;
    }
    traffic_open(&trunk->traffic, socket, party);
    return true;
}

/* What was opened before the first session has been waiting for it. */
static void begin_session(Trunk *trunk, uint64_t session, uint64_t bid)
{
    if (trunk->generation++ > 0) {
        traffic_done(&trunk->traffic);
        traffic_init(&trunk->traffic, &trunk->settings);
    }
    backlog_drop(&trunk->kept, backlog_size(&trunk->kept));
    trunk->confirmed = 0;
    trunk->received = 0;
    trunk->session = session;
    trunk->bid = bid;
}

static int confirm(Trunk *trunk, uint64_t count, Error *error)
{
    if (count < trunk->confirmed || count - trunk->confirmed > backlog_size(&trunk->kept)) {
        return fail(error, "it confirmed what was never sent");
    }
    backlog_drop(&trunk->kept, count - trunk->confirmed);
    trunk->confirmed = count;
    return 0;
}

/* Returns how much the far side has, of the session that the two are now in. */
static uint64_t agree_on_session(Trunk *trunk, const Greeting *greeting)
{
    if (greeting->session == trunk->session && trunk->generation > 0) {
        return greeting->received;
    }
    if (trunk->settings.is_dialler) {
        begin_session(trunk, greeting->session, pick_number());
    } else if (greeting->bid != trunk->bid || trunk->generation == 0) {
        begin_session(trunk, pick_number(), greeting->bid);
    }
    return 0;
}

static int hear_hello(Trunk *trunk, const Slip *slip, Error *error)
{
    Reader reader = reader_over(slip->payload, slip->size);
    Greeting greeting = {.session = reader_u64(&reader)};
    greeting.bid = reader_u64(&reader);
    greeting.received = reader_u64(&reader);
    if (slip->type != SLIP_HELLO || reader.failed || reader.left > 0) {
        return fail(error, "it did not begin with a greeting");
    }

    /* A connection that the dialler gave up long ago can still arrive. */
    uint64_t count = agree_on_session(trunk, &greeting);
    if (count < trunk->confirmed) {
        detach(trunk);
        return 0;
    }
    if (confirm(trunk, count, error) < 0) {
        return -1;
    }
    if (!trunk->settings.is_dialler) {
        say_hello(trunk);
    }
    buffer_add(&trunk->line.output.buffer, backlog_front(&trunk->kept), backlog_size(&trunk->kept));
    trunk->beat = MAX(MIN(trunk->settings.beat, slip->value * MILLISECOND), SHORTEST_BEAT);
    trunk->receipted = trunk->received;
    trunk->is_greeted = true;
    return 0;
}

static int hear(Trunk *trunk, const Slip *slip, Error *error)
{
    if (!trunk->is_greeted) {
        return hear_hello(trunk, slip, error);
    }
    if (slip->type == SLIP_RECEIPT) {
        Reader reader = reader_over(slip->payload, slip->size);
        uint64_t count = reader_u64(&reader);
        return reader_require_end(&reader, error) < 0 ? -1 : confirm(trunk, count, error);
    }
    if (backlog_size(&trunk->traffic.fresh.output) > MOST_FRESH) {
        return fail(error, "it goes on sending, and takes nothing");
    }
    trunk->received += SLIP_HEADER_SIZE + slip->size;
    return traffic_hear(&trunk->traffic, slip, error);
}

static int hear_all(Trunk *trunk, Error *error)
{
    Slip slip;
    int found = 0;
    while ((found = line_next(&trunk->line, &slip, error)) > 0) {
        if (hear(trunk, &slip, error) < 0) {
            return -1;
        }
    }
    return found;
}

static void on_line(void *context, short events)
{
    Trunk *trunk = context;

    /* The owner may have attached another connection within this turn. */
    if (trunk->line.stream < 0 || !(events & ~POLLOUT)) {
        return;
    }
    size_t before = backlog_size(&trunk->line.input);
    line_read(&trunk->line);
    bool has_grown = backlog_size(&trunk->line.input) > before;
    trunk->is_broken = hear_all(trunk, &trunk->fault) < 0;
    if (has_grown && trunk->is_greeted) {
        trunk->last_heard = clock_steady();
        trunk->silent_since = trunk->last_heard;
    }
    if (trunk->is_broken || trunk->line.has_ended) {
        detach(trunk);
    }
}

static void send_receipt(Trunk *trunk)
{
    AUTO_BUFFER Buffer payload = {0};
    buffer_add_u64(&payload, trunk->received);
    line_send(&trunk->line, (Slip){SLIP_RECEIPT, 0, 0, payload.data, payload.size});
    trunk->receipted = trunk->received;
}

static bool may_number_more(const Trunk *trunk)
{
    return trunk->is_greeted && backlog_size(&trunk->traffic.fresh.output) > 0 &&
           backlog_size(&trunk->kept) < MOST_KEPT;
}

/* A receipt goes along with other records where it can, since one by itself wakes four processes.
 */
static void fill_line(Trunk *trunk, Nanoseconds now)
{
    Backlog *fresh = &trunk->traffic.fresh.output;
    size_t size = may_number_more(trunk) ? backlog_size(fresh) : 0;
    uint64_t unreceipted = trunk->received - trunk->receipted;
    if (size == 0 && unreceipted < RECEIPT_BATCH && now < trunk->last_sent + trunk->beat) {
        return;
    }
    if (size == 0 || unreceipted > 0) {
        send_receipt(trunk);
    }
    buffer_add(&trunk->kept.buffer, backlog_front(fresh), size);
    buffer_add(&trunk->line.output.buffer, backlog_front(fresh), size);
    backlog_drop(fresh, size);
    trunk->last_sent = now;
}

static void send_what_can_go(Trunk *trunk, Nanoseconds now)
{
    line_write(&trunk->line);
    if (trunk->is_greeted && backlog_size(&trunk->line.output) == 0) {
        fill_line(trunk, now);
        line_write(&trunk->line);
    }
}

static Nanoseconds end_of_patience(const Trunk *trunk)
{
    return trunk->silent_since + MAX(MISSED_BEATS * trunk->beat, LEAST_PATIENCE);
}

static void watch_line(Trunk *trunk, Turn *turn)
{
    bool is_blocked = backlog_size(&trunk->line.output) > 0;
    short events = is_blocked || may_number_more(trunk) ? POLLIN | POLLOUT : POLLIN;
    turn_watch(turn, trunk->line.stream, events, on_line, trunk);
    turn_end_by(turn, end_of_patience(trunk));
    turn_end_by(turn, trunk->is_greeted && !is_blocked ? trunk->last_sent + trunk->beat : 0);
}

int trunk_watch(Trunk *trunk, Turn *turn, Error *error)
{
    if (trunk->is_broken) {
        *error = trunk->fault;
        return fail_within(error, "the far side of the link broke its rules");
    }

    /* If something is there to read, it was this process that did not run. */
    Nanoseconds now = clock_steady();
    if (trunk->line.stream >= 0 && now >= end_of_patience(trunk) &&
        !wait_readable(trunk->line.stream, 0)) {
        detach(trunk);
    }

    traffic_resume(&trunk->traffic);
    send_what_can_go(trunk, now);

    /* The line comes last in the turn, since what it brings may free every lane. */
    lanes_watch(&trunk->traffic.lanes, turn);
    if (trunk->line.stream >= 0) {
        watch_line(trunk, turn);
    }
    return 0;
}

bool trunk_is_attached(const Trunk *trunk)
{
    return trunk->is_greeted;
}

Nanoseconds trunk_last_heard(const Trunk *trunk)
{
    return trunk->last_heard;
}

uint64_t trunk_generation(const Trunk *trunk)
{
    return trunk->generation;
}
