#include "trunk_rig.h"

#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/process.h"
#include "base/units.h"
#include "channel/messages.h"
#include "ferry/lanes.h"

enum { SOME_TYPE = 700, PIECE_SIZE = 20000, MOST_MISSES = 20 };

/* A connected rig with one channel. */
typedef struct {
    Rig rig;
    Channel near;
    Channel far;
} Bench;

static void bench_init(Bench *bench, TrunkSettings settings)
{
    rig_init(&bench->rig, settings);
    rig_connect(&bench->rig);
    bench->near = rig_open(&bench->rig);
    bench->far = rig_accept(&bench->rig);
}

static void bench_done(Bench *bench)
{
    assert_false(bench->rig.is_broken);
    channel_done(&bench->near);
    channel_done(&bench->far);
    rig_done(&bench->rig);
}

#define BENCH(name)                                                                                \
    CLEANUP(bench_done) Bench name;                                                                \
    bench_init(&(name), (TrunkSettings){0})

static void say(const Channel *channel, uint32_t type, uint32_t value)
{
    Error error;
    assert_succeeds(message_send(channel->socket, type, 0, value, &error), &error);
}

static void expect(Rig *rig, Channel *channel, uint32_t value)
{
    AUTO_FRAME Frame frame = {0};
    assert_int_equal(rig_receive(rig, channel, &frame), CHANNEL_FRAME);
    assert_int_equal(frame.value, value);
}

static void expect_end(Rig *rig, Channel *channel)
{
    AUTO_FRAME Frame frame = {0};
    assert_int_equal(rig_receive(rig, channel, &frame), CHANNEL_CLOSED);
}

static void send_fd(const Channel *channel, int fd)
{
    Error error;
    AUTO_FRAME Frame frame = {.type = SOME_TYPE, .fds = {fd}, .fd_count = 1};
    assert_succeeds(channel_send(channel->socket, &frame, &error), &error);
}

/* Takes over the descriptor, and returns its stand-in, which does not block. */
static int pass(Bench *bench, int fd)
{
    send_fd(&bench->near, fd);
    AUTO_FRAME Frame frame = {0};
    assert_int_equal(rig_receive(&bench->rig, &bench->far, &frame), CHANNEL_FRAME);
    assert_int_equal(frame.fd_count, 1);
    fcntl(frame.fds[0], F_SETFL, O_NONBLOCK);
    return take_fd(&frame.fds[0]);
}

static void expect_text(Rig *rig, int fd, const char *text)
{
    char bytes[PIECE_SIZE] = "";
    RIG_UNTIL(rig, wait_readable(fd, 0))
    assert_int_equal(read(fd, bytes, sizeof bytes), strlen(text));
    assert_string_equal(bytes, text);
}

/* Writes until no more is taken, and returns how much was. */
static size_t stuff(Rig *rig, int fd, size_t most)
{
    static const char zeros[PIECE_SIZE];
    fcntl(fd, F_SETFL, O_NONBLOCK);
    size_t total = 0;
    for (int misses = 0; misses < MOST_MISSES && total < most; rig_step(rig)) {
        ssize_t size = write(fd, zeros, MIN(sizeof zeros, most - total));
        total += size > 0 ? (size_t)size : 0;
        misses = size > 0 ? 0 : misses + 1;
        clock_sleep(size > 0 ? 0 : MILLISECOND / 4);
    }
    return total;
}

static size_t count_waiting(int fd)
{
    int count = 0;
    assert_int_equal(ioctl(fd, FIONREAD, &count), 0);
    return (size_t)count;
}

TEST(a_call_made_before_any_connection_waits_for_one)
{
    AUTO_RIG Rig rig;
    rig_init(&rig, (TrunkSettings){0});
    AUTO_CHANNEL Channel near = rig_open(&rig);
    say(&near, SOME_TYPE, 1);
    rig_settle(&rig);
    assert_int_equal(trunk_generation(rig.trunks[ACCEPTOR]), 0);
    assert_int_equal(trunk_last_heard(rig.trunks[ACCEPTOR]), 0);

    rig_connect(&rig);
    AUTO_CHANNEL Channel far = rig_accept(&rig);
    expect(&rig, &far, 1);
    say(&far, SOME_TYPE, 2);
    channel_done(&far);
    expect(&rig, &near, 2);
    expect_end(&rig, &near);
    assert_true(trunk_last_heard(rig.trunks[ACCEPTOR]) > 0);
}

TEST(descriptors_stay_with_their_frame_and_twins_stay_twins)
{
    BENCH(bench);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    AUTO_CLOSE int output = ends[0];
    Error error;
    Frame sent = {.fds = {open("/dev/null", O_RDONLY), ends[1], dup(ends[1])}, .fd_count = 3};
    say(&bench.near, SOME_TYPE, 1);
    assert_succeeds(channel_send(bench.near.socket, &sent, &error), &error);
    say(&bench.near, SOME_TYPE, 3);
    frame_done(&sent);

    for (size_t i = 0; i < 3; i++) {
        AUTO_FRAME Frame frame = {0};
        assert_int_equal(rig_receive(&bench.rig, &bench.far, &frame), CHANNEL_FRAME);
        assert_int_equal(frame.fd_count, i == 1 ? 3 : 0);
        if (i == 1) {
            struct stat status;
            assert_made(realpath(fd_path(frame.fds[0]).text, NULL), "/dev/null");
            assert_int_equal(fstat(frame.fds[1], &status), 0);
            assert_int_equal(status.st_mode, S_IFIFO | 0666);
            assert_int_equal(write(frame.fds[2], "a", 1) + write(frame.fds[1], "b", 1), 2);
        }
    }
    expect_text(&bench.rig, output, "ab");
    expect_text(&bench.rig, output, "");
}

TEST(a_writer_learns_that_its_reader_has_gone)
{
    BENCH(bench);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    AUTO_CLOSE int input = ends[1];
    AUTO_CLOSE int far = pass(&bench, ends[0]);
    assert_int_equal(write(input, "in", 2), 2);
    expect_text(&bench.rig, far, "in");

    close_fd(&far);
    rig_settle(&bench.rig);
    assert_int_equal(write(input, "in", 2), -1);
    assert_int_equal(errno, EPIPE);
}

TEST(output_and_its_end_come_before_the_frame_that_followed_them)
{
    BENCH(bench);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    AUTO_CLOSE int output = ends[0];
    AUTO_CLOSE int far = pass(&bench, ends[1]);
    size_t size = stuff(&bench.rig, far, SIZE_MAX);
    assert_true(count_waiting(output) < size);

    close_fd(&far);
    say(&bench.far, MESSAGE_EXITED, 0);
    expect(&bench.rig, &bench.near, 0);
    assert_int_equal(count_waiting(output), size);
    assert_int_equal(poll(&(struct pollfd){.fd = output}, 1, 0), 1);
}

/* Leaves more on its way to a pipe than that can grow to hold. Returns the stand-in. */
static int jam(Bench *bench, int *output)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    *output = ends[0];
    assert_true(fcntl(*output, F_SETPIPE_SZ, 1024 * 1024) > 0);
    int far = pass(bench, ends[1]);
    stuff(&bench->rig, far, SIZE_MAX);
    return far;
}

TEST(only_a_commands_own_end_waits_for_a_pipe_that_nobody_reads)
{
    BENCH(bench);
    AUTO_CLOSE int output = -1;
    AUTO_CLOSE int far = jam(&bench, &output);
    say(&bench.far, MESSAGE_SIGNAL, 1);
    rig_settle(&bench.rig);
    assert_true(wait_readable(bench.near.socket, 0));
    expect(&bench.rig, &bench.near, 1);

    say(&bench.far, SOME_TYPE, 2);
    say(&bench.far, MESSAGE_EXITED, 3);
    expect(&bench.rig, &bench.near, 2);
    rig_settle(&bench.rig);
    assert_false(wait_readable(bench.near.socket, 0));

    char bytes[PIECE_SIZE];
    RIG_UNTIL(&bench.rig,
              read(output, bytes, sizeof bytes) > 0 && wait_readable(bench.near.socket, 0))
    expect(&bench.rig, &bench.near, 3);
}

TEST(a_channel_that_nobody_reads_holds_little_and_holds_up_no_other)
{
    BENCH(bench);
    assert_in_range(stuff(&bench.rig, bench.near.socket, 8 * MIB), 1, 2 * MIB);

    AUTO_CHANNEL Channel near = rig_open(&bench.rig);
    AUTO_CHANNEL Channel far = rig_accept(&bench.rig);
    say(&near, SOME_TYPE, 1);
    expect(&bench.rig, &far, 1);
}

static int connect_pair(int *accepted)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, &address, sizeof address) + listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, &address, &(socklen_t){sizeof address}), 0);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(client, &address, sizeof address), 0);
    *accepted = accept(listener, NULL, NULL);
    return client;
}

static void expect_reset(Rig *rig, int socket)
{
    char byte = 0;
    RIG_UNTIL(rig, wait_readable(socket, 0))
    assert_int_equal(read(socket, &byte, 1), -1);
    assert_int_equal(errno, ECONNRESET);
}

TEST(each_direction_of_a_socket_ends_by_itself)
{
    BENCH(bench);
    int accepted = -1;
    AUTO_CLOSE int client = connect_pair(&accepted);
    AUTO_CLOSE int far = pass(&bench, accepted);
    assert_int_equal(write(client, "ask", 3) + shutdown(client, SHUT_WR), 3);
    expect_text(&bench.rig, far, "ask");
    expect_text(&bench.rig, far, "");

    assert_int_equal(write(far, "answer", 6), 6);
    close_fd(&far);
    expect_text(&bench.rig, client, "answer");
    expect_text(&bench.rig, client, "");
}

TEST(a_reset_crosses_in_either_direction)
{
    BENCH(bench);
    int accepted = -1;
    AUTO_CLOSE int client = connect_pair(&accepted);
    AUTO_CLOSE int far = pass(&bench, accepted);
    assert_int_equal(write(client, "unread", 6), 6);
    RIG_UNTIL(&bench.rig, wait_readable(far, 0))
    close_fd(&far);
    expect_reset(&bench.rig, client);

    close_fd(&client);
    client = connect_pair(&accepted);
    far = pass(&bench, accepted);
    setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
    close_fd(&client);
    expect_text(&bench.rig, far, "");
    assert_int_equal(send(far, "x", 1, MSG_NOSIGNAL), -1);
}

TEST(a_reset_that_a_write_meets_first_is_no_clean_end)
{
    for (int has_ended = 0; has_ended < 2; has_ended++) {
        CLEANUP(line_done) Line line = {.stream = -1};
        CLEANUP(lanes_done) Lanes lanes = {.line = &line};
        int accepted = -1;
        int client = connect_pair(&accepted);
        Lane *lane = lanes_add(&lanes, 1, LANE_CONNECTION, accepted);
        assert_int_equal(write(client, "part", 4), 4);
        if (has_ended) {
            shutdown(client, SHUT_WR);
        }
        setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
        close(client);
        assert_int_equal(poll(&(struct pollfd){.fd = accepted}, 1, -1), 1);

        Error error;
        signal(SIGPIPE, SIG_IGN);
        assert_succeeds(lanes_hear(&lanes, &(Slip){SLIP_DATA, 1, 0, "x", 1}, &error), &error);
        while (lane->is_reading) {
            lane_serve(lane);
        }
        assert_int_equal(lane->carried, 4);
        assert_int_equal(lane->has_failed, !has_ended);
    }
}

TEST(a_file_or_a_terminal_is_refused_by_name)
{
    const char *names[] = {"an open file cannot be sent", "a terminal cannot be sent"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        BENCH(bench);
        say(&bench.near, SOME_TYPE, 1);
        send_fd(&bench.near, i == 0 ? memfd_create("file", 0) : posix_openpt(O_RDWR | O_NOCTTY));

        AUTO_FRAME Frame frame = {0};
        assert_int_equal(rig_receive(&bench.rig, &bench.near, &frame), CHANNEL_FRAME);
        assert_int_equal(frame.type, MESSAGE_FAILED);
        assert_contains(buffer_text(&frame.payload), names[i]);
        expect(&bench.rig, &bench.far, 1);
        expect_end(&bench.rig, &bench.far);
    }
}

TEST(a_side_that_restarts_ends_all_that_was_open)
{
    for (Side side = 0; side < SIDES; side++) {
        BENCH(bench);
        int accepted = -1;
        AUTO_CLOSE int client = connect_pair(&accepted);
        AUTO_CLOSE int stand_in = pass(&bench, accepted);
        rig_restart(&bench.rig, side, (TrunkSettings){0});
        rig_connect(&bench.rig);
        expect_end(&bench.rig, &bench.near);
        expect_end(&bench.rig, &bench.far);
        expect_reset(&bench.rig, client);
        assert_int_equal(trunk_generation(bench.rig.trunks[!side]), 2);

        AUTO_CHANNEL Channel near = rig_open(&bench.rig);
        AUTO_CHANNEL Channel far = rig_accept(&bench.rig);
        say(&near, SOME_TYPE, 1);
        expect(&bench.rig, &far, 1);
    }
}

TEST(a_connection_that_swallows_all_is_given_up_and_nothing_is_lost)
{
    BENCH(bench);
    channel_done(&bench.near);
    channel_done(&bench.far);
    rig_restart(&bench.rig, ACCEPTOR, (TrunkSettings){.beat = 50 * MILLISECOND});
    rig_connect(&bench.rig);
    bench.near = rig_open(&bench.rig);
    bench.far = rig_accept(&bench.rig);

    /* The dialler wants no such beat itself. */
    Trunk **trunks = bench.rig.trunks;
    Nanoseconds heard = trunk_last_heard(trunks[ACCEPTOR]);
    RIG_UNTIL(&bench.rig, (clock_sleep(MILLISECOND), trunk_last_heard(trunks[ACCEPTOR]) > heard))
    bench.rig.largest_step = 0;
    say(&bench.near, SOME_TYPE, 1);
    RIG_UNTIL(&bench.rig, (clock_sleep(10 * MILLISECOND), !trunk_is_attached(trunks[ACCEPTOR]) &&
                                                              !trunk_is_attached(trunks[DIALLER])))

    bench.rig.largest_step = SIZE_MAX;
    rig_connect(&bench.rig);
    expect(&bench.rig, &bench.far, 1);
}

TEST(lanes_past_the_limit_are_closed_until_there_is_room)
{
    for (Side side = 0; side < SIDES; side++) {
        AUTO_RIG Rig rig;
        rig_init(&rig, (TrunkSettings){0});
        rig_restart(&rig, side, (TrunkSettings){.most_lanes = 1});
        rig_connect(&rig);
        AUTO_CHANNEL Channel near = rig_open(&rig);
        AUTO_CHANNEL Channel far = rig_accept(&rig);
        AUTO_CHANNEL Channel refused = rig_open(&rig);
        expect_end(&rig, &refused);

        int accepted = -1;
        AUTO_CLOSE int client = connect_pair(&accepted);
        send_fd(&near, accepted);
        AUTO_FRAME Frame frame = {0};
        assert_int_equal(rig_receive(&rig, &far, &frame), CHANNEL_FRAME);
        expect_text(&rig, frame.fds[0], "");

        channel_done(&near);
        rig_settle(&rig);
        near = rig_open(&rig);
        AUTO_CHANNEL Channel next = rig_accept(&rig);
        say(&near, SOME_TYPE, 1);
        expect(&rig, &next, 1);
    }
}

/* Returns how many of the party's channels the trunk took. Their near ends are added to `held`. */
static size_t open_all_for(Rig *rig, Party party, int *held, size_t *count)
{
    for (size_t taken = 0;; taken++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        held[(*count)++] = ends[0];
        if (!trunk_open_for(rig->trunks[ACCEPTOR], ends[1], party)) {
            close(ends[1]);
            return taken;
        }
    }
}

TEST(a_party_leaves_room_for_others_and_its_stand_ins_count)
{
    AUTO_RIG Rig rig;
    int held[32];
    size_t count = 0;
    rig_init(&rig, (TrunkSettings){.most_lanes = 16});
    rig_connect(&rig);
    assert_int_equal(open_all_for(&rig, 1, held, &count), 12);
    assert_int_equal(open_all_for(&rig, 2, held, &count), 3);

    /* Of the channels that end, one leaves a connection behind. */
    int accepted = -1;
    AUTO_CLOSE int client = connect_pair(&accepted);
    send_fd(&(Channel){.socket = held[0]}, accepted);
    AUTO_CHANNEL Channel far = rig_accept(&rig);
    AUTO_FRAME Frame frame = {0};
    assert_int_equal(rig_receive(&rig, &far, &frame), CHANNEL_FRAME);
    for (size_t i = 0; i < count; i++) {
        close_fd(&held[i]);
    }
    rig_settle(&rig);
    count = 0;
    assert_int_equal(open_all_for(&rig, 1, held, &count), 11);
    while (count > 0) {
        close_fd(&held[--count]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_made_before_any_connection_waits_for_one),
        cmocka_unit_test(descriptors_stay_with_their_frame_and_twins_stay_twins),
        cmocka_unit_test(a_writer_learns_that_its_reader_has_gone),
        cmocka_unit_test(output_and_its_end_come_before_the_frame_that_followed_them),
        cmocka_unit_test(only_a_commands_own_end_waits_for_a_pipe_that_nobody_reads),
        cmocka_unit_test(a_channel_that_nobody_reads_holds_little_and_holds_up_no_other),
        cmocka_unit_test(each_direction_of_a_socket_ends_by_itself),
        cmocka_unit_test(a_reset_crosses_in_either_direction),
        cmocka_unit_test(a_reset_that_a_write_meets_first_is_no_clean_end),
        cmocka_unit_test(a_file_or_a_terminal_is_refused_by_name),
        cmocka_unit_test(a_side_that_restarts_ends_all_that_was_open),
        cmocka_unit_test(a_connection_that_swallows_all_is_given_up_and_nothing_is_lost),
        cmocka_unit_test(lanes_past_the_limit_are_closed_until_there_is_room),
        cmocka_unit_test(a_party_leaves_room_for_others_and_its_stand_ins_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
