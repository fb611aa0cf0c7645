/* The part of a file that a request's Range asks for. */
#pragma once

#include "web/call.h"

typedef struct {
    int64_t start;
    int64_t length;
    bool is_partial;
} ByteRange;

/*
 * HTTP lets a server ignore Range. This does for several, and for If-Range, which never fits. One
 * that lies beyond the file is a 416.
 */
int range_choose(Call *call, int64_t size, ByteRange *chosen, Error *error);
