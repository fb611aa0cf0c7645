/* A tender's own side: see tender.h. */
#pragma once

#include "leases/tender.h"

typedef struct {
    Errand errand; /* with a terminal, `input` and `output` are its master, and `errors` is -1 */
    bool is_terminal;
    pid_t pid;
    int cue; /* a socket on which `pid` is still to come, if the command does start; or -1 */
    Nanoseconds time_limit; /* or 0 */
    const json_t *notes;
    int directory; /* in which `listener` has the process's number for a name */
    int listener;
    int first_peer; /* which listens from the start; or -1 */
    bool ends_at_exit;
    Inlet inlet;
} Charge;

/* For a new process. It closes every other descriptor, and returns when its work is over. */
void tending_run(const Charge *charge);
