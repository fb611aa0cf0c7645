#include "broker/http2_session.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"

static Pair *find_pair(const Http2 *relay, const nghttp2_session *session, int32_t id)
{
    Pair *pair = NULL;
    TAILQ_FOREACH (pair, &relay->pairs, siblings) {
        if ((session == relay->client ? pair->client.id : pair->upstream.id) == id) {
            break;
        }
    }
    return id > 0 ? pair : NULL;
}

void pair_cancel_upstream(const Http2 *relay, Pair *pair)
{
    if (relay->upstream && pair->upstream.id > 0 && !pair->upstream.is_closed) {
        nghttp2_submit_rst_stream(relay->upstream, 0, pair->upstream.id, NGHTTP2_CANCEL);
    }
    pair->upstream.id = 0;
    pair->upstream.is_closed = true;
}

void pair_free(Http2 *relay, Pair *pair)
{
    TAILQ_REMOVE(&relay->pairs, pair, siblings);
    relay->passage->route.broker->stream_count--;
    exchange_done(&pair->exchange);
    free(pair);
}

static nghttp2_nv pair_of(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

void field_list_done(FieldList *list)
{
    free(list->items);
}

void field_list_fill(FieldList *list, const Head *head, const char *scheme)
{
    list->items = reallocate(NULL, (head->count + MOST_PSEUDO_FIELDS) * sizeof *list->items);
    if (scheme) {
        list->items[list->count++] = pair_of(":method", head->method);
        list->items[list->count++] = pair_of(":scheme", scheme);
        list->items[list->count++] = pair_of(":path", head->target);
    }
    if (head->authority) {
        list->items[list->count++] = pair_of(":authority", head->authority);
    }
    if (head->status) {
        snprintf(list->status, sizeof list->status, "%d", head->status);
        list->items[list->count++] = pair_of(":status", list->status);
    }
    for (size_t i = 0; i < head->count; i++) {
        nghttp2_nv item = pair_of(head->fields[i].name, head->fields[i].value);
        item.flags = head->fields[i].is_secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE;
        list->items[list->count++] = item;
    }
}

static int on_begin_head(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    Http2 *relay = context;
    Route *route = &relay->passage->route;
    if (session != relay->client || frame->headers.cat != NGHTTP2_HCAT_REQUEST) {
        return 0;
    }
    if (route->broker->stream_count == MOST_STREAMS_IN_ALL) {
        return nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
    }

    Pair *pair = allocate(sizeof *pair);
    pair->exchange.route = route;
    pair->client.id = frame->hd.stream_id;
    TAILQ_INSERT_TAIL(&relay->pairs, pair, siblings);
    route->broker->stream_count++;
    return 0;
}

/* nghttp2 has checked the characters, and that each pseudo-field comes once and in its place. */
static bool take_field(Head *head, const char *name, const char *value, size_t value_size,
                       uint8_t flags)
{
    if (name[0] != ':') {
        if (!head_receive(head, name, strlen(name), value, value_size)) {
            return false;
        }
        head->fields[head->count - 1].is_secret = flags & NGHTTP2_NV_FLAG_NO_INDEX;
        return true;
    }
    if (text_equals(name, ":status")) {
        head->status = (int)strtol(value, NULL, 10);
    } else if (text_equals(name, ":method")) {
        head->method = text_copy(value);
    } else if (text_equals(name, ":path")) {
        head->target = text_copy(value);
    } else if (text_equals(name, ":authority")) {
        head->authority = text_copy(value);
    }
    return true;
}

/* A request's trailers are dropped, since they come after it was decided. */
static int on_field(nghttp2_session *session, const nghttp2_frame *frame, nghttp2_rcbuf *name,
                    nghttp2_rcbuf *value, uint8_t flags, void *context)
{
    const Http2 *relay = context;
    Pair *pair = find_pair(relay, session, frame->hd.stream_id);
    if (!pair || (session == relay->client && pair->has_head)) {
        return 0;
    }

    Exchange *exchange = &pair->exchange;
    Head *of_upstream = pair->has_response ? &exchange->trailers : &exchange->response;
    nghttp2_vec text = nghttp2_rcbuf_get_buf(value);
    bool fits =
        take_field(session == relay->client ? &exchange->request : of_upstream,
                   (char *)nghttp2_rcbuf_get_buf(name).base, (char *)text.base, text.len, flags);
    return fits ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

void pair_send_interim(const Http2 *relay, const Pair *pair, const Head *head)
{
    CLEANUP(field_list_done) FieldList list = {0};
    field_list_fill(&list, head, NULL);
    nghttp2_submit_headers(relay->client, 0, pair->client.id, NULL, list.items, list.count, NULL);
}

static void on_upstream_head(const Http2 *relay, Pair *pair, bool is_last)
{
    Exchange *exchange = &pair->exchange;
    if (exchange->response.status >= STATUS_OK) {
        pair->has_response = true;
        pair->has_content = !is_last && !text_equals(exchange->request.method, "HEAD");
        return;
    }
    if (pair->interim_count++ < MOST_INTERIM_HEADS && exchange_take_response(exchange, false) > 0) {
        pair_send_interim(relay, pair, &exchange->response);
    }
    head_done(&exchange->response);
}

void http2_go_away(Http2 *relay)
{
    if (!relay->is_going_away) {
        int32_t last = nghttp2_session_get_last_proc_stream_id(relay->client);
        nghttp2_submit_goaway(relay->client, 0, last, NGHTTP2_NO_ERROR, NULL, 0);
    }
    relay->is_going_away = true;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    Http2 *relay = context;
    if (frame->hd.type == NGHTTP2_GOAWAY && session != relay->client) {
        http2_go_away(relay);
    }
    Pair *pair = find_pair(relay, session, frame->hd.stream_id);
    bool is_head = frame->hd.type == NGHTTP2_HEADERS;
    if (!pair || (!is_head && frame->hd.type != NGHTTP2_DATA)) {
        return 0;
    }

    bool is_last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (session == relay->client) {
        pair->has_head = true;
        pair->exchange.is_request_whole = is_last;
        return 0;
    }
    if (is_head && !pair->has_response) {
        on_upstream_head(relay, pair, is_last);
    }
    pair->exchange.is_response_whole = is_last;
    return 0;
}

static int on_content(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes,
                      size_t size, void *context)
{
    (void)flags;
    const Http2 *relay = context;
    Pair *pair = find_pair(relay, session, id);
    nghttp2_session_consume_connection(session, size);
    if (pair && session == relay->client) {
        pair->client.unopened += size;
        queue_add(&pair->exchange.request_content, bytes, pair->upstream.is_closed ? 0 : size);
    } else if (pair) {
        pair->upstream.unopened += size;
        queue_add(&pair->exchange.raw_content, bytes, size);
    }
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    Http2 *relay = context;
    Pair *pair = find_pair(relay, session, id);
    if (pair && session == relay->client) {
        pair_cancel_upstream(relay, pair);
        pair_free(relay, pair);
    } else if (pair) {
        pair->upstream.is_closed = true;
        pair->upstream_error = code;
        relay->has_news = true;
    }
    return 0;
}

/* A stream that nghttp2 could not even open is never closed by it. */
static int on_not_sent(nghttp2_session *session, const nghttp2_frame *frame, int cause,
                       void *context)
{
    (void)cause;
    bool is_request = frame->hd.type == NGHTTP2_HEADERS && session != ((Http2 *)context)->client;
    return is_request ? on_close(session, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM, context) : 0;
}

static void end_response(nghttp2_session *session, const Pair *pair, uint32_t *flags)
{
    if (pair->exchange.trailers.count > 0) {
        CLEANUP(field_list_done) FieldList list = {0};
        field_list_fill(&list, &pair->exchange.trailers, NULL);
        nghttp2_submit_trailer(session, pair->client.id, list.items, list.count);
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    }
}

/* NOLINTNEXTLINE(readability-function-size): nghttp2 chose the parameters. */
static ssize_t give_content(nghttp2_session *session, int32_t id, uint8_t *room, size_t most,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)source;
    Http2 *relay = context;
    Pair *pair = find_pair(relay, session, id);
    if (!pair) {
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }

    Exchange *exchange = &pair->exchange;
    bool is_response = session == relay->client;
    Queue *content = is_response ? &exchange->response_content : &exchange->request_content;
    size_t size = MIN(most, queue_size(content));
    bool is_last = size == queue_size(content) &&
                   (is_response ? exchange->is_response_passed : exchange->is_request_whole);
    bool is_refused = !is_response && exchange_charge(exchange, size) < 0;
    relay->has_news = relay->has_news || is_refused;
    if ((size == 0 && !is_last) || is_refused) {
        (is_response ? &pair->client : &pair->upstream)->is_deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }

    memcpy(room, queue_front(content), size);
    queue_drop(content, size);
    *flags |= is_last ? NGHTTP2_DATA_FLAG_EOF : 0;
    if (is_last && is_response) {
        end_response(session, pair, flags);
    }
    return (ssize_t)size;
}

nghttp2_session *http2_make_session(Http2 *relay, bool is_for_client)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0) {
        abort();
    }
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_head);
    nghttp2_session_callbacks_set_on_header_callback2(callbacks, on_field);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_content);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_not_sent);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 2 * (size_t)HEAD_LARGEST);

    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MOST_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, FIRST_WINDOW},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEAD_LARGEST},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    if ((is_for_client ? nghttp2_session_server_new2
                       : nghttp2_session_client_new2)(&session, callbacks, relay, options) != 0) {
        abort();
    }
    nghttp2_submit_settings(session, 0, settings, LENGTH(settings));
    nghttp2_session_set_local_window_size(session, 0, 0, CONNECTION_WINDOW);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    return session;
}

const nghttp2_data_provider HTTP2_CONTENT = {.read_callback = give_content};
