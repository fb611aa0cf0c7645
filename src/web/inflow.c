#include "web/inflow.h"

#include <strings.h>
#include <sys/param.h>

#include "web/credentials.h"

enum { INFLATED_PIECE = 256 * 1024, GZIP_WINDOW = MAX_WBITS + 16 };

int inflow_open(Inflow *inflow, Call *call, Error *error)
{
    const char *encoding = call_header(call, "Content-Encoding");
    inflow->call = call;
    if (!encoding || strcasecmp(encoding, "identity") == 0) {
        return 0;
    }
    bool is_gzip = strcasecmp(encoding, "gzip") == 0 || strcasecmp(encoding, "x-gzip") == 0;
    if (!is_gzip || head_count(&call->request, "Content-Encoding") > 1) {
        head_set(&call->reply, "Accept-Encoding", "gzip");
        return reject(error, STATUS_WRONG_TYPE, "Content-Encoding can only be gzip");
    }
    inflow->is_packed = inflateInit2(&inflow->stream, GZIP_WINDOW) == Z_OK;
    return inflow->is_packed ? 0 : fail(error, "cannot set up gzip");
}

void inflow_done(Inflow *inflow)
{
    if (inflow->is_packed) {
        inflateEnd(&inflow->stream);
    }
    queue_done(&inflow->packed);
}

/* A member's trailer is only taken once all of its output is out, so none is left at its end. */
static int inflate_some(Inflow *inflow, Queue *content, Error *error)
{
    z_stream *stream = &inflow->stream;
    Queue *packed = &inflow->packed;
    if (queue_size(packed) == 0) {
        int more = call_read_some(inflow->call, packed, error);
        if (more == 0 && !inflow->is_between_members) {
            return reject(error, STATUS_BAD_REQUEST, "the body's gzip ends early");
        }
        if (more <= 0) {
            return more;
        }
        inflow->received += (int64_t)queue_size(packed);
    }

    stream->next_in = (Bytef *)queue_front(packed);
    stream->avail_in = (uInt)queue_size(packed);
    stream->next_out = (Bytef *)queue_reserve(content, INFLATED_PIECE);
    stream->avail_out = INFLATED_PIECE;
    int result = inflate(stream, Z_NO_FLUSH);
    queue_commit(content, INFLATED_PIECE - stream->avail_out);
    queue_drop(packed, queue_size(packed) - stream->avail_in);
    if (result != Z_OK && result != Z_STREAM_END) {
        return reject(error, STATUS_BAD_REQUEST, "the body is not valid gzip");
    }
    inflow->is_between_members = result == Z_STREAM_END;
    if (inflow->is_between_members) {
        inflateReset(stream);
    }
    return 1;
}

int inflow_read(Inflow *inflow, Queue *content, Error *error)
{
    if (credentials_confirm(inflow->call, error) < 0) {
        return -1;
    }
    size_t before = queue_size(content);
    int more = inflow->is_packed ? inflate_some(inflow, content, error)
                                 : call_read_some(inflow->call, content, error);
    inflow->given += (int64_t)(queue_size(content) - before);
    inflow->total = MAX(inflow->received, inflow->given);
    return more;
}
