#include "db/vault.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "db/audit.h"
#include "db/brokerage.h"

enum {
    SEAL_FORMAT = 1,
    NONCE_SIZE = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
    TAG_SIZE = crypto_aead_xchacha20poly1305_ietf_ABYTES,
};

_Static_assert(VAULT_KEY_SIZE == crypto_aead_xchacha20poly1305_ietf_KEYBYTES, "the cipher's key");

void vault_key_done(VaultKey *key)
{
    sodium_memzero(key, sizeof *key);
}

bool vault_key_equals(const VaultKey *left, const VaultKey *right)
{
    return sodium_memcmp(left->bytes, right->bytes, VAULT_KEY_SIZE) == 0;
}

static int start_sodium(Error *error)
{
    return sodium_init() < 0 ? fail(error, "cannot start libsodium") : 0;
}

int vault_key_load(const char *path, VaultKey *key, Error *error)
{
    AUTO_BUFFER Buffer contents = {0};
    AUTO_CLOSE int file = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || (read_all(file, VAULT_KEY_SIZE, &contents) < 0 && errno != EFBIG)) {
        return fail_errno(error, "cannot read the key %s", path);
    }
    if (contents.size != VAULT_KEY_SIZE) {
        return fail(error, "%s is not a vault's key, which has %d bytes", path, VAULT_KEY_SIZE);
    }
    memcpy(key->bytes, contents.data, VAULT_KEY_SIZE);
    sodium_memzero(contents.data, contents.size);
    return start_sodium(error);
}

static int read_key(const State *state, VaultKey *key, Error *error)
{
    struct stat status;
    AUTO_CLOSE int file = open_regular(state->directory, VAULT_KEY_FILE);
    if (file < 0 || fstat(file, &status) < 0) {
        return fail_errno(error, "cannot read the vault's key, %s/" VAULT_KEY_FILE, state->path);
    }
    if (status.st_size != VAULT_KEY_SIZE ||
        read(file, key->bytes, VAULT_KEY_SIZE) != VAULT_KEY_SIZE) {
        return fail(error, "%s/" VAULT_KEY_FILE " is damaged: it must hold %d bytes", state->path,
                    VAULT_KEY_SIZE);
    }
    return start_sodium(error);
}

static bool has_key(const State *state)
{
    return faccessat(state->directory, VAULT_KEY_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
           errno != ENOENT;
}

int vault_key_find(const State *state, VaultKey *key, Error *error)
{
    if (!has_key(state)) {
        return 0;
    }
    return read_key(state, key, error) < 0 ? -1 : 1;
}

/* The caller's transaction keeps others out. The key is on the disk before anything needs it. */
static int write_key(const State *state, const VaultKey *key, Error *error)
{
    static const char temporary[] = VAULT_KEY_FILE ".new";
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
    AUTO_CLOSE int file = openat(state->directory, temporary, flags, 0600);
    AUTO_CLOSE int directory = openat(state->directory, ".", O_RDONLY | O_CLOEXEC);
    if (file < 0 || write_all(file, key->bytes, sizeof key->bytes) < 0 || fsync(file) < 0 ||
        renameat(directory, temporary, directory, VAULT_KEY_FILE) < 0 || fsync(directory) < 0) {
        return fail_errno(error, "cannot write %s/" VAULT_KEY_FILE, state->path);
    }
    return 0;
}

static int make_key(const State *state, Error *error)
{
    if (start_sodium(error) < 0) {
        return -1;
    }
    AUTO_VAULT_KEY VaultKey key;
    randombytes_buf(key.bytes, sizeof key.bytes);
    return write_key(state, &key, error);
}

/* A new key beside old values would leave no way to bring the old key back. */
static int make_key_if_first(State *state, Error *error)
{
    if (has_key(state)) {
        return 0;
    }

    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT name FROM secrets WHERE " VAULT_IS_UNDER_OWN_KEY " LIMIT 1";
    int found = query_prepare(&query, state, sql, error) < 0 ? -1 : query_step(&query, error);
    if (found > 0) {
        return fail(error,
                    "the vault's key, %s/" VAULT_KEY_FILE ", is gone; restore it, or drop "
                    "each stored value with: cordon secret rm %s",
                    state->path, query_take_text(&query));
    }
    return found < 0 ? -1 : make_key(state, error);
}

int vault_key_obtain(State *state, VaultKey *key, Error *error)
{
    if (database_begin(state, error) < 0 ||
        database_end(state, make_key_if_first(state, error), error) < 0) {
        return -1;
    }
    return read_key(state, key, error);
}

int vault_key_install(const State *state, const VaultKey *key, Error *error)
{
    AUTO_VAULT_KEY VaultKey present;
    int found = vault_key_find(state, &present, error);
    if (found < 0) {
        return -1;
    }
    if (found && !vault_key_equals(&present, key)) {
        return fail(error, "%s/" VAULT_KEY_FILE " is another key; move it away first", state->path);
    }
    return found ? 0 : write_key(state, key, error);
}

int vault_status(State *state, const char *name, SecretStatus *status, Error *error)
{
    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT stored, revoked, generation FROM secrets WHERE name = ?";
    if (query_prepare(&query, state, sql, error) < 0) {
        return -1;
    }
    query_bind_text(&query, name);

    *status = (SecretStatus){0};
    int found = query_step(&query, error);
    if (found > 0) {
        status->stored = query_take_number(&query);
        status->revoked = query_take_number(&query);
        status->generation = query_take_number(&query);
    }
    return found < 0 ? -1 : 0;
}

int vault_list(State *state, List *names, Error *error)
{
    const char *sql = "SELECT name FROM secrets WHERE stored OR revoked ORDER BY name";
    return database_list(state, sql, names, error);
}

static int unseal(const VaultKey *key, const char *name, Reader sealed, Buffer *value)
{
    uint32_t format = reader_number(&sealed, 1);
    const unsigned char *nonce = reader_bytes(&sealed, NONCE_SIZE);
    if (format != SEAL_FORMAT || !nonce || sealed.left < TAG_SIZE) {
        return -1;
    }

    size_t size = sealed.left - TAG_SIZE;
    int result = crypto_aead_xchacha20poly1305_ietf_decrypt(
        (unsigned char *)buffer_reserve(value, size), NULL, NULL, sealed.next, sealed.left,
        (const unsigned char *)name, strlen(name), nonce, key->bytes);
    buffer_commit(value, result == 0 ? size : 0);
    return result;
}

int vault_key_check(State *state, const VaultKey *key, Error *error)
{
    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT name, sealed FROM secrets WHERE " VAULT_IS_UNDER_OWN_KEY;
    int found = query_prepare(&query, state, sql, error);
    while (found >= 0 && (found = query_step(&query, error)) > 0) {
        AUTO_BUFFER Buffer value = {0};
        const char *name = query_take_text(&query);
        if (unseal(key, name, query_take_bytes(&query), &value) < 0) {
            return fail(error, "the key does not open the vault's %.100s", name);
        }
        sodium_memzero(value.data, value.size);
    }
    return found;
}

static int load_sealed(State *state, const char *name, Buffer *sealed, Error *error)
{
    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT sealed FROM secrets WHERE name = ? AND sealed IS NOT NULL";
    int found = query_start(&query, state, sql, name, error);
    if (found == 0) {
        return fail(error, "the vault has no %s; store it with: cordon secret set %s", name, name);
    }
    if (found < 0) {
        return -1;
    }
    Reader bytes = query_take_bytes(&query);
    buffer_add(sealed, bytes.next, bytes.left);
    return 0;
}

int vault_read_sealed(State *state, const char *name, Buffer *sealed, Error *error)
{
    SealingKey key;
    if (load_sealed(state, name, sealed, error) < 0 || brokerage_find_key(state, &key, error) < 0) {
        return -1;
    }
    return sealing_check(&key, reader_over(sealed->data, sealed->size), error);
}

int vault_read(State *state, const char *name, Buffer *value, Error *error)
{
    if (brokerage_is_external(state)) {
        return fail(error, "only the broker service reads the vault's %s", name);
    }
    AUTO_BUFFER Buffer sealed = {0};
    if (load_sealed(state, name, &sealed, error) < 0) {
        return -1;
    }
    if (*buffer_text(&sealed) == SEALING_FORMAT) {
        return fail(error,
                    "the vault's %s is sealed to a broker service, and none is in use; store "
                    "the value again",
                    name);
    }

    AUTO_VAULT_KEY VaultKey key;
    if (read_key(state, &key, error) < 0) {
        return -1;
    }
    if (unseal(&key, name, reader_over(sealed.data, sealed.size), value) < 0) {
        return fail(error,
                    "%s/" VAULT_KEY_FILE " does not open the vault's %s; restore the right "
                    "key, or store the value again",
                    state->path, name);
    }
    return 0;
}

static void seal(const VaultKey *key, const char *name, const Buffer *value, Buffer *sealed)
{
    unsigned char nonce[NONCE_SIZE];
    randombytes_buf(nonce, sizeof nonce);
    buffer_add_char(sealed, SEAL_FORMAT);
    buffer_add(sealed, nonce, sizeof nonce);

    size_t size = value->size + TAG_SIZE;
    crypto_aead_xchacha20poly1305_ietf_encrypt((unsigned char *)buffer_reserve(sealed, size), NULL,
                                               (const unsigned char *)buffer_text(value),
                                               value->size, (const unsigned char *)name,
                                               strlen(name), NULL, nonce, key->bytes);
    buffer_commit(sealed, size);
}

static int record(State *state, const Caller *caller, const char *action, const char *name,
                  Error *error)
{
    AuditEvent event = {
        .caller = caller,
        .action = action,
        .target = name,
        .decision = {.verdict = VERDICT_ALLOW},
    };
    return audit_append(state, &event, error);
}

static int seal_for_holder(State *state, const char *name, const Buffer *value, Buffer *sealed,
                           Error *error)
{
    if (brokerage_is_external(state)) {
        SealingKey theirs;
        if (brokerage_find_key(state, &theirs, error) < 0) {
            return -1;
        }
        SealLabel label = {.tenant = path_name(state->path), .name = name};
        return sealing_close(&theirs, &label, value, sealed, error);
    }

    AUTO_VAULT_KEY VaultKey key;
    if (make_key_if_first(state, error) < 0 || read_key(state, &key, error) < 0) {
        return -1;
    }
    seal(&key, name, value, sealed);
    return 0;
}

static int store(State *state, const char *name, const Buffer *value, Error *error)
{
    AUTO_BUFFER Buffer sealed = {0};
    AUTO_QUERY Query query = {0};
    const char *sql =
        "INSERT INTO secrets (name, sealed, stored, generation) VALUES (?1, ?2, ?3, 0)"
        " ON CONFLICT (name) DO UPDATE SET sealed = ?2, stored = ?3, revoked = NULL";
    if (seal_for_holder(state, name, value, &sealed, error) < 0 ||
        query_prepare(&query, state, sql, error) < 0) {
        return -1;
    }
    query_bind_text(&query, name);
    query_bind_bytes(&query, &sealed);
    query_bind_number(&query, clock_wall());
    return query_step(&query, error);
}

static int revoke_name(State *state, const char *name, Error *error)
{
    AUTO_QUERY Query query = {0};
    const char *sql = "INSERT INTO secrets (name, revoked, generation) VALUES (?1, ?2, 1)"
                      " ON CONFLICT (name) DO UPDATE SET revoked = ?2, generation = generation + 1";
    if (query_prepare(&query, state, sql, error) < 0) {
        return -1;
    }
    query_bind_text(&query, name);
    query_bind_number(&query, clock_wall());
    return query_step(&query, error);
}

/* The row stays, for its generation. */
static int remove_name(State *state, const char *name, Error *error)
{
    const char *sql = "UPDATE secrets SET generation = generation + (sealed IS NOT NULL),"
                      " sealed = NULL, stored = NULL, revoked = NULL"
                      " WHERE name = ? AND (stored OR revoked)";
    if (database_run(state, sql, name, error) < 0) {
        return -1;
    }
    return sqlite3_changes(state->database) > 0 ? 0 : fail(error, "there is no secret %s", name);
}

static int finish(State *state, const Caller *caller, const char *action, const char *name,
                  int result, Error *error)
{
    result = result < 0 ? -1 : record(state, caller, action, name, error);
    if (database_end(state, result, error) < 0) {
        return -1;
    }
    return database_flush(state, error);
}

int vault_store(State *state, const Caller *caller, const char *name, const Buffer *value,
                Error *error)
{
    if (database_begin(state, error) < 0) {
        return -1;
    }
    return finish(state, caller, "secret.set", name, store(state, name, value, error), error);
}

int vault_revoke(State *state, const Caller *caller, const char *name, Error *error)
{
    if (database_begin(state, error) < 0) {
        return -1;
    }
    return finish(state, caller, "secret.revoke", name, revoke_name(state, name, error), error);
}

int vault_remove(State *state, const Caller *caller, const char *name, Error *error)
{
    if (database_begin(state, error) < 0) {
        return -1;
    }
    return finish(state, caller, "secret.remove", name, remove_name(state, name, error), error);
}

int vault_change(State *state, const Caller *caller, const char *name, const Buffer *value,
                 Error *error)
{
    if ((value ? store(state, name, value, error) : remove_name(state, name, error)) < 0) {
        return -1;
    }
    return record(state, caller, value ? "secret.set" : "secret.remove", name, error);
}
