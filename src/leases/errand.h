/* What is done over a contact that is admitted (named/exec.h), by the server and by a worker. */
#pragma once

#include "named/contact.h"

/* A command that ends with whoever started it. These ends of its pipes do not block. */
typedef struct {
    Channel contact;
    int input;
    int output;
    int errors;
} Errand;

#define ERRAND_NONE ((Errand){CONTACT_NONE, -1, -1, -1})
void errand_done(Errand *errand);

/* The command's own ends of its streams. */
typedef struct {
    int input;
    int output;
    int errors;
    bool is_terminal;
} CommandStreams;

#define COMMAND_STREAMS_NONE ((CommandStreams){-1, -1, -1, false})
void command_streams_done(CommandStreams *streams);
#define AUTO_COMMAND_STREAMS CLEANUP(command_streams_done)

/* The steps of errand_start, for a caller that takes others. Without input it reads /dev/null. */
int inside_open_pipes(Errand *errand, bool has_input, CommandStreams *far_ends, Error *error);

/*
 * Returns the number that the sandbox knows the command's process by. While a person is asked about
 * it, it gives up if the peer of the socket `watched`, which may be -1, leaves.
 */
pid_t inside_execute(Channel *contact, const Command *command, const CommandStreams *streams,
                     int watched, Error *error);

/* The two halves of inside_execute, for a caller that has work to do in between. */
int inside_submit(const Channel *contact, const Command *command, const CommandStreams *streams,
                  Error *error);
pid_t inside_await_start(Channel *contact, int watched, Error *error);

/* Has it decided and logged, and starts nothing. Returns the caller's number: deputy/roll.h. */
int inside_decide(Channel *contact, const Command *command, int watched, Error *error);

/* `deadline` is a steady time, or 0. The second returns a shell's status. */
int inside_await_frame(Channel *contact, int watched, Nanoseconds deadline, Frame *frame,
                       Error *error);
int inside_await_status(Channel *contact, Nanoseconds deadline, Error *error);

/* Asks the guest for descriptors. */
int inside_ask(Channel *contact, MessageType question, uint32_t value, MessageType wanted,
               Frame *answer, Error *error);

/* As lease_connect_port, for a sandbox on this machine. */
int inside_connect_port(Channel *contact, uint16_t port, Error *error);
