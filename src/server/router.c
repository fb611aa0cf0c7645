#include "server/router.h"

#include <string.h>

#include "base/escape.h"
#include "base/text.h"
#include "e2b/operations.h"
#include "leases/whereabouts.h"
#include "oversight/operations.h"
#include "server/berths.h"
#include "server/uplinks.h"
#include "server/visits.h"
#include "web/credentials.h"
#include "web/query.h"
#include "web/rpc.h"

/* What E2B's programs inside a sandbox serve. Only these answer under a sandbox's own host name. */
static const Operation *const INSIDE_TABLES[] = {
    INTERPRETER_OPERATIONS, PROCESS_OPERATIONS, FILE_OPERATIONS,
    FILESYSTEM_OPERATIONS,  WATCH_OPERATIONS,   NULL,
};

static const Operation *const OUTSIDE_TABLES[] = {
    SANDBOX_OPERATIONS,    LISTING_OPERATIONS,  MONITORING_OPERATIONS,
    SERVICE_OPERATIONS,    WARD_OPERATIONS,     DIFF_OPERATIONS,
    ARTIFACT_OPERATIONS,   APPROVAL_OPERATIONS, RECORD_OPERATIONS,
    CONSOLE_OPERATIONS,    NETWORK_OPERATIONS,  SECRET_OPERATIONS,
    SNAPSHOT_OPERATIONS,   TEMPLATE_OPERATIONS, BUILD_OPERATIONS,
    BUILD_FILE_OPERATIONS, VOLUME_OPERATIONS,   BERTH_OPERATIONS,
    UPLINK_OPERATIONS,     FLEET_OPERATIONS,    NULL,
};

static void allow(List *allowed, const char *method)
{
    if (list_contains(allowed, method)) {
        return;
    }
    list_add(allowed, method);
    if (text_equals(method, "GET")) {
        list_add(allowed, "HEAD");
    }
}

/* `allowed` gets the methods of those that fit but for their method. */
static const Operation *search(const Operation *const *tables, Call *call, List *allowed)
{
    const char *method = text_equals(call->request.method, "HEAD") ? "GET" : call->request.method;
    for (; *tables; tables++) {
        for (const Operation *operation = *tables; operation->method; operation++) {
            list_done(&call->parameters);
            if (!query_match_path(operation->pattern, call->path, &call->parameters)) {
                continue;
            }
            if (text_equals(operation->method, method)) {
                return operation;
            }
            allow(allowed, operation->method);
        }
    }
    return NULL;
}

/* Not a 404, which a client takes for a missing sandbox, file or template. */
static const Operation *find_operation(Call *call, bool is_inside, Error *error)
{
    AUTO_LIST List allowed = {0};
    const Operation *operation = search(INSIDE_TABLES, call, &allowed);
    if (!operation && !is_inside) {
        operation = search(OUTSIDE_TABLES, call, &allowed);
    }
    if (!operation && allowed.count > 0) {
        AUTO_FREE char *methods = list_join(&allowed, ", ");
        head_set(&call->reply, "Allow", methods);
        error_set_status(error, STATUS_WRONG_METHOD, "%.200s takes %s", call->path, methods);
    } else if (!operation) {
        error_set_status(error, STATUS_UNSUPPORTED,
                         "Cordon does not support %s %.200s; see docs/serve.md",
                         call->request.method, call->path);
    }
    return operation;
}

/* To E2B's clients a lost sandbox is one that is gone. They can still kill it. */
static int load_named_lease(Call *call, const Operation *operation, Error *error)
{
    const char *pattern = operation->pattern;
    const char *place = strstr(pattern, "{sandbox}");
    size_t position = 0;
    for (const char *next = pattern; place && next < place; next++) {
        position += *next == '{';
    }
    if (place &&
        lease_find(call->realm, call->parameters.items[position], &call->lease, error) < 0) {
        return -1;
    }
    return place && !text_equals(operation->method, "DELETE")
               ? lease_refuse_lost(call->realm->top, &call->lease, STATUS_NOT_FOUND, error)
               : 0;
}

static int pass_guard(Call *call, const Operation *operation, Error *error)
{
    switch (operation->guard) {
    case GUARD_KEY:
        return credentials_take_key(call, operation->roles, error) < 0
                   ? -1
                   : load_named_lease(call, operation, error);
    case GUARD_ENVD:
    case GUARD_INTERPRETER:
        return credentials_take_token(call, operation->guard == GUARD_INTERPRETER, error);
    case GUARD_OWN:
        return 0;
    default:
        return fail(error, "%s has no guard", operation->pattern);
    }
}

/*
 * Clients know a sandbox that is gone by the plain answer, whatever they asked. And one that speaks
 * another codec could not read a stream's last frame.
 */
static Dialect choose_dialect(Dialect asked, int status)
{
    if (status == STATUS_BAD_GATEWAY) {
        return DIALECT_PLAIN;
    }
    return asked == DIALECT_RPC_STREAM && status == STATUS_WRONG_TYPE ? DIALECT_RPC : asked;
}

static void refuse_in(Call *call, Dialect dialect, const Error *failure)
{
    int status = error_status(failure);
    if (status == STATUS_INTERNAL && !call->wire->is_deaf) {
        notice("%s %.200s: %s", call->request.method, call->path, failure->message);
    }

    /* What went wrong may name a tenant, or a path of the host's. */
    Error plain;
    if ((status == STATUS_INTERNAL || status == STATUS_DISK_FULL) && !*call->wire->is_known) {
        error_set_status(&plain, status, "the server has failed");
        failure = &plain;
    }

    Error ignored;
    dialect = choose_dialect(dialect, status);
    if (dialect == DIALECT_RPC_STREAM && !call->is_answered) {
        rpc_end_stream(call, failure, &ignored);
    } else if (call->reply.status == 0) {
        json_t *body =
            dialect == DIALECT_RPC ? rpc_describe_error(failure) : error_to_json(failure);
        call_reply_json(call, status, body, &ignored);
    } else {
        call->must_close = true;
    }
}

void router_refuse(Call *call, const Error *failure)
{
    refuse_in(call, DIALECT_PLAIN, failure);
}

/* The part would be taken for the whole, and replace it. */
static int refuse_partial_put(const Call *call, Error *error)
{
    return text_equals(call->request.method, "PUT") && call_header(call, "Content-Range")
               ? reject(error, STATUS_BAD_REQUEST, "a PUT must be whole, with no Content-Range")
               : 0;
}

static int perform(Call *call, const Operation *operation, Error *error)
{
    bool is_stream = operation->dialect == DIALECT_RPC_STREAM;
    if (pass_guard(call, operation, error) < 0 || refuse_partial_put(call, error) < 0 ||
        (operation->dialect != DIALECT_PLAIN && rpc_read_request(call, is_stream, error) < 0) ||
        operation->handler(call, error) < 0) {
        return -1;
    }
    if (is_stream && !call->is_answered) {
        return rpc_end_stream(call, NULL, error);
    }
    return call->reply.status ? call_end_reply(call, error) : fail(error, "there is no answer");
}

static int read_query(Call *call, Error *error)
{
    const char *mark = strchr(call->request.target, '?');
    call->query = query_parse(mark ? mark + 1 : "", error);
    return call->query ? 0 : -1;
}

/* By headers, a guest's pages would share the console's origin. */
static int visit(Call *call, const Addressee *addressee, Error *error)
{
    if (!addressee->is_by_host) {
        return reject(error, STATUS_BAD_REQUEST,
                      "a guest's port is reached by its host name, PORT-ID.%s",
                      call->settings->domain);
    }
    return credentials_take_visitor(call, error) < 0 ? -1
                                                     : visit_port(call, addressee->port, error);
}

void router_serve(Call *call)
{
    Addressee addressee;
    Error error;
    bool is_inside = credentials_find_addressee(call, &addressee);
    if (is_inside && addressee.port != PORT_OF_ENVD && addressee.port != PORT_OF_INTERPRETER) {
        if (visit(call, &addressee, &error) < 0) {
            router_refuse(call, &error);
        }
        return;
    }

    const Operation *operation =
        read_query(call, &error) < 0 ? NULL : find_operation(call, is_inside, &error);
    if (!operation) {
        bool is_unknown = error_status(&error) == STATUS_UNSUPPORTED;
        refuse_in(call, is_unknown ? rpc_recognize(call) : DIALECT_PLAIN, &error);
    } else if (perform(call, operation, &error) < 0) {
        refuse_in(call, operation->dialect, &error);
    }
}
