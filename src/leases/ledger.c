#include "leases/ledger.h"

#include <string.h>

#include "base/digest.h"
#include "base/text.h"
#include "leases/whereabouts.h"

/* When the timekeeper first asks whether its maker is still there. */
#define FIRST_LOOK (2 * SECOND)

SandboxId ledger_lock_of(const Lease *lease)
{
    SandboxId lock = {0};
    memcpy(lock.text, lease->name, strnlen(lease->name, SANDBOX_ID_LENGTH));
    return lock;
}

/* In a transaction, so a tenant's removal either finds the new entry or keeps it out. */
static int require_room(Realm *realm, const char *kind, Error *error)
{
    int exists = tenant_still_exists(realm->top, &realm->tenant, error);
    if (exists <= 0) {
        return exists < 0 ? -1 : reject(error, STATUS_UNAUTHORIZED, "the tenant was removed");
    }
    int count = entries_count(realm->top, kind, realm->tenant.name, NULL, error);
    Allowance allowance = text_equals(kind, KIND_SPARE) ? ALLOWANCE_POOL : ALLOWANCE_SANDBOXES;
    return count < 0 ? -1 : realm_require_room(realm, allowance, count, error);
}

int ledger_open(Realm *realm, const char *kind, json_t *body, Lease *lease, Error *error)
{
    AUTO_FREE char *id = random_hex(LEASE_ID_LENGTH / 2);
    json_object_set_new(body, "state", json_string(LEASE_STARTING));
    entry_done(lease);
    *lease = entry_make(id, realm->tenant.name, body);
    lease->due = lease->created + FIRST_LOOK;

    SandboxId lock = ledger_lock_of(lease);
    state_claim(&realm->state, &lock);
    if (database_begin(realm->top, error) < 0) {
        return -1;
    }
    int result = require_room(realm, kind, error);
    return database_end(realm->top, result < 0 ? -1 : entry_save(realm->top, kind, lease, error),
                        error);
}

static int replace(Realm *realm, const char *kind, const Lease *lease, Error *error)
{
    AUTO_ENTRY Lease stored = {0};
    int found = entry_load(realm->top, kind, lease->name, &stored, error);
    if (found == 0) {
        return fail(error, "the sandbox was removed while it started");
    }
    return found < 0 ? -1 : entry_save(realm->top, kind, lease, error);
}

int ledger_confirm(Realm *realm, const char *kind, const Lease *lease, Error *error)
{
    if (database_begin(realm->top, error) < 0) {
        return -1;
    }
    return database_end(realm->top, replace(realm, kind, lease, error), error);
}

static int hand_out(Realm *realm, Lease *spare, json_t *body, Lease *lease, Error *error)
{
    json_object_update(spare->body, body);
    *lease = entry_make(spare->name, spare->owner, json_incref(spare->body));
    lease->due = entry_number(lease, "ends");
    if (require_room(realm, KIND_LEASE, error) < 0 ||
        entry_delete(realm->top, KIND_SPARE, lease->name, error) < 0) {
        return -1;
    }
    return entry_save(realm->top, KIND_LEASE, lease, error);
}

typedef struct {
    State *top;
    const char *terms;
} Demand;

static bool is_suitable(const Lease *spare, const void *context)
{
    const Demand *demand = context;
    return lease_is(spare, LEASE_RUNNING) &&
           text_equals(entry_text(spare, "terms"), demand->terms) &&
           !lease_is_lost(demand->top, spare);
}

static int hand_out_first(Realm *realm, const char *terms, json_t *body, Lease *lease, Error *error)
{
    AUTO_ENTRY Lease spare = {0};
    Demand demand = {realm->top, terms};
    EntrySearch search = {KIND_SPARE, realm->tenant.name, is_suitable, &demand};
    int found = entries_search_soonest(realm->top, &search, &spare, error);
    return found > 0 ? hand_out(realm, &spare, body, lease, error) : found;
}

int ledger_take_spare(Realm *realm, const char *terms, json_t *body, Lease *lease, Error *error)
{
    entry_done(lease);
    if (database_begin(realm->top, error) < 0 ||
        database_end(realm->top, hand_out_first(realm, terms, body, lease, error), error) < 0) {
        return -1;
    }
    return lease->name != NULL;
}

static int move_to_remains(Realm *realm, const char *kind, const Lease *lease, bool only_if_same,
                           Error *error)
{
    AUTO_ENTRY Lease stored = {0};
    int found = entry_load(realm->top, kind, lease->name, &stored, error);
    if (found <= 0 || (only_if_same && stored.due != lease->due)) {
        return found < 0 ? -1 : 0;
    }
    AUTO_ENTRY Entry remains = entry_make(lease->name, lease->owner, json_object());
    remains.due = remains.created;
    if (entry_delete(realm->top, kind, lease->name, error) < 0) {
        return -1;
    }
    return entry_save(realm->top, KIND_REMAINS, &remains, error) < 0 ? -1 : 1;
}

int ledger_write_off(Realm *realm, const char *kind, const Lease *lease, bool only_if_same,
                     Error *error)
{
    if (database_begin(realm->top, error) < 0) {
        return -1;
    }
    int result = move_to_remains(realm, kind, lease, only_if_same, error);
    return database_end(realm->top, result < 0 ? -1 : 0, error) < 0 ? -1 : result;
}
