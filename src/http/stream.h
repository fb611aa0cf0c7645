/*
 * A socket with or without TLS, as two queues. Whenever anything happens the owner is called, and
 * it then takes from `input`, adds to `output`, and calls stream_flush. One call does a bounded
 * amount of work, so no stream can keep the others waiting.
 */
#pragma once

#include <event2/event.h>
#include <openssl/ssl.h>
#include <stdbool.h>
#include <stdint.h>

#include "http/queue.h"

/* Reading pauses while `input` holds this much, and an owner should not fill a stream beyond it. */
enum { STREAM_FULL = 256 * 1024 };

typedef void StreamCallback(void *owner);

/* Zeroed is not open. It must not move once it is. */
typedef struct {
    Queue input;
    Queue output;
    bool is_open;
    bool at_end;    /* nothing will be added to `input` */
    bool is_broken; /* by a reset or a TLS error; at_end is set too */
    bool is_deaf;   /* the peer takes no more, and output is dropped. It may still have answered */
    bool is_stand_in; /* its owner sets this for a trunk's socket: see base/resets.h */
    const char *tls_failure;
    uint64_t received; /* on the wire */
    uint64_t sent;

    int socket;
    SSL *tls;
    Queue arrived; /* TLS records, in */
    Queue sealed;  /* and out */
    bool wants_shut;
    bool shuts_raggedly; /* without TLS's close_notify */
    bool is_shut;
    struct event *readable;
    struct event *writable;
    struct event *arrival; /* set off by a short read */
    bool is_reading;
    bool is_writing;
    bool wants_turn;
    StreamCallback *changed;
    void *owner;
} Stream;

/* Takes over a socket that does not block. */
void stream_open(Stream *stream, struct event_base *events, int socket, StreamCallback *changed,
                 void *owner);

/* Takes over `tls`, whose role is set. What `input` holds by now is the start of the handshake. */
void stream_start_tls(Stream *stream, SSL *tls);

/* Whether it is plain, or its handshake is done. */
bool stream_is_ready(const Stream *stream);

/* What was added to `output` and is not sent yet. */
size_t stream_backlog(const Stream *stream);
bool stream_has_room(const Stream *stream);

/* The backlog, and what waits in the kernel, which a reset would drop. No event tells of that. */
size_t stream_unsent(const Stream *stream);

/* The memory in its queues. */
size_t stream_holdings(const Stream *stream);

/* Ends our direction once the backlog is sent; stream_shut_like also passes on a ragged end. */
void stream_shut(Stream *stream);
void stream_shut_like(Stream *stream, const Stream *source);

/* Has the owner called again once the other streams have had their turn. */
void stream_ask_turn(Stream *stream);

/* Whether it has read something, and will call its owner later in this turn of the loop. */
bool stream_has_news(const Stream *stream);

void stream_flush(Stream *stream);

/* With `is_abrupt` the peer sees a reset, and so cannot take what it got for complete. */
void stream_close(Stream *stream, bool is_abrupt);
