/* When the ferry's inner half reads the gauge, from which a vehicle's limits are named. */
#include "support.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "channel/messages.h"
#include "ferry/ferry.h"
#include "ferry/line.h"

enum { STREAM = 7, READINGS_BEFORE_END = 3, PATIENCE_SECONDS = 60, QUIET_MICROSECONDS = 250000 };

/* Of each pair, the ferry has the first. */
static int line_ends[2];
static int guest_ends[2];
static int readings;
static uint32_t ending;

static void end_line(int signal)
{
    (void)signal;
    shutdown(line_ends[1], SHUT_WR);
}

/* The guest stays alone, as one does that is slow to start its command. */
static Gauge read_gauge(void)
{
    Error error;
    if (++readings == READINGS_BEFORE_END) {
        assert_succeeds(message_send(guest_ends[1], ending, STREAM, 0, &error), &error);
    } else if (readings == READINGS_BEFORE_END + 1) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = QUIET_MICROSECONDS}, NULL);
    }
    return (Gauge){.tasks = 1};
}

static void send_command(void)
{
    AUTO_BUFFER Buffer payload = {0};
    buffer_add_u32(&payload, MESSAGE_EXEC);
    buffer_add_u32(&payload, 0);
    CLEANUP(line_done) Line line = {.stream = line_ends[1]};
    line_send(&line, (Slip){SLIP_FRAME, STREAM, 0, payload.data, payload.size});
    line_write(&line);
}

static int count_readings(uint32_t last_message)
{
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, line_ends), 0);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, guest_ends), 0);
    ending = last_message;
    readings = 0;
    signal(SIGALRM, end_line);
    alarm(PATIENCE_SECONDS);
    send_command();

    FerryInside inside = {
        .stream = line_ends[0],
        .guest = guest_ends[0],
        .connections = {-1, -1},
        .questions = -1,
        .read_gauge = read_gauge,
    };
    Error error;
    assert_succeeds(ferry_inside_run(&inside, &(Voyage){0}, &error), &error);
    return readings;
}

TEST(it_is_read_until_a_slow_command_has_ended_and_no_longer)
{
    assert_int_equal(count_readings(MESSAGE_EXITED), READINGS_BEFORE_END + 1);
}

TEST(a_refusal_ends_a_command_too)
{
    assert_int_equal(count_readings(MESSAGE_FAILED), READINGS_BEFORE_END + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_read_until_a_slow_command_has_ended_and_no_longer),
        cmocka_unit_test(a_refusal_ends_a_command_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
