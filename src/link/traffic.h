/* What a trunk carries in one session: its channels and their stand-ins, each as a lane. */
#pragma once

#include "ferry/lanes.h"
#include "link/trunk.h"

/* It must stay where it is. */
typedef struct {
    Lanes lanes; /* first, so that a lane leads here */
    Line fresh;  /* its output has the records that are not numbered yet */
    TrunkSettings settings;
    size_t enclosed_count; /* of descriptors that wait for their frames */
} Traffic;

void traffic_init(Traffic *traffic, const TrunkSettings *settings);
void traffic_done(Traffic *traffic);

/* Takes over the socket. */
void traffic_open(Traffic *traffic, int socket, Party party);

bool traffic_admits(const Traffic *traffic, Party party);

/* Acts on a numbered record. It fails if that breaks the rules. */
int traffic_hear(Traffic *traffic, const Slip *slip, Error *error);

/* Writes to each channel that has been waiting for its pipes. */
void traffic_resume(Traffic *traffic);
