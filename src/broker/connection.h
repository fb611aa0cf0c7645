/* One connection from start to end. */
#pragma once

#include "broker/approach.h"
#include "broker/greeting.h"

typedef enum {
    STAGE_APPROACH,
    STAGE_GREETING,
    STAGE_RELAY,
    STAGE_NAMES,
    STAGE_CLOSING,
    STAGE_CUTTING
} Stage;

/* What the timer is running for. Each but the last ends the connection. */
typedef enum { WAIT_NONE, WAIT_HEAD, WAIT_FIRST_WORD, WAIT_PROXY, WAIT_CLOSE, WAIT_KERNEL } Wait;

struct Connection {
    TAILQ_ENTRY(Connection) siblings;
    Passage passage;
    Stage stage;
    bool is_port; /* forwarded or published, so that no rule applies */
    Approach approach;
    Greeting greeting;
    const RelayKind *kind;
    void *relay;
    RelayState state;      /* when it was last advanced */
    struct event *sending; /* set off to send what that has queued */
    Wait wait;
    uint64_t progress; /* bytes sent when the wait began */
    struct event *timer;
    uint64_t traffic; /* a number that changes whenever bytes move */
    Nanoseconds moved;
};

/* Takes over the socket, and joins the broker's list. The caller then starts the approach. */
Connection *connection_new(Broker *broker, int socket, const Route *route);

/* Does all that can be done in this turn of the loop. The connection may be gone afterwards. */
void connection_pump(void *owner);

/* Records why, and resets it. */
void connection_cut(Connection *connection, const char *reason);

void connection_free(Connection *connection, bool is_abrupt);

Nanoseconds connection_time_idle(const Connection *connection);

/* The stream that does not lead into the sandbox. */
const Stream *passage_outer_side(const Passage *passage);
