#include "leases/chores.h"

#include <sys/wait.h>

#include "base/escape.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "fleet/placements.h"
#include "layers/store.h"
#include "leases/ledger.h"
#include "leases/muster.h"
#include "leases/provision.h"
#include "leases/safekeeping.h"
#include "leases/sweep.h"
#include "leases/tenure.h"
#include "leases/whereabouts.h"
#include "named/remote.h"
#include "upkeep/expiry.h"

#define RETRY_PAUSE (5 * SECOND)
#define ROUND_PAUSE (100 * MILLISECOND)

enum { MOST_FORKS_A_ROUND = 16 };

static bool has_due(State *top, const char *kind, const Tenant *tenant)
{
    Nanoseconds soonest = 0;
    Error ignored;
    return entries_count(top, kind, tenant->name, &soonest, &ignored) > 0 && soonest != 0 &&
           soonest <= clock_wall();
}

static bool is_outdated(State *top, const Lease *spare, const Tenant *tenant)
{
    return entry_number(spare, "generation") != entry_number(tenant, "generation") ||
           spare->due <= clock_wall() || lease_is_lost(top, spare);
}

/*
 * A start takes the processors from requests, so it waits for a lull while half of the pool lasts.
 * `expected` is how many spares the next look will find if nobody takes one meanwhile.
 */
static bool is_pool_due(State *top, const Tenant *tenant, size_t *expected)
{
    AUTO_ENTRIES Entries spares = {0};
    Error ignored;
    if (entries_list(top, KIND_SPARE, tenant->name, &spares, &ignored) < 0) {
        return false;
    }
    size_t size = (size_t)tenant_allowance(tenant, ALLOWANCE_POOL);
    bool is_lull = spares.count >= *expected;
    bool is_due = spares.count < size && (is_lull || 2 * spares.count < size);
    for (size_t i = 0; i < spares.count; i++) {
        is_due = is_due || is_outdated(top, &spares.items[i], tenant);
    }
    *expected = is_due ? size : spares.count;
    return is_due;
}

bool chore_is_due(State *top, const Tenant *tenant, Chore chore, size_t *memo)
{
    if (tenant_is_leaving(tenant)) {
        return false;
    }
    switch (chore) {
    case CHORE_EXPIRE:
        return has_due(top, KIND_LEASE, tenant);
    case CHORE_REMOVE:
        return has_due(top, KIND_REMAINS, tenant);
    case CHORE_POOL:
        return is_pool_due(top, tenant, memo);
    default:
        return true;
    }
}

static int save_postponed(Realm *realm, const char *kind, const Entry *entry, Error *error)
{
    AUTO_ENTRY Entry stored = {0};
    int found = entry_load(realm->top, kind, entry->name, &stored, error);
    if (found <= 0 || stored.due != entry->due) {
        return found < 0 ? -1 : 0;
    }
    stored.due = clock_wall() + RETRY_PAUSE;
    return entry_save(realm->top, kind, &stored, error);
}

static int postpone(Realm *realm, const char *kind, const Entry *entry, Error *error)
{
    return database_begin(realm->top, error) < 0
               ? -1
               : database_end(realm->top, save_postponed(realm, kind, entry, error), error);
}

static int write_off_unless_starting(Realm *realm, const char *kind, const Lease *lease,
                                     Error *error)
{
    SandboxId lock = ledger_lock_of(lease);
    if (state_is_claimed(&realm->state, &lock)) {
        return postpone(realm, kind, lease, error);
    }
    return ledger_write_off(realm, kind, lease, true, error);
}

static int expire(Realm *realm, Lease *lease, Error *error)
{
    if (lease_is(lease, LEASE_STARTING)) {
        return write_off_unless_starting(realm, KIND_LEASE, lease, error);
    }
    return lease_expire(realm, lease, error);
}

static int remove_remains(Realm *realm, Entry *remains, Error *error)
{
    SandboxId id;
    AUTO_NAMED Named named = {.state = &realm->state, .caller = &realm->caller};
    int found = branch_find(&realm->state, BRANCH_SANDBOX, remains->name, &id, error);
    if (found < 0 || (found && (named_lock(&named, &id, error) < 0 ||
                                named_stop(&named, ORDER_SCRAP, error) < 0 ||
                                named_forget(&named, NULL, error) < 0 ||
                                (branch_loss(&named.branch) &&
                                 placement_release(realm->top, &id, RELEASE_UNSURE, error) < 0)))) {
        return -1;
    }
    return entry_delete(realm->top, KIND_REMAINS, remains->name, error);
}

typedef int EntryChore(Realm *realm, Entry *entry, Error *error);

/* A refusal, such as that of quarantine, is as it should be, and is not told. */
static int do_or_postpone(Realm *realm, const char *kind, EntryChore *act, Entry *entry,
                          Error *error)
{
    if (act(realm, entry, error) >= 0) {
        return 0;
    }
    if (error_status(error) >= STATUS_INTERNAL) {
        notice("sandbox %s: %s", entry->name, error->message);
    }
    return postpone(realm, kind, entry, error);
}

static int remove_due(Realm *realm, Error *error)
{
    AUTO_ENTRIES Entries due = {0};
    int result = entries_list_due(realm->top, KIND_REMAINS, realm->tenant.name, &due, error);
    for (size_t i = 0; result == 0 && i < due.count; i++) {
        result = do_or_postpone(realm, KIND_REMAINS, remove_remains, &due.items[i], error);
    }
    return result;
}

/* A child that expires one lease. There is at most one for each, so the quota bounds them. */
typedef struct {
    pid_t child;
    Lease lease; /* only its name and `due` */
} Bailiff;

typedef struct {
    Bailiff *items;
    size_t count;
} Bailiffs;

static void bailiffs_done(Bailiffs *bailiffs)
{
    for (size_t i = 0; i < bailiffs->count; i++) {
        entry_done(&bailiffs->items[i].lease);
    }
    free(bailiffs->items);
}

static bool has_bailiff(const Bailiffs *bailiffs, const Lease *lease)
{
    for (size_t i = 0; i < bailiffs->count; i++) {
        if (text_equals(bailiffs->items[i].lease.name, lease->name)) {
            return true;
        }
    }
    return false;
}

/* It enters the tenant anew, since locks belong to an open file, which a fork shares. */
static _Noreturn void expire_alone(const Realm *parents, Lease *lease)
{
    Realm realm = {.top = parents->top};
    Error error;
    if (realm_enter(&realm, parents->tenant.name, NULL, &error) < 0 ||
        do_or_postpone(&realm, KIND_LEASE, expire, lease, &error) < 0) {
        notice("sandbox %s: %s", lease->name, error.message);
        _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
}

static int send_bailiff(Realm *realm, Bailiffs *bailiffs, Lease *lease, Error *error)
{
    /* A connection to SQLite must not cross a fork. */
    database_disconnect(realm->top);
    database_disconnect(&realm->state);
    pid_t child = process_fork_dependent();
    if (child == 0) {
        expire_alone(realm, lease);
    }
    if (child < 0) {
        return do_or_postpone(realm, KIND_LEASE, expire, lease, error);
    }
    APPEND(bailiffs->items, bailiffs->count,
           (Bailiff){child, {.name = text_copy(lease->name), .due = lease->due}});
    return 0;
}

static void bury_bailiffs(Realm *realm, Bailiffs *bailiffs)
{
    for (size_t i = bailiffs->count; i > 0; i--) {
        Bailiff *bailiff = &bailiffs->items[i - 1];
        int status = 0;
        if (waitpid(bailiff->child, &status, WNOHANG) == 0) {
            continue;
        }
        Error ignored;
        if (status != 0) {
            postpone(realm, KIND_LEASE, &bailiff->lease, &ignored);
        }
        entry_done(&bailiff->lease);
        *bailiff = bailiffs->items[--bailiffs->count];
    }
}

/* For its worker, or in a pause for the tenant's bucket. */
static bool may_wait_long(const Realm *realm, const Lease *lease)
{
    bool is_to_pause =
        lease_is(lease, LEASE_PAUSED) || json_is_true(lease_wish(lease, "autoPause"));
    return !lease_is(lease, LEASE_STARTING) &&
           (lease_is_remote(lease) || (is_to_pause && tenant_store(&realm->tenant)));
}

static int expire_round(Realm *realm, Bailiffs *bailiffs, Error *error)
{
    AUTO_ENTRIES Entries due = {0};
    size_t most = bailiffs->count + MOST_FORKS_A_ROUND;
    int result = entries_list_due(realm->top, KIND_LEASE, realm->tenant.name, &due, error);
    for (size_t i = 0; result == 0 && i < due.count; i++) {
        Lease *lease = &due.items[i];
        if (has_bailiff(bailiffs, lease)) {
            continue;
        }
        if (!may_wait_long(realm, lease)) {
            result = do_or_postpone(realm, KIND_LEASE, expire, lease, error);
        } else if (bailiffs->count < most) {
            result = send_bailiff(realm, bailiffs, lease, error);
        }
    }
    return result;
}

/* The timekeeper starts no second one meanwhile, so this takes on those that fall due later. */
static int expire_due(Realm *realm, Error *error)
{
    CLEANUP(bailiffs_done) Bailiffs bailiffs = {0};
    AUTO_FREE char *tenant = text_copy(realm->tenant.name);
    while (expire_round(realm, &bailiffs, error) == 0) {
        if (bailiffs.count == 0) {
            return 0;
        }
        clock_sleep(ROUND_PAUSE);
        bury_bailiffs(realm, &bailiffs);
        if (realm_enter(realm, tenant, NULL, error) < 0) {
            return -1;
        }
    }
    return -1;
}

static int fill_pool(Realm *realm, Error *error)
{
    AUTO_ENTRIES Entries spares = {0};
    int result = entries_list(realm->top, KIND_SPARE, realm->tenant.name, &spares, error);
    for (size_t i = 0; result >= 0 && i < spares.count; i++) {
        if (is_outdated(realm->top, &spares.items[i], &realm->tenant)) {
            result = write_off_unless_starting(realm, KIND_SPARE, &spares.items[i], error);
        }
    }

    /* No more than one poolful, so that new settings are soon seen. */
    int64_t size = tenant_allowance(&realm->tenant, ALLOWANCE_POOL);
    for (int64_t made = 0; result >= 0 && made < size; made++) {
        result = spare_create(realm, error);
    }

    /* A build that ended meanwhile has not seen those that were starting. */
    drop_spares_of_another_base(realm);
    return result >= 0 || error_status(error) == STATUS_TOO_MANY
               ? 0
               : fail_within(error, "cannot fill the pool");
}

int chore_do(Realm *realm, Chore chore, Error *error)
{
    switch (chore) {
    case CHORE_EXPIRE:
        return expire_due(realm, error);
    case CHORE_REMOVE:
        if (remove_due(realm, error) < 0) {
            return -1;
        }
        safekeeping_sweep(realm);
        return layers_collect(&realm->state, error);
    case CHORE_POOL:
        return fill_pool(realm, error);
    default:
        muster_deputies(realm);
        builds_sweep(realm);
        safekeeping_sweep(realm);
        expiry_arrange();
        if (database_connect(&realm->state, error) < 0) {
            return -1;
        }
        database_tidy(&realm->state);
        return 0;
    }
}
