#include "http/stream.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/resets.h"

enum { READ_SIZE = 128 * 1024, SMALL_READ = 4 * 1024 };

static int take_arrived(BIO *bio, char *bytes, size_t most, size_t *size)
{
    Stream *stream = BIO_get_data(bio);
    *size = MIN(most, queue_size(&stream->arrived));
    BIO_clear_retry_flags(bio);
    if (*size == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(bytes, queue_front(&stream->arrived), *size);
    queue_drop(&stream->arrived, *size);
    return 1;
}

static int add_sealed(BIO *bio, const char *bytes, size_t size, size_t *written)
{
    Stream *stream = BIO_get_data(bio);
    queue_add(&stream->sealed, bytes, size);
    *written = size;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* OpenSSL on a socket would make a system call or two for each record. */
static BIO *make_bio(Stream *stream)
{
    static BIO_METHOD *method;
    if (!method) {
        method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "queues");
        BIO_meth_set_read_ex(method, take_arrived);
        BIO_meth_set_write_ex(method, add_sealed);
        BIO_meth_set_ctrl(method, control);
    }
    BIO *bio = BIO_new(method);
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    return bio;
}

static void fail_tls(Stream *stream)
{
    long verdict = SSL_get_verify_result(stream->tls);
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    stream->tls_failure = reason ? reason : "a TLS error";
    if (verdict != X509_V_OK) {
        stream->tls_failure = X509_verify_cert_error_string(verdict);
    }
    stream->is_broken = true;
    stream->at_end = true;
    ERR_clear_error();
}

static void decrypt(Stream *stream)
{
    bool was_ready = stream_is_ready(stream);
    if (queue_size(&stream->arrived) > SMALL_READ) {
        queue_reserve(&stream->input,
                      queue_size(&stream->arrived) + 2 * (size_t)SSL3_RT_MAX_PLAIN_LENGTH);
    }

    int result = 0;
    do {
        size_t size = 0;
        size_t room = MIN(SSL3_RT_MAX_PLAIN_LENGTH, MAX(queue_size(&stream->arrived), SMALL_READ));
        result = SSL_read_ex(stream->tls, queue_reserve(&stream->input, room), room, &size);
        queue_commit(&stream->input, size);
    } while (result == 1 && (queue_size(&stream->arrived) > 0 || SSL_pending(stream->tls) > 0));

    /* A handshake's last message gets no answer, and Nagle's rule would wait 40 ms for its ACK. */
    if (!was_ready && stream_is_ready(stream)) {
        setsockopt(stream->socket, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    }

    int cause = result == 1 ? SSL_ERROR_NONE : SSL_get_error(stream->tls, result);
    if (cause == SSL_ERROR_ZERO_RETURN) {
        stream->at_end = true;
    } else if (cause != SSL_ERROR_NONE && cause != SSL_ERROR_WANT_READ) {
        fail_tls(stream);
    }
}

static void on_arrival(evutil_socket_t socket, short what, void *context)
{
    (void)socket;
    (void)what;
    Stream *stream = context;
    if (queue_size(&stream->arrived) > 0) {
        decrypt(stream);
    }
    stream->changed(stream->owner);
}

/*
 * A queue that is handed on keeps its capacity, so a short read is copied and the long buffer kept.
 * It then waits until the other sockets that are ready have been read: with many short messages,
 * the processor's caches do better if each step is done for all of them in a row.
 */
static void receive(evutil_socket_t socket, short what, void *context)
{
    Stream *stream = context;
    Queue *target = stream->tls ? &stream->arrived : &stream->input;
    static Queue fresh;
    ssize_t size = recv(socket, queue_reserve(&fresh, READ_SIZE), READ_SIZE, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) {
        return;
    }
    if (size <= 0) {
        stream->at_end = true;
        stream->is_broken = size < 0 || (stream->is_stand_in && reset_was_marked(socket));
        stream->changed(stream->owner);
        return;
    }

    stream->received += (size_t)size;
    if (size <= SMALL_READ) {
        queue_add(target, queue_front(&fresh), (size_t)size);
        event_active(stream->arrival, EV_READ, 0);
        return;
    }
    queue_commit(&fresh, (size_t)size);
    queue_move(target, &fresh, SIZE_MAX);
    on_arrival(socket, what, stream);
}

static void tell_owner(evutil_socket_t socket, short what, void *context)
{
    (void)socket;
    (void)what;
    Stream *stream = context;
    stream->wants_turn = false;
    stream->changed(stream->owner);
}

void stream_open(Stream *stream, struct event_base *events, int socket, StreamCallback *changed,
                 void *owner)
{
    *stream = (Stream){.is_open = true, .socket = socket, .changed = changed, .owner = owner};
    stream->readable = event_new(events, socket, EV_READ | EV_PERSIST, receive, stream);
    stream->writable = event_new(events, socket, EV_WRITE | EV_PERSIST, tell_owner, stream);
    stream->arrival = event_new(events, -1, 0, on_arrival, stream);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

void stream_start_tls(Stream *stream, SSL *tls)
{
    BIO *bio = make_bio(stream);
    stream->tls = tls;
    SSL_set_bio(tls, bio, bio);
    queue_move(&stream->arrived, &stream->input, SIZE_MAX);
    queue_move(&stream->sealed, &stream->output, SIZE_MAX);
    decrypt(stream);
}

bool stream_is_ready(const Stream *stream)
{
    return stream->is_open && !stream->tls_failure &&
           (!stream->tls || SSL_is_init_finished(stream->tls));
}

size_t stream_backlog(const Stream *stream)
{
    return queue_size(&stream->output) + queue_size(&stream->sealed);
}

size_t stream_unsent(const Stream *stream)
{
    enum { STATE_CLOSED = 7 };
    struct tcp_info state = {0};
    if (!stream->is_open) {
        return 0;
    }

    /* This fails for a Unix socket, whose peer already has all that was sent. */
    getsockopt(stream->socket, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof state});
    return state.tcpi_state == STATE_CLOSED ? 0 : stream_backlog(stream) + state.tcpi_notsent_bytes;
}

bool stream_has_room(const Stream *stream)
{
    return stream_backlog(stream) < STREAM_FULL;
}

size_t stream_holdings(const Stream *stream)
{
    return stream->input.capacity + stream->output.capacity + stream->sealed.capacity;
}

void stream_shut(Stream *stream)
{
    stream->wants_shut = true;
}

void stream_shut_like(Stream *stream, const Stream *source)
{
    if (!stream->wants_shut && source->tls && source->at_end) {
        stream->shuts_raggedly = !(SSL_get_shutdown(source->tls) & SSL_RECEIVED_SHUTDOWN);
    }
    stream_shut(stream);
}

void stream_ask_turn(Stream *stream)
{
    stream->wants_turn = true;
}

bool stream_has_news(const Stream *stream)
{
    return stream->is_open && event_pending(stream->arrival, EV_READ, NULL);
}

static void encrypt_output(Stream *stream)
{
    enum { RECORD_OVERHEAD = 64 };
    size_t size = queue_size(&stream->output);
    if (size > 0) {
        queue_reserve(&stream->sealed,
                      size + (size / SSL3_RT_MAX_PLAIN_LENGTH + 1) * RECORD_OVERHEAD);
        if (SSL_write_ex(stream->tls, queue_front(&stream->output), size, &size) != 1) {
            fail_tls(stream);
        }
        queue_done(&stream->output);
    }
    if (stream->wants_shut && !stream->shuts_raggedly && !stream->tls_failure &&
        !(SSL_get_shutdown(stream->tls) & SSL_SENT_SHUTDOWN)) {
        SSL_shutdown(stream->tls);
    }
}

static void send_some(Stream *stream, Queue *ready)
{
    ssize_t size = send(stream->socket, queue_front(ready), queue_size(ready), MSG_NOSIGNAL);
    if (size >= 0) {
        stream->sent += (size_t)size;
        queue_drop(ready, (size_t)size);
    } else if (errno != EAGAIN && errno != EINTR) {
        stream->is_deaf = true;
    }
}

static void watch(struct event *event, bool *is_watched, bool is_wanted)
{
    if (is_wanted && !*is_watched) {
        event_add(event, NULL);
    } else if (!is_wanted && *is_watched) {
        event_del(event);
    }
    *is_watched = is_wanted;
}

void stream_flush(Stream *stream)
{
    if (!stream->is_open) {
        return;
    }
    bool was_full = !stream_has_room(stream);
    bool was_deaf = stream->is_deaf;
    if (stream->tls && stream_is_ready(stream)) {
        encrypt_output(stream);
    }

    Queue *ready = stream->tls ? &stream->sealed : &stream->output;
    if (queue_size(ready) > 0 && !stream->is_deaf) {
        send_some(stream, ready);
    }
    if (stream->is_deaf || stream->tls_failure) {
        queue_done(&stream->output);
        queue_done(&stream->sealed);
    }
    if (stream->wants_shut && !stream->is_shut && stream_backlog(stream) == 0) {
        shutdown(stream->socket, SHUT_WR);
        stream->is_shut = true;
    }

    /* An owner that stopped for lack of room gets another turn, after the others have had theirs.
     */
    if ((was_full && stream_has_room(stream)) || stream->is_deaf != was_deaf) {
        stream->wants_turn = true;
    }
    watch(stream->writable, &stream->is_writing, queue_size(ready) > 0 || stream->wants_turn);

    /* TLS answers some records by itself, so a peer that does not read must not be read either. */
    bool is_flooding = queue_size(&stream->sealed) > 4 * (size_t)STREAM_FULL;
    watch(stream->readable, &stream->is_reading,
          !stream->at_end && !is_flooding && queue_size(&stream->input) < STREAM_FULL);
}

void stream_close(Stream *stream, bool is_abrupt)
{
    if (!stream->is_open) {
        return;
    }
    if (is_abrupt) {
        setsockopt(stream->socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    }
    if (is_abrupt && stream->is_stand_in && !stream->is_shut) {
        reset_mark(stream->socket);
    }
    event_free(stream->readable);
    event_free(stream->writable);
    event_free(stream->arrival);
    SSL_free(stream->tls);
    close(stream->socket);
    queue_done(&stream->input);
    queue_done(&stream->output);
    queue_done(&stream->arrived);
    queue_done(&stream->sealed);
    *stream = (Stream){0};
}
