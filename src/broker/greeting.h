/*
 * The start of a connection: which protocol the client speaks, whether it names the host that it
 * connected to, and both handshakes where TLS is intercepted. If the client offers HTTP/2, the
 * upstream's comes first, since its choice is the answer. Otherwise they run side by side. No
 * request is read until both are done.
 */
#pragma once

#include "broker/relay.h"
#include "http/hello.h"

typedef enum { GREETING_SNIFFING, GREETING_UPSTREAM, GREETING_CLIENT } GreetingStep;

/* Set `passage`, and zero the rest. */
typedef struct {
    Passage *passage;
    GreetingStep step;
    size_t
        passed; /* bytes of the client's that the upstream has, though they are still in `input` */
    Hello hello;
} Greeting;

/* Sets *kind once a relay should take over. */
RelayState greeting_advance(Greeting *greeting, const RelayKind **kind);
