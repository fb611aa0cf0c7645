/* What a warden or a deputy knows while its sandbox runs. */
#pragma once

#include "named/orders.h"
#include "sandbox/lifecycle.h"

/* A command that waits for a person. */
typedef struct {
    Lobby *lobby;
    Frame frame;
    Decision decision; /* VERDICT_ASK until it is settled */
    Error reason;
} HeldCommand;

/* One connection. */
typedef struct {
    Channel channel; /* its socket is -1 once it is to be dropped */
    uint32_t stream; /* under which the guest knows its command; 0 until it is admitted */
    char *identity;
    char *user; /* its labels, each of which may be NULL */
    char *agent;
    char *task;
    char *program;     /* NULL unless its command is running */
    HeldCommand *held; /* or NULL */
    bool has_begun;
    int exec_error;
    Nanoseconds time_limit;
    Nanoseconds deadline; /* steady time; or 0 */
    unsigned refusals;    /* of its programs */
    bool has_timed_out;
    bool has_survivors; /* may have: the guest has not said otherwise */
    bool awaits_stop;
    bool is_deputy; /* on a worker: it gave ORDER_TIE */

    /* In a deputy. */
    Channel far;      /* to the worker's warden, once its command is allowed; or -1 */
    uint32_t order;   /* that it waits for the answer to, until `deadline`; or 0 */
    uint64_t turn;    /* which of the orders to the worker will bring that answer */
    bool was_paused;  /* before that order */
    short events;     /* that the last wait found on `channel` */
    short far_events; /* and on `far` */
} Client;

/* A question about a program, which the server has yet to answer. */
typedef struct {
    Frame question;
    bool is_sent;
} Referral;

typedef struct Post Post;

/* Starts an allowed MESSAGE_EXEC, whose `command` it is. It fails if the sandbox cannot go on. */
typedef int Dispatch(Post *post, Client *client, Frame *frame, const Command *command,
                     Error *error);

struct Post {
    Sandbox *sandbox;
    Gateway *gateway;
    Dispatch *dispatch;
    Limits limits; /* with the defaults of a named sandbox filled in, but for `time` */
    List environment;
    Client *clients;
    size_t client_count;
    Client *departed; /* those whose survivors still start programs under their labels */
    size_t departed_count;
    uint32_t last_stream;
    Referral *referrals;
    size_t referral_count;

    pid_t freezer; /* 0 unless the processes are held */
    bool is_paused;
    uint32_t holder; /* the stream of the client that gave ORDER_HOLD; or 0 */
    bool stands_by;  /* see ORDER_STAND_BY */
    bool is_stopping;
    bool is_abrupt; /* and kills its processes at once */

    /* Steady times. */
    Nanoseconds last_used;
    Nanoseconds last_order; /* or its start; a command is likely to follow either */
    Nanoseconds next_look;  /* at whether the watchdog is needed; 0 if nothing has run since */
};

enum { MOST_CLIENTS = 512 };

void post_take_client(Post *post, int listener);

/* A client that has gone, or does not read, is dropped. */
void client_send(Client *client, uint32_t type, uint32_t value, const char *text);
void client_send_frame(Client *client, Frame *frame);
void client_refuse(Client *client, const Error *reason);
void client_drop_held(Client *client);
void client_done(Client *client);

int post_pass_to_guest(const Post *post, const Client *client, Frame *frame, Error *error);

/* Its labels, or else the sandbox's. */
Caller post_caller_of(const Post *post, const Client *client);

/* NULL if there is none. */
Client *post_find_client(const Post *post, uint32_t stream);

/* The same, or one that has departed. */
const Client *post_find_starter(const Post *post, uint32_t stream);

/* Takes over a client whose connection is closed. */
void post_see_off(Post *post, Client *client);

/* No process of that stream's command is left. */
void post_forget_departed(Post *post, uint32_t stream);

/* Whether any command runs or is about to. */
bool post_has_commands(const Post *post);

/* Whether the guest is not alone. */
bool post_has_processes(const Post *post);

/* Without the guest. In a vehicle, both go by what its kernel says. */
uint64_t post_count_tasks(const Post *post);
