#include "db/state.h"

#include <stdio.h>
#include <string.h>

#include "base/account.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "db/database.h"

/* Above the locks of the trust stores. */
#define FIRST_OCCUPANCY_LOCK ((off_t)1 << 60)

SandboxId sandbox_id_new(void)
{
    SandboxId id = {0};
    AUTO_FREE char *text = random_hex(SANDBOX_ID_LENGTH / 2);
    sandbox_id_parse(text, &id);
    return id;
}

bool sandbox_id_parse(const char *text, SandboxId *id)
{
    if (strspn(text, "0123456789abcdef") != SANDBOX_ID_LENGTH || text[SANDBOX_ID_LENGTH]) {
        return false;
    }
    memcpy(id->text, text, sizeof id->text);
    return true;
}

/* Others' access is taken away only from a directory that is plainly Cordon's to manage. */
static int make_private(int directory, const char *path, Error *error)
{
    struct stat status;
    if (fstat(directory, &status) < 0) {
        return fail_errno(error, "cannot examine the state directory %s", path);
    }
    if (status.st_uid != geteuid()) {
        return fail(error, "the state directory %s belongs to uid %u; set CORDON_HOME to your own",
                    path, status.st_uid);
    }
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) == 0) {
        return 0;
    }

    AUTO_LIST List names = {0};
    if (list_directory(directory, "", &names) < 0) {
        return fail_errno(error, "cannot list the state directory %s", path);
    }
    if ((status.st_mode & S_ISVTX) || (names.count > 0 && !list_contains(&names, STATE_LOCKS))) {
        return fail(error,
                    "the state directory %s is open to others and not Cordon's alone; set "
                    "CORDON_HOME to a new directory",
                    path);
    }
    if (fchmod(directory, status.st_mode & S_IRWXU) < 0) {
        return fail_errno(error, "cannot make the state directory %s private", path);
    }
    return 0;
}

static int open_directory(const char *path)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    int directory = open(path, flags);
    if (directory < 0 && errno == ENOENT && make_directories(AT_FDCWD, path, S_IRWXU) == 0) {
        directory = open(path, flags);
    }
    return directory;
}

char *state_locate(void)
{
    return account_state_directory();
}

int state_open(State *state, Error *error)
{
    AUTO_FREE char *path = state_locate();
    if (!path) {
        return fail(error, "there is no home directory to keep state in; set CORDON_HOME");
    }

    AUTO_CLOSE int directory = open_directory(path);
    AUTO_FREE char *real_path = directory < 0 ? NULL : realpath(path, NULL);
    if (!real_path) {
        error_set_errno(error, "cannot use the state directory %s, which holds the audit log",
                        path);
        error_advise(error, "set CORDON_HOME to a directory that you can write");
        return -1;
    }
    if (make_private(directory, path, error) < 0) {
        return -1;
    }

    int locks = openat(directory, STATE_LOCKS, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (locks < 0) {
        return fail_errno(error, "cannot write in %s, which holds the audit log", path);
    }

    state->path = take_text(&real_path);
    state->named_path = take_text(&path);
    state->directory = take_fd(&directory);
    state->locks = locks;
    return 0;
}

void state_close(State *state)
{
    if (state->path) {
        database_disconnect(state);
        close_fd(&state->locks);
        close_fd(&state->directory);
        free(state->path);
        free(state->named_path);
    }
    *state = (State){0};
}

static struct flock describe_lock(off_t first, const SandboxId *id, short type)
{
    return (struct flock){
        .l_type = type,
        .l_whence = SEEK_SET,
        .l_start = first + strtoll(id->text, NULL, 16),
        .l_len = 1,
    };
}

static bool set_lock(const State *state, off_t first, const SandboxId *id, short type)
{
    struct flock lock = describe_lock(first, id, type);
    return fcntl(state->locks, F_OFD_SETLK, &lock) == 0;
}

bool state_claim(const State *state, const SandboxId *id)
{
    return set_lock(state, 0, id, F_WRLCK);
}

void state_release(const State *state, const SandboxId *id)
{
    set_lock(state, 0, id, F_UNLCK);
}

bool state_share(const State *state, const SandboxId *id)
{
    return set_lock(state, 0, id, F_RDLCK);
}

/* A lock does not show through the descriptor that holds it. */
bool state_is_claimed(const State *state, const SandboxId *id)
{
    AUTO_CLOSE int locks = openat(state->directory, STATE_LOCKS, O_RDONLY | O_CLOEXEC);
    struct flock lock = describe_lock(0, id, F_WRLCK);
    return fcntl(locks, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

bool state_occupy(const State *state, const SandboxId *id)
{
    return set_lock(state, FIRST_OCCUPANCY_LOCK, id, F_WRLCK);
}

void state_vacate(const State *state, const SandboxId *id)
{
    set_lock(state, FIRST_OCCUPANCY_LOCK, id, F_UNLCK);
}

bool state_is_occupied(const State *state, const SandboxId *id)
{
    struct flock lock = describe_lock(FIRST_OCCUPANCY_LOCK, id, F_WRLCK);
    return fcntl(state->locks, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

void state_release_all(const State *state)
{
    fcntl(state->locks, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

/* If this fails, or two processes race here, something expires later than it could have. */
void state_note_expiry(const State *state, Nanoseconds moment)
{
    struct stat status;
    if (fstatat(state->directory, STATE_EXPIRY, &status, 0) < 0) {
        create_file(state->directory, STATE_EXPIRY, 0600, "");
    } else if (nanoseconds_from(status.st_mtim) <= moment) {
        return;
    }
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, timespec_from(moment)};
    utimensat(state->directory, STATE_EXPIRY, times, 0);
}

int state_add_sandbox(const State *state, SandboxId *id, Error *error)
{
    *id = sandbox_id_new();

    /* The lock comes first, so that no other run takes the new directory for an abandoned one. */
    AUTO_FREE char *path = text_format(STATE_RUNNING "/%s", id->text);
    if (!state_claim(state, id) || make_directories(state->directory, path, S_IRWXU) < 0) {
        return fail_errno(error, "cannot make a directory for the sandbox in %s", state->path);
    }
    return 0;
}

char *state_sandbox_path(const State *state, const char *area, const SandboxId *id)
{
    return text_format("%s/%s/%s", state->path, area, id->text);
}

int state_open_running(const State *state, const SandboxId *id)
{
    AUTO_FREE char *live = state_sandbox_path(state, STATE_LIVE, id);
    AUTO_FREE char *running = state_sandbox_path(state, STATE_RUNNING, id);
    int directory = open(live, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return directory < 0 ? open(running, O_PATH | O_DIRECTORY | O_CLOEXEC) : directory;
}

int state_move_sandbox(const State *state, const SandboxId *id, const char *from, const char *to,
                       Error *error)
{
    AUTO_FREE char *source = state_sandbox_path(state, from, id);
    AUTO_FREE char *target = state_sandbox_path(state, to, id);
    if (make_directories(state->directory, to, S_IRWXU) < 0 || rename(source, target) < 0) {
        return fail_errno(error, "cannot move %s to %s/", source, to);
    }
    return 0;
}
