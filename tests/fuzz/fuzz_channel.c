#include "fuzz.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "base/file.h"
#include "channel/messages.h"

/* Takes every whole frame, each of which must be the bytes that `sent` has next. */
static ChannelEvent drain(Channel *channel, Reader *sent)
{
    for (;;) {
        AUTO_FRAME Frame frame = {0};
        Error error;
        ChannelEvent event = channel_receive(channel, &frame, &error);
        if (event != CHANNEL_FRAME) {
            return event;
        }

        size_t size = reader_u32(sent);
        require(frame.payload.size == size && size <= FRAME_LARGEST_FROM_GUEST);
        require(frame.type == reader_u32(sent));
        require(frame.stream == reader_u32(sent));
        require(frame.value == reader_u32(sent));
        const unsigned char *payload = reader_bytes(sent, size);
        require(payload && memcmp(buffer_text(&frame.payload), payload, size) == 0);
        message_to_error(&frame, &error);
    }
}

/* The first byte says in what pieces the rest arrives. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    AUTO_CLOSE int sender = ends[0];
    Channel channel = {.socket = ends[1], .largest_payload = FRAME_LARGEST_FROM_GUEST};

    Reader unsent = reader_over(bytes, size);
    size_t piece = 1 + reader_number(&unsent, 1);
    Reader sent = unsent;
    while (unsent.left > 0) {
        size_t count = MIN(piece, unsent.left);
        require(write_all(sender, reader_bytes(&unsent, count), count) == 0);
        if (drain(&channel, &sent) != CHANNEL_WAITING) {
            break;
        }
    }
    channel_done(&channel);
    return 0;
}
