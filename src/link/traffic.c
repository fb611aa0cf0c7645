/*
 * A channel's bytes are carried as they come, and no frame is ever put together here. Only the
 * headers are followed, to know where descriptors belong and which frames wait for pipes.
 */
#include "link/traffic.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/text.h"
#include "channel/messages.h"
#include "channel/passing.h"
#include "link/debts.h"
#include "link/enclosure.h"
#include "link/slips.h"

/* Where one direction of a channel is within its frames. */
typedef struct {
    unsigned char header[FRAME_HEADER_SIZE];
    size_t header_size;
    size_t payload_left;
} Cursor;

/* What a run of bytes has in it. A place is a position in the run, or NOWHERE. */
typedef struct {
    size_t last_start;
    size_t first_of[URGENCY_NONE + 1];
} Survey;

#define NOWHERE SIZE_MAX

typedef struct {
    Cursor taken;
    Cursor given;
    bool has_descriptors; /* it has had some, in either direction */
    Enclosure *enclosures;
    size_t enclosure_count;
    size_t ever_enclosed; /* descriptors, from the far side */
    char *fault;          /* why it is about to be ended; or NULL */
} Details;

static void note_header(Cursor *cursor, size_t start, Survey *survey)
{
    Reader reader = reader_over(cursor->header, FRAME_HEADER_SIZE);
    cursor->payload_left = reader_u32(&reader);
    cursor->header_size = 0;
    uint32_t type = reader_u32(&reader);
    reader_u32(&reader);
    size_t *first = &survey->first_of[urgency_of(type, reader_u32(&reader))];
    *first = MIN(*first, start);
}

static Survey advance(Cursor *cursor, const char *bytes, size_t size)
{
    Survey survey = {NOWHERE, {NOWHERE, NOWHERE, NOWHERE}};
    for (size_t at = 0; at < size;) {
        size_t step = MIN(size - at, cursor->payload_left);
        cursor->payload_left -= step;
        if (step == 0) {
            survey.last_start = cursor->header_size == 0 ? at : survey.last_start;
            step = MIN(size - at, FRAME_HEADER_SIZE - cursor->header_size);
            memcpy(cursor->header + cursor->header_size, bytes + at, step);
            cursor->header_size += step;
        }
        if (cursor->header_size == FRAME_HEADER_SIZE) {
            note_header(cursor, at, &survey);
        }
        at += step;
    }
    return survey;
}

/* The kernel ends a read with the message that has descriptors, so they are the last frame's. */
static size_t enclose(Lane *channel, Frame *carrier, const Survey *survey, bool is_whole)
{
    Details *details = channel->details;
    size_t start = survey->last_start == NOWHERE ? 0 : survey->last_start;
    AUTO_ENCLOSURE Enclosure enclosure = {.offset = channel->carried + start};
    for (; enclosure.count < carrier->fd_count; enclosure.count++) {
        enclosure.fds[enclosure.count] = take_fd(&carrier->fds[enclosure.count]);
    }

    Error error;
    error_set(&error, "a frame has too many descriptors for the link to the other machine");
    if (is_whole && enclosure_send(channel, &enclosure, &error) == 0) {
        details->has_descriptors = true;
        return NOWHERE;
    }
    details->fault = text_copy(error.message);
    channel->due = clock_steady();
    return start;
}

static ssize_t take(Lane *channel, char *bytes, size_t size)
{
    Details *details = channel->details;
    AUTO_FRAME Frame carrier = {0};
    bool is_whole = true;
    errno = EAGAIN;
    ssize_t received =
        details->fault ? -1 : receive_with_fds(channel->fd, bytes, size, &carrier, &is_whole);
    if (received <= 0) {
        return received;
    }

    Survey survey = advance(&details->taken, bytes, (size_t)received);
    for (Urgency urgency = URGENCY_LIMITED; urgency <= URGENCY_NONE; urgency++) {
        if (details->has_descriptors && survey.first_of[urgency] != NOWHERE) {
            debts_declare(channel, channel->carried + survey.first_of[urgency], urgency);
        }
    }
    size_t good =
        carrier.fd_count > 0 || !is_whole ? enclose(channel, &carrier, &survey, is_whole) : NOWHERE;
    errno = EAGAIN;
    return good == 0 ? -1 : (ssize_t)MIN(good, (size_t)received);
}

static void drop_first_enclosure(Lane *channel)
{
    Details *details = channel->details;
    ((Traffic *)channel->lanes)->enclosed_count -= details->enclosures[0].count;
    enclosure_done(&details->enclosures[0]);
    memmove(details->enclosures, details->enclosures + 1,
            --details->enclosure_count * sizeof *details->enclosures);
}

/* Descriptors go with no more than a header, so that another trunk could tell whose they are. */
static ssize_t give_piece(Lane *channel, uint64_t offset, const char *bytes, size_t size)
{
    Details *details = channel->details;
    const Enclosure *next = details->enclosures;
    if (details->enclosure_count == 0 || next->offset > offset) {
        size = details->enclosure_count > 0 ? MIN(size, next->offset - offset) : size;
        return send_with_fds(channel->fd, bytes, size, NULL, 0, MSG_DONTWAIT);
    }
    size = MIN(size, FRAME_HEADER_SIZE);
    ssize_t sent = send_with_fds(channel->fd, bytes, size, next->fds, next->count, MSG_DONTWAIT);
    if (sent > 0) {
        drop_first_enclosure(channel);
    }
    return sent;
}

static ssize_t give(Lane *channel, const char *bytes, size_t size)
{
    Details *details = channel->details;
    uint64_t limit = details->has_descriptors ? debts_limit(channel) : UINT64_MAX;
    size_t allowed = MIN(size, limit - MIN(limit, channel->delivered));
    size_t given = 0;
    ssize_t sent = 0;
    while (given < allowed && sent >= 0) {
        sent = give_piece(channel, channel->delivered + given, bytes + given, allowed - given);
        given += sent > 0 ? (size_t)sent : 0;
    }
    advance(&details->given, bytes, given);
    channel->is_held = given == allowed && allowed < size;
    return given == 0 && sent < 0 ? -1 : (ssize_t)given;
}

static void end_for_fault(Lane *channel)
{
    const Details *details = channel->details;
    if (details->given.header_size == 0 && details->given.payload_left == 0) {
        Error fault;
        error_set(&fault, "%s", details->fault);
        message_report(channel->fd, MESSAGE_FAILED, &fault);
    }
    lane_abort(channel);
}

static void tend(Lane *channel)
{
    if (((Details *)channel->details)->fault) {
        end_for_fault(channel);
    } else {
        channel->is_held = false;
        lane_serve(channel);
    }
}

static void release(Lane *channel)
{
    Details *details = channel->details;
    while (details->enclosure_count > 0) {
        drop_first_enclosure(channel);
    }
    free(details->enclosures);
    free(details->fault);
    free(details);
}

static const Manner CHANNEL = {take, give, tend, release};

static Lane *add_channel(Traffic *traffic, uint32_t id, int socket)
{
    fcntl(socket, F_SETFL, O_NONBLOCK);
    Lane *channel = lanes_add(&traffic->lanes, id, LANE_SOCKET, socket);
    channel->manner = &CHANNEL;
    channel->details = allocate(sizeof(Details));
    return channel;
}

void traffic_init(Traffic *traffic, const TrunkSettings *settings)
{
    *traffic = (Traffic){
        .lanes = {.line = &traffic->fresh, .is_distant = true},
        .fresh = {.stream = -1},
        .settings = *settings,
    };
    traffic->lanes.next_id = settings->is_dialler ? FIRST_INNER_LANE : FIRST_OUTER_LANE;
    traffic->settings.most_lanes = MIN(settings->most_lanes ?: MOST_LANES, MOST_LANES);
}

/* A connection that is cut short must not look complete. */
void traffic_done(Traffic *traffic)
{
    for (size_t i = 0; i < traffic->lanes.count; i++) {
        Lane *lane = traffic->lanes.items[i];
        lane->has_failed = lane->has_failed || lane->is_writing;
    }
    lanes_done(&traffic->lanes);
    line_done(&traffic->fresh);
}

bool traffic_admits(const Traffic *traffic, Party party)
{
    size_t held = 0;
    for (size_t i = 0; i < traffic->lanes.count; i++) {
        held += traffic->lanes.items[i]->party == party;
    }
    size_t most = traffic->settings.most_lanes;
    size_t left = most - MIN(most, traffic->lanes.count + traffic->enclosed_count);
    return held < TRUNK_SHARE_FACTOR * left;
}

void traffic_open(Traffic *traffic, int socket, Party party)
{
    if (!traffic_has_room(traffic)) {
        close(socket);
        return;
    }
    Lane *channel = add_channel(traffic, traffic_next_id(traffic), socket);
    channel->party = party;
    line_say(&traffic->fresh, (SlipType)SLIP_CHANNEL, channel->id, 0);
    lane_serve(channel);
}

static int hear_channel(Traffic *traffic, uint32_t id, Error *error)
{
    if (!traffic->settings.on_channel) {
        return fail(error, "it opened a channel, which it may not");
    }
    if (traffic_check_id(traffic, id, error) < 0) {
        return -1;
    }
    int ends[2];
    if (!traffic_has_room(traffic) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        lanes_refuse(&traffic->lanes, id);
        return 0;
    }
    add_channel(traffic, id, ends[0]);
    traffic->settings.on_channel(traffic->settings.context, ends[1]);
    return 0;
}

/* NULL if nothing more can be written to it. */
static Lane *find_open_channel(const Traffic *traffic, uint32_t id)
{
    Lane *lane = lanes_find(&traffic->lanes, id);
    return lane && lane->manner == &CHANNEL && lane->is_writing ? lane : NULL;
}

static bool is_in_order(const Lane *channel, uint64_t offset)
{
    const Details *details = channel->details;
    size_t count = details->enclosure_count;
    return offset >= channel->delivered + backlog_size(&channel->pending) &&
           (count == 0 || offset > details->enclosures[count - 1].offset);
}

/* Descriptors in a socket that nobody reads count against all the processes of this user. */
static bool admit_descriptors(const Traffic *traffic, Lane *channel, size_t count)
{
    Details *details = channel->details;
    if (details->ever_enclosed == 0 && !traffic->settings.is_dialler) {
        limit_fds_in_flight(channel->fd);
    }
    details->ever_enclosed += count;
    return details->ever_enclosed <= (traffic->settings.most_enclosed ?: SIZE_MAX);
}

static int hear_enclosure(Traffic *traffic, const Slip *slip, Error *error)
{
    Lane *channel = find_open_channel(traffic, slip->lane);
    AUTO_ENCLOSURE Enclosure enclosure = {0};
    int is_whole = enclosure_receive(traffic, channel, slip, &enclosure, error);
    if (is_whole < 0 || !channel) {
        return is_whole < 0 ? -1 : 0;
    }
    if (!is_in_order(channel, enclosure.offset)) {
        return fail(error, "descriptors came after their frame");
    }
    if (!is_whole || !admit_descriptors(traffic, channel, enclosure.count)) {
        lane_abort(channel);
        return 0;
    }
    Details *details = channel->details;
    details->has_descriptors = true;
    traffic->enclosed_count += enclosure.count;
    APPEND(details->enclosures, details->enclosure_count, enclosure);
    enclosure.count = 0;
    return 0;
}

int traffic_hear(Traffic *traffic, const Slip *slip, Error *error)
{
    Lane *channel = NULL;
    switch (slip->type) {
    case SLIP_DATA:
    case SLIP_CREDIT:
    case SLIP_END:
    case SLIP_REFUSAL:
        return lanes_hear(&traffic->lanes, slip, error);
    case SLIP_CHANNEL:
        return hear_channel(traffic, slip->lane, error);
    case SLIP_ENCLOSURE:
        return hear_enclosure(traffic, slip, error);
    case SLIP_DEBT:
        channel = find_open_channel(traffic, slip->lane);
        return channel ? debts_hear(channel, slip, error) : 0;
    default:
        return fail(error, "a record is of no known type");
    }
}

void traffic_resume(Traffic *traffic)
{
    for (size_t i = 0; i < traffic->lanes.count; i++) {
        Lane *lane = traffic->lanes.items[i];
        if (lane->is_held) {
            lane->is_held = false;
            lane_serve(lane);
        }
    }
}
