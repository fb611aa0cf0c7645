#include "broker/judge.h"

#include <ctype.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "broker/foreign.h"
#include "broker/inject.h"
#include "broker/push.h"
#include "broker/request.h"
#include "broker/sigv4.h"
#include "broker/swap.h"

/* Each step returns 0 to go on, or -1 with `outcome` set; unless it says otherwise, a refusal. */
typedef struct {
    Exchange *exchange;
    const Route *route;
    Broker *broker;
    Access access;
    Incident incident;
    ExchangeState outcome;

    const char *rule;
    List refs;
    SecretSet secrets;
    Injection injection;
    Signature signature;
    const HeldKey *signer; /* NULL unless the request is signed with a placeholder */
} Trial;

static void trial_done(Trial *trial)
{
    list_done(&trial->refs);
    signature_done(&trial->signature);
}

static int await_content(Trial *trial, size_t size)
{
    trial->exchange->examined = size;
    trial->outcome = EXCHANGE_NEEDS_CONTENT;
    return -1;
}

static int plead(Trial *trial, const Incident *incident, const Decision *decision)
{
    Exchange *exchange = trial->exchange;
    PleaState state =
        plea_make(&exchange->plea, incident, decision, strchr(exchange->request.target, '?'));
    if (state == PLEA_WAITING) {
        trial->outcome = EXCHANGE_WAITING;
    }
    return state == PLEA_GRANTED ? 0 : -1;
}

/* A push is decided once for each ref that it changes. */
static int decide(Trial *trial, const char *tool, const Incident *incident, const char **rule)
{
    Access access = *incident->access;
    Incident of_ref = {trial->broker, incident->action, &access, incident->refusal};
    for (size_t i = 0; i == 0 || i < trial->refs.count; i++) {
        access.ref = trial->refs.count > 0 ? trial->refs.items[i] : NULL;
        Decision decision = route_decide(trial->route, tool, &access);
        if (decision.verdict == VERDICT_DENY) {
            return refuse_by_policy(&of_ref, &decision);
        }
        if (decision.verdict == VERDICT_ASK && plead(trial, &of_ref, &decision) < 0) {
            return -1;
        }
        *rule = decision.rule;
    }
    return 0;
}

static int check_form(Trial *trial)
{
    Exchange *exchange = trial->exchange;
    Head *request = &exchange->request;
    Error error;
    if (request_bind_to_route(request, trial->route, &error) < 0) {
        int status = error.number == EBADMSG ? STATUS_BAD_REQUEST : STATUS_FORBIDDEN;
        return refuse_malformed(&trial->incident, status, error.message);
    }

    free(exchange->path);
    exchange->path = text_copy_part(request->target, strcspn(request->target, "?"));
    trial->access.method = request->method;
    trial->access.path = exchange->path;

    uint64_t forwards = 0;
    if (request_read_forwards(request, &forwards) && forwards == 0) {
        return refuse(&trial->incident, RULE_BUILT_IN, NULL, "its Max-Forwards is 0");
    }
    const char *override = trial->route->is_scoped ? request_find_override(request) : NULL;
    if (override) {
        return refuse(&trial->incident, RULE_BUILT_IN, "send the real method and path",
                      "with %s the server might act on another request than this", override);
    }
    return decide(trial, TOOL_REQUEST, &trial->incident, &trial->rule);
}

static int check_push(Trial *trial)
{
    const Exchange *exchange = trial->exchange;
    const Queue *content = &exchange->request_content;
    if (!trial->route->is_inspected || (exchange->is_request_whole && queue_size(content) == 0) ||
        !access_needs_refs(&trial->broker->policy.network, &trial->access)) {
        return 0;
    }

    Error error;
    int result =
        head_find(&exchange->request, "Content-Encoding")
            ? fail(&error, "a compressed push cannot be checked")
            : push_read_refs(queue_front(content), queue_size(content), &trial->refs, &error);
    if (result == 0 && !exchange->is_request_whole) {
        return await_content(trial, queue_size(content) + 1);
    }
    if (result <= 0) {
        return refuse(&trial->incident, RULE_BUILT_IN, NULL, "%s",
                      result < 0 ? error.message : "the push ends within its list of refs");
    }
    return decide(trial, TOOL_REQUEST, &trial->incident, &trial->rule);
}

static int hash_content(Trial *trial)
{
    const Queue *content = &trial->exchange->request_content;
    if (queue_size(content) > JUDGE_LARGEST_SIGNED) {
        return refuse(&trial->incident, RULE_BUILT_IN, "have the client send X-Amz-Content-Sha256",
                      "more than %d bytes would have to be held to sign them",
                      JUDGE_LARGEST_SIGNED);
    }
    if (!trial->exchange->is_request_whole) {
        return await_content(trial, JUDGE_LARGEST_SIGNED + 1);
    }
    unsigned char hash[SHA256_DIGEST_LENGTH];
    SHA256((unsigned char *)queue_front(content), queue_size(content), hash);
    trial->signature.content_hash = hex_of(hash, sizeof hash);
    return 0;
}

static bool allows_foreign(const Trial *trial, const char **rule)
{
    const Keyring *keyring = &trial->broker->keyring;
    for (size_t i = 0; i < keyring->count; i++) {
        if ((trial->route->secrets & secret_bit(i)) && !keyring->keys[i].secret->allows_foreign) {
            *rule = keyring->keys[i].secret->label;
            return false;
        }
    }
    return true;
}

static int find_signer(Trial *trial)
{
    const Head *request = &trial->exchange->request;
    Error error;
    int is_signed = signature_parse(&trial->signature, request, &error);
    if (is_signed < 0) {
        return refuse(&trial->incident, RULE_BUILT_IN, NULL, "%s", error.message);
    }
    if (is_signed && !trial->signature.content_hash && hash_content(trial) < 0) {
        return -1;
    }

    const Keyring *keyring = &trial->broker->keyring;
    for (size_t i = 0; is_signed && !trial->signer && i < keyring->count; i++) {
        if ((trial->route->secrets & secret_bit(i)) &&
            signature_is_by(&trial->signature, request, keyring->keys[i].placeholder)) {
            trial->signer = &keyring->keys[i];
        }
    }
    return 0;
}

static Incident use_of(const Trial *trial, Access *access, size_t position)
{
    *access = trial->access;
    access->secret = trial->broker->keyring.keys[position].secret;
    return (Incident){trial->broker, ACTION_SECRET_USE, access, trial->incident.refusal};
}

/* `header` is NULL for the query. */
static int check_uses(Trial *trial, SecretSet found, const char *header)
{
    AUTO_FREE char *lower = found ? text_copy_optional(header) : NULL;
    for (char *next = lower; next && *next; next++) {
        *next = (char)tolower((unsigned char)*next);
    }

    for (size_t i = 0; found && i < trial->broker->keyring.count; i++) {
        Access access;
        Incident incident = use_of(trial, &access, i);
        const char *rule = NULL;
        access.header = lower;
        if ((found & secret_bit(i)) && decide(trial, TOOL_SECRET_USE, &incident, &rule) < 0) {
            return -1;
        }
    }
    trial->secrets |= found;
    return 0;
}

static int check_credentials(Trial *trial)
{
    const Head *request = &trial->exchange->request;
    const Keyring *keyring = &trial->broker->keyring;
    SecretSet candidates = trial->route->secrets;
    if (find_signer(trial) < 0) {
        return -1;
    }

    const char *rule = NULL;
    AUTO_FREE char *foreign =
        allows_foreign(trial, &rule) ? NULL : foreign_find(trial->route, request, trial->signer);
    if (foreign) {
        return refuse(&trial->incident, rule, "set `foreign_credentials: true` on the secret",
                      "%.100s holds a credential that is not this sandbox's for this host",
                      foreign);
    }

    for (size_t i = 0; i < request->count; i++) {
        const Field *field = &request->fields[i];
        if (check_uses(trial, placeholders_in_field(keyring, candidates, field), field->name) < 0) {
            return -1;
        }
    }
    const char *query = request->target + strlen(trial->access.path);
    SecretSet signers = trial->signer ? secret_bit((size_t)(trial->signer - keyring->keys)) : 0;
    if (check_uses(trial, placeholders_in_text(keyring, candidates, query), NULL) < 0) {
        return -1;
    }
    return check_uses(trial, signers, "Authorization");
}

static int check_readiness(Trial *trial, size_t position)
{
    Keyring *keyring = &trial->broker->keyring;
    const HeldKey *key = &keyring->keys[position];
    const char *rule = key->secret->label;
    Access access;
    Incident incident = use_of(trial, &access, position);

    switch (keyring_check(keyring, position, trial->exchange->asked, &trial->broker->journal)) {
    case SECRET_READY:
        return 0;
    case SECRET_RENEWING:
        trial->outcome = EXCHANGE_WAITING;
        return -1;
    case SECRET_REVOKED:
        return refuse(&incident, rule, NULL, "it was revoked");
    case SECRET_EXPIRED:
        return refuse(&incident, rule, "raise its `expires`", "it has expired");
    case SECRET_USED_UP:
        return refuse(&incident, rule, "raise its `uses`", "its %llu uses are spent",
                      (unsigned long long)key->secret->uses);
    default:
        return refuse(&incident, rule, NULL, "it has expired, and %s", key->failure);
    }
}

static int check_keys(Trial *trial)
{
    Exchange *exchange = trial->exchange;
    exchange->asked = exchange->asked ? exchange->asked : clock_wall();
    for (size_t i = 0; i < trial->broker->keyring.count; i++) {
        if ((trial->secrets & secret_bit(i)) && check_readiness(trial, i) < 0) {
            return -1;
        }
    }
    return 0;
}

/* A head counts too: it can carry as much as a small upload. */
static int charge_budgets(Trial *trial)
{
    Exchange *exchange = trial->exchange;
    const Head *request = &exchange->request;
    if (trial->broker->budgets.count == 0) {
        return 0;
    }
    exchange->meter =
        meter_for(&trial->broker->budgets, &trial->broker->policy.network, &trial->access);

    const char *length = head_find(request, "Content-Length");
    uint64_t head_size = request->size + strlen(request->method) + strlen(request->target);
    uint64_t announced = length ? MIN(strtoull(length, NULL, 10), INT64_MAX) : 0;
    const Rule *of_requests = meter_check_request(&exchange->meter, clock_steady());
    const Rule *of_bytes = meter_check_bytes(&exchange->meter, head_size + announced);
    if (of_requests || of_bytes) {
        return refuse_over_budget(&trial->incident, of_bytes ? of_bytes : of_requests, of_bytes);
    }
    meter_charge(&exchange->meter, 1, head_size);
    return 0;
}

static void commit(Trial *trial)
{
    Keyring *keyring = &trial->broker->keyring;
    Head *request = &trial->exchange->request;
    record_allowed(&trial->incident, trial->rule);
    for (size_t i = 0; i < keyring->count; i++) {
        if (trial->secrets & secret_bit(i)) {
            Access access;
            Incident incident = use_of(trial, &access, i);
            record_allowed(&incident, access.secret->label);
            keyring->keys[i].used++;
        }
    }

    request_count_forward(request);
    trial->exchange->secrets = trial->secrets;
    if (trial->route->secrets) {
        swap_placeholders(keyring, trial->secrets & ~keyring->of_headers, request);
    }
    injection_apply(&trial->injection, keyring, request);
    if (trial->route->secrets || trial->secrets) {
        filter_prepare_request(request);
    }
    if (trial->signer) {
        signature_replace(&trial->signature, request, buffer_text(&trial->signer->value));
    }
}

ExchangeState judge_request(Exchange *exchange)
{
    const Route *route = exchange->route;
    CLEANUP(trial_done)
    Trial trial = {
        .exchange = exchange,
        .route = route,
        .broker = route->broker,
        .access = route_access(route),
        .outcome = EXCHANGE_REFUSED,
        .injection = injection_for(route),
    };
    trial.incident = (Incident){route->broker, ACTION_REQUEST, &trial.access, &exchange->refusal};
    injection_prepare(&trial.injection, &exchange->request);

    if (check_form(&trial) < 0 || check_push(&trial) < 0 ||
        (route->secrets && (check_credentials(&trial) < 0 || check_keys(&trial) < 0)) ||
        injection_find_keys(&trial.injection, route, &trial.incident, &trial.secrets) < 0 ||
        charge_budgets(&trial) < 0) {
        return trial.outcome;
    }
    commit(&trial);
    return EXCHANGE_FORWARDING;
}
