/*
 * What the server reads of a client's request before a handler acts on it. The input is the
 * request. If its head states no body, all that follows is taken for one.
 */
#define MUTANTS_OF_EACH_SEED 100
#include "fuzz.h"

#include "leases/wishes.h"
#include "link/upgrade.h"
#include "web/credentials.h"
#include "web/inflow.h"
#include "web/preconditions.h"
#include "web/range.h"
#include "web/rpc.h"
#include "web/uptake.h"

enum { LARGEST_STEP = 256 * 1024, MOST_STEPS = 8 };

typedef int Reading(Call *call, Error *error);

static int read_fields(Call *call, Error *error)
{
    Addressee addressee;
    if (credentials_find_addressee(call, &addressee) && addressee.is_by_host) {
        require(addressee.port > 0 && strcasestr(call_header(call, "Host"), addressee.id));
        require(strspn(addressee.id, "0123456789abcdef") == LEASE_ID_LENGTH);
    }

    FileDemands demands = preconditions_read(call);
    require(demands.may_be_missing == !call_header(call, "If-Match"));
    require(demands.latest == INT64_MAX || call_header(call, "If-Unmodified-Since"));

    AUTO_FREE char *account = rpc_account(call);
    require(!account || (*account && !strchr(account, ':')));
    require(rpc_keepalive_interval(call) >= SECOND && rpc_keepalive_interval(call) < 2 * MINUTE);

    Nanoseconds timeout = 0;
    int result = rpc_read_timeout(call, &timeout, error);
    require(timeout >= 0);
    return result;
}

static int read_range(Call *call, Error *error)
{
    static const int64_t sizes[] = {INT64_MAX, 100, 1, 0};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        ByteRange range;
        if (range_choose(call, sizes[i], &range, error) < 0) {
            return -1;
        }
        require(range.start >= 0 && range.length <= sizes[i] - range.start);
        require(range.is_partial ? range.length > 0 : range.length == sizes[i]);
    }
    return 0;
}

static int read_upgrade(Call *call, Error *error)
{
    AUTO_UPTAKE Uptake uptake = {0};
    if (uptake_read(call, &uptake, error) < 0) {
        return -1;
    }
    require(uptake.credential && json_is_object(uptake.greeting));
    require(call->parser.body == BODY_NONE && call_header(call, "Sec-WebSocket-Key"));
    require(strlen(call_header(call, UPGRADE_GREETING_FIELD)) <
            2 * (size_t)UPGRADE_LARGEST_GREETING);
    return 0;
}

/* No wish can put a second field or a second request into a head. */
static int read_wishes(const json_t *body, Error *error)
{
    AUTO_POLICY Policy policy = {0};
    if (wishes_read(body, &policy, error) < 0) {
        return -1;
    }
    const HeaderRules *rules = &policy.network.client.headers;
    for (size_t i = 0; i < rules->count; i++) {
        AUTO_FREE char *fields = list_join(&rules->items[i].fields, "");
        require(!strpbrk(fields, "\r\n"));
    }
    return 0;
}

static int read_message(Call *call, Error *error)
{
    if (rpc_read_request(call, !head_has_type(&call->request, TYPE_JSON), error) < 0) {
        return -1;
    }
    require(call->is_read && json_is_object(call->body));
    return read_wishes(call->body, error);
}

static int read_upload(Call *call, Error *error)
{
    CLEANUP(inflow_done) Inflow inflow = {0};
    int more = inflow_open(&inflow, call, error) < 0 ? -1 : 1;
    int64_t given = 0;
    for (int i = 0; more > 0 && i < MOST_STEPS; i++) {
        AUTO_QUEUE Queue content = {0};
        more = inflow_read(&inflow, &content, error);
        given += (int64_t)queue_size(&content);
        require(queue_size(&content) <= LARGEST_STEP && inflow.total >= given);
    }
    require(more != 0 || call->is_read);
    return more;
}

/* A client must never be told that its mistake is the server's, and must be able to read why. */
static void check_refusal(const Error *error)
{
    int status = error_status(error);
    require((status >= STATUS_BAD_REQUEST && status < STATUS_INTERNAL) ||
            status == STATUS_UNSUPPORTED);
    AUTO_JSON json_t *forms = json_pack("[oo]", error_to_json(error), rpc_describe_error(error));
    require(json_array_size(forms) == 2);
}

static bool try_reading(Reading *reading, const uint8_t *bytes, size_t size)
{
    AUTO_WIRE Wire wire = {.socket = -1, .at_end = true, .is_deaf = true};
    CLEANUP(call_done) Call call = {.wire = &wire};
    Error error;
    queue_add(&wire.input, bytes, size);
    if (parser_read_head(&call.parser, &wire.input, &call.request, &error) != PARSE_DONE) {
        return false;
    }
    if (call.parser.body == BODY_NONE && queue_size(&wire.input) > 0) {
        call.parser.body = BODY_SIZED;
        call.parser.left = queue_size(&wire.input);
    }
    call.is_read = call.parser.body == BODY_NONE;

    if (reading(&call, &error) < 0) {
        check_refusal(&error);
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    Reading *readings[] = {read_fields, read_range, read_upgrade, read_message, read_upload};
    for (size_t i = 0; i < LENGTH(readings) && try_reading(readings[i], bytes, size); i++) {
        /* Each has the request to itself. */
    }
    return 0;
}
