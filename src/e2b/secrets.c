/*
 * The secrets that a tenant's clients store. Each is an entry in the tenant's database, whose body
 * has `id`, `version`, `updated` and `metadata`, and a value in its vault under
 * CLIENT_SECRET_PREFIX. No name of the operator's has that prefix, so nothing here can touch one.
 */
#include <ctype.h>

#include "base/digest.h"
#include "base/text.h"
#include "db/vault.h"
#include "e2b/operations.h"
#include "leases/egress.h"
#include "policy/headers.h"
#include "secrets/value.h"
#include "web/fields.h"
#include "web/paging.h"

#define KIND_SECRET "secret"
#define ID_PREFIX "sec_"

enum { ID_BYTES = 12, LARGEST_METADATA = 8192 };

static const FieldRule NAME_FIELDS[] = {{"name", SHAPE_TEXT, true}, {0}};

static const FieldRule VERSION_FIELDS[] = {
    {"value", SHAPE_TEXT, true},
    {"metadata", SHAPE_TEXT_MAP, false},
    {0},
};

/* One request's work on one secret, within a transaction. */
typedef int Change(Call *call, Entry *secret, Error *error);

static char *in_lower_case(const char *text)
{
    char *lower = text_copy(text);
    for (char *next = lower; *next; next++) {
        *next = (char)tolower((unsigned char)*next);
    }
    return lower;
}

static json_t *paint_secret(const Call *call, const Entry *secret, const void *context)
{
    (void)call;
    (void)context;
    AUTO_FREE char *created = clock_format(secret->created);
    AUTO_FREE char *updated = clock_format(entry_number(secret, "updated"));
    return json_pack("{sssssIsOssss}", "secretID", entry_text(secret, "id"), "name", secret->name,
                     "currentVersion", (json_int_t)entry_number(secret, "version"), "metadata",
                     json_object_get(secret->body, "metadata"), "createdAt", created, "updatedAt",
                     updated);
}

static int load_by_id(State *state, const char *id, Entry *secret, Error *error)
{
    AUTO_ENTRIES Entries all = {0};
    if (entries_list(state, KIND_SECRET, NULL, &all, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < all.count; i++) {
        if (text_equals(entry_text(&all.items[i], "id"), id)) {
            return entry_load(state, KIND_SECRET, all.items[i].name, secret, error);
        }
    }
    return 0;
}

/* The one that the path names, by its ID or its name. */
static int find_secret(const Call *call, Entry *secret, Error *error)
{
    State *state = &call->realm->state;
    AUTO_FREE char *word = in_lower_case(call->parameters.items[0]);
    int found = text_after(word, ID_PREFIX) ? load_by_id(state, word, secret, error)
                                            : entry_load(state, KIND_SECRET, word, secret, error);
    if (found == 0) {
        return reject(error, STATUS_NOT_FOUND, "there is no secret %.100s", word);
    }
    return found < 0 ? -1 : 0;
}

/* NULL removes it, unless the operator has done that already. */
static int change_value(Realm *realm, const Entry *secret, const Buffer *value, Error *error)
{
    AUTO_FREE char *name = text_format(CLIENT_SECRET_PREFIX "%s", secret->name);
    SecretStatus status;
    if (vault_status(&realm->state, name, &status, error) < 0) {
        return -1;
    }
    if (!value && !status.stored && !status.revoked) {
        return 0;
    }
    if (vault_change(&realm->state, &realm->caller, name, value, error) < 0) {
        return error->number == ENOTCONN ? reject_as(error, STATUS_UNAVAILABLE) : -1;
    }
    return 0;
}

static int store_version(Call *call, Entry *secret, Error *error)
{
    if (fields_check(call->body, VERSION_FIELDS, error) < 0) {
        return -1;
    }
    AUTO_VALUE Buffer value = {0};
    buffer_add_text(&value, field_text(call->body, "value"));
    if (value_tidy(&value, error) < 0) {
        return reject_as(error, STATUS_BAD_REQUEST);
    }

    json_t *metadata = json_object_get(call->body, "metadata");
    if (metadata && json_dumpb(metadata, NULL, 0, JSON_COMPACT) > LARGEST_METADATA) {
        return reject(error, STATUS_BAD_REQUEST, "metadata takes more than %d bytes",
                      LARGEST_METADATA);
    }
    if (metadata) {
        json_object_set(secret->body, "metadata", metadata);
    }
    json_object_set_new(secret->body, "version", json_integer(entry_number(secret, "version") + 1));
    json_object_set_new(secret->body, "updated", json_integer(clock_wall()));
    if (change_value(call->realm, secret, &value, error) < 0) {
        return -1;
    }
    return entry_save(&call->realm->state, KIND_SECRET, secret, error);
}

static int require_free_name(Realm *realm, const char *name, Error *error)
{
    if (!client_secret_name_is_sound(name) || text_after(name, ID_PREFIX)) {
        return reject(
            error, STATUS_BAD_REQUEST,
            "a secret's name has up to %d letters, digits, '_', '-' and '.', and does not "
            "start with " ID_PREFIX,
            LONGEST_CLIENT_SECRET_NAME);
    }
    AUTO_ENTRY Entry other = {0};
    int found = entry_load(&realm->state, KIND_SECRET, name, &other, error);
    return found > 0 ? reject(error, STATUS_CONFLICT, "there is a secret %s already", name) : found;
}

static int add_new(Call *call, Entry *secret, Error *error)
{
    Realm *realm = call->realm;
    if (fields_check(call->body, NAME_FIELDS, error) < 0) {
        return -1;
    }
    AUTO_FREE char *name = in_lower_case(field_text(call->body, "name"));
    int count = entries_count(&realm->state, KIND_SECRET, NULL, NULL, error);
    if (count < 0 || require_free_name(realm, name, error) < 0 ||
        realm_require_room(realm, ALLOWANCE_SECRETS, count, error) < 0) {
        return -1;
    }

    AUTO_FREE char *digits = random_hex(ID_BYTES);
    *secret = entry_make(name, NULL, json_pack("{ss+s{}}", "id", ID_PREFIX, digits, "metadata"));
    return store_version(call, secret, error);
}

static int add_version(Call *call, Entry *secret, Error *error)
{
    return find_secret(call, secret, error) < 0 ? -1 : store_version(call, secret, error);
}

static int erase(Call *call, Entry *secret, Error *error)
{
    if (find_secret(call, secret, error) < 0 ||
        change_value(call->realm, secret, NULL, error) < 0) {
        return -1;
    }
    return entry_delete(&call->realm->state, KIND_SECRET, secret->name, error);
}

static int carry_out(Call *call, Change *change, Entry *secret, Error *error)
{
    State *state = &call->realm->state;
    if (database_begin(state, error) < 0 ||
        database_end(state, change(call, secret, error), error) < 0) {
        return -1;
    }

    /* The change is committed, so running sandboxes learn of it whatever the disk says. */
    int result = database_flush(state, error);
    egress_spread_secrets(call->realm);
    return result;
}

static int create_secret(Call *call, Error *error)
{
    AUTO_ENTRY Entry secret = {0};
    if (call_read_json(call, error) < 0 || carry_out(call, add_new, &secret, error) < 0) {
        return -1;
    }
    return call_reply_json(call, STATUS_CREATED, paint_secret(call, &secret, NULL), error);
}

static int update_secret(Call *call, Error *error)
{
    AUTO_ENTRY Entry secret = {0};
    if (call_read_json(call, error) < 0 || carry_out(call, add_version, &secret, error) < 0) {
        return -1;
    }
    return call_reply_json(call, STATUS_OK, paint_secret(call, &secret, NULL), error);
}

static int delete_secret(Call *call, Error *error)
{
    AUTO_ENTRY Entry secret = {0};
    if (carry_out(call, erase, &secret, error) < 0) {
        return -1;
    }
    return call_reply_empty(call, STATUS_NO_CONTENT, error);
}

static int describe_secret(Call *call, Error *error)
{
    AUTO_ENTRY Entry secret = {0};
    if (find_secret(call, &secret, error) < 0) {
        return -1;
    }
    return call_reply_json(call, STATUS_OK, paint_secret(call, &secret, NULL), error);
}

static int list_secrets(Call *call, Error *error)
{
    AUTO_ENTRIES Entries all = {0};
    if (entries_list(&call->realm->state, KIND_SECRET, NULL, &all, error) < 0) {
        return -1;
    }
    return paging_reply(call, &all, false, paint_secret, NULL, error);
}

const Operation SECRET_OPERATIONS[] = {
    {"POST", "/secrets", create_secret, FOR_RUNNERS},
    {"GET", "/secrets", list_secrets, FOR_RUNNERS},
    {"GET", "/secrets/{secret}", describe_secret, FOR_RUNNERS},
    {"POST", "/secrets/{secret}", update_secret, FOR_RUNNERS},
    {"DELETE", "/secrets/{secret}", delete_secret, FOR_RUNNERS},
    {0},
};
