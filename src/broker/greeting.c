#include "broker/greeting.h"

#include "http/sniff.h"

static RelayState cut(const Greeting *greeting, const char *reason)
{
    route_cut(&greeting->passage->route, reason);
    return RELAY_BROKEN;
}

static bool must_be_http(const Route *route)
{
    return route->refusal.status || route->is_inspected || route->relayer;
}

static const Host *claimed_host(const Greeting *greeting)
{
    return greeting->hello.has_name ? &greeting->hello.name : &greeting->passage->route.host;
}

static RelayState greet_client(Greeting *greeting, bool speaks_http2)
{
    Passage *passage = greeting->passage;
    Error error;
    SSL *session =
        tls_for_client(&passage->route.broker->tls, claimed_host(greeting), speaks_http2, &error);
    if (!session) {
        return cut(greeting, error.message);
    }
    stream_start_tls(&passage->client, session);
    greeting->step = GREETING_CLIENT;
    return RELAY_AWAITS_HEAD;
}

/* The handshake is still made, since only a response can say why. */
static RelayState greet_to_refuse(Greeting *greeting)
{
    const Hello *hello = &greeting->hello;
    stream_close(&greeting->passage->upstream, false);
    if (hello->has_protocols && !hello->offers_http1 && !hello->offers_http2) {
        return RELAY_BROKEN;
    }
    return greet_client(greeting, hello->offers_http2 && !hello->offers_http1);
}

static RelayState greet_upstream(Greeting *greeting)
{
    Passage *passage = greeting->passage;
    const Hello *hello = &greeting->hello;
    if (passage->route.relayer ||
        (hello->has_protocols && !hello->offers_http1 && !hello->offers_http2)) {
        return cut(greeting, "only HTTP can be checked against this host's rules, and this is not");
    }

    Error error;
    SSL *session = tls_for_upstream(&passage->route.broker->tls, claimed_host(greeting),
                                    hello->offers_http1, hello->offers_http2, &error);
    if (!session) {
        return cut(greeting, error.message);
    }
    stream_start_tls(&passage->upstream, session);
    if (!hello->offers_http2) {
        /* Sent now, so that the upstream works on it while the client is answered. */
        stream_flush(&passage->upstream);
        return greet_client(greeting, false);
    }
    greeting->step = GREETING_UPSTREAM;
    return RELAY_AWAITS_HEAD;
}

static RelayState read_hello(Greeting *greeting, const RelayKind **kind)
{
    Route *route = &greeting->passage->route;
    const Queue *input = &greeting->passage->client.input;
    Error error;
    int result = hello_parse(&greeting->hello, queue_front(input), queue_size(input), &error);
    if (result <= 0) {
        return result < 0 ? cut(greeting, error.message) : RELAY_AWAITS_HEAD;
    }

    route->is_encrypted = true;
    if (!route->refusal.status && !host_equals(claimed_host(greeting), &route->host)) {
        Access access;
        Incident incident = route_incident(&greeting->passage->route, &access);
        refuse(&incident, RULE_BUILT_IN, "connect to that name itself",
               "its TLS asks for another host, %s", greeting->hello.name.name);
    }
    if (route->refusal.status) {
        return greet_to_refuse(greeting);
    }
    if (must_be_http(route)) {
        return greet_upstream(greeting);
    }
    *kind = &TUNNEL_RELAY;
    return RELAY_BUSY;
}

static RelayState pass_early(Greeting *greeting)
{
    Passage *passage = greeting->passage;
    Broker *broker = passage->route.broker;
    const Queue *input = &passage->client.input;
    size_t size = queue_size(input) - greeting->passed;

    Access access;
    Incident incident = route_incident(&greeting->passage->route, &access);
    CLEANUP(meter_done) Meter meter = meter_for(&broker->budgets, &broker->policy.network, &access);
    if (charge_or_refuse(&incident, &meter, size) < 0) {
        return RELAY_BROKEN;
    }
    queue_add(&passage->upstream.output, queue_front(input) + greeting->passed, size);
    greeting->passed += size;
    return RELAY_BUSY;
}

static RelayState take_other(Greeting *greeting, const RelayKind **kind)
{
    if (must_be_http(&greeting->passage->route)) {
        return cut(greeting, "only HTTP can be checked against this host's rules, and this is not");
    }
    queue_drop(&greeting->passage->client.input, greeting->passed);
    *kind = &TUNNEL_RELAY;
    return RELAY_BUSY;
}

/*
 * In some protocols the server speaks first. In HTTP/2 it may, but the client does not wait for
 * that; and those words are for the broker's own session, so they stay until the client has spoken.
 */
static RelayState relay_server(const Greeting *greeting)
{
    Stream *client = &greeting->passage->client;
    Stream *upstream = &greeting->passage->upstream;
    bool is_held = !upstream->at_end && sniff_is_http2_greeting(queue_front(&upstream->input),
                                                                queue_size(&upstream->input));
    if (!must_be_http(&greeting->passage->route) && !is_held && stream_has_room(client)) {
        queue_move(&client->output, &upstream->input, SIZE_MAX);
    }
    if (!upstream->at_end) {
        return RELAY_BUSY;
    }
    if (must_be_http(&greeting->passage->route)) {
        return RELAY_DONE;
    }
    if (queue_size(&upstream->input) > 0) {
        return RELAY_BUSY;
    }
    if (upstream->is_broken) {
        return RELAY_CUT;
    }
    stream_shut(client);
    return RELAY_BUSY;
}

static RelayState find_protocol(Greeting *greeting, const RelayKind **kind)
{
    const Route *route = &greeting->passage->route;
    const Stream *client = &greeting->passage->client;
    size_t size = queue_size(&client->input);
    Sniffed sniffed = sniff(queue_front(&client->input), size);
    if (size == 0 && client->at_end && must_be_http(route)) {
        return RELAY_DONE;
    }
    if (client->at_end && (sniffed == SNIFFED_TOO_LITTLE || sniffed == SNIFFED_UNLIKELY)) {
        sniffed = SNIFFED_OTHER;
    }

    switch (sniffed) {
    case SNIFFED_TOO_LITTLE:
        return size > 0 ? RELAY_AWAITS_HEAD : RELAY_BUSY;
    case SNIFFED_TLS:
        return read_hello(greeting, kind);
    case SNIFFED_OTHER:
        return take_other(greeting, kind);
    case SNIFFED_UNLIKELY:
        return must_be_http(route) ? RELAY_AWAITS_HEAD : pass_early(greeting);
    default:
        if (greeting->passed > 0 || (sniffed == SNIFFED_HTTP2 && route->relayer)) {
            return cut(greeting, "its HTTP came in a form that cannot be checked");
        }
        *kind = sniffed == SNIFFED_HTTP2 ? &HTTP2_RELAY : &HTTP1_RELAY;
        return RELAY_BUSY;
    }
}

/* Returns whether its handshake has failed. It is closed then, and the route refused. */
static bool drop_failed_upstream(Passage *passage)
{
    Stream *upstream = &passage->upstream;
    if (!upstream->at_end || stream_is_ready(upstream)) {
        return false;
    }
    Access access;
    Incident incident = route_incident(&passage->route, &access);
    report_failure(&incident, "TLS with it failed: %s",
                   upstream->tls_failure ? upstream->tls_failure : "it closed");
    stream_close(upstream, false);
    return true;
}

static RelayState await_upstream(Greeting *greeting)
{
    const Stream *upstream = &greeting->passage->upstream;
    if (stream_is_ready(upstream)) {
        return greet_client(greeting, tls_speaks_http2(upstream->tls));
    }
    return drop_failed_upstream(greeting->passage) ? greet_to_refuse(greeting) : RELAY_AWAITS_HEAD;
}

static RelayState await_client(const Greeting *greeting, const RelayKind **kind)
{
    const Stream *client = &greeting->passage->client;
    const Stream *upstream = &greeting->passage->upstream;
    drop_failed_upstream(greeting->passage);

    /* No request is read, and so no secret used, until the upstream is verified or given up. */
    if (stream_is_ready(client) && upstream->is_open && !stream_is_ready(upstream)) {
        return RELAY_AWAITS_HEAD;
    }
    if (stream_is_ready(client)) {
        *kind = tls_speaks_http2(client->tls) ? &HTTP2_RELAY : &HTTP1_RELAY;
        return RELAY_BUSY;
    }
    if (client->tls_failure && !greeting->passage->route.refusal.status) {
        Access access;
        Incident incident = route_incident(&greeting->passage->route, &access);
        report_failure(&incident,
                       "the program broke TLS off (%s); it must trust the certificates in "
                       "$SSL_CERT_FILE, since this host is intercepted",
                       client->tls_failure);
    }
    return client->at_end ? RELAY_BROKEN : RELAY_AWAITS_HEAD;
}

RelayState greeting_advance(Greeting *greeting, const RelayKind **kind)
{
    if (greeting->step == GREETING_SNIFFING) {
        RelayState state = find_protocol(greeting, kind);
        if (state == RELAY_AWAITS_HEAD && greeting->step == GREETING_SNIFFING &&
            greeting->passage->client.at_end) {
            return cut(greeting, "it ends within its TLS ClientHello");
        }
        return state == RELAY_BUSY && !*kind ? relay_server(greeting) : state;
    }
    return greeting->step == GREETING_UPSTREAM ? await_upstream(greeting)
                                               : await_client(greeting, kind);
}
