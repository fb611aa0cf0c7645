#include "link/websocket.h"

#include <limits.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>
#include <wslay/wslay.h>

#include "base/memory.h"
#include "base/text.h"
#include "http/base64.h"

/* From RFC 6455. */
#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

/* Codes of a Close. Those from UNUSED to wslay's ABNORMAL_CLOSURE may not be sent. */
enum {
    CLOSE_UNUSED = 1004,
    CLOSE_LAST_REGISTERED = 1014,
    CLOSE_FIRST_OF_OTHERS = 3000,
    CLOSE_LAST_OF_OTHERS = 4999,
};

/* wslay's layer above the frames is not used: it queues a pong for every ping, without a limit. */
struct WebSocket {
    wslay_frame_context_ptr frames;
    bool is_client;
    uint64_t taken;     /* of the frame that is being received */
    bool is_in_message; /* a continuation comes next */
    Buffer control;     /* the payload of a control frame, so far */
    Buffer ping;        /* the last one */
    bool owes_pong;
    uint32_t verdict; /* the code for our Close, once nothing more is read; or 0 */

    /* During a call. */
    Reader input;
    Buffer *output;
};

typedef struct wslay_frame_iocb Piece;

static ssize_t on_send(const uint8_t *bytes, size_t size, int flags, void *context)
{
    (void)flags;
    buffer_add(((WebSocket *)context)->output, bytes, size);
    return (ssize_t)size;
}

static ssize_t on_receive(uint8_t *bytes, size_t room, int flags, void *context)
{
    (void)flags;
    Reader *input = &((WebSocket *)context)->input;
    size_t size = MIN(room, input->left);
    if (size > 0) {
        memcpy(bytes, reader_bytes(input, size), size);
    }
    return (ssize_t)size;
}

static int on_mask(uint8_t *bytes, size_t size, void *context)
{
    (void)context;
    randombytes_buf(bytes, size);
    return 0;
}

WebSocket *websocket_new(bool is_client)
{
    static const struct wslay_frame_callbacks callbacks = {on_send, on_receive, on_mask};
    WebSocket *websocket = allocate(sizeof *websocket);
    websocket->is_client = is_client;
    if (wslay_frame_context_init(&websocket->frames, &callbacks, websocket) != 0) {
        abort();
    }
    return websocket;
}

void websocket_free(WebSocket **websocket)
{
    if (*websocket) {
        wslay_frame_context_free((*websocket)->frames);
        buffer_done(&(*websocket)->control);
        buffer_done(&(*websocket)->ping);
        free(*websocket);
    }
}

static void add_frame(WebSocket *websocket, uint8_t opcode, const char *bytes, size_t size)
{
    Piece frame = {
        .fin = true,
        .opcode = opcode,
        .payload_length = size,
        .mask = websocket->is_client,
        .data = (const uint8_t *)bytes,
        .data_length = size,
    };
    wslay_frame_send(websocket->frames, &frame);
}

void websocket_encode(WebSocket *websocket, const char *bytes, size_t size, Buffer *output)
{
    websocket->output = output;
    if (websocket->owes_pong) {
        add_frame(websocket, WSLAY_PONG, websocket->ping.data, websocket->ping.size);
        websocket->owes_pong = false;
    }
    if (size > 0) {
        add_frame(websocket, WSLAY_BINARY_FRAME, bytes, size);
    }
}

void websocket_encode_close(WebSocket *websocket, Buffer *output)
{
    uint32_t code = websocket->verdict ?: WSLAY_CODE_GOING_AWAY;
    const char payload[] = {(char)(code >> CHAR_BIT), (char)code};
    websocket->output = output;
    add_frame(websocket, WSLAY_CONNECTION_CLOSE, payload, sizeof payload);
}

static bool is_expected(const WebSocket *websocket, uint8_t opcode)
{
    if (wslay_is_ctrl_frame(opcode)) {
        return opcode <= WSLAY_PONG;
    }
    return opcode <= WSLAY_BINARY_FRAME &&
           (opcode == WSLAY_CONTINUATION_FRAME) == websocket->is_in_message;
}

/* Returns the code for its breach, or 0. */
static uint32_t check_piece(const WebSocket *websocket, const Piece *piece)
{
    if (piece->rsv != 0 || piece->mask == websocket->is_client ||
        !is_expected(websocket, piece->opcode)) {
        return WSLAY_CODE_PROTOCOL_ERROR;
    }
    return piece->opcode == WSLAY_TEXT_FRAME ? WSLAY_CODE_UNSUPPORTED_DATA : 0;
}

/* The reason that may follow the code is not read. */
static uint32_t answer_to_close(const Buffer *payload)
{
    Reader reader = reader_over(payload->data, payload->size);
    uint32_t code = payload->size > 0 ? reader_number(&reader, 2) : WSLAY_CODE_NORMAL_CLOSURE;
    bool is_registered = code >= WSLAY_CODE_NORMAL_CLOSURE && code <= CLOSE_LAST_REGISTERED &&
                         (code < CLOSE_UNUSED || code > WSLAY_CODE_ABNORMAL_CLOSURE);
    bool is_of_others = code >= CLOSE_FIRST_OF_OTHERS && code <= CLOSE_LAST_OF_OTHERS;
    return is_registered || is_of_others ? code : WSLAY_CODE_PROTOCOL_ERROR;
}

static void end_frame(WebSocket *websocket, const Piece *last)
{
    if (!wslay_is_ctrl_frame(last->opcode)) {
        websocket->is_in_message = !last->fin;
    } else if (last->opcode == WSLAY_CONNECTION_CLOSE) {
        websocket->verdict = answer_to_close(&websocket->control);
    } else if (last->opcode == WSLAY_PING) {
        buffer_truncate(&websocket->ping, 0);
        buffer_add(&websocket->ping, websocket->control.data, websocket->control.size);
        websocket->owes_pong = true;
    }
    buffer_truncate(&websocket->control, 0);
    websocket->taken = 0;
}

static void take_piece(WebSocket *websocket, const Piece *piece, Buffer *content)
{
    websocket->verdict = check_piece(websocket, piece);
    if (websocket->verdict) {
        return;
    }
    Buffer *target = wslay_is_ctrl_frame(piece->opcode) ? &websocket->control : content;
    buffer_add(target, piece->data, piece->data_length);
    websocket->taken += piece->data_length;
    if (websocket->taken == piece->payload_length) {
        end_frame(websocket, piece);
    }
}

int websocket_decode(WebSocket *websocket, const char *bytes, size_t size, Buffer *content)
{
    websocket->input = reader_over(bytes, size);
    while (!websocket->verdict) {
        Piece piece = {0};
        ssize_t result = wslay_frame_recv(websocket->frames, &piece);
        if (result >= 0) {
            take_piece(websocket, &piece, content);
        } else if (result != WSLAY_ERR_WANT_READ) {
            websocket->verdict = WSLAY_CODE_PROTOCOL_ERROR;
        } else if (websocket->input.left == 0) {
            return 0;
        }
    }
    return -1;
}

char *websocket_accept_for(const char *key)
{
    AUTO_FREE char *text = text_format("%s" ACCEPT_SUFFIX, key);
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1((const unsigned char *)text, strlen(text), digest);
    Buffer accept = {0};
    base64_encode(&accept, digest, sizeof digest);
    return buffer_take(&accept);
}
