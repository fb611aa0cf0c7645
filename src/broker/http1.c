/* HTTP/1.1: one exchange at a time. What a client sends ahead waits in its stream until its turn.
 */
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "broker/exchange.h"
#include "broker/relay.h"
#include "broker/request.h"
#include "http/parser.h"
#include "http/writer.h"

typedef struct {
    Exchange exchange;
    bool has_head;
    char *upgrade; /* the protocol that the upstream is offered; else NULL */
    bool is_last;  /* the connection ends after it */
    bool is_head_sent;
    bool is_request_sent;
    bool is_responding; /* the client has the final head */
    bool is_response_chunked;
    bool is_response_framed; /* so that the client can tell if it is cut short */
    bool is_upgraded;
    List hop_names; /* of the response, for its trailers too */
} Turn;

typedef struct {
    Passage *passage;
    Stream *client;
    Stream *upstream;
    Parser requests;
    Parser responses;
    Turn turn;
} Http1;

static void reset_turn(Http1 *relay)
{
    exchange_done(&relay->turn.exchange);
    free(relay->turn.upgrade);
    list_done(&relay->turn.hop_names);
    relay->turn = (Turn){.exchange.route = &relay->passage->route};
}

static void *start(Passage *passage)
{
    Http1 *relay = allocate(sizeof *relay);
    relay->passage = passage;
    relay->client = &passage->client;
    relay->upstream = &passage->upstream;
    relay->responses.is_for_responses = true;
    reset_turn(relay);
    return relay;
}

/* After an upgrade nothing is decided any more: h2c would carry requests that no rule has seen. */
static bool may_upgrade(const Http1 *relay, const Head *request, const char *protocol)
{
    if (!head_has_token(request, "Connection", "upgrade") || request->is_old ||
        relay->requests.body != BODY_NONE) {
        return false;
    }
    return strcasecmp(protocol, "websocket") == 0 ||
           (!relay->passage->route.is_inspected && !strcasestr(protocol, "h2") &&
            !strcasestr(protocol, "http/") && !strcasestr(protocol, "tls"));
}

static bool expects_content(const char *method)
{
    return text_equals(method, "POST") || text_equals(method, "PUT") ||
           text_equals(method, "PATCH");
}

static void refuse_head(Http1 *relay, Error *error)
{
    int status = error->number == ENAMETOOLONG ? STATUS_TARGET_TOO_LONG : STATUS_BAD_REQUEST;
    error_prefix(error, "the request is malformed");
    exchange_refuse_malformed(&relay->turn.exchange, status, error->message);
}

static void read_request_head(Http1 *relay)
{
    Turn *turn = &relay->turn;
    Head *request = &turn->exchange.request;
    Error error;
    ParseResult result = parser_read_head(&relay->requests, &relay->client->input, request, &error);
    turn->has_head = result != PARSE_WAITING;
    if (result == PARSE_FAILED) {
        refuse_head(relay, &error);
    }
    if (result != PARSE_DONE) {
        return;
    }

    AUTO_LIST List hop_names = head_list_hop_names(request);
    head_remove_all(request, &hop_names);

    const char *protocol = head_find(request, "Upgrade");
    turn->upgrade = protocol && may_upgrade(relay, request, protocol) ? text_copy(protocol) : NULL;
    turn->is_last = request->is_old || head_has_token(request, "Connection", "close");

    /* A server that expects no content may leave it unread, and then take it for a request. */
    if (relay->passage->route.is_inspected && relay->requests.body != BODY_NONE &&
        !expects_content(request->method)) {
        turn->is_last = true;
    }
}

static void read_request_content(Http1 *relay)
{
    Exchange *exchange = &relay->turn.exchange;
    if (exchange->is_request_whole || exchange->state == EXCHANGE_REFUSED ||
        !exchange_wants_content(exchange)) {
        return;
    }

    /* A request's trailers are dropped, since they come after it was decided. */
    AUTO_HEAD Head trailers = {0};
    Error error;
    ParseResult result = parser_read_body(&relay->requests, &relay->client->input,
                                          &exchange->request_content, &trailers, &error);
    exchange->is_request_whole = result == PARSE_DONE;
    if (result == PARSE_WAITING && relay->client->at_end) {
        result = fail(&error, "it ends early");
    }
    if (result == PARSE_FAILED) {
        error_prefix(&error, "the request's content is malformed");
        exchange_refuse_malformed(exchange, STATUS_BAD_REQUEST, error.message);
    }
}

/* An intermediary sends its own version, whichever it was sent. */
static void forward_head(Queue *output, Head head)
{
    head.is_old = false;
    write_head(output, &head);
}

static void send_request(Http1 *relay)
{
    Turn *turn = &relay->turn;
    Exchange *exchange = &turn->exchange;
    Queue *output = &relay->upstream->output;
    bool is_chunked = relay->requests.body == BODY_CHUNKED;
    if (!turn->is_head_sent) {
        head_set_hop_fields(&exchange->request, is_chunked, turn->upgrade, turn->is_last);
        if (exchange->route->relayer) {
            request_address_to_proxy(&exchange->request, exchange->route);
        }
        forward_head(output, exchange->request);
        turn->is_head_sent = true;
    }

    if (turn->is_request_sent || !stream_has_room(relay->upstream) ||
        exchange_charge(exchange, queue_size(&exchange->request_content)) < 0) {
        return;
    }
    write_content(output, &exchange->request_content, is_chunked);
    turn->is_request_sent = exchange->is_request_whole;
    if (turn->is_request_sent && is_chunked) {
        write_last_chunk(output, &(Head){0});
    }
}

static bool was_offered(const Turn *turn, const char *protocol)
{
    return turn->upgrade && protocol &&
           (strcasecmp(protocol, turn->upgrade) == 0 ||
            head_has_token(&turn->exchange.request, "Upgrade", protocol));
}

static int begin_response(Http1 *relay)
{
    Turn *turn = &relay->turn;
    Exchange *exchange = &turn->exchange;
    Head *response = &exchange->response;
    if (text_equals(exchange->request.method, "HEAD")) {
        relay->responses.body = BODY_NONE;
    }
    turn->is_upgraded = response->status == STATUS_SWITCHING;
    if (turn->is_upgraded && !was_offered(turn, head_find(response, "Upgrade"))) {
        return exchange_fail(exchange, "the server switched protocols unasked");
    }

    BodyKind body = relay->responses.body;
    int is_passed = exchange_take_response(exchange, body != BODY_NONE);
    if (is_passed < 0) {
        return -1;
    }
    turn->is_responding = response->status >= STATUS_OK || turn->is_upgraded;
    if (turn->is_responding) {
        turn->is_last = turn->is_last || response->is_old || body == BODY_UNTIL_CLOSE ||
                        head_has_token(response, "Connection", "close");
        turn->is_response_chunked = body != BODY_NONE && body != BODY_UNTIL_CLOSE &&
                                    !head_find(response, "Content-Length") &&
                                    !exchange->request.is_old;
        turn->is_response_framed =
            turn->is_response_chunked || head_find(response, "Content-Length");
    }

    list_done(&turn->hop_names);
    turn->hop_names = head_list_hop_names(response);
    head_remove_all(response, &turn->hop_names);

    const char *upgrade = turn->is_upgraded ? head_find(response, "Upgrade") : NULL;
    head_set_hop_fields(response, turn->is_response_chunked, upgrade,
                        turn->is_responding && turn->is_last);
    if (is_passed) {
        forward_head(&relay->client->output, *response);
    }
    head_done(response);
    return 0;
}

static int fail_malformed(Exchange *exchange, Error *error)
{
    error_prefix(error, "its answer is malformed");
    return exchange_fail(exchange, error->message);
}

static void read_response_heads(Http1 *relay)
{
    Exchange *exchange = &relay->turn.exchange;
    while (!relay->turn.is_responding && exchange->state == EXCHANGE_FORWARDING &&
           stream_has_room(relay->client)) {
        Error error;
        ParseResult result = parser_read_head(&relay->responses, &relay->upstream->input,
                                              &exchange->response, &error);
        if (result == PARSE_WAITING) {
            return;
        }
        if (result == PARSE_FAILED) {
            fail_malformed(exchange, &error);
        } else {
            begin_response(relay);
        }
    }
}

static int read_response_content(Http1 *relay)
{
    Exchange *exchange = &relay->turn.exchange;
    const Stream *upstream = relay->upstream;
    if (exchange->is_response_whole || queue_size(&exchange->raw_content) >= STREAM_FULL) {
        return 0;
    }
    if (relay->turn.is_upgraded) {
        relay->responses.body = BODY_UNTIL_CLOSE;
    }

    Error error;
    ParseResult result = parser_read_body(&relay->responses, &relay->upstream->input,
                                          &exchange->raw_content, &exchange->trailers, &error);
    bool is_closed =
        relay->responses.body == BODY_UNTIL_CLOSE && upstream->at_end && !upstream->is_broken;
    exchange->is_response_whole = result == PARSE_DONE || is_closed;
    return result == PARSE_FAILED ? fail_malformed(exchange, &error) : 0;
}

static int pass_upgraded(Http1 *relay)
{
    Queue *input = &relay->client->input;
    if (!stream_has_room(relay->upstream)) {
        return 0;
    }
    if (exchange_charge(&relay->turn.exchange, queue_size(input)) < 0) {
        return -1;
    }
    queue_move(&relay->upstream->output, input, SIZE_MAX);
    if (relay->client->at_end) {
        stream_shut(relay->upstream);
    }
    return 0;
}

/* What came before a cut is delivered, and then the client sees the same cut. */
static RelayState pass_response(Http1 *relay)
{
    Turn *turn = &relay->turn;
    Exchange *exchange = &turn->exchange;
    if (turn->is_upgraded && pass_upgraded(relay) < 0) {
        return RELAY_BROKEN;
    }
    while (stream_has_room(relay->client) && !exchange->is_response_passed) {
        if (read_response_content(relay) < 0 || exchange_pass_content(exchange) < 0) {
            return RELAY_CUT;
        }
        bool has_more = queue_size(&exchange->response_content) > 0;
        write_content(&relay->client->output, &exchange->response_content,
                      turn->is_response_chunked);

        if (exchange->is_response_passed && turn->is_response_chunked) {
            head_remove_all(&exchange->trailers, &turn->hop_names);
            write_last_chunk(&relay->client->output, &exchange->trailers);
        } else if (!has_more && !exchange->is_response_passed &&
                   queue_size(&relay->upstream->input) == 0) {
            RelayState ended = turn->is_response_framed ? RELAY_DONE : RELAY_CUT;
            return relay->upstream->at_end ? ended : RELAY_BUSY;
        }
    }
    return RELAY_BUSY;
}

static RelayState send_refusal(Http1 *relay)
{
    Turn *turn = &relay->turn;
    Exchange *exchange = &turn->exchange;
    if (turn->is_responding) {
        return RELAY_BROKEN;
    }
    turn->is_last = turn->is_last || turn->is_head_sent || !exchange->is_request_whole ||
                    exchange->route->refusal.status;
    exchange_word_refusal(exchange);
    head_set_hop_fields(&exchange->response, false, NULL, turn->is_last);
    write_head(&relay->client->output, &exchange->response);
    write_content(&relay->client->output, &exchange->response_content, false);
    return RELAY_BUSY;
}

/* A server says nothing unasked, but for a last word before it closes an idle connection. */
static RelayState await_request(const Http1 *relay)
{
    if (relay->client->at_end || relay->upstream->at_end ||
        queue_size(&relay->upstream->input) > 0) {
        return RELAY_DONE;
    }
    return queue_size(&relay->client->input) > 0 ? RELAY_AWAITS_HEAD : RELAY_BUSY;
}

static RelayState advance_turn(Http1 *relay)
{
    Exchange *exchange = &relay->turn.exchange;
    read_request_content(relay);
    if (exchange_judge(exchange) == EXCHANGE_NEEDS_CONTENT) {
        read_request_content(relay);
        exchange_judge(exchange);
    }
    if (exchange_must_continue(exchange)) {
        write_head(&relay->client->output,
                   &(Head){.status = STATUS_CONTINUE, .reason = "Continue"});
    }

    if (exchange->state == EXCHANGE_FORWARDING) {
        send_request(relay);
        read_request_content(relay);
    }
    if (exchange->state == EXCHANGE_FORWARDING) {
        send_request(relay);
        read_response_heads(relay);
    }
    if (exchange->state == EXCHANGE_REFUSED) {
        return send_refusal(relay);
    }

    /* That is how a server learns that nobody waits for its answer any more. */
    if (relay->turn.is_request_sent && relay->client->at_end &&
        queue_size(&relay->client->input) == 0) {
        stream_shut(relay->upstream);
    }
    if (relay->turn.is_responding) {
        return pass_response(relay);
    }

    /* Clients know to try again when a connection that was idle closes under a request. */
    return relay->upstream->at_end && stream_has_room(relay->client) ? RELAY_DONE : RELAY_BUSY;
}

static RelayState advance(void *context)
{
    enum { MOST_TURNS = 64 };
    Http1 *relay = context;
    Turn *turn = &relay->turn;
    if (relay->client->is_broken || relay->client->is_deaf) {
        return RELAY_BROKEN;
    }

    for (int turns = 0; turns < MOST_TURNS; turns++) {
        if (!turn->has_head && !stream_has_room(relay->client)) {
            return RELAY_BUSY;
        }
        if (!turn->has_head && queue_size(&relay->upstream->input) == 0) {
            read_request_head(relay);
        }
        if (!turn->has_head) {
            return await_request(relay);
        }

        RelayState state = advance_turn(relay);
        bool is_refused = turn->exchange.state == EXCHANGE_REFUSED;
        if (state != RELAY_BUSY || !turn->exchange.is_response_passed) {
            return state;
        }
        if (turn->is_last || turn->is_upgraded) {
            return RELAY_DONE;
        }
        if (!is_refused && !turn->is_request_sent) {
            return relay->upstream->at_end ? RELAY_DONE : RELAY_BUSY;
        }
        reset_turn(relay);
    }
    stream_ask_turn(relay->client);
    return RELAY_BUSY;
}

static Survey survey(const void *context)
{
    const Exchange *exchange = &((const Http1 *)context)->turn.exchange;
    return (Survey){exchange->secrets, exchange_holdings(exchange)};
}

static void release(void *context)
{
    Http1 *relay = context;
    reset_turn(relay);
    parser_done(&relay->requests);
    parser_done(&relay->responses);
    free(relay);
}

const RelayKind HTTP1_RELAY = {start, advance, survey, release};
