/*
 * The namespace tier's side of capture.h. The first process only makes the sockets. The
 * supervisor, which owns the sandbox's user namespace, does the rest while the mounts are made.
 */
#pragma once

#include "channel/channel.h"
#include "isolation/capture.h"

/* For a network that has no supervisor outside it. Returns -1 and sets errno on failure. */
int wiring_raise_loopback(void);

/* From inside. */
int wiring_send_sockets(int channel, Error *error);

/*
 * From inside, and from outside; first, and whether or not the network is captured. The tap is a
 * raw socket, which takes no port away from the sandbox's servers; or -1.
 */
int wiring_send_loopback(int channel, Error *error);
int wiring_open_loopback(Channel *channel, int *tap, Error *error);

/* From outside. Closing *remains waits for the kernel, so it is best left to litter.h. */
int wiring_connect(Channel *channel, const Capture *capture, Listeners *listeners, int *remains,
                   Error *error);
