#include "server/timekeeper.h"

#include <sys/wait.h>

#include "base/escape.h"
#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "kubernetes/runners.h"
#include "leases/chores.h"
#include "server/berths.h"

#define TICK (200 * MILLISECOND)
#define TIDY_INTERVAL MINUTE
#define PAUSE_AFTER_FAILURE (10 * SECOND)

/* One chore of one tenant. */
typedef struct {
    char *tenant;
    Chore chore;
    pid_t worker;      /* 0 if none runs */
    Nanoseconds rests; /* until this steady time */
    size_t memo;       /* for chore_is_due */
} Duty;

typedef struct {
    State *top;
    Duty *duties;
    size_t count;
    Runners runners;
} Timekeeper;

static Duty *find_duty(Timekeeper *keeper, const char *tenant, Chore chore)
{
    for (size_t i = 0; i < keeper->count; i++) {
        if (keeper->duties[i].chore == chore && text_equals(keeper->duties[i].tenant, tenant)) {
            return &keeper->duties[i];
        }
    }
    APPEND(keeper->duties, keeper->count, (Duty){.tenant = text_copy(tenant), .chore = chore});
    return &keeper->duties[keeper->count - 1];
}

static _Noreturn void work(State *top, const Duty *duty)
{
    Realm realm = {.top = top};
    Error error;
    if (realm_enter(&realm, duty->tenant, NULL, &error) < 0 ||
        chore_do(&realm, duty->chore, &error) < 0) {
        notice("tenant %s: %s", duty->tenant, error.message);
        _exit(EXIT_FAILURE);
    }
    _exit(EXIT_SUCCESS);
}

static void assign(Timekeeper *keeper, const Tenant *tenant, Chore chore)
{
    Duty *duty = find_duty(keeper, tenant->name, chore);
    if (duty->worker > 0 || clock_steady() < duty->rests ||
        !chore_is_due(keeper->top, tenant, chore, &duty->memo)) {
        return;
    }

    /* A connection to SQLite must not cross a fork. */
    database_disconnect(keeper->top);
    duty->worker = process_fork_dependent();
    if (duty->worker == 0) {
        work(keeper->top, duty);
    }
    duty->rests = chore == CHORE_TIDY ? clock_steady() + TIDY_INTERVAL : 0;
}

static void bury_workers(Timekeeper *keeper)
{
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        runners_note_end(&keeper->runners, pid, status);
        for (Duty *duty = keeper->duties; duty < keeper->duties + keeper->count; duty++) {
            if (duty->worker == pid) {
                duty->worker = 0;
                duty->rests = status == 0 ? duty->rests : clock_steady() + PAUSE_AFTER_FAILURE;
            }
        }
    }
}

static int take_turn(Timekeeper *keeper, Error *error)
{
    AUTO_ENTRIES Entries tenants = {0};
    bury_workers(keeper);
    if (entries_list(keeper->top, KIND_TENANT, NULL, &tenants, error) < 0) {
        return -1;
    }
    database_tidy(keeper->top);
    for (size_t i = 0; i < tenants.count; i++) {
        for (Chore chore = 0; chore < CHORE_COUNT; chore++) {
            assign(keeper, &tenants.items[i], chore);
        }
    }
    if (runners_keep(&keeper->runners, keeper->top, error) < 0) {
        return -1;
    }
    return berths_tend(keeper->top, error);
}

void timekeeper_run(State *top)
{
    Timekeeper keeper = {.top = top};
    for (;;) {
        Error error;
        clock_sleep(TICK);
        if (take_turn(&keeper, &error) < 0) {
            notice("cannot look for sandboxes that have timed out: %s", error.message);
            clock_sleep(PAUSE_AFTER_FAILURE);
        }
    }
}
