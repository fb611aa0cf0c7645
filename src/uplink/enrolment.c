#include "uplink/enrolment.h"

#include <string.h>

#include "base/process.h"
#include "base/text.h"
#include "network/protocol.h"

/* The service runs the commands that mint secrets side by side. */
#define ANSWER_PATIENCE (MINTING_PATIENCE + 10 * SECOND)

int enrolment_begin(Enrolment *enrolment, Gateway *gateway, bool is_resumed, Error *error)
{
    enrolment->line.socket = gateway_enrol(gateway, is_resumed, error);
    return enrolment->line.socket < 0 ? -1 : 0;
}

static void forget_token(Enrolment *enrolment)
{
    free(take_text(&enrolment->token));
    enrolment->is_admitted = false;
    enrolment->number++;
}

static EnrolmentEvent take_terms(Enrolment *enrolment, const Buffer *payload, Error *error)
{
    AUTO_JSON json_t *terms = json_loadb(buffer_text(payload), payload->size, 0, NULL);
    const char *url = NULL;
    const char *pin = NULL;
    const char *authority = NULL;
    if (json_unpack(terms, "{sss?sss}", "url", &url, "pin", &pin, "authority", &authority) < 0) {
        return fail(error, "the broker service's answer is malformed");
    }
    text_replace(&enrolment->url, url);
    text_replace(&enrolment->authority, authority);
    free(enrolment->pin);
    enrolment->pin = text_copy_optional(pin);
    forget_token(enrolment);
    return ENROLMENT_ACCEPTED;
}

static EnrolmentEvent take_frame(Enrolment *enrolment, const Frame *frame, Error *error)
{
    if (frame->type == LINK_READY) {
        return take_terms(enrolment, &frame->payload, error);
    }
    if (frame->type == LINK_PASS) {
        bool is_latest = enrolment->token && frame->stream == enrolment->number;
        enrolment->is_admitted |= is_latest;
        return is_latest ? ENROLMENT_ADMITTED : ENROLMENT_NOTHING;
    }
    error_set(error, "%s", buffer_text(&frame->payload));
    error->number = (int)frame->stream;
    return ENROLMENT_FAILED;
}

EnrolmentEvent enrolment_hear(Enrolment *enrolment, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    ChannelEvent event = channel_receive(&enrolment->line, &frame, error);
    if (event == CHANNEL_WAITING) {
        return ENROLMENT_NOTHING;
    }
    EnrolmentEvent result = event == CHANNEL_FRAME ? take_frame(enrolment, &frame, error)
                                                   : fail(error, "the sandbox's keeper has ended");
    if (result == ENROLMENT_FAILED) {
        close_fd(&enrolment->line.socket);
    }
    return result;
}

int enrolment_await(Enrolment *enrolment, EnrolmentEvent wanted, Error *error)
{
    EnrolmentEvent event = ENROLMENT_NOTHING;
    while (event == ENROLMENT_NOTHING && wait_readable(enrolment->line.socket, ANSWER_PATIENCE)) {
        event = enrolment_hear(enrolment, error);
    }
    if (event != wanted && event != ENROLMENT_FAILED) {
        error_set(error, "the broker service stopped answering while the sandbox started");
        error->number = ENOTCONN;
    }
    return event == wanted ? 0 : -1;
}

/* If the envoy has gone, hearing from it will say so. */
static void tell_envoy(const Enrolment *enrolment, LinkMessage type, const Buffer *payload)
{
    Error ignored;
    if (enrolment->line.socket >= 0) {
        link_send(enrolment->line.socket, type, enrolment->number, payload, &ignored);
    }
}

void enrolment_offer(Enrolment *enrolment, const char *token, Nanoseconds life)
{
    forget_token(enrolment);
    enrolment->token = text_copy(token);
    enrolment->offered = clock_steady();

    AUTO_BUFFER Buffer payload = {0};
    buffer_add_u64(&payload, (uint64_t)life);
    buffer_add_text(&payload, digest_of(token, strlen(token)).text);
    tell_envoy(enrolment, LINK_PASS, &payload);
}

void enrolment_suspend(Enrolment *enrolment)
{
    tell_envoy(enrolment, LINK_SUSPEND, NULL);
    forget_token(enrolment);
}

void enrolment_cut(Enrolment *enrolment)
{
    tell_envoy(enrolment, LINK_CUT, NULL);
    close_fd(&enrolment->line.socket);
    forget_token(enrolment);
}

void enrolment_done(Enrolment *enrolment)
{
    channel_done(&enrolment->line);
    free(enrolment->url);
    free(enrolment->pin);
    free(enrolment->authority);
    free(enrolment->token);
    *enrolment = ENROLMENT_NONE;
}
