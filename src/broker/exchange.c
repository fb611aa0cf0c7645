#include "broker/exchange.h"

#include "base/text.h"
#include "broker/foreign.h"
#include "broker/inject.h"
#include "broker/judge.h"
#include "broker/reply.h"
#include "http/stream.h"
#include "http/writer.h"

void exchange_done(Exchange *exchange)
{
    refusal_done(&exchange->refusal);
    head_done(&exchange->request);
    head_done(&exchange->response);
    head_done(&exchange->trailers);
    queue_done(&exchange->request_content);
    queue_done(&exchange->raw_content);
    queue_done(&exchange->response_content);
    free(exchange->path);
    plea_done(&exchange->plea);
    meter_done(&exchange->meter);
    filter_done(&exchange->filter);
    *exchange = (Exchange){.route = exchange->route};
}

size_t exchange_holdings(const Exchange *exchange)
{
    return exchange->request_content.capacity + exchange->raw_content.capacity +
           exchange->response_content.capacity;
}

ExchangeState exchange_judge(Exchange *exchange)
{
    const Refusal *of_route = &exchange->route->refusal;
    bool has_news =
        exchange->is_request_whole || queue_size(&exchange->request_content) >= exchange->examined;
    if (exchange->state == EXCHANGE_WAITING && of_route->status) {
        exchange->refusal = (Refusal){of_route->status, text_copy(of_route->text)};
        exchange->state = EXCHANGE_REFUSED;
    } else if (exchange->state == EXCHANGE_WAITING ||
               (exchange->state == EXCHANGE_NEEDS_CONTENT && has_news)) {
        exchange->state = judge_request(exchange);
    }
    return exchange->state;
}

bool exchange_wants_content(const Exchange *exchange)
{
    return exchange->state == EXCHANGE_NEEDS_CONTENT ||
           queue_size(&exchange->request_content) < STREAM_FULL;
}

bool exchange_must_continue(Exchange *exchange)
{
    bool must = exchange->state == EXCHANGE_NEEDS_CONTENT && !exchange->has_continued &&
                head_expects_continue(&exchange->request);
    exchange->has_continued = exchange->has_continued || must;
    return must;
}

static Incident begin_refusal(Exchange *exchange, Access *access)
{
    *access = route_access(exchange->route);
    access->method = exchange->path ? exchange->request.method : NULL;
    access->path = exchange->path;
    exchange->state = EXCHANGE_REFUSED;
    return (Incident){exchange->route->broker, ACTION_REQUEST, access, &exchange->refusal};
}

int exchange_refuse_malformed(Exchange *exchange, int status, const char *reason)
{
    Access access;
    Incident incident = begin_refusal(exchange, &access);
    return refuse_malformed(&incident, status, reason);
}

int exchange_fail(Exchange *exchange, const char *reason)
{
    Access access;
    Incident incident = begin_refusal(exchange, &access);
    return report_failure(&incident, "%s", reason);
}

int exchange_charge(Exchange *exchange, size_t size)
{
    const Rule *spent = meter_check_bytes(&exchange->meter, size);
    if (spent) {
        Access access;
        Incident incident = begin_refusal(exchange, &access);
        return refuse_over_budget(&incident, spent, true);
    }
    meter_charge(&exchange->meter, 0, size);
    return 0;
}

int exchange_take_response(Exchange *exchange, bool has_content)
{
    const Route *route = exchange->route;
    Head *response = &exchange->response;
    exchange->filter.scrubber.needles = &route->broker->keyring.needles;
    exchange->filter.scrubber.secrets = injection_choose_scrubbed(route, exchange->secrets);

    /* A proxy's own error page, or its answer to TRACE, may quote the request that it was sent. */
    if (route->relayer && route->relayer->credentials &&
        (response->status >= STATUS_BAD_REQUEST ||
         text_equals(exchange->request.method, "TRACE"))) {
        exchange->filter.scrubber.secrets |= secret_bit(PROXY_PASSWORD_POSITION);
    }
    if (response->status < STATUS_OK || response->status == STATUS_NO_CONTENT) {
        head_remove(response, "Content-Length");
    }
    if (response->status < STATUS_OK && response->status != STATUS_SWITCHING) {
        filter_scrub_head(&exchange->filter, response);
        bool is_repeated = response->status == STATUS_CONTINUE && exchange->has_continued;
        return !is_repeated && !exchange->request.is_old;
    }

    Error error;
    if (filter_open(&exchange->filter, response, has_content, &error) < 0) {
        return exchange_fail(exchange, error.message);
    }
    if (route->secrets) {
        foreign_note_cookies(route, response);
    }
    if (response->status >= STATUS_OK && !head_find(response, "Date")) {
        head_set_date(response);
    }
    return 1;
}

int exchange_pass_content(Exchange *exchange)
{
    if (exchange->is_response_passed) {
        return 0;
    }
    Error error;
    int result = filter_run(&exchange->filter, &exchange->response_content, &exchange->raw_content,
                            exchange->is_response_whole, STREAM_FULL, &error);
    if (result < 0) {
        return exchange_fail(exchange, error.message);
    }
    if (result > 0) {
        filter_scrub_head(&exchange->filter, &exchange->trailers);
        exchange->is_response_passed = true;
    }
    return 0;
}

void exchange_word_refusal(Exchange *exchange)
{
    head_done(&exchange->response);
    head_done(&exchange->trailers);
    queue_done(&exchange->request_content);
    queue_done(&exchange->response_content);
    exchange->is_response_whole = true;
    exchange->is_response_passed = true;
    reply_with_refusal(&exchange->refusal, &exchange->request, &exchange->response,
                       &exchange->response_content);
    head_set_date(&exchange->response);
}
