#include "support.h"

#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "broker/connection.h"
#include "http/head.h"

/*
 * A client whose route is refused says its first words just as the wait for them ends, as it seems
 * to a broker that was held up. Returns what it is answered, or NULL if it is hung up on.
 */
static char *speak_as_wait_ends(const char *earlier, const char *words)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    AUTO_CLOSE int client = ends[0];
    Broker broker = {.events = event_base_new(), .inlet = -1};
    TAILQ_INIT(&broker.connections);
    Route route = {.broker = &broker, .refusal = {STATUS_FORBIDDEN, text_copy("refused")}};
    Connection *connection = connection_new(&broker, ends[1], &route);
    queue_add_text(&connection->passage.client.input, earlier);
    connection_pump(connection);
    assert_int_equal(connection->wait, *earlier ? WAIT_HEAD : WAIT_FIRST_WORD);

    assert_int_equal(send(client, words, strlen(words), 0), strlen(words));
    evtimer_add(connection->timer, &(struct timeval){0});
    event_base_loop(broker.events, EVLOOP_ONCE);

    char answer[1024] = {0};
    ssize_t size = recv(client, answer, sizeof answer - 1, 0);
    if (broker.connection_count > 0) {
        connection_free(connection, false);
    }
    event_base_free(broker.events);
    assert_true(size >= 0);
    return size > 0 ? text_copy(answer) : NULL;
}

TEST(what_comes_in_the_timers_turn_is_in_time)
{
    AUTO_FREE char *answer = speak_as_wait_ends("", "GET / HTTP/1.1\r\nHost: a\r\n\r\n");
    assert_non_null(answer);
    assert_contains(answer, "HTTP/1.1 403 ");
}

TEST(silence_or_a_trickle_does_not_put_the_timer_off)
{
    assert_null(speak_as_wait_ends("", ""));
    assert_null(speak_as_wait_ends("GET / HTTP/1.1\r\n", "H"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_comes_in_the_timers_turn_is_in_time),
        cmocka_unit_test(silence_or_a_trickle_does_not_put_the_timer_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
