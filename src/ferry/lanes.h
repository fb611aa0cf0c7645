/*
 * A lane joins a descriptor on one side of the ferry to one on the other. Each side may send
 * LANE_WINDOW bytes ahead of what the other has passed on, so the stream itself never has to wait
 * for one reader, and a lane holds a bounded amount whatever the other side does.
 *
 * Between distant sides (link/trunk.h) a window starts small, and widens while its reader keeps up.
 */
#pragma once

#include "ferry/line.h"
#include "ferry/turn.h"

enum {
    LANE_WINDOW = 256 * 1024,
    LANE_OVERDRAFT = 1024 * 1024, /* on top, for what a command's pipe holds when it ends */
    MOST_LANES = 4096,

    DISTANT_WINDOW = 64 * 1024,
    DISTANT_WIDENING = 64 * 1024 * 1024, /* of all windows together */
    DISTANT_LEAST_SHARE = 2048,          /* what a lane may add to a line that others have filled */

    /* Numbers are not used again. The outer half picks odd ones and the inner even; 0 is none. */
    FIRST_OUTER_LANE = 1,
    FIRST_INNER_LANE = 2,
};

typedef enum {
    LANE_INPUT, /* a pipe that a command reads */
    LANE_OUTPUT,
    LANE_SOCKET,
    LANE_TERMINAL,
    LANE_CONNECTION,
} LaneKind;

typedef struct Lane Lane;
typedef struct Lanes Lanes;

/* For a lane that does more than read and write. Any of these may be NULL. */
typedef struct {
    ssize_t (*take)(Lane *lane, char *bytes, size_t size);
    ssize_t (*give)(Lane *lane, const char *bytes, size_t size);
    void (*tend)(Lane *lane);    /* once `due` has come */
    void (*release)(Lane *lane); /* it has left its Lanes by then */
} Manner;

struct Lane {
    Lanes *lanes;
    uint32_t id;
    LaneKind kind;
    int fd;
    uint32_t command; /* the stream of the last command that was given it */
    uint64_t party;   /* in a trunk, whose share it counts against; or 0 */

    bool is_connecting; /* nothing is read or written meanwhile */
    bool is_reading;
    int64_t credit;
    uint64_t carried;          /* all that was read */
    Nanoseconds gathers_until; /* it is not read before then; or 0 */

    bool is_writing;
    bool is_held; /* its manner gives no more for now, however much room there is */
    Backlog pending;
    uint32_t window;
    uint64_t delivered;  /* all that was written */
    uint32_t uncredited; /* written, but the other side has not been told */
    bool has_end;        /* after what is pending */
    bool has_failed;
    bool was_reset; /* a write took that error, so reading will end as if all had come */

    size_t owed;         /* of what is pending: this much comes before the end of its command */
    Nanoseconds pardon;  /* when that stops mattering, unless some of it moves; 0 for never */
    size_t on_loan;      /* as in loans.h */
    unsigned loans_left; /* likewise */
    Nanoseconds pause;   /* likewise */

    const Manner *manner;
    void *details; /* the manner's own */
    Nanoseconds due;
};

/* Set the first three fields and zero the rest. */
struct Lanes {
    Line *line;
    uint32_t next_id;
    bool is_distant;

    size_t widened;
    Lane **items;
    size_t count;
};

void lanes_done(Lanes *lanes);

/* Takes the descriptor, which is non-blocking or -1. It both reads and writes until told not to. */
Lane *lanes_add(Lanes *lanes, uint32_t id, LaneKind kind, int fd);
uint32_t lanes_next_id(Lanes *lanes);

/* NULL if it has closed, which the other side may not know yet. */
Lane *lanes_find(const Lanes *lanes, uint32_t id);

/* Tells the other side that a lane has failed in both directions. It need not exist here. */
void lanes_refuse(Lanes *lanes, uint32_t id);
void lane_abort(Lane *lane);

/* Acts on SLIP_DATA, SLIP_CREDIT, SLIP_END or SLIP_REFUSAL. */
int lanes_hear(Lanes *lanes, const Slip *slip, Error *error);

/* Frees the lanes that have closed, tends those that are due, and waits for the rest. */
void lanes_watch(Lanes *lanes, Turn *turn);

/* Writes and reads once, without waiting for a turn. */
void lane_serve(Lane *lane);

/* Sends all that can be read now, with the overdraft. */
void lane_send_rest(Lane *lane);

/* From now on lanes_owe says whether any of what is now pending for a command still is. */
void lanes_mark_debts(Lanes *lanes, uint32_t command, bool is_forgivable);
bool lanes_owe(const Lanes *lanes, uint32_t command);
