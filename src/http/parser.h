/*
 * HTTP/1.1 messages out of a queue, by llhttp in strict mode. It also refuses what llhttp lets
 * pass and servers read differently: folded lines, bare CR or LF, and any transfer coding but one
 * "chunked".
 */
#pragma once

#include <llhttp.h>
#include <stdint.h>

#include "base/buffer.h"
#include "http/head.h"
#include "http/queue.h"

typedef enum { BODY_NONE, BODY_SIZED, BODY_CHUNKED, BODY_UNTIL_CLOSE } BodyKind;

/* Set the first two fields, and zero the rest. */
typedef struct {
    bool is_for_responses;
    bool skips_fields; /* as for the answer to CONNECT, whose lengths must be ignored */
    BodyKind body;     /* of the last head. After a response to HEAD, the caller sets BODY_NONE */
    uint64_t left;     /* of a sized body */

    llhttp_t llhttp;
    size_t scanned; /* how much of a head that is not whole has been looked at */
    Head *head;
    Queue *content;
    Buffer name;
    Buffer value;
    bool is_head_read;
    bool is_in_trailers;
    size_t trailers_size;
    char last_byte; /* of the trailers */
    bool is_complete;
} Parser;

void parser_done(Parser *parser);

typedef enum { PARSE_FAILED = -1, PARSE_WAITING, PARSE_DONE } ParseResult;

/* One that is too large fails with E2BIG, or with ENAMETOOLONG if its first line alone is. */
ParseResult parser_read_head(Parser *parser, Queue *input, Head *head, Error *error);

/* Moves what has come of the body to `content`. One that ends with the connection is never done. */
ParseResult parser_read_body(Parser *parser, Queue *input, Queue *content, Head *trailers,
                             Error *error);
