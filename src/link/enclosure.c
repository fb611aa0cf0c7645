#include "link/enclosure.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/resets.h"
#include "link/debts.h"
#include "link/slips.h"

#define NULL_DEVICE makedev(1, 3)

typedef enum {
    STAND_IN_NULL,
    STAND_IN_TWIN, /* in place of a lane: the earlier descriptor that this is a copy of */
    STAND_IN_READ_END,
    STAND_IN_WRITE_END,
    STAND_IN_SOCKET, /* with lane 0, one that has ended already */
    STAND_IN_NONE,
} StandIn;

typedef struct {
    StandIn kind;
    uint32_t id;
} Entry;

void enclosure_done(Enclosure *enclosure)
{
    while (enclosure->count > 0) {
        close_fd(&enclosure->fds[--enclosure->count]);
    }
}

/* The numbers come round again after two billion lanes. */
uint32_t traffic_next_id(Traffic *traffic)
{
    uint32_t id = 0;
    while (id == 0 || lanes_find(&traffic->lanes, id)) {
        id = lanes_next_id(&traffic->lanes);
    }
    return id;
}

int traffic_check_id(const Traffic *traffic, uint32_t id, Error *error)
{
    if (id == 0 || id % 2 == traffic->lanes.next_id % 2 || lanes_find(&traffic->lanes, id)) {
        return fail(error, "a lane was opened with a number that is not free");
    }
    return 0;
}

bool traffic_has_room(const Traffic *traffic)
{
    return traffic->lanes.count + traffic->enclosed_count < traffic->settings.most_lanes;
}

static int socket_option(int socket, int name)
{
    int value = 0;
    getsockopt(socket, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static StandIn classify(int fd, const struct stat *status)
{
    int access = fcntl(fd, F_GETFL) & (O_ACCMODE | O_PATH);
    if (S_ISFIFO(status->st_mode) && (access == O_RDONLY || access == O_WRONLY)) {
        return access == O_RDONLY ? STAND_IN_READ_END : STAND_IN_WRITE_END;
    }
    if (S_ISSOCK(status->st_mode) && socket_option(fd, SO_TYPE) == SOCK_STREAM &&
        !socket_option(fd, SO_ACCEPTCONN)) {
        return STAND_IN_SOCKET;
    }
    bool is_null = S_ISCHR(status->st_mode) && status->st_rdev == NULL_DEVICE;
    return is_null ? STAND_IN_NULL : STAND_IN_NONE;
}

static const char *describe(int fd, const struct stat *status)
{
    if (S_ISREG(status->st_mode) || S_ISDIR(status->st_mode)) {
        return "an open file";
    }
    return isatty(fd) ? "a terminal" : "this kind of descriptor";
}

/* Twins stay twins, or a command's output and errors would lose their order. */
static int list_entries(const Enclosure *enclosure, Entry *entries, Error *error)
{
    struct stat files[FRAME_MOST_FDS] = {0};
    for (size_t i = 0; i < enclosure->count; i++) {
        fstat(enclosure->fds[i], &files[i]);
        entries[i] = (Entry){classify(enclosure->fds[i], &files[i]), 0};
        if (entries[i].kind == STAND_IN_NONE) {
            return fail(error, "%s cannot be sent to another machine; use a pipe",
                        describe(enclosure->fds[i], &files[i]));
        }
        for (uint32_t earlier = 0; earlier < i; earlier++) {
            if (entries[earlier].kind == entries[i].kind &&
                files[earlier].st_dev == files[i].st_dev &&
                files[earlier].st_ino == files[i].st_ino) {
                entries[i] = (Entry){STAND_IN_TWIN, earlier};
            }
        }
    }
    return 0;
}

static bool is_pipe(StandIn kind)
{
    return kind == STAND_IN_READ_END || kind == STAND_IN_WRITE_END;
}

static bool has_lane(Entry entry)
{
    return is_pipe(entry.kind) || (entry.kind == STAND_IN_SOCKET && entry.id != 0);
}

/* `kind` is that of `fd` itself. */
static Lane *add_lane(const Lane *channel, StandIn kind, uint32_t id, int fd)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    Lane *lane = lanes_add(channel->lanes, id, is_pipe(kind) ? LANE_OUTPUT : LANE_CONNECTION, fd);
    lane->party = channel->party;
    lane->is_reading = kind != STAND_IN_WRITE_END;
    lane->is_writing = kind != STAND_IN_READ_END;
    if (is_pipe(kind)) {
        debts_keep(lane, channel);
    }
    return lane;
}

static void tell(const Lane *channel, const Enclosure *enclosure, const Entry *entries)
{
    AUTO_BUFFER Buffer payload = {0};
    buffer_add_u64(&payload, enclosure->offset);
    for (size_t i = 0; i < enclosure->count; i++) {
        buffer_add_u32(&payload, entries[i].kind);
        buffer_add_u32(&payload, entries[i].id);
    }
    line_send(channel->lanes->line, (Slip){SLIP_ENCLOSURE, channel->id, (uint32_t)enclosure->count,
                                           payload.data, payload.size});
}

/* With no room, a socket is only a connection that has failed. A pipe would pass for empty. */
int enclosure_send(Lane *channel, Enclosure *enclosure, Error *error)
{
    Traffic *traffic = (Traffic *)channel->lanes;
    Entry entries[FRAME_MOST_FDS] = {0};
    bool has_room = traffic_has_room(traffic);
    if (list_entries(enclosure, entries, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < enclosure->count; i++) {
        if (is_pipe(entries[i].kind) && !has_room) {
            return fail(error, "the link to the other machine has too many streams");
        }
    }
    for (size_t i = 0; has_room && i < enclosure->count; i++) {
        if (entries[i].kind == STAND_IN_SOCKET) {
            setsockopt(enclosure->fds[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        } else if (!is_pipe(entries[i].kind)) {
            continue;
        }
        entries[i].id = traffic_next_id(traffic);
        add_lane(channel, entries[i].kind, entries[i].id, take_fd(&enclosure->fds[i]));
    }
    tell(channel, enclosure, entries);
    return 0;
}

static int check_entry(const Traffic *traffic, const Entry *entries, size_t index, Error *error)
{
    Entry entry = entries[index];
    if (entry.kind >= STAND_IN_NONE || (entry.kind == STAND_IN_TWIN && entry.id >= index)) {
        return fail(error, "a descriptor is of no known kind");
    }
    for (size_t i = 0; i < index; i++) {
        if (has_lane(entry) && has_lane(entries[i]) && entries[i].id == entry.id) {
            return fail(error, "two descriptors have one lane");
        }
    }
    return has_lane(entry) ? traffic_check_id(traffic, entry.id, error) : 0;
}

/* Root's sandbox is another user, and may open /dev/stdout by name. */
static int make_pipe(const Lane *channel, Entry entry)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return -1;
    }
    fchmod(ends[0], DEFFILEMODE);
    bool is_read = entry.kind == STAND_IN_READ_END;
    add_lane(channel, is_read ? STAND_IN_WRITE_END : STAND_IN_READ_END, entry.id, ends[is_read]);
    return ends[!is_read];
}

static ssize_t take_from_stand_in(Lane *lane, char *bytes, size_t size)
{
    ssize_t taken = read(lane->fd, bytes, size);
    if (taken == 0 && reset_was_marked(lane->fd)) {
        errno = ECONNRESET;
        return -1;
    }
    return taken;
}

static void release_stand_in(Lane *lane)
{
    if (lane->has_failed) {
        reset_mark(lane->fd);
    }
}

static const Manner OF_STAND_IN = {.take = take_from_stand_in, .release = release_stand_in};

static int make_socket(const Lane *channel, Entry entry, bool has_room)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return -1;
    }
    AUTO_CLOSE int ours = ends[0];
    if (has_room && has_lane(entry)) {
        add_lane(channel, STAND_IN_SOCKET, entry.id, take_fd(&ours))->manner = &OF_STAND_IN;
    }
    return ends[1];
}

static int make_stand_in(const Lane *channel, Entry entry, const int *earlier, bool has_room)
{
    switch (entry.kind) {
    case STAND_IN_NULL:
        return open("/dev/null", O_RDWR | O_CLOEXEC);
    case STAND_IN_TWIN:
        return fcntl(earlier[entry.id], F_DUPFD_CLOEXEC, 0);
    case STAND_IN_SOCKET:
        return make_socket(channel, entry, has_room);
    default:
        return has_room ? make_pipe(channel, entry) : -1;
    }
}

int enclosure_receive(Traffic *traffic, Lane *channel, const Slip *slip, Enclosure *enclosure,
                      Error *error)
{
    Entry entries[FRAME_MOST_FDS] = {0};
    Reader reader = reader_over(slip->payload, slip->size);
    enclosure->offset = reader_u64(&reader);
    size_t count = slip->value;
    if (count == 0 || count > FRAME_MOST_FDS) {
        return fail(error, "a frame carries too many descriptors");
    }
    for (size_t i = 0; i < count; i++) {
        entries[i].kind = reader_u32(&reader);
        entries[i].id = reader_u32(&reader);
        if (check_entry(traffic, entries, i, error) < 0) {
            return -1;
        }
    }
    if (reader_require_end(&reader, error) < 0) {
        return -1;
    }

    bool has_room = traffic_has_room(traffic);
    bool is_whole = channel && traffic->enclosed_count < traffic->settings.most_lanes;
    for (size_t i = 0; i < count; i++) {
        int fd = is_whole ? make_stand_in(channel, entries[i], enclosure->fds, has_room) : -1;
        is_whole = fd >= 0;
        enclosure->fds[enclosure->count++] = fd;
        if (has_lane(entries[i]) && !(is_whole && has_room)) {
            lanes_refuse(&traffic->lanes, entries[i].id);
        }
    }
    return is_whole;
}
