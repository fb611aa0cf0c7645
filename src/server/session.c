#include "server/session.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/wait.h>

#include "base/text.h"
#include "named/warden.h"
#include "oversight/counters.h"
#include "server/router.h"

/* For a handshake, and for a request's head from its first byte. */
#define HEAD_PATIENCE (10 * SECOND)

/* Longer than clients and proxies keep a connection, so that it is they who close it. */
#define IDLE_PATIENCE (2 * MINUTE)

/* All that a URL may have in a host's name. */
#define NAME_CHARACTERS                                                                            \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~%!$&'()*+,;="

/*
 * HTTP has a server take a whole URL as the target. The host's name chooses between the API and a
 * guest's port, so the two places that give it must agree: a proxy in front may have read either.
 */
static int reduce_to_path(Head *request, Error *error)
{
    const char *target = request->target;
    if (strncasecmp(target, "http://", strlen("http://")) != 0 &&
        strncasecmp(target, "https://", strlen("https://")) != 0) {
        return reject(error, STATUS_BAD_REQUEST, "the target must be a path or an HTTP URL");
    }
    const char *start = strchr(target, '/') + strlen("//");
    const char *rest = start + strcspn(start, "/?");
    AUTO_FREE char *authority = text_copy_part(start, (size_t)(rest - start));
    if (request->is_old && !head_find(request, "Host")) {
        head_set(request, "Host", authority);
    }
    const char *host = head_find(request, "Host");
    if (!*authority || !host || strcasecmp(host, authority) != 0) {
        return reject(error, STATUS_BAD_REQUEST, "the target and Host must name the same host");
    }

    AUTO_FREE char *path = text_format("%s%s", *rest == '/' ? "" : "/", rest);
    text_replace(&request->target, path);
    return 0;
}

/* With "@", "/" or "#" in it, a proxy in front could read another name there than we do. */
static bool is_host_and_port(const char *text)
{
    const char *rest = text + strspn(text, NAME_CHARACTERS);
    if (*text == '[') {
        rest = text_after(text + 1 + strspn(text + 1, NAME_CHARACTERS ":"), "]");
    }
    return rest && (!*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]));
}

static int check_head(Call *call, Error *error)
{
    Head *request = &call->request;
    int result = *request->target == '/' ? 0 : reduce_to_path(request, error);
    call->path = text_copy_part(request->target, strcspn(request->target, "?"));
    call->is_read = call->parser.body == BODY_NONE;
    if (result < 0) {
        return -1;
    }
    const char *host = head_find(request, "Host");
    if (head_count(request, "Host") > 1 || !(host ? is_host_and_port(host) : request->is_old)) {
        return reject(error, STATUS_BAD_REQUEST, "there must be one Host, as NAME or NAME:PORT");
    }
    call->must_close = request->is_old || head_has_token(request, "Connection", "close");
    return 0;
}

static int choose_refusal(const Error *error)
{
    if (error->number == ENAMETOOLONG) {
        return STATUS_TARGET_TOO_LONG;
    }
    return error->number == E2BIG ? STATUS_HEAD_TOO_LARGE : STATUS_BAD_REQUEST;
}

static int read_head(Call *call, Error *error)
{
    Wire *wire = call->wire;
    for (Nanoseconds deadline = clock_steady() + HEAD_PATIENCE;;) {
        ParseResult result = parser_read_head(&call->parser, &wire->input, &call->request, error);
        if (result == PARSE_DONE) {
            return check_head(call, error);
        }
        if (result == PARSE_FAILED) {
            return reject_as(error, choose_refusal(error));
        }
        if (wire->at_end) {
            return reject(error, STATUS_BAD_REQUEST, "the head ends early");
        }
        if (clock_steady() > deadline || !wire_receive(wire, deadline)) {
            return reject(error, STATUS_TOO_SLOW, "the head took more than 10 seconds");
        }
    }
}

/* Returns whether another can follow. */
static bool serve_request(const ServerOptions *options, Wire *wire, Realm *realm)
{
    CLEANUP(call_done) Call call = {.settings = &options->settings, .wire = wire, .realm = realm};
    Error error;
    if (read_head(&call, &error) < 0) {
        call.must_close = true;
        router_refuse(&call, &error);
    } else {
        Nanoseconds began = clock_steady();
        options->route(&call);
        counters_note(&call, clock_steady() - began);
    }
    return !call.must_close && !wire->is_deaf;
}

/* Wardens and tenders are this process's children while it lasts. */
static void reap_children(void)
{
    while (waitpid(-1, NULL, WNOHANG) > 0) {
    }
}

static bool await_request(Wire *wire, Nanoseconds patience)
{
    reap_children();
    if (queue_size(&wire->input) == 0) {
        wire_receive(wire, clock_steady() + patience);
    }
    return queue_size(&wire->input) > 0;
}

static int shake_hands(Wire *wire, SSL_CTX *context)
{
    Error ignored;
    SSL *tls = SSL_new(context);
    if (!tls) {
        return -1;
    }
    SSL_set_accept_state(tls);
    return wire_shake_hands(wire, tls, clock_steady() + HEAD_PATIENCE, &ignored);
}

void session_serve(const ServerOptions *options, State *top, int socket, _Atomic bool *is_known)
{
    AUTO_WIRE Wire wire = {.socket = socket, .is_known = is_known};
    AUTO_REALM Realm realm = {.top = top};
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    warden_heed_client(socket);
    if (options->tls && shake_hands(&wire, options->tls) < 0) {
        return;
    }
    Nanoseconds patience = HEAD_PATIENCE;
    while (await_request(&wire, patience) && serve_request(options, &wire, &realm)) {
        patience = IDLE_PATIENCE;
    }
    wire_linger(&wire);
}
