#include "broker/approach.h"

#include <string.h>

#include "base/text.h"
#include "broker/request.h"
#include "http/parser.h"
#include "http/writer.h"
#include "isolation/capture.h"
#include "network/interfaces.h"

static void give_up(Approach *approach, const char *step, const char *cause)
{
    Access access;
    Incident incident = route_incident(&approach->passage->route, &access);
    report_failure(&incident, "%s: %s", step, cause);
}

static void take_address(Route *route, const Address *address)
{
    route->has_address = true;
    route->address = *address;
    route->is_own_address = !route_access(route).is_via_worker && interfaces_have(address);
}

static void ask_proxy(Approach *approach)
{
    const Route *route = &approach->passage->route;
    Authority authority = authority_format(&route->host, route->port);
    AUTO_HEAD Head request = {.method = text_copy("CONNECT"), .target = text_copy(authority.text)};
    head_set(&request, "Host", authority.text);
    if (approach->proxy->credentials) {
        AUTO_FREE char *value = proxy_authorization(approach->proxy);
        head_set(&request, "Proxy-Authorization", value);
    }
    write_head(&approach->passage->upstream.output, &request);
    approach->awaits_proxy = true;
}

/* Which rule allows it, and whether it must be inspected, can depend on the address. */
static void settle(Approach *approach)
{
    Route *route = &approach->passage->route;
    const Network *network = &route->broker->policy.network;
    Access access = route_access(route);
    approach->rule = route_decide(route, TOOL_CONNECT, &access).rule;
    route->is_inspected = access_needs_inspection(network, &access);
    route->is_scoped = access_is_scoped(network, &access);
    for (size_t i = 0; i < network->secret_count; i++) {
        route->secrets |= access_has_secret(&access, &network->secrets[i]) ? secret_bit(i) : 0;
    }
}

static void on_dialled(void *owner, int socket, const Address *address, int number)
{
    Approach *approach = owner;
    Passage *passage = approach->passage;
    Route *route = &passage->route;
    approach->dial = NULL;
    if (socket < 0) {
        give_up(approach, approach->proxy ? "cannot connect to the proxy" : "cannot connect",
                strerror(number));
        approach->changed(approach->owner);
        return;
    }

    if (!approach->proxy) {
        take_address(route, address);
    }
    if (!approach->rule) {
        settle(approach);
    }
    Access access;
    Incident incident = route_incident(&approach->passage->route, &access);
    record_allowed(&incident, approach->rule);
    approach->is_recorded = true;

    stream_open(&passage->upstream, route->broker->events, socket, approach->changed,
                approach->owner);
    passage->upstream.is_stand_in = access.is_via_worker;
    if (approach->proxy && route->port == HTTP_PORT) {
        route->relayer = approach->proxy;
    } else if (approach->proxy) {
        ask_proxy(approach);
    }
    approach->changed(approach->owner);
}

static void dial(Approach *approach, DialRequest request)
{
    request.callback = on_dialled;
    request.owner = approach;
    approach->dial = dial_start(&request);
}

static void on_proxy_resolved(void *owner, const Addresses *addresses)
{
    Approach *approach = owner;
    approach->lookup = NULL;
    if (addresses->count == 0) {
        give_up(approach, "cannot look up the proxy", addresses->failure);
        approach->changed(approach->owner);
        return;
    }
    dial(approach,
         dial_request(approach->passage->route.broker->events, addresses, approach->proxy->port));
}

static int decide(Approach *approach, bool is_reported)
{
    Access access;
    Incident incident = route_incident(&approach->passage->route, &access);
    Decision decision = route_decide(&approach->passage->route, TOOL_CONNECT, &access);
    if (decision.verdict == VERDICT_ALLOW || !is_reported) {
        return decision.verdict == VERDICT_ALLOW ? 0 : -1;
    }
    if (decision.verdict == VERDICT_ASK) {
        approach->question = decision;
        return -1;
    }
    return refuse_by_policy(&incident, &decision);
}

/* A proxy looks the name up again and may pick any of its addresses, so there all must be allowed.
 */
static int keep_allowed(Approach *approach, const Addresses *addresses, Addresses *allowed)
{
    for (size_t i = 0; i < addresses->count; i++) {
        bool is_decisive = approach->proxy || (i + 1 == addresses->count && allowed->count == 0);
        take_address(&approach->passage->route, &addresses->items[i]);
        if (decide(approach, is_decisive) == 0) {
            allowed->items[allowed->count++] = addresses->items[i];
        } else if (is_decisive) {
            return -1;
        }
    }
    return 0;
}

static void on_resolved(void *owner, const Addresses *addresses)
{
    Approach *approach = owner;
    const Route *route = &approach->passage->route;
    Broker *broker = route->broker;
    Addresses allowed = {0};
    approach->lookup = NULL;

    if (keep_allowed(approach, addresses, &allowed) < 0) {
        approach->changed(approach->owner);
    } else if (approach->proxy) {
        approach->lookup =
            resolver_ask(&broker->resolver, &approach->proxy->host, on_proxy_resolved, approach);
    } else if (allowed.count > 0) {
        dial(approach, dial_request(broker->events, &allowed, route->port));
    } else {
        give_up(approach, "cannot look it up", addresses->failure);
        approach->changed(approach->owner);
    }
}

static void end_dialback(Approach *approach)
{
    dialback_free(approach->dialback);
    approach->dialback = NULL;
}

/* The addresses are the worker's word, and so bind only an honest one. */
static void on_dialback(void *owner, const DialbackNews *news)
{
    Approach *approach = owner;
    Addresses allowed = {0};
    if (news->socket >= 0) {
        end_dialback(approach);
        on_dialled(approach, news->socket, &news->addresses.items[0], 0);
        return;
    }
    if (news->addresses.failure) {
        give_up(approach, "the worker cannot reach it", news->addresses.failure);
    } else if (keep_allowed(approach, &news->addresses, &allowed) == 0) {
        dialback_choose(approach->dialback, &allowed);
        return;
    }
    end_dialback(approach);
    approach->changed(approach->owner);
}

void approach_start(Approach *approach)
{
    const Route *route = &approach->passage->route;
    Broker *broker = route->broker;
    if (decide(approach, true) < 0) {
        return;
    }
    if (route_access(route).is_via_worker) {
        approach->dialback =
            dialback_start(broker, &route->host, route->port, on_dialback, approach);
        return;
    }

    const Proxy *proxy = route->port == HTTP_PORT ? &broker->plain_proxy : &broker->proxy;
    if (proxy->port != 0 &&
        !proxy_is_bypassed(&broker->briefing->no_proxy, &route->host, route->port)) {
        approach->proxy = proxy;
    }
    approach->lookup = resolver_ask(&broker->resolver, &route->host, on_resolved, approach);
}

void approach_restart(Approach *approach)
{
    Route *route = &approach->passage->route;
    approach_done(approach);
    approach->question = (Decision){0};
    approach->proxy = NULL;
    route->has_address = false;
    route->is_own_address = false;
    approach_start(approach);
}

void approach_loopback(Approach *approach, const char *rule, int *sockets, size_t socket_count)
{
    const Route *route = &approach->passage->route;
    Addresses both = {
        .items = {address_from_ipv4(INADDR_LOOPBACK), ADDRESS_IPV6_LOOPBACK},
        .count = sockets ? socket_count : 2,
    };
    DialRequest request = dial_request(route->broker->events, &both, route->port);
    for (size_t i = 0; sockets && i < socket_count; i++) {
        request.sockets[i] = take_fd(&sockets[i]);
    }
    approach->rule = rule;
    dial(approach, request);
}

static void read_proxy_answer(Approach *approach)
{
    enum { STATUS_CLASS = 100 };
    Stream *upstream = &approach->passage->upstream;
    CLEANUP(parser_done) Parser parser = {.is_for_responses = true, .skips_fields = true};
    AUTO_HEAD Head answer = {0};
    Error error;
    ParseResult result = PARSE_DONE;
    while (result == PARSE_DONE && answer.status < STATUS_OK) {
        head_done(&answer);
        result = parser_read_head(&parser, &upstream->input, &answer, &error);
    }
    approach->awaits_proxy = result == PARSE_WAITING && !upstream->at_end;

    if (result == PARSE_DONE && answer.status / STATUS_CLASS != STATUS_OK / STATUS_CLASS) {
        AUTO_FREE char *status =
            text_format("%d %.100s", answer.status, answer.reason ? answer.reason : "");
        give_up(approach, "the proxy answered", status);
    } else if (result != PARSE_DONE && !approach->awaits_proxy) {
        give_up(approach, "the proxy gave no answer",
                result == PARSE_FAILED ? error.message : "it closed");
    }
}

/* Once a person agrees it starts again, so that every other rule and address is still judged. */
static PleaState plead(Approach *approach)
{
    Route *route = &approach->passage->route;
    Access access;
    Incident incident = route_incident(route, &access);
    Rank asker = rank_of_rule(approach->question.rule);
    PleaState state = plea_make(&approach->plea, &incident, &approach->question, NULL);
    if (state != PLEA_WAITING) {
        approach->question = (Decision){0};
    }
    if (state == PLEA_GRANTED) {
        route->consent.of[asker] = true;
        route->has_address = false;
        route->is_own_address = false;
        approach_start(approach);
    }
    return state;
}

bool approach_advance(Approach *approach)
{
    while (approach->question.verdict == VERDICT_ASK && plead(approach) == PLEA_GRANTED) {
        /* The policy and its ceilings may all ask. */
    }
    if (approach->awaits_proxy) {
        read_proxy_answer(approach);
    }
    return !plea_is_waiting(&approach->plea) && !approach->lookup && !approach->dial &&
           !approach->dialback && !approach->awaits_proxy;
}

void approach_done(Approach *approach)
{
    plea_done(&approach->plea);
    lookup_cancel(approach->lookup);
    dial_cancel(approach->dial);
    end_dialback(approach);
    approach->lookup = NULL;
    approach->dial = NULL;
    approach->awaits_proxy = false;
}
