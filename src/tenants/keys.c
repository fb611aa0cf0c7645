#include "tenants/keys.h"

#include <sodium.h>
#include <string.h>

#include "base/text.h"
#include "db/audit.h"
#include "named/portrait.h"

#define KEY_PREFIX "e2b_"

enum { ID_BYTES = 6, ID_LENGTH = 2 * ID_BYTES, SECRET_BYTES = 20, FEWEST_SECRET_DIGITS = 32 };

/* In the order of their bits. */
static const char *const ROLE_NAMES[] = {"run", "approve", "audit", "admin"};

static List list_roles(unsigned roles)
{
    List names = {0};
    for (size_t i = 0; i < LENGTH(ROLE_NAMES); i++) {
        if (roles & 1U << i) {
            list_add(&names, ROLE_NAMES[i]);
        }
    }
    return names;
}

char *roles_describe(unsigned roles)
{
    AUTO_LIST List names = list_roles(roles);
    return list_join(&names, " or ");
}

static unsigned role_named(const char *name)
{
    for (size_t i = 0; name && i < LENGTH(ROLE_NAMES); i++) {
        if (text_equals(name, ROLE_NAMES[i])) {
            return 1U << i;
        }
    }
    return 0;
}

static int read_roles(const KeyOrder *order, Error *error)
{
    AUTO_FREE char *joined = list_join(order->roles, ",");
    AUTO_LIST List names = list_split(joined, ',');
    unsigned roles = names.count == 0 ? ROLE_RUN : 0;
    for (size_t i = 0; i < names.count; i++) {
        if (!role_named(names.items[i])) {
            return fail(error, "'%.100s' is no role; they are run, approve, audit and admin",
                        names.items[i]);
        }
        roles |= role_named(names.items[i]);
    }
    if (roles & ROLE_RUN && roles & (ROLE_APPROVE | ROLE_ADMIN)) {
        return fail(error, "a key that runs sandboxes cannot approve or administer, since an agent "
                           "holds it; make two keys");
    }
    return (int)roles;
}

int key_order_check(const KeyOrder *order, Error *error)
{
    return read_roles(order, error) < 0 ? -1 : 0;
}

static int save(State *top, const ApiKey *key, const Caller *caller, const char *action,
                Error *error)
{
    AUTO_JSON json_t *detail = key_to_json(key);
    AuditEvent event = {caller, NULL, action, key->name, {.verdict = VERDICT_ALLOW}, detail};
    return entry_save(top, KIND_KEY, key, error) < 0 ? -1 : audit_append(top, &event, error);
}

static int commit(State *top, int result, Error *error)
{
    if (database_end(top, result, error) < 0) {
        return -1;
    }
    return database_flush(top, error);
}

static char *id_within(const char *text)
{
    const char *rest = text_after(text, KEY_PREFIX);
    return rest ? text_copy_part(rest, strnlen(rest, ID_LENGTH)) : NULL;
}

static int check_form(const char *text, Error *error)
{
    const char *digits = text_after(text, KEY_PREFIX);
    if (!digits || strlen(digits) < ID_LENGTH + FEWEST_SECRET_DIGITS ||
        digits[strspn(digits, "0123456789abcdef")]) {
        return fail(error,
                    "E2B's clients take only " KEY_PREFIX " and hexadecimal digits, of which a key "
                    "needs %d; make one with: echo " KEY_PREFIX "$(openssl rand -hex 26)",
                    ID_LENGTH + FEWEST_SECRET_DIGITS);
    }
    return 0;
}

/* Within one transaction, so that a renewal cannot write over a revocation. */
static int save_or_renew(State *top, ApiKey *key, const Caller *caller, Error *error)
{
    AUTO_ENTRY ApiKey earlier = {0};
    int found = entry_load(top, KIND_KEY, key->name, &earlier, error);
    if (found <= 0) {
        return found < 0 ? -1 : save(top, key, caller, "key.create", error);
    }
    if (entry_flag(&earlier, "revoked")) {
        return fail(error, "that secret is the key %s, which was revoked; use a new one",
                    key->name);
    }
    if (!text_equals(earlier.owner, key->owner) ||
        !text_equals(entry_text(&earlier, "digest"), entry_text(key, "digest"))) {
        return fail(error, "there is another key %s; use a new secret", key->name);
    }
    key->created = earlier.created;
    json_object_update_missing(key->body, earlier.body);
    return save(top, key, caller, "key.renew", error);
}

char *key_create(State *top, const KeyOrder *order, const Caller *caller, ApiKey *key, Error *error)
{
    int roles = read_roles(order, error);
    if (roles < 0 || (order->text && check_form(order->text, error) < 0)) {
        return NULL;
    }
    AUTO_FREE char *digits = random_hex(ID_BYTES + SECRET_BYTES);
    AUTO_FREE char *text =
        order->text ? text_copy(order->text) : text_format(KEY_PREFIX "%s", digits);
    AUTO_FREE char *id = id_within(text);
    AUTO_LIST List names = list_roles((unsigned)roles);
    json_t *body = json_pack("{sssososo}", "digest", digest_of(text, strlen(text)).text, "roles",
                             json_from_list(&names), "user", json_from_text(order->user), "agent",
                             json_from_text(order->agent));
    *key = entry_make(id, order->tenant, body);
    key->due = order->expires ? key->created + order->expires : 0;
    if (database_begin(top, error) < 0 ||
        commit(top, save_or_renew(top, key, caller, error), error) < 0) {
        return NULL;
    }
    return take_text(&text);
}

/* Whoever finds a key that has leaked has all of it, and not its ID. */
int key_revoke(State *top, const char *id, const Caller *caller, Error *error)
{
    AUTO_FREE char *within = id_within(id);
    AUTO_ENTRY ApiKey key = {0};
    int found = entry_load(top, KIND_KEY, within ? within : id, &key, error);
    if (found <= 0) {
        return found < 0 ? -1 : fail(error, "there is no such key; see: cordon key list");
    }
    json_object_set_new(key.body, "revoked", json_true());
    if (database_begin(top, error) < 0) {
        return -1;
    }
    return commit(top, save(top, &key, caller, "key.revoke", error), error);
}

static const char *tell_state(const ApiKey *key)
{
    if (entry_flag(key, "revoked")) {
        return "revoked";
    }
    return key->due != 0 && key->due <= clock_wall() ? "expired" : "valid";
}

int key_load_valid(State *top, const char *id, ApiKey *key, Error *error)
{
    int found = entry_load(top, KIND_KEY, id, key, error);
    return found <= 0 ? found : text_equals(tell_state(key), "valid");
}

int key_recognize(State *top, const char *text, ApiKey *key, Error *error)
{
    AUTO_FREE char *id = id_within(text);
    int found = id ? key_load_valid(top, id, key, error) : 0;
    if (found <= 0) {
        return found;
    }
    Digest given = digest_of(text, strlen(text));
    const char *stored = entry_text(key, "digest");
    return stored && strlen(stored) == strlen(given.text) &&
           sodium_memcmp(stored, given.text, strlen(given.text)) == 0;
}

unsigned key_roles(const ApiKey *key)
{
    const json_t *names = json_object_get(key->body, "roles");
    unsigned roles = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        roles |= role_named(json_string_value(json_array_get(names, i)));
    }
    return roles & ROLE_ADMIN ? roles | ROLE_APPROVE | ROLE_AUDIT : roles;
}

json_t *key_to_json(const ApiKey *key)
{
    return json_pack("{sssssO?sssosososo}", "id", key->name, "tenant", key->owner, "roles",
                     json_object_get(key->body, "roles"), "state", tell_state(key), "user",
                     json_from_text(entry_text(key, "user")), "agent",
                     json_from_text(entry_text(key, "agent")), "created",
                     moment_to_json(key->created), "expires", moment_to_json(key->due));
}
