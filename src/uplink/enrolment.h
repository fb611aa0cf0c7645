/* A hookup's line to its envoy (keeper/envoy.h), while the server uses the broker service. */
#pragma once

#include "base/units.h"
#include "network/gateway.h"

typedef struct {
    Channel line; /* poll its socket */

    /* The service's terms, from its latest acceptance. */
    char *url;
    char *pin; /* or NULL */
    char *authority;

    char *token; /* the last that was offered; or NULL */
    uint32_t number;
    Nanoseconds offered; /* steady time */
    bool is_admitted;
} Enrolment;

#define ENROLMENT_NONE ((Enrolment){.line = {.socket = -1, .largest_payload = 64 * KIB}})

/* Starts the keeper. The gateway was prepared with vouchers. */
int enrolment_begin(Enrolment *enrolment, Gateway *gateway, bool is_resumed, Error *error);

typedef enum {
    ENROLMENT_FAILED = -1, /* for good, with the envoy's number: see keeper/envoy.h */
    ENROLMENT_NOTHING,
    ENROLMENT_ACCEPTED, /* by a service that knows none of the tokens so far */
    ENROLMENT_ADMITTED, /* `token` counts now, and may go to the worker */
} EnrolmentEvent;

/* Never waits. */
EnrolmentEvent enrolment_hear(Enrolment *enrolment, Error *error);

/* Waits for that event. Any other is a failure. */
int enrolment_await(Enrolment *enrolment, EnrolmentEvent wanted, Error *error);

/* Only its digest leaves this process. */
void enrolment_offer(Enrolment *enrolment, const char *token, Nanoseconds life);

/* Has the service call inlet_suspend. */
void enrolment_suspend(Enrolment *enrolment);

/* Voids every token. Nothing more is heard. */
void enrolment_cut(Enrolment *enrolment);

void enrolment_done(Enrolment *enrolment);
