#include "leases/tender.h"

#include <sys/socket.h>

#include "leases/distance.h"
#include "leases/tender_desk.h"

enum { LARGEST_NOTES = LARGEST_ANSWER - 1024 };

static int open_desk(Realm *realm, const Lease *lease)
{
    SandboxId id = lease_branch(lease);
    return tender_desk_open(&realm->state, &id);
}

static int add_first_peer(Charge *charge, Channel *listener, Error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot listen for the command's clients");
    }
    charge->first_peer = ends[0];
    *listener = CONTACT_NONE;
    listener->socket = ends[1];
    return 0;
}

/* Returns the socket on which to send the tender its cue: the command's process number. */
static int fork_tender(Charge *charge, Error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot start the command's tender");
    }
    AUTO_CLOSE int cue = ends[0];
    charge->cue = ends[1];
    pid_t tender = fork();
    if (tender == 0) {
        setsid();
        tending_run(charge);
        _exit(EXIT_SUCCESS);
    }
    close_fd(&charge->cue);
    return tender < 0 ? fail_errno(error, "cannot start the command's tender") : take_fd(&cue);
}

/*
 * The tender is forked while the guest starts the command. Without its cue it lets go of the
 * contact as we do, so a failure ends the command too.
 */
static pid_t launch_here(Realm *realm, const Lease *lease, const Launch *launch, Channel *listener,
                         Error *error)
{
    CLEANUP(charge_done) Charge charge = CHARGE_NONE;
    if (lease_visit(realm, lease, &charge.errand.contact, error) < 0) {
        return -1;
    }
    charge.directory = open_desk(realm, lease);
    if (charge_submit(&charge, launch, error) < 0 ||
        (listener && add_first_peer(&charge, listener, error) < 0)) {
        return -1;
    }
    AUTO_CLOSE int cue = fork_tender(&charge, error);
    if (cue < 0 || charge_await_start(&charge, launch, error) < 0) {
        return -1;
    }
    if (send(cue, &charge.pid, sizeof charge.pid, MSG_NOSIGNAL) < 0) {
        return fail_errno(error, "cannot start the command's tender");
    }
    return charge.pid;
}

pid_t tender_launch(Realm *realm, const Lease *lease, const Launch *launch, Channel *listener,
                    Error *error)
{
    if (launch->notes && json_dumpb(launch->notes, NULL, 0, JSON_COMPACT) > LARGEST_NOTES) {
        return reject(error, STATUS_TOO_LARGE, "a command with its variables can have 1M at most");
    }
    return lease_is_remote(lease) ? distance_launch(realm, lease, launch, listener, error)
                                  : launch_here(realm, lease, launch, listener, error);
}

int tender_open(Realm *realm, const Lease *lease, pid_t pid, Channel *tender, Error *error)
{
    if (lease_is_remote(lease)) {
        channel_done(tender);
        *tender = CONTACT_NONE;
        tender->socket = distance_connect(realm, lease, VERB_TENDER, pid, error);
        return tender->socket < 0 ? -1 : 0;
    }
    AUTO_CLOSE int directory = open_desk(realm, lease);
    return tender_desk_connect(directory, pid, tender, error);
}

json_t *tenders_list(Realm *realm, const Lease *lease, Error *error)
{
    if (lease_is_remote(lease)) {
        return distance_list(realm, lease, error);
    }
    AUTO_CLOSE int directory = open_desk(realm, lease);
    return tender_desk_list(directory);
}

int tender_explain_silence(Realm *realm, const Lease *lease, Error *error)
{
    if (lease_require_alive(realm, lease, STATUS_UNAVAILABLE, error) < 0) {
        return -1;
    }
    if (lease_is_remote(lease)) {
        return reject(error, STATUS_UNAVAILABLE,
                      "the connection to the sandbox's worker broke; the command may still run, "
                      "and was not started again");
    }
    return fail(error, "the command's tender has gone");
}
