/*
 * The state's database is filled, never replaced. Its lock for writing therefore orders a restore
 * against every other command: one that wrote first makes the state no longer empty, and one that
 * writes later finds the whole backup. Contents and the key are put in place before the commit,
 * and mean nothing without it.
 */
#include <stdio.h>
#include <sys/file.h>

#include "artifacts/spool.h"
#include "artifacts/store.h"
#include "backup/backup.h"
#include "backup/copy.h"
#include "backup/manifest.h"
#include "backup/tables.h"
#include "backup/vetting.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "db/vault.h"

#define ACTION "restore"

typedef struct {
    State *state;
    const BackupOrder *order;
    Restoration *outcome;
    char *path; /* the backup's, with links resolved */
    int directory;
    int turn;
    Digest sum; /* of the backup's database */
    VaultKey key;
    Spool spool; /* holds a copy of the backup */
    State copy;
    List contents;
} Restore;

static void restore_done(Restore *restore)
{
    state_close(&restore->copy);
    spool_done(&restore->spool);
    list_done(&restore->contents);
    vault_key_done(&restore->key);
    close_fd(&restore->directory);
    close_fd(&restore->turn);
    free(restore->path);
}

static int open_backup(Restore *restore, Error *error)
{
    restore->path = realpath(restore->order->directory, NULL);
    restore->directory =
        restore->path ? open_exactly(AT_FDCWD, restore->path, O_PATH | O_DIRECTORY) : -1;
    if (restore->directory < 0) {
        return fail_errno(error, "cannot open it");
    }
    return backup_manifest_read(restore->directory, &restore->sum, error);
}

/* Otherwise two restores could each find the other at work, and both give up. */
static int take_turn(Restore *restore, Error *error)
{
    const State *state = restore->state;
    restore->turn = open_exactly(state->directory, "", O_RDONLY | O_DIRECTORY);
    if (restore->turn < 0 || flock(restore->turn, LOCK_EX | LOCK_NB) < 0) {
        return errno == EWOULDBLOCK ? fail(error, "another restore is filling %s", state->path)
                                    : fail_errno(error, "cannot lock %s", state->path);
    }
    return 0;
}

/* A length of 0 covers every lock in the file. Our own are not reported. */
static int require_unused(const State *state, Error *error)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(state->locks, F_OFD_GETLK, &lock) < 0) {
        return fail_errno(error, "cannot tell whether %s is in use", state->path);
    }
    if (lock.l_type != F_UNLCK) {
        return fail(error,
                    "a sandbox or another command is using %s; let it end, or set CORDON_HOME to "
                    "a new directory",
                    state->path);
    }
    return 0;
}

/* Returns 1 if the last thing that happened in the state was a restore of this backup. */
static int was_just_restored(const Restore *restore, Error *error)
{
    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT 1 FROM audit WHERE seq = (SELECT max(seq) FROM audit)"
                      " AND action = '" ACTION "' AND instr(detail, '\"sha256\":\"' || ? || '\"')";
    if (query_prepare(&query, restore->state, sql, error) < 0) {
        return -1;
    }
    query_bind_text(&query, restore->sum.text);
    return query_step(&query, error);
}

static int require_room(const Restore *restore, Error *error)
{
    State *state = restore->state;
    int is_repeated = require_unused(state, error) < 0 ? -1 : was_just_restored(restore, error);
    if (is_repeated < 0) {
        return -1;
    }
    restore->outcome->is_repeated = is_repeated;

    int has_rows = is_repeated ? 0 : tables_have_rows(state, error);
    if (has_rows > 0) {
        return fail(error,
                    "%s is not empty, and a restore replaces nothing; move that directory aside, "
                    "or set CORDON_HOME to a new one",
                    state->path);
    }
    return has_rows;
}

static int spool_database(Restore *restore, Error *error)
{
    const Spool *spool = &restore->spool;
    Digest sum;
    if (copy_with_sum(restore->directory, spool->directory, BACKUP_DATABASE, &sum, error) < 0) {
        return -1;
    }
    if (!text_equals(sum.text, restore->sum.text)) {
        return fail(error, BACKUP_DATABASE " is damaged: it does not have its SHA-256");
    }
    if (vet_database(spool->path, error) < 0) {
        return -1;
    }

    /* The first query migrates the copy. */
    restore->copy = tables_in(spool->path);
    if (inventory_take(&restore->copy, &restore->outcome->inventory, error) < 0 ||
        inventory_list_contents(&restore->copy, &restore->contents, error) < 0) {
        return -1;
    }
    return backup_manifest_check(restore->directory, &sum, &restore->contents, error);
}

/* A key that is in the state already has to fit just as one that is given. */
static int choose_key(Restore *restore, Error *error)
{
    const char *file = restore->order->key_file;
    if (file && vault_key_load(file, &restore->key, error) < 0) {
        return -1;
    }
    int found = file ? 1 : vault_key_find(restore->state, &restore->key, error);
    if (found <= 0) {
        return found;
    }

    if (vault_key_check(&restore->copy, &restore->key, error) < 0) {
        return file ? fail_within(error, "%s", file)
                    : fail_within(error, "%s/" VAULT_KEY_FILE, restore->state->path);
    }
    restore->outcome->has_key = true;
    return 0;
}

static int spool_contents(const Restore *restore, Error *error)
{
    const Spool *spool = &restore->spool;
    if (make_directories(spool->directory, BACKUP_CONTENTS, S_IRWXU) < 0) {
        return fail_errno(error, "cannot write in %s", spool->path);
    }
    for (size_t i = 0; i < restore->contents.count; i++) {
        const char *digest = restore->contents.items[i];
        if (copy_artifact_contents(restore->directory, spool->directory, digest, error) < 0) {
            return -1;
        }
    }
    return 0;
}

static int install_contents(const Restore *restore, Error *error)
{
    const State *state = restore->state;
    if (make_directories(state->directory, BACKUP_CONTENTS, S_IRWXU) < 0) {
        return fail_errno(error, "cannot write in %s", state->path);
    }
    for (size_t i = 0; i < restore->contents.count; i++) {
        AUTO_FREE char *path = path_join(BACKUP_CONTENTS, restore->contents.items[i]);
        if (renameat(restore->spool.directory, path, state->directory, path) < 0) {
            return fail_errno(error, "cannot write %s/%s", state->path, path);
        }
    }
    return store_flush(state, error);
}

static int record_restore(const Restore *restore, Error *error)
{
    const char *file = restore->order->key_file;
    AUTO_FREE char *key = file ? from_current_directory(file) : NULL;
    AUTO_JSON json_t *detail =
        json_pack("{ssso}", "sha256", restore->sum.text, "key", json_from_text(key));
    AuditEvent event = {
        .caller = restore->order->caller,
        .action = ACTION,
        .target = restore->path,
        .decision = {.verdict = VERDICT_ALLOW},
        .detail = detail,
    };
    return audit_append(restore->state, &event, error);
}

static int fill_state(Restore *restore, Error *error)
{
    State *state = restore->state;
    if (require_room(restore, error) < 0 ||
        (!restore->outcome->is_repeated && tables_copy(&restore->copy, state, error) < 0) ||
        record_restore(restore, error) < 0 ||
        (restore->outcome->has_key && vault_key_install(state, &restore->key, error) < 0)) {
        return -1;
    }
    return install_contents(restore, error);
}

static int check_and_fill(Restore *restore, Error *error)
{
    State *state = restore->state;

    /* The state is looked at twice: now, so as not to copy a backup in vain, and under the lock. */
    if (open_backup(restore, error) < 0 || take_turn(restore, error) < 0 ||
        require_room(restore, error) < 0) {
        return -1;
    }
    if (spool_open(&restore->spool, state, error) < 0 || spool_database(restore, error) < 0 ||
        choose_key(restore, error) < 0 || spool_contents(restore, error) < 0) {
        return -1;
    }
    if (database_begin(state, error) < 0) {
        return -1;
    }
    return database_end(state, fill_state(restore, error), error);
}

int backup_restore(State *state, const BackupOrder *order, Restoration *outcome, Error *error)
{
    *outcome = (Restoration){0};
    CLEANUP(restore_done)
    Restore restore = {state, order, outcome, .directory = -1, .turn = -1};
    if (check_and_fill(&restore, error) < 0) {
        return fail_within(error, "cannot restore %s", order->directory);
    }
    state_note_expiry(state, clock_wall());
    return database_flush(state, error);
}
