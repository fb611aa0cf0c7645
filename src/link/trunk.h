/*
 * A trunk carries any number of channels (channel/channel.h) between two machines, so that each
 * behaves like a Unix socket between two processes of one.
 *
 *   caller <- channel -> trunk <- pump <- WebSocket over TLS -> pump -> trunk <- channel -> callee
 *
 * A channel is carried as it comes, with flow control of its own, so a frame may have any size: its
 * reader sets the limit. Its descriptors get stand-ins on the far side: a pipe for a pipe, which
 * any account may open by name; /dev/null for /dev/null; and one end of a Unix stream pair for a
 * stream socket, which carries bytes and no descriptors. The trunk makes the original non-blocking,
 * so the sender closes its copy. Each direction ends by itself. A reset reaches a TCP socket as a
 * reset, and a stand-in as the end of both directions, with the mark of base/resets.h; its holder
 * can send one by that mark too. Any other descriptor, such as a file, a terminal or a listener,
 * ends the channel, and its sender gets a MESSAGE_FAILED that says so.
 *
 * What was written to a pipe before a frame was sent on the channel that brought it can be read
 * before that frame arrives. A signal does not wait for that. If the pipe is full and nobody reads
 * it for a second, only a MESSAGE_EXITED of a command that was not killed goes on waiting.
 *
 * A trunk outlasts its connections. It numbers its bytes and keeps them until they are confirmed,
 * so after trunk_attach all goes on where it was, with nothing lost and nothing repeated. Each side
 * takes the other as hostile, and holds a bounded amount for it: 64 KiB for each channel and
 * stand-in, 64 MiB more for the busy ones together, and up to 20 MiB that is not confirmed.
 * The side that does not dial lets only a few frames with descriptors wait in each channel.
 */
#pragma once

#include "channel/channel.h"
#include "ferry/turn.h"

/* For the readers of its channels. */
enum { TRUNK_LARGEST_FRAME = FRAME_LARGEST_TO_GUEST };

typedef struct Trunk Trunk;

typedef struct {
    bool is_dialler; /* exactly one of the two sides is */

    /*
     * Takes over a blocking socket, for a channel that the far side opened. NULL forbids those. It
     * is called within turn_take, and must neither wait for the channel nor free the trunk.
     */
    void (*on_channel)(void *context, int socket);
    void *context;

    /*
     * Each side shows life as often as the more eager one wants; 0 for every 5 seconds, which is
     * also the longest. Four missed beats, and at least a second, end the connection.
     */
    Nanoseconds beat;

    /*
     * Channels and stand-ins, which take a descriptor each: 4,096 at most, and that for 0. More are
     * closed at once.
     */
    size_t most_lanes;

    /* How many descriptors the far side may send on one channel, which then ends; 0 for any. */
    size_t most_enclosed;
} TrunkSettings;

/* If SIGPIPE would end the process, it gets a handler that does nothing. */
Trunk *trunk_new(const TrunkSettings *settings);

/* Closes every channel and stand-in, so that their other ends see the end. It takes NULL too. */
void trunk_free(Trunk *trunk);

/*
 * Takes over a pump's socket, in place of any earlier one. If the far side turns out to be another
 * trunk than before, every channel is closed, and both begin anew: see trunk_generation.
 */
void trunk_attach(Trunk *trunk, int socket);

/* Takes over one end of a Unix stream socket, as a new channel. Its frames wait for a connection.
 */
void trunk_open(Trunk *trunk, int socket);

/* One of those who share a trunk. It is never 0. */
typedef uint64_t Party;

/*
 * As trunk_open, but it returns false, and leaves the socket, once the party holds this many times
 * as many channels and stand-ins as are still free. So one alone gets three quarters.
 */
enum { TRUNK_SHARE_FACTOR = 3 };
bool trunk_open_for(Trunk *trunk, int socket, Party party);

/* Call it before each turn_take. It fails once the far side has broken the rules. */
int trunk_watch(Trunk *trunk, Turn *turn, Error *error);

/* Whether it has a connection on which the far side has answered. */
bool trunk_is_attached(const Trunk *trunk);

/* The steady time when the far side was last heard; 0 if never. */
Nanoseconds trunk_last_heard(const Trunk *trunk);

/* It rises whenever the two sides begin, and not when they only resume. 0 before the first time. */
uint64_t trunk_generation(const Trunk *trunk);
