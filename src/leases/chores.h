/* What must be done for a tenant as time passes. */
#pragma once

#include "leases/realm.h"

typedef enum {
    CHORE_EXPIRE, /* leases that are due, and those whose maker was killed */
    CHORE_REMOVE, /* the files of those that have ended */
    CHORE_POOL,   /* spares that are missing, old, or of the tenant's earlier settings */
    CHORE_TIDY,   /* its database, and whatever has outlived its retention; always due */
    CHORE_COUNT,
} Chore;

/* `memo` starts as 0, and is kept for the next call about the same tenant and chore. */
bool chore_is_due(State *top, const Tenant *tenant, Chore chore, size_t *memo);

/*
 * One sandbox that cannot be dealt with is tried again later, and does not keep the others. Nor
 * does one whose timeout waits for a worker or a bucket: a child, which ends with us, does that.
 */
int chore_do(Realm *realm, Chore chore, Error *error);
