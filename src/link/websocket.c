#include "link/websocket.h"

#include <limits.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/text.h"
#include "http/base64.h"

#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

/* The first two bytes of a frame. */
enum {
    FINAL_BIT = 0x80,
    RESERVED_BITS = 0x70,
    OPCODE_BITS = 0x0f,
    MASKED_BIT = 0x80,
    LENGTH_BITS = 0x7f,
};

enum { LONGEST_SHORT = 125, LENGTH_IN_TWO_BYTES, LENGTH_IN_EIGHT_BYTES };
enum { MASK_SIZE = 4, LARGEST_HEADER = 14, MASKING_STRIDE = 16 };

typedef enum {
    OPCODE_CONTINUATION = 0,
    OPCODE_TEXT = 1,
    OPCODE_BINARY = 2,
    OPCODE_CLOSE = 8, /* from here on, control frames */
    OPCODE_PING = 9,
    OPCODE_PONG = 10,
} Opcode;

/* The status codes of a Close. Those from UNUSED to ABNORMAL may not be sent. */
enum {
    CLOSE_NORMAL = 1000,
    CLOSE_GOING_AWAY = 1001,
    CLOSE_PROTOCOL_ERROR = 1002,
    CLOSE_WRONG_TYPE = 1003,
    CLOSE_UNUSED = 1004,
    CLOSE_ABNORMAL = 1006,
    CLOSE_LAST_REGISTERED = 1014,
    CLOSE_FIRST_OF_OTHERS = 3000,
    CLOSE_LAST_OF_OTHERS = 4999,
};

/* The frame that is being received. */
typedef struct {
    unsigned char header[LARGEST_HEADER];
    size_t header_size;
    bool is_in_payload;
    Opcode opcode;
    unsigned char mask[MASK_SIZE];
    uint64_t length;
    uint64_t taken;
} Arrival;

struct WebSocket {
    bool is_client;
    Arrival arrival;
    bool is_in_message; /* a continuation comes next */
    Buffer control;     /* the payload of a control frame, so far */
    Buffer ping;        /* the last one */
    bool owes_pong;
    uint32_t verdict; /* the code for our Close, once nothing more is read; or 0 */
};

WebSocket *websocket_new(bool is_client)
{
    WebSocket *websocket = allocate(sizeof *websocket);
    websocket->is_client = is_client;
    return websocket;
}

void websocket_free(WebSocket **websocket)
{
    if (*websocket) {
        buffer_done(&(*websocket)->control);
        buffer_done(&(*websocket)->ping);
        free(*websocket);
    }
}

/* `offset` is that of the bytes within their payload. The stride is for the compiler's vectors. */
static void add_masked(Buffer *output, const unsigned char *bytes, size_t size,
                       const unsigned char *mask, uint64_t offset)
{
    unsigned char pattern[MASKING_STRIDE];
    for (size_t i = 0; i < MASKING_STRIDE; i++) {
        pattern[i] = mask[(offset + i) % MASK_SIZE];
    }

    unsigned char *room = (unsigned char *)buffer_reserve(output, size);
    size_t done = 0;
    for (; size - done >= MASKING_STRIDE; done += MASKING_STRIDE) {
        unsigned char block[MASKING_STRIDE];
        for (size_t i = 0; i < MASKING_STRIDE; i++) {
            block[i] = bytes[done + i] ^ pattern[i];
        }
        memcpy(room + done, block, sizeof block);
    }
    for (; done < size; done++) {
        room[done] = bytes[done] ^ pattern[done % MASKING_STRIDE];
    }
    buffer_commit(output, size);
}

static void add_two_bytes(Buffer *output, uint32_t value)
{
    buffer_add_char(output, (char)(value >> CHAR_BIT));
    buffer_add_char(output, (char)value);
}

static void add_frame(const WebSocket *websocket, Opcode opcode, const void *bytes, size_t size,
                      Buffer *output)
{
    size_t masked = websocket->is_client ? MASKED_BIT : 0;
    buffer_add_char(output, (char)(FINAL_BIT | opcode));
    if (size <= LONGEST_SHORT) {
        buffer_add_char(output, (char)(masked | size));
    } else if (size <= UINT16_MAX) {
        buffer_add_char(output, (char)(masked | LENGTH_IN_TWO_BYTES));
        add_two_bytes(output, (uint32_t)size);
    } else {
        buffer_add_char(output, (char)(masked | LENGTH_IN_EIGHT_BYTES));
        buffer_add_u64(output, size);
    }

    if (!masked) {
        buffer_add(output, bytes, size);
        return;
    }
    unsigned char mask[MASK_SIZE];
    randombytes_buf(mask, sizeof mask);
    buffer_add(output, mask, sizeof mask);
    add_masked(output, bytes, size, mask, 0);
}

void websocket_encode(WebSocket *websocket, const char *bytes, size_t size, Buffer *output)
{
    if (websocket->owes_pong) {
        add_frame(websocket, OPCODE_PONG, websocket->ping.data, websocket->ping.size, output);
        websocket->owes_pong = false;
    }
    if (size > 0) {
        add_frame(websocket, OPCODE_BINARY, bytes, size, output);
    }
}

void websocket_encode_close(WebSocket *websocket, Buffer *output)
{
    AUTO_BUFFER Buffer code = {0};
    add_two_bytes(&code, websocket->verdict ?: CLOSE_GOING_AWAY);
    add_frame(websocket, OPCODE_CLOSE, code.data, code.size, output);
}

static bool is_control(Opcode opcode)
{
    return opcode >= OPCODE_CLOSE;
}

static bool is_expected(const WebSocket *websocket, bool is_final)
{
    const Arrival *arrival = &websocket->arrival;
    if (is_control(arrival->opcode)) {
        return arrival->opcode <= OPCODE_PONG && is_final && arrival->length <= LONGEST_SHORT;
    }
    return arrival->opcode <= OPCODE_BINARY &&
           (arrival->opcode == OPCODE_CONTINUATION) == websocket->is_in_message;
}

/* Returns whether the length has its shortest form, as it must. */
static bool read_length(Reader *reader, uint32_t announced, uint64_t *length)
{
    if (announced == LENGTH_IN_EIGHT_BYTES) {
        *length = reader_u64(reader);
        return *length > UINT16_MAX && *length <= INT64_MAX;
    }
    *length = announced == LENGTH_IN_TWO_BYTES ? reader_number(reader, 2) : announced;
    return *length >= announced;
}

/* It does nothing while the header is not whole. */
static void read_header(WebSocket *websocket)
{
    Arrival *arrival = &websocket->arrival;
    Reader reader = reader_over(arrival->header, arrival->header_size);
    uint32_t first = reader_number(&reader, 1);
    uint32_t second = reader_number(&reader, 1);
    bool is_masked = second & MASKED_BIT;
    bool is_shortest = read_length(&reader, second & LENGTH_BITS, &arrival->length);
    const unsigned char *mask = reader_bytes(&reader, is_masked ? MASK_SIZE : 0);
    if (reader.failed) {
        return;
    }

    memcpy(arrival->mask, mask, is_masked ? MASK_SIZE : 0);
    arrival->opcode = (Opcode)(first & OPCODE_BITS);
    arrival->is_in_payload = true;
    if (first & RESERVED_BITS || is_masked == websocket->is_client || !is_shortest ||
        !is_expected(websocket, first & FINAL_BIT)) {
        websocket->verdict = CLOSE_PROTOCOL_ERROR;
    } else if (arrival->opcode == OPCODE_TEXT) {
        websocket->verdict = CLOSE_WRONG_TYPE;
    } else if (!is_control(arrival->opcode)) {
        websocket->is_in_message = !(first & FINAL_BIT);
    }
}

static void take_payload(WebSocket *websocket, Reader *input, Buffer *content)
{
    Arrival *arrival = &websocket->arrival;
    Buffer *target = is_control(arrival->opcode) ? &websocket->control : content;
    size_t size = MIN(input->left, arrival->length - arrival->taken);
    const unsigned char *bytes = reader_bytes(input, size);
    if (websocket->is_client) {
        buffer_add(target, bytes, size);
    } else {
        add_masked(target, bytes, size, arrival->mask, arrival->taken);
    }
    arrival->taken += size;
}

/* The reason that may follow the code is not read. */
static uint32_t answer_to_close(const Buffer *payload)
{
    Reader reader = reader_over(payload->data, payload->size);
    uint32_t code = payload->size > 0 ? reader_number(&reader, 2) : CLOSE_NORMAL;
    bool is_registered = code >= CLOSE_NORMAL && code <= CLOSE_LAST_REGISTERED &&
                         (code < CLOSE_UNUSED || code > CLOSE_ABNORMAL);
    bool is_of_others = code >= CLOSE_FIRST_OF_OTHERS && code <= CLOSE_LAST_OF_OTHERS;
    return is_registered || is_of_others ? code : CLOSE_PROTOCOL_ERROR;
}

static void end_frame(WebSocket *websocket)
{
    if (websocket->arrival.opcode == OPCODE_CLOSE) {
        websocket->verdict = answer_to_close(&websocket->control);
    } else if (websocket->arrival.opcode == OPCODE_PING) {
        buffer_truncate(&websocket->ping, 0);
        buffer_add(&websocket->ping, websocket->control.data, websocket->control.size);
        websocket->owes_pong = true;
    }
    buffer_truncate(&websocket->control, 0);
    websocket->arrival = (Arrival){0};
}

int websocket_decode(WebSocket *websocket, const char *bytes, size_t size, Buffer *content)
{
    Arrival *arrival = &websocket->arrival;
    for (Reader input = reader_over(bytes, size); input.left > 0 && !websocket->verdict;) {
        if (arrival->is_in_payload) {
            take_payload(websocket, &input, content);
        } else {
            arrival->header[arrival->header_size++] = (unsigned char)reader_number(&input, 1);
            read_header(websocket);
        }
        if (!websocket->verdict && arrival->is_in_payload && arrival->taken == arrival->length) {
            end_frame(websocket);
        }
    }
    return websocket->verdict ? -1 : 0;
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
