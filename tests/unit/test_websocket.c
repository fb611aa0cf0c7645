/* The link's frames against RFC 6455, whose section 5.7 has the examples with "Hello". */
#include "support.h"

#include <string.h>

#include "link/websocket.h"

#define AUTO_WEBSOCKET CLEANUP(websocket_free)
#define SIZED(literal) literal, sizeof(literal) - 1

static void expect_bytes(const Buffer *buffer, const char *bytes, size_t size)
{
    assert_int_equal(buffer->size, size);
    assert_memory_equal(buffer->data, bytes, size);
}

TEST(a_masked_frame_is_read_and_a_ping_between_fragments_is_answered)
{
    AUTO_WEBSOCKET WebSocket *server = websocket_new(false);
    AUTO_BUFFER Buffer content = {0};
    AUTO_BUFFER Buffer output = {0};
    static const char frames[] = "\x02\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58"
                                 "\x89\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58"
                                 "\x8a\x80\0\0\0\0"
                                 "\x80\x81\0\0\0\0!";
    assert_int_equal(websocket_decode(server, SIZED(frames), &content), 0);
    expect_bytes(&content, SIZED("Hello!"));

    websocket_encode(server, SIZED("hi"), &output);
    expect_bytes(&output, SIZED("\x8a\x05Hello\x82\x02hi"));
}

TEST(every_length_has_its_shortest_form_and_survives_any_cut)
{
    static const size_t sizes[][2] = {{125, 6}, {126, 8}, {65535, 8}, {65536, 14}};
    static char bytes[65536];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (char)(i % 251);
    }
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        AUTO_WEBSOCKET WebSocket *client = websocket_new(true);
        AUTO_WEBSOCKET WebSocket *server = websocket_new(false);
        AUTO_BUFFER Buffer frame = {0};
        AUTO_BUFFER Buffer content = {0};
        websocket_encode(client, bytes, sizes[i][0], &frame);
        assert_int_equal(frame.size, sizes[i][0] + sizes[i][1]);

        for (size_t at = 0, step = 1; at < frame.size; at += step++) {
            size_t size = step < frame.size - at ? step : frame.size - at;
            assert_int_equal(websocket_decode(server, frame.data + at, size, &content), 0);
        }
        expect_bytes(&content, bytes, sizes[i][0]);
    }
}

TEST(a_close_is_echoed_and_a_breach_is_named)
{
    static const struct {
        const char *bytes;
        size_t size;
        unsigned code;
    } cases[] = {
        {SIZED("\x88\x05\x03\xe9why"), 1001},
        {SIZED("\x88\x02\x0f\xa0"), 4000},
        {SIZED("\x88\x00"), 1000},
        {SIZED("\x88\x01\x03"), 1002},                   /* half a code */
        {SIZED("\x88\x02\x03\xed"), 1002},               /* 1005 is never sent */
        {SIZED("\x81\x01x"), 1003},                      /* text */
        {SIZED("\x82\x81\0\0\0\0x"), 1002},              /* masked by a server */
        {SIZED("\xc2\x01x"), 1002},                      /* a reserved bit */
        {SIZED("\x83\x00"), 1002},                       /* a reserved opcode */
        {SIZED("\x8b\x00"), 1002},                       /* likewise */
        {SIZED("\x80\x01x"), 1002},                      /* it continues nothing */
        {SIZED("\x02\x00\x82\x01x"), 1002},              /* a message within another */
        {SIZED("\x09\x00"), 1002},                       /* a ping in fragments */
        {SIZED("\x89\x7e\x00\x7e"), 1002},               /* a long ping */
        {SIZED("\x82\x7e\x00\x7d"), 1002},               /* not the shortest form */
        {SIZED("\x82\x7f\0\0\0\0\0\0\xff\xff"), 1002},   /* likewise */
        {SIZED("\x82\x7f\x80\0\0\0\0\0\xff\xff"), 1002}, /* the highest bit */
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_WEBSOCKET WebSocket *client = websocket_new(true);
        AUTO_BUFFER Buffer content = {0};
        AUTO_BUFFER Buffer close = {0};
        assert_int_equal(websocket_decode(client, cases[i].bytes, cases[i].size, &content), -1);
        assert_int_equal(websocket_decode(client, SIZED("\x82\x01x"), &content), -1);
        assert_int_equal(content.size, 0);

        websocket_encode_close(client, &close);
        Reader reader = reader_over(close.data, close.size);
        assert_int_equal(reader_number(&reader, 2), 0x8882);
        uint32_t mask = reader_u32(&reader) >> 16;
        assert_int_equal(reader_number(&reader, 2) ^ mask, cases[i].code);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_masked_frame_is_read_and_a_ping_between_fragments_is_answered),
        cmocka_unit_test(every_length_has_its_shortest_form_and_survives_any_cut),
        cmocka_unit_test(a_close_is_echoed_and_a_breach_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
