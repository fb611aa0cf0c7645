/* A trunk with one call under way, and the input as all that the far side says. */
#include "fuzz.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "link/trunk.h"

enum { MOST_LANES_HERE = 8, TURNS = 4, MOST_DESCRIPTORS = 48, MOST_BESIDES = 4 * FRAME_MOST_FDS };

static size_t count_descriptors(void)
{
    size_t count = 0;
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
        count += fcntl(fd, F_GETFD) >= 0;
    }
    return count;
}

/* It keeps the last one open, and never reads it. */
static void on_channel(void *context, int socket)
{
    close_fd(context);
    *(int *)context = socket;
}

/* The channel is lane 1, and its pipe lane 3. */
static int make_call(Trunk *trunk, int *output)
{
    int channel[2];
    int ends[2];
    Error error;
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, channel) == 0 && pipe(ends) == 0);
    AUTO_FRAME Frame frame = {.fds = {ends[1]}, .fd_count = 1};
    require(channel_send(channel[0], &frame, &error) == 0);
    trunk_open(trunk, channel[1]);
    *output = ends[0];
    return channel[0];
}

/* Returns false once the trunk has had enough. */
static bool take_turns(Trunk *trunk)
{
    CLEANUP(turn_done) Turn turn = {0};
    for (int i = 0; i < TURNS; i++) {
        Error error;
        if (trunk_watch(trunk, &turn, &error) < 0) {
            require(!trunk_is_attached(trunk));
            return false;
        }
        turn_end_by(&turn, clock_steady());
        require(turn_take(&turn, &error) == 0);
    }
    return true;
}

static void run(const uint8_t *bytes, size_t size, bool is_dialler)
{
    AUTO_CLOSE int accepted = -1;
    AUTO_CLOSE int output = -1;
    Trunk *trunk = trunk_new(&(TrunkSettings){is_dialler, on_channel, .context = &accepted,
                                              .most_lanes = MOST_LANES_HERE});
    int caller = make_call(trunk, &output);
    size_t before = count_descriptors();

    /* The second connection meets the session that the first has left. */
    for (bool goes_on = true, is_first = true; goes_on; is_first = false) {
        int ends[2];
        require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
        AUTO_CLOSE int far = ends[0];
        trunk_attach(trunk, ends[1]);
        require(size == 0 || write(far, bytes, size) > 0);
        goes_on = take_turns(trunk) && is_first;
        require(count_descriptors() <= before + MOST_LANES_HERE + MOST_BESIDES);
    }
    trunk_free(trunk);
    close(caller);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    size_t before = count_descriptors();
    run(bytes, size, false);
    run(bytes, size, true);
    require(count_descriptors() == before);
    return 0;
}
