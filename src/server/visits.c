#include "server/visits.h"

#include <poll.h>
#include <string.h>

#include "base/text.h"
#include "http/writer.h"
#include "leases/ports.h"
#include "web/credentials.h"

#define HANDSHAKE_PATIENCE (10 * SECOND)

/* With no byte either way. */
#define IDLE_PATIENCE (10 * MINUTE)

enum { FULL = 256 * 1024 };

typedef struct {
    Call *call;
    Wire guest;
    Parser parser;
    bool is_switched;
    bool is_guest_shut;
} Passing;

static void passing_done(Passing *passing)
{
    wire_done(&passing->guest);
    parser_done(&passing->parser);
}

static bool speaks_tls(const Lease *lease, uint16_t port)
{
    const json_t *ports = json_object_get(lease_wish(lease, "network"), "httpsPorts");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        if (json_integer_value(json_array_get(ports, i)) == port) {
            return true;
        }
    }
    return false;
}

/* The socket can lead only into the sandbox, so a certificate would prove nothing more. */
static int greet_guest(Wire *guest, Error *error)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *tls = context ? SSL_new(context) : NULL;
    SSL_CTX_free(context);
    if (!tls) {
        return fail(error, "cannot set up TLS");
    }
    SSL_set_connect_state(tls);
    return wire_shake_hands(guest, tls, clock_steady() + HANDSHAKE_PATIENCE, error) < 0
               ? reject_as(error, STATUS_BAD_GATEWAY)
               : 0;
}

static void mask_host(Head *request, const Lease *lease, uint16_t port)
{
    const char *mask =
        json_string_value(json_object_get(lease_wish(lease, "network"), "maskRequestHost"));
    if (!mask || !*mask) {
        return;
    }
    const char *place = strstr(mask, "${PORT}");
    AUTO_FREE char *host =
        place ? text_format("%.*s%u%s", (int)(place - mask), mask, port, place + strlen("${PORT}"))
              : text_copy(mask);
    head_set(request, "Host", host);
}

/* HTTP/1.0 has no 101, so there the field is ignored. */
static bool wants_switch(const Head *head)
{
    return !head->is_old && head_has_token(head, "Connection", "upgrade") &&
           head_find(head, "Upgrade");
}

static void send_request(Passing *passing, uint16_t port)
{
    Call *call = passing->call;
    Head *request = &call->request;
    AUTO_FREE char *host = text_copy(call_header(call, "Host"));
    AUTO_LIST List hop_names = head_list_hop_names(request);
    head_remove_all(request, &hop_names);

    bool switches = wants_switch(request) && call->is_read;
    head_set_hop_fields(request, call->parser.body == BODY_CHUNKED,
                        switches ? head_find(request, "Upgrade") : NULL, true);
    head_remove(request, TRAFFIC_TOKEN_HEADER);
    head_set(request, "X-Forwarded-Host", host);
    head_set(request, "X-Forwarded-Proto",
             text_after(call->settings->url, "https:") ? "https" : "http");
    mask_host(request, &call->lease, port);
    write_head(&passing->guest.output, request);
}

static int pass_request_body(Passing *passing, Error *error)
{
    Call *call = passing->call;
    AUTO_QUEUE Queue content = {0};
    if (call->is_read) {
        return 0;
    }
    if (call_parse_body(call, &content, error) < 0) {
        return -1;
    }
    bool is_chunked = call->parser.body == BODY_CHUNKED;
    write_content(&passing->guest.output, &content, is_chunked);
    if (call->is_read && is_chunked) {
        write_last_chunk(&passing->guest.output, &(Head){0});
    }
    return 0;
}

static int begin_response(Passing *passing, Head *response, Error *error)
{
    Call *call = passing->call;
    passing->is_switched = response->status == STATUS_SWITCHING;
    if (passing->is_switched && !wants_switch(&call->request)) {
        return reject(error, STATUS_BAD_GATEWAY, "the guest switched protocols unasked");
    }
    AUTO_LIST List hop_names = head_list_hop_names(response);
    head_remove_all(response, &hop_names);
    head_set_hop_fields(response, false,
                        passing->is_switched ? head_find(response, "Upgrade") : NULL, false);
    response->is_old = false;

    /* A proxy in front that believed it would take the next visitor's answer for this body. */
    if (response->status < STATUS_OK || response->status == STATUS_NO_CONTENT) {
        head_remove(response, "Content-Length");
    }
    if (response->status < STATUS_OK && !passing->is_switched) {
        if (!call->request.is_old) {
            write_head(&call->wire->output, response);
        }
        return 0;
    }

    head_done(&call->reply);
    call->reply = *response;
    *response = (Head){0};
    if (passing->is_switched) {
        call->must_close = true;
        write_head(&call->wire->output, &call->reply);
        return 0;
    }
    Parser *parser = &passing->parser;
    bool has_length = head_find(&call->reply, "Content-Length") != NULL;
    parser->body = text_equals(call->request.method, "HEAD") ? BODY_NONE : parser->body;
    call->must_close = call->must_close || !call->is_read;
    call_write_head(call, has_length ? (int64_t)parser->left : LENGTH_UNKNOWN);
    return 0;
}

static int reject_response(Error *error)
{
    error_prefix(error, "the guest's answer is not HTTP");
    return reject_as(error, STATUS_BAD_GATEWAY);
}

static int pass_response_head(Passing *passing, Error *error)
{
    while (passing->call->reply.status == 0) {
        AUTO_HEAD Head response = {0};
        ParseResult result =
            parser_read_head(&passing->parser, &passing->guest.input, &response, error);
        if (result == PARSE_WAITING) {
            return passing->guest.at_end
                       ? reject(error, STATUS_BAD_GATEWAY, "the guest closed with no answer")
                       : 0;
        }
        if (result == PARSE_FAILED) {
            return reject_response(error);
        }
        if (begin_response(passing, &response, error) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Returns 1 once it is whole. */
static int pass_response_body(Passing *passing, Error *error)
{
    AUTO_QUEUE Queue content = {0};
    AUTO_HEAD Head trailers = {0};
    Call *call = passing->call;
    ParseResult result =
        parser_read_body(&passing->parser, &passing->guest.input, &content, &trailers, error);
    write_content(&call->wire->output, &content, call->is_chunked);
    if (result == PARSE_FAILED) {
        return reject_response(error);
    }
    if (result == PARSE_WAITING && passing->guest.at_end &&
        passing->parser.body != BODY_UNTIL_CLOSE) {
        return reject(error, STATUS_BAD_GATEWAY, "the guest's answer ends early");
    }
    return result == PARSE_DONE || passing->guest.at_end;
}

static int pass_bytes(Passing *passing)
{
    Wire *client = passing->call->wire;
    Wire *guest = &passing->guest;
    queue_move(&guest->output, &client->input, SIZE_MAX);
    queue_move(&client->output, &guest->input, SIZE_MAX);
    if (client->at_end && queue_size(&guest->output) == 0 && !passing->is_guest_shut) {
        passing->is_guest_shut = true;
        wire_shut(guest);
    }
    return guest->at_end;
}

static int advance(Passing *passing, Error *error)
{
    Call *call = passing->call;
    if (pass_request_body(passing, error) < 0 || pass_response_head(passing, error) < 0) {
        return -1;
    }
    if (passing->is_switched) {
        return pass_bytes(passing);
    }
    if (call->wire->at_end || call->wire->is_deaf) {
        call->wire->is_deaf = true;
        return fail(error, "the client has left");
    }
    return call->reply.status ? pass_response_body(passing, error) : 0;
}

/* A side is read only while the other has room, so a slow reader holds back its own visit. */
static struct pollfd watch(const Wire *wire, const Wire *other)
{
    bool is_read = !wire->at_end && queue_size(&wire->input) + queue_size(&other->output) < FULL;
    short events = (short)((is_read ? POLLIN : 0) | (queue_size(&wire->output) > 0 ? POLLOUT : 0));
    return (struct pollfd){events ? wire->socket : -1, events, 0};
}

static int exchange_bytes(Passing *passing, Error *error)
{
    Wire *wires[] = {passing->call->wire, &passing->guest};
    struct pollfd watched[] = {watch(wires[0], wires[1]), watch(wires[1], wires[0])};
    if (poll(watched, LENGTH(watched), IDLE_PATIENCE / MILLISECOND) == 0) {
        return reject(error, STATUS_BAD_GATEWAY, "the guest was silent for 10 minutes");
    }
    for (size_t i = 0; i < LENGTH(wires); i++) {
        wire_try_send(wires[i]);
        if (watched[i].events & POLLIN && watched[i].revents) {
            wire_try_receive(wires[i]);
        }
    }
    return wires[0]->is_deaf ? fail(error, "the client has left")
                             : credentials_confirm(passing->call, error);
}

int visit_port(Call *call, uint16_t port, Error *error)
{
    CLEANUP(passing_done) Passing passing = {call, {.socket = -1}, .parser.is_for_responses = true};
    passing.guest.socket = lease_publish_port(call->realm, &call->lease, port, error);
    if (passing.guest.socket < 0 ||
        (speaks_tls(&call->lease, port) && greet_guest(&passing.guest, error) < 0)) {
        return -1;
    }
    send_request(&passing, port);
    int result = advance(&passing, error);
    while (result == 0) {
        result = exchange_bytes(&passing, error) < 0 ? -1 : advance(&passing, error);
    }
    return result < 0 ? -1 : call_end_reply(call, error);
}
