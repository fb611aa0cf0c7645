/*
 * The dialler's handshake, with the input as the far side's answer. It means the same in whatever
 * pieces it comes. A '$' in it stands for the right Sec-WebSocket-Accept.
 */
#define MUTANTS_OF_EACH_SEED 200
#include "fuzz.h"

#include <sys/param.h>

#include "http/parser.h"
#include "link/dialler/handshake.h"
#include "link/websocket.h"

/* In the place of the connection. */
static struct {
    Reader script;
    size_t piece;
    Queue answer;
    char *accept;
} far;

ssize_t far_send(void *connection, const char *bytes, size_t size)
{
    (void)connection;
    CLEANUP(parser_done) Parser parser = {0};
    AUTO_QUEUE Queue sent = {0};
    AUTO_HEAD Head request = {0};
    Error error;
    queue_add(&sent, bytes, size);
    require(parser_read_head(&parser, &sent, &request, &error) == PARSE_DONE);
    far.accept = websocket_accept_for(head_find(&request, "Sec-WebSocket-Key"));

    const char *script = (const char *)far.script.next;
    const char *mark = memchr(script, '$', far.script.left);
    size_t before = mark ? (size_t)(mark - script) : far.script.left;
    queue_add(&far.answer, script, before);
    if (mark) {
        queue_add_text(&far.answer, far.accept);
        queue_add(&far.answer, mark + 1, far.script.left - before - 1);
    }
    return (ssize_t)size;
}

ssize_t far_receive(void *connection, char *bytes, size_t room)
{
    (void)connection;
    size_t size = MIN(MIN(room, far.piece), queue_size(&far.answer));
    memcpy(bytes, queue_front(&far.answer), size);
    queue_drop(&far.answer, size);
    return size > 0 ? (ssize_t)size : -1;
}

/* Returns whether the link was made, and leaves what follows the answer in `rest`. */
static bool shake(Reader script, size_t piece, bool was_accepted, Queue *rest)
{
    far.script = script;
    far.piece = piece;
    Handshake handshake = {
        .order = &(DialOrder){.credential = "key"},
        .endpoint = &(Endpoint){.authority = "far.test", .target = "/link"},
        .was_accepted = was_accepted,
    };
    Error error = {0};
    Attempt attempt = handshake_make(&handshake, &(FarConnection){.socket = -1}, &error);
    require(handshake.delay >= 0 && handshake.delay <= 10 * MINUTE);
    require(attempt != ATTEMPT_MADE || (memchr(script.next, '$', script.left) &&
                                        memmem(script.next, script.left, "101", strlen("101"))));

    /* Only Cordon's own refusal may end a link that has worked. */
    require(attempt != ATTEMPT_REFUSED || !was_accepted ||
            text_after(error.message + strlen("far.test answered 000"), ": "));

    queue_move(rest, &handshake.surplus, SIZE_MAX);
    queue_move(rest, &far.answer, SIZE_MAX);
    queue_done(&handshake.surplus);
    queue_done(&far.answer);
    free(take_text(&far.accept));
    return attempt == ATTEMPT_MADE;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    AUTO_QUEUE Queue whole = {0};
    AUTO_QUEUE Queue pieced = {0};
    bool is_made = shake(reader_over(bytes, size), SIZE_MAX, false, &whole);
    require(shake(reader_over(bytes, size), 1 + size / 8, true, &pieced) == is_made);
    require(!is_made ||
            (queue_size(&whole) == queue_size(&pieced) &&
             memcmp(queue_front(&whole), queue_front(&pieced), queue_size(&whole)) == 0));
    return 0;
}
