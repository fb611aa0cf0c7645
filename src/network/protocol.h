/*
 * What supervisor, keeper and broker say to each other, in the frames of channel.h. The keeper is
 * the broker's parent, and does for it what needs the state directory or another program.
 *
 *   supervisor --- keeper --- broker --- guest (only for published ports)
 */
#pragma once

#include <sys/un.h>

#include "base/clock.h"
#include "channel/channel.h"

#define BROKER_PROGRAM "cordon-broker"
#define SERVICE_PROGRAM "cordon-broker-service"

enum { LINK_VERSION = 4, LINK_LARGEST = 16 * 1024 * 1024 };

/* `value` is LINK_VERSION in each that has a payload. */
typedef enum {
    /* Supervisor to keeper, in this order. Then it shuts its side down, to say that the task ended.
     */
    LINK_BRIEFING = 100, /* payload: Briefing */
    LINK_LISTENERS,      /* descriptors: Listeners, then the guest's port service if there is one */
    LINK_PUBLISHED,      /* one listener of the host, for each published port in turn */
    LINK_HOLDINGS,       /* payload: Holdings. The broker has been forked before this is read */
    LINK_HERALD,         /* payload: approvals/herald.h's JSON or none, then its variables */
    LINK_END_SETUP,      /* passed on to the broker, and answered in kind */
    LINK_TALLY,          /* at any time after that; answered in kind, with JSON as below */
    LINK_AMEND, /* likewise; payload: a Rulebook. Passed on, and answered once it is in force */

    /* Keeper to supervisor, last. */
    LINK_REPORT, /* payload: JSON, a tally as in tally.h, with "problem" if it failed */

    /* Keeper to broker. `stream` is a secret's position: the policy's come first. */
    LINK_VALUE,       /* payload: when it was obtained (wall time, 64 bits), then the value */
    LINK_NOT_RENEWED, /* payload: why */
    LINK_REVOKED,
    LINK_NAME, /* payload: the vault's entry that headers find at this position from now on, or none
                */
    LINK_READY,  /* every secret has been told of */
    LINK_FINISH, /* deliver what the sandbox has sent, and exit */

    /* The same, where `stream` says whether it is in quarantine. Answered in kind. */
    LINK_QUARANTINE,

    /* The same, where `stream` is the number that came with LINK_ASK. */
    LINK_APPROVED,
    LINK_REFUSED, /* payload: why */

    /* Broker to keeper. */
    LINK_ASK,     /* payload: a Record, whose NOTE_REQUEST holds the particulars */
    LINK_RECORDS, /* payload: Records */
    LINK_RENEW,   /* answered by LINK_VALUE or LINK_NOT_RENEWED */
    LINK_FAILED,  /* payload: why. It then exits */

    /* Keeper to broker, on a worker's behalf; payload: each secret's uses so far, in 64 bits. */
    LINK_USES,

    /*
     * The rest is for the broker service: see keeper/envoy.h. There a LINK_VALUE has a voucher
     * until it passes the attendant, who answers LINK_READY and LINK_FINISH in kind.
     */
    LINK_DEPUTY,    /* to the keeper, for LINK_LISTENERS. descriptor: the envoy's line to the
                       deputy; `stream`: whether the sandbox runs already */
    LINK_PASS,      /* deputy to attendant; payload: a token's life (64 bits), then its digest.
                       Answered in kind, with the same `stream` */
    LINK_CUT,       /* likewise: no token counts any more */
    LINK_TRUST,     /* envoy to attendant, first; payload: the files of `network.ca` */
    LINK_AUTHORITY, /* attendant to broker, after LINK_LISTENERS; payload: as AUTHORITY_FILE */
    LINK_TRACE,     /* attendant to envoy; payload: that of a value which the broker gets */
    LINK_MISSING,   /* likewise; `stream`: a secret's position; payload: why it has no value */
    LINK_PERMIT,    /* broker to keeper, and answered in kind: see broker/permit.h */
    LINK_SUSPEND,   /* deputy to attendant: see inlet_suspend */
} LinkMessage;

/* The `stream` of LINK_BRIEFING says what the program is to be. */
enum { BRIEFED_AS_BOTH, BRIEFED_WITH_ENVOY, BRIEFED_WITHOUT_KEEPER };

#define PERMIT_TIME SECOND

/* Sends a message without descriptors. `payload` may be NULL. */
int link_send(int socket, LinkMessage type, size_t stream, const Buffer *payload, Error *error);

/* Waits for a frame of one type. Any other is an error. */
int link_expect(Channel *channel, LinkMessage type, Frame *frame, Error *error);

/*
 * A socket in the sandbox's directory. Whoever connects has the keeper look whether the sandbox is
 * in quarantine and whether the vault has changed, and is hung up on once the broker has obeyed.
 */
#define BELL_NAME "bell"
struct sockaddr_un bell_address(int directory);

/* Returns the connection; or -1 if there is no broker yet, and one that starts looks for itself. */
int bell_ring(int directory);
