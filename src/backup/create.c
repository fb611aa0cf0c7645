#include "artifacts/retrieval.h"
#include "artifacts/spool.h"
#include "backup/backup.h"
#include "backup/copy.h"
#include "backup/manifest.h"
#include "backup/pending.h"
#include "backup/tables.h"
#include "base/durability.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "db/vault.h"

typedef struct {
    State *state;
    const BackupOrder *order;
    Pending place;
    Pending key_place; /* zeroed unless the key is to be copied */
    VaultKey key;
    bool is_key_copied; /* by an earlier backup */
    Spool spool;        /* holds the backup's database, and a link to each of its contents */
    List contents;
} Backup;

static void backup_done(Backup *backup)
{
    pending_done(&backup->key_place);
    pending_done(&backup->place);
    vault_key_done(&backup->key);
    spool_done(&backup->spool);
    list_done(&backup->contents);
}

static int locate_outside_state(const State *state, Pending *pending, const char *path,
                                Error *error)
{
    if (pending_locate(pending, path, error) < 0) {
        return -1;
    }
    if (path_below(pending->path, state->path)) {
        return fail(error, "%s is in the state directory; choose a place outside it", path);
    }
    return 0;
}

static int refuse_key_inside(const char *key, const char *directory, Error *error)
{
    if (path_below(key, directory)) {
        return fail(error, "the key would be in the backup, where it opens the vault for whoever "
                           "has that; give --key another place");
    }
    return 0;
}

/* The first check, of the text, is for its message: the backup is not there yet to resolve. */
static int locate_key(Backup *backup, Error *error)
{
    AUTO_FREE char *here = from_current_directory("");
    AUTO_FREE char *key = path_absolute(here, backup->order->key_file);
    AUTO_FREE char *directory = path_absolute(here, backup->order->directory);
    Pending *pending = &backup->key_place;
    if (refuse_key_inside(key, directory, error) < 0 ||
        locate_outside_state(backup->state, pending, backup->order->key_file, error) < 0 ||
        refuse_key_inside(pending->path, backup->place.path, error) < 0) {
        return -1;
    }
    return refuse_key_inside(pending->path, backup->place.workshop_path, error);
}

/* The key never changes, so one file serves every backup. */
static int prepare_key(Backup *backup, Error *error)
{
    if (vault_key_obtain(backup->state, &backup->key, error) < 0) {
        return -1;
    }
    const char *path = backup->key_place.path;
    struct stat status;
    if (lstat(path, &status) < 0) {
        return pending_begin(&backup->key_place, error);
    }

    AUTO_VAULT_KEY VaultKey present;
    if (!S_ISREG(status.st_mode) || vault_key_load(path, &present, error) < 0 ||
        !vault_key_equals(&present, &backup->key)) {
        return fail(error, "%s exists, and does not hold this vault's key; give --key a new name",
                    path);
    }
    backup->is_key_copied = true;
    return 0;
}

static int record_backup(const Backup *backup, Error *error)
{
    AUTO_JSON json_t *detail = json_pack("{so}", "key", json_from_text(backup->key_place.path));
    AuditEvent event = {
        .caller = backup->order->caller,
        .action = "backup",
        .target = backup->place.path,
        .decision = {.verdict = VERDICT_ALLOW},
        .detail = detail,
    };
    return audit_append(backup->state, &event, error);
}

static void advise_on_damage(const char *digest, Error *error)
{
    error_advise(error, "export that file again, or remove it with: cordon artifact rm sha256:%s",
                 digest);
}

static bool has_file(int directory, const char *path)
{
    return faccessat(directory, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A backup must not depend on a tenant's store, which deletes what is removed afterwards. */
static int fetch_if_evicted(const Artifact *artifact, void *context, Error *error)
{
    const Backup *backup = context;
    AUTO_FREE char *path = path_join(BACKUP_CONTENTS, artifact->sha256);
    if (!artifact_is_stowed(artifact) || has_file(backup->state->directory, path) ||
        has_file(backup->spool.directory, path)) {
        return 0;
    }
    AUTO_CLOSE int source = artifact_open(backup->state, artifact, error);
    if (source < 0) {
        return fail_within(error, "artifact %s is only in the tenant's store", artifact->id);
    }
    AUTO_CLOSE int copy = spool_create(&backup->spool, path);
    if (copy < 0 || copy_contents(source, copy) < 0) {
        return fail_errno(error, "cannot write in %s", backup->spool.path);
    }
    return 0;
}

/* The reader's first query fixes what it sees until it is closed. */
static int begin_snapshot(Backup *backup, State *reader, Error *error)
{
    AUTO_LIST List nothing = {0};
    if (database_list(reader, "BEGIN", &nothing, error) < 0 ||
        inventory_list_contents(reader, &backup->contents, error) < 0) {
        return -1;
    }

    for (size_t i = 0; i < backup->contents.count; i++) {
        AUTO_FREE char *path = path_join(BACKUP_CONTENTS, backup->contents.items[i]);
        if (!has_file(backup->spool.directory, path) &&
            linkat(backup->state->directory, path, backup->spool.directory, path, 0) < 0) {
            error_set_errno(error, "cannot link to %s/%s", backup->state->path, path);
            if (error->number == ENOENT) {
                advise_on_damage(backup->contents.items[i], error);
            }
            return -1;
        }
    }
    return 0;
}

/* Contents come and go only under the lock for writing, so it is held until each has a link. */
static int take_snapshot(Backup *backup, State *reader, Error *error)
{
    if (make_directories(backup->spool.directory, BACKUP_CONTENTS, S_IRWXU) < 0) {
        return fail_errno(error, "cannot write in %s", backup->spool.path);
    }
    if (artifacts_each(backup->state, &(ArtifactFilter){0}, fetch_if_evicted, backup, error) < 0 ||
        database_connect(reader, error) < 0 || database_begin(backup->state, error) < 0) {
        return -1;
    }
    return database_end(backup->state, begin_snapshot(backup, reader, error), error);
}

/* Without a write-ahead log the database is one file, which can be read where nothing can write. */
static int make_single_file(State *copy, Error *error)
{
    AUTO_LIST List modes = {0};
    if (database_list(copy, "PRAGMA journal_mode = MEMORY", &modes, error) < 0) {
        return -1;
    }
    return list_contains(&modes, "memory") ? 0 : fail(error, "cannot write in %s", copy->path);
}

static int copy_snapshot(Backup *backup, State *copy, Error *error)
{
    AUTO_STATE State reader = tables_in(backup->state->path);
    if (make_single_file(copy, error) < 0 || take_snapshot(backup, &reader, error) < 0 ||
        database_begin(copy, error) < 0) {
        return -1;
    }
    return database_end(copy, tables_copy(&reader, copy, error), error);
}

/* What a restore would refuse is refused now, while there is still an original. */
static int spool_database(Backup *backup, Inventory *inventory, Error *error)
{
    AUTO_STATE State copy = tables_in(backup->spool.path);
    if (copy_snapshot(backup, &copy, error) < 0 || inventory_take(&copy, inventory, error) < 0) {
        return -1;
    }
    return backup->order->key_file ? vault_key_check(&copy, &backup->key, error) : 0;
}

static int flush_directories(int top, Error *error)
{
    static const char *const paths[] = {BACKUP_CONTENTS, STATE_ARTIFACTS, ""};
    for (size_t i = 0; i < LENGTH(paths); i++) {
        if (sync_directory(top, paths[i]) < 0) {
            return fail_errno(error, "cannot write the backup to disk");
        }
    }
    return 0;
}

static int write_files(const Backup *backup, Error *error)
{
    int workshop = backup->place.workshop;
    AUTO_CLOSE int top = make_directories(workshop, PENDING_NAME "/" BACKUP_CONTENTS, S_IRWXU) < 0
                             ? -1
                             : open_exactly(workshop, PENDING_NAME, O_RDONLY | O_DIRECTORY);
    if (top < 0) {
        return fail_errno(error, "cannot write in %s", backup->place.workshop_path);
    }

    for (size_t i = 0; i < backup->contents.count; i++) {
        const char *digest = backup->contents.items[i];
        if (copy_artifact_contents(backup->spool.directory, top, digest, error) < 0) {
            if (error->number == EBADMSG) {
                advise_on_damage(digest, error);
            }
            return -1;
        }
    }

    Digest sum;
    if (copy_with_sum(backup->spool.directory, top, BACKUP_DATABASE, &sum, error) < 0 ||
        backup_manifest_write(top, &sum, &backup->contents, error) < 0) {
        return -1;
    }
    return flush_directories(top, error);
}

static int publish_key(const Backup *backup, Error *error)
{
    if (!backup->order->key_file || backup->is_key_copied) {
        return 0;
    }
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO_CLOSE int file =
        openat(backup->key_place.workshop, PENDING_NAME, flags, S_IRUSR | S_IWUSR);
    if (file < 0 || write_all(file, backup->key.bytes, VAULT_KEY_SIZE) < 0 || fsync(file) < 0) {
        return fail_errno(error, "cannot write %s", backup->key_place.path);
    }
    return pending_publish(&backup->key_place, error);
}

int backup_create(State *state, const BackupOrder *order, Inventory *inventory, Error *error)
{
    CLEANUP(backup_done) Backup backup = {.state = state, .order = order};
    if (locate_outside_state(state, &backup.place, order->directory, error) < 0 ||
        (order->key_file && locate_key(&backup, error) < 0)) {
        return -1;
    }
    if (pending_begin(&backup.place, error) < 0 ||
        (order->key_file && prepare_key(&backup, error) < 0)) {
        return -1;
    }

    /* The record comes before anything leaves, and so is in the backup too. */
    if (record_backup(&backup, error) < 0 || spool_open(&backup.spool, state, error) < 0 ||
        spool_database(&backup, inventory, error) < 0 || write_files(&backup, error) < 0 ||
        publish_key(&backup, error) < 0) {
        return fail_within(error, "cannot back up to %s", order->directory);
    }
    return pending_publish(&backup.place, error);
}
