/* Reads what a relay has sent to either side, and judges it. For fuzz_relay.c. */
#pragma once

#include "fuzz.h"

#include <nghttp2/nghttp2.h>

#include "broker/route.h"
#include "http/parser.h"
#include "policy/url.h"

#define HOST "api.test"
#define VALUE "Zq7-real/Value_0451"

enum { FRAME_HEAD_SIZE = 9, WATCHED_STREAMS = 8 };

typedef struct {
    const Route *route;
    bool is_approved; /* a person has agreed to something */
    size_t requests;  /* that were sent to the upstream */
} Judge;

static inline bool has_value(const void *bytes, size_t size)
{
    return size > 0 && memmem(bytes, size, VALUE, strlen(VALUE));
}

static inline bool head_has_value(const Head *head)
{
    bool has = head->target && strstr(head->target, VALUE);
    for (size_t i = 0; i < head->count; i++) {
        has = has || strstr(head->fields[i].name, VALUE) || strstr(head->fields[i].value, VALUE);
    }
    return has;
}

/* As the server reads it, it is a request that the rules allow. */
static inline void judge_sent_request(Judge *judge, const Head *request)
{
    const Route *route = judge->route;
    require(request->method && request->target);
    const char *target = request->target;
    target += route->relayer ? strlen("http://" HOST) : 0;
    AUTO_FREE char *path = text_copy_part(target, strcspn(target, "?"));
    Access access = route_access(route);
    access.method = request->method;
    access.path = path;
    Verdict verdict = route_decide(route, TOOL_REQUEST, &access).verdict;
    require(verdict == VERDICT_ALLOW || (verdict == VERDICT_ASK && judge->is_approved));

    const char *host = head_find(request, "Host");
    require(host || request->authority);
    require(!host || strcasestr(host, route->host.name) == host);
    require(!head_has_value(request) ||
            (route->is_encrypted && route->secrets && url_path_surely_matches("/key/**", path)));
    judge->requests++;
}

static inline void judge_http1_requests(Judge *judge, Queue *sent)
{
    CLEANUP(parser_done) Parser parser = {0};
    ParseResult result = PARSE_DONE;
    while (result == PARSE_DONE && queue_size(sent) > 0) {
        AUTO_HEAD Head request = {0};
        AUTO_HEAD Head trailers = {0};
        AUTO_QUEUE Queue content = {0};
        Error error;
        result = parser_read_head(&parser, sent, &request, &error);
        if (result != PARSE_DONE) {
            /* The broker's own fields can take a head past the limit. */
            require(result == PARSE_FAILED && (error.number == E2BIG || queue_size(sent) > 1024));
            return;
        }
        judge_sent_request(judge, &request);
        result = parser_read_body(&parser, sent, &content, &trailers, &error);
        require(result != PARSE_FAILED && trailers.count == 0);
        require(!has_value(queue_front(&content), queue_size(&content)));
        if (head_find(&request, "Upgrade")) {
            return;
        }
    }
}

static inline void take_inflated(Head *head, const nghttp2_nv *field)
{
    const char *name = (const char *)field->name;
    const char *value = (const char *)field->value;
    if (text_equals(name, ":method")) {
        text_replace(&head->method, value);
    } else if (text_equals(name, ":path")) {
        text_replace(&head->target, value);
    } else if (text_equals(name, ":authority")) {
        text_replace(&head->authority, value);
    } else {
        head_receive(head, name, field->namelen, value, field->valuelen);
    }
}

static inline void inflate_head(nghttp2_hd_inflater *inflater, const Buffer *block, Head *head)
{
    Reader reader = reader_over(buffer_text(block), block->size);
    for (int flags = 0; !(flags & NGHTTP2_HD_INFLATE_FINAL);) {
        nghttp2_nv field;
        ssize_t size =
            nghttp2_hd_inflate_hd2(inflater, &field, &flags, reader.next, reader.left, 1);
        require(size >= 0);
        reader_bytes(&reader, (size_t)size);
        if (flags & NGHTTP2_HD_INFLATE_EMIT) {
            take_inflated(head, &field);
        }
    }
    nghttp2_hd_inflate_end_headers(inflater);
}

/* Without a judge these are a client's frames. The value may be in none, nor across two. */
static inline void judge_frames(Judge *judge, const Queue *sent)
{
    nghttp2_hd_inflater *inflater = NULL;
    require(nghttp2_hd_inflate_new(&inflater) == 0);
    AUTO_BUFFER Buffer block = {0};
    Buffer contents[WATCHED_STREAMS] = {0};
    Reader reader = reader_over(queue_front(sent), queue_size(sent));
    reader_bytes(&reader, judge ? NGHTTP2_CLIENT_MAGIC_LEN : 0);
    while (!reader.failed && reader.left >= FRAME_HEAD_SIZE) {
        size_t size = reader_number(&reader, 3);
        uint32_t type = reader_number(&reader, 1);
        uint32_t flags = reader_number(&reader, 1);
        uint32_t position = reader_u32(&reader) / 2;
        const unsigned char *payload = reader_bytes(&reader, size);
        require(payload && type != NGHTTP2_PUSH_PROMISE);
        if (type == NGHTTP2_DATA && position < WATCHED_STREAMS) {
            buffer_add(&contents[position], payload, size);
        }
        if (type != NGHTTP2_HEADERS && type != NGHTTP2_CONTINUATION) {
            continue;
        }

        buffer_add(&block, payload, size);
        if (flags & NGHTTP2_FLAG_END_HEADERS) {
            AUTO_HEAD Head head = {0};
            inflate_head(inflater, &block, &head);
            buffer_truncate(&block, 0);
            require(judge || !head_has_value(&head));
            if (judge) {
                judge_sent_request(judge, &head);
            }
        }
    }

    for (size_t i = 0; i < WATCHED_STREAMS; i++) {
        require(!has_value(contents[i].data, contents[i].size));
        buffer_done(&contents[i]);
    }
    nghttp2_hd_inflate_del(inflater);
}
