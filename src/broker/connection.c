#include "broker/connection.h"

#include <sys/param.h>

#include "base/memory.h"
#include "broker/nameserver.h"
#include "http/sniff.h"

#define LONGEST_CUTTING (30 * SECOND)

enum { MOST_QUEUED = 256 * 1024 * 1024, SHORT_MESSAGE = 4 * 1024 };

static const struct timeval WAIT_TIMES[] = {
    [WAIT_HEAD] = {.tv_sec = 10},
    [WAIT_FIRST_WORD] = {.tv_sec = 2},
    [WAIT_PROXY] = {.tv_sec = 30},
    [WAIT_CLOSE] = {.tv_sec = 30},
};

static void record_close(const Connection *connection)
{
    const Passage *passage = &connection->passage;
    const Route *route = &passage->route;
    Authority target = authority_format(&route->host, route->port);
    Record record = {
        .action = ACTION_CLOSE,
        .is_allowed = true,
        .target = target.text,
        .sent = route->is_published ? passage->upstream.received : passage->upstream.sent,
        .received = route->is_published ? passage->upstream.sent : passage->upstream.received,
    };
    journal_add(&route->broker->journal, &record);
}

void connection_free(Connection *connection, bool is_abrupt)
{
    Passage *passage = &connection->passage;
    Broker *broker = passage->route.broker;
    if (connection->approach.is_recorded) {
        record_close(connection);
    }
    if (connection->relay) {
        connection->kind->free(connection->relay);
    }
    approach_done(&connection->approach);
    stream_close(&passage->client, is_abrupt);
    stream_close(&passage->upstream, is_abrupt);
    refusal_done(&passage->route.refusal);
    event_free(connection->timer);
    event_free(connection->sending);

    TAILQ_REMOVE(&broker->connections, connection, siblings);
    free(connection);
    if (--broker->connection_count == 0 && broker->is_finishing) {
        event_base_loopbreak(broker->events);
    }
}

void connection_cut(Connection *connection, const char *reason)
{
    route_cut(&connection->passage.route, reason);
    connection_free(connection, true);
}

static bool has_work_left_this_turn(const Connection *connection)
{
    return stream_has_news(&connection->passage.client) ||
           stream_has_news(&connection->passage.upstream) ||
           event_pending(connection->sending, EV_WRITE, NULL);
}

/*
 * After the broker was held up, what it waited for can come in the same turn as the timer. The
 * timer then goes to the back of the turn, where set_wait calls it off if the wait is over.
 */
static void on_timeout(evutil_socket_t socket, short what, void *context)
{
    (void)socket;
    (void)what;
    Connection *connection = context;
    if (has_work_left_this_turn(connection)) {
        event_active(connection->timer, EV_TIMEOUT, 0);
    } else if (connection->wait == WAIT_PROXY) {
        connection_cut(connection, "the proxy gave no answer in 30 seconds");
    } else if (connection->wait == WAIT_HEAD) {
        connection_cut(connection, "a TLS handshake or a request's head took more than 10 seconds");
    } else if (connection->wait == WAIT_KERNEL) {
        connection->wait = WAIT_NONE;
        connection_pump(connection);
    } else {
        connection_free(connection, connection->wait != WAIT_CLOSE);
    }
}

/* A wait starts anew when the connection has got somewhere, which a trickle of input is not. */
static void set_wait(Connection *connection, Wait wait)
{
    uint64_t progress = connection->passage.client.sent + connection->passage.upstream.sent;
    if (wait == connection->wait && (wait == WAIT_NONE || progress == connection->progress)) {
        return;
    }
    connection->wait = wait;
    connection->progress = progress;
    if (wait == WAIT_NONE) {
        evtimer_del(connection->timer);
    } else if (wait == WAIT_KERNEL) {
        /* No event tells when the kernel has sent all, so it is asked, ever more rarely. */
        Nanoseconds pause =
            MIN(SECOND / 2, 10 * MILLISECOND + connection_time_idle(connection) / 4);
        evtimer_add(connection->timer, &(struct timeval){.tv_usec = pause / MICROSECOND});
    } else {
        evtimer_add(connection->timer, &WAIT_TIMES[wait]);
    }
}

static RelayState advance_approach(Connection *connection)
{
    Passage *passage = &connection->passage;
    if (!approach_advance(&connection->approach)) {
        return passage->client.is_broken ? RELAY_BROKEN : RELAY_BUSY;
    }
    if (passage->route.refusal.status) {
        stream_close(&passage->upstream, false);
        connection->stage = STAGE_GREETING;
        return connection->is_port ? RELAY_BROKEN : RELAY_BUSY;
    }

    connection->kind = connection->is_port ? &TUNNEL_RELAY : NULL;
    connection->stage = STAGE_GREETING;
    if (passage->route.is_inspected && passage->route.port != HTTP_PORT) {
        tls_warm(&passage->route.broker->tls);
    }
    return RELAY_BUSY;
}

static RelayState advance_names(Connection *connection)
{
    Stream *client = &connection->passage.client;
    if (!nameserver_serve_stream(connection->passage.route.broker, client)) {
        return RELAY_BROKEN;
    }
    if (client->at_end && stream_has_room(client)) {
        return RELAY_DONE;
    }
    return queue_size(&client->input) > 0 ? RELAY_AWAITS_HEAD : RELAY_BUSY;
}

/* Each stage that ends hands over to the next at once. */
static RelayState advance_stages(Connection *connection)
{
    RelayState state = RELAY_BUSY;
    if (connection->stage == STAGE_APPROACH) {
        state = advance_approach(connection);
    }
    if (connection->stage == STAGE_GREETING && state == RELAY_BUSY) {
        state =
            connection->kind ? state : greeting_advance(&connection->greeting, &connection->kind);
        if (connection->kind) {
            connection->relay = connection->kind->start(&connection->passage);
            connection->stage = STAGE_RELAY;
        }
    }
    if (connection->kind && connection->stage == STAGE_RELAY) {
        return connection->kind->advance(connection->relay);
    }
    return connection->stage == STAGE_NAMES ? advance_names(connection) : state;
}

/*
 * Closing a socket with unread input resets it, and the client could lose its answer: so input is
 * dropped until the client closes too.
 */
static bool advance_closing(Connection *connection)
{
    Stream *client = &connection->passage.client;
    Stream *upstream = &connection->passage.upstream;
    queue_done(&client->input);
    queue_done(&upstream->input);
    stream_shut_like(client, upstream);
    if (upstream->tls) {
        stream_shut(upstream); /* for TLS's closing alert */
    }
    stream_flush(client);
    stream_flush(upstream);
    return client->at_end && stream_backlog(client) == 0 && stream_backlog(upstream) == 0;
}

static bool is_all_sent(const Passage *passage)
{
    return stream_unsent(&passage->client) == 0 && stream_unsent(&passage->upstream) == 0;
}

/* Input is dropped, since a peer may read nothing until it has written all. */
static bool advance_cutting(Connection *connection)
{
    Passage *passage = &connection->passage;
    queue_done(&passage->client.input);
    queue_done(&passage->upstream.input);
    return is_all_sent(passage) || connection_time_idle(connection) > LONGEST_CUTTING;
}

static void note_traffic(Connection *connection)
{
    const Passage *passage = &connection->passage;
    uint64_t traffic = passage->client.sent + passage->upstream.sent + passage->upstream.received;
    if (connection->stage >= STAGE_CLOSING) {
        traffic += stream_unsent(&passage->client) + stream_unsent(&passage->upstream);
    }
    if (traffic != connection->traffic || connection->moved == 0) {
        connection->traffic = traffic;
        connection->moved = clock_steady();
    }
}

Nanoseconds connection_time_idle(const Connection *connection)
{
    return connection->moved ? clock_steady() - connection->moved : 0;
}

const Stream *passage_outer_side(const Passage *passage)
{
    return passage->route.is_published ? &passage->client : &passage->upstream;
}

/* Nobody is left to read an answer, or to finish a handshake; so only what was sent counts. */
static bool is_delivered(const Connection *connection)
{
    const Passage *passage = &connection->passage;
    const Stream *inside = passage->route.is_published ? &passage->upstream : &passage->client;
    const Queue *waiting = &inside->input;
    if (connection->stage == STAGE_APPROACH) {
        bool is_handshake = sniff(queue_front(waiting), queue_size(waiting)) == SNIFFED_TLS;
        return passage->route.is_published || is_handshake ||
               (inside->at_end && queue_size(waiting) == 0);
    }

    /* A request that waits for the upstream's handshake. */
    if (connection->stage == STAGE_GREETING && inside->tls && queue_size(waiting) > 0) {
        return false;
    }
    return inside->at_end && stream_unsent(passage_outer_side(passage)) == 0 &&
           !passage_outer_side(passage)->wants_turn;
}

static Wait choose_wait(const Connection *connection)
{
    const Passage *passage = &connection->passage;
    if (connection->stage >= STAGE_CLOSING) {
        /* A client may take its time to read the end of an answer. */
        return is_all_sent(passage) ? WAIT_CLOSE : WAIT_KERNEL;
    }
    if (connection->state == RELAY_AWAITS_HEAD) {
        return WAIT_HEAD;
    }
    if (connection->approach.awaits_proxy) {
        return WAIT_PROXY;
    }
    return connection->stage == STAGE_GREETING && passage->route.refusal.status ? WAIT_FIRST_WORD
                                                                                : WAIT_NONE;
}

/* Most connections hold nothing between two turns, and are not to blame. */
static bool holds_much(const Connection *connection)
{
    const Passage *passage = &connection->passage;
    size_t held = stream_holdings(&passage->client) + stream_holdings(&passage->upstream);
    held += connection->relay ? connection->kind->survey(connection->relay).held : 0;
    return held > MOST_QUEUED / MOST_CONNECTIONS;
}

static void send_and_wait(Connection *connection)
{
    Passage *passage = &connection->passage;
    bool is_cut = connection->stage == STAGE_CUTTING && advance_cutting(connection);
    stream_flush(&passage->upstream);
    stream_flush(&passage->client);
    note_traffic(connection);
    if (connection->state == RELAY_BROKEN || is_cut) {
        connection_free(connection, true);
    } else if (passage->route.broker->is_finishing && is_delivered(connection)) {
        connection_free(connection, false);
    } else if (queue_total_memory() > MOST_QUEUED && holds_much(connection)) {
        connection_cut(connection, "the broker holds 256M that nobody has read");
    } else {
        set_wait(connection, choose_wait(connection));
    }
}

static bool is_permitted(const Connection *connection)
{
    Broker *broker = connection->passage.route.broker;
    return permit_holds(&broker->permit, &broker->journal);
}

static void on_sending(evutil_socket_t socket, short what, void *context)
{
    (void)socket;
    (void)what;
    if (is_permitted(context)) {
        send_and_wait(context);
    }
}

/* Short messages go out together at the end of the loop's turn, which wakes their readers less. */
static bool may_send_later(const Connection *connection)
{
    const Passage *passage = &connection->passage;
    return connection->stage == STAGE_RELAY && connection->state == RELAY_BUSY &&
           !passage->route.broker->is_finishing &&
           stream_backlog(&passage->client) + stream_backlog(&passage->upstream) <= SHORT_MESSAGE;
}

void connection_pump(void *owner)
{
    Connection *connection = owner;
    if (!is_permitted(connection)) {
        return;
    }

    RelayState state = connection->stage >= STAGE_CLOSING ? RELAY_BUSY : advance_stages(connection);
    connection->state = state;
    if (state == RELAY_DONE || state == RELAY_CUT) {
        connection->stage = state == RELAY_DONE ? STAGE_CLOSING : STAGE_CUTTING;
    }
    if (connection->stage == STAGE_CLOSING && advance_closing(connection)) {
        connection_free(connection, false);
    } else if (may_send_later(connection)) {
        event_active(connection->sending, EV_WRITE, 0);
    } else {
        send_and_wait(connection);
    }
}

Connection *connection_new(Broker *broker, int socket, const Route *route)
{
    Connection *connection = allocate(sizeof *connection);
    connection->passage.route = *route;
    connection->approach = (Approach){
        .passage = &connection->passage, .changed = connection_pump, .owner = connection};
    connection->greeting.passage = &connection->passage;
    connection->timer = evtimer_new(broker->events, on_timeout, connection);
    connection->sending = event_new(broker->events, -1, 0, on_sending, connection);
    stream_open(&connection->passage.client, broker->events, socket, connection_pump, connection);
    connection->passage.client.is_stand_in = broker->inlet >= 0;

    TAILQ_INSERT_TAIL(&broker->connections, connection, siblings);
    broker->connection_count++;
    return connection;
}
