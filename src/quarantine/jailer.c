#include "quarantine/jailer.h"

#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "isolation/landlock/reaper.h"
#include "named/freezer.h"
#include "sandbox/lifecycle.h"

/*
 * The jailer locks this file, and leaves when it is removed. Emptying it asks for a freeze. The
 * answer is its next contents: why that failed, if it did, and a NUL.
 */
#define WARRANT "warrant"

#define LOOK_PAUSE (20 * MILLISECOND)

/* Enough for a freeze that was under way to give up, and then the one that was asked for. */
#define ANSWER_PATIENCE (25 * SECOND)

/* An ending supervisor keeps its lock a moment longer than its guest keeps that number. */
static bool is_a_guest(pid_t pid)
{
    AUTO_FREE char *path = text_format("/proc/%d/status", pid);
    AUTO_BUFFER Buffer status = {0};
    read_file(AT_FDCWD, path, MIB, &status);
    return strstr(buffer_text(&status), "\t1\nNSpgid:") != NULL;
}

static pid_t parent_of(pid_t pid)
{
    AUTO_FREE char *path = text_format("/proc/%d/status", pid);
    AUTO_BUFFER Buffer status = {0};
    read_file(AT_FDCWD, path, MIB, &status);
    return (pid_t)text_labelled_number(buffer_text(&status), "PPid:");
}

/* In an enclosure the first process is the mediator, whose one child is the guest. */
static pid_t child_of(pid_t pid)
{
    AUTO_FREE char *path = text_format("/proc/%d/task/%d/children", pid, pid);
    AUTO_BUFFER Buffer children = {0};
    read_file(AT_FDCWD, path, MIB, &children);
    return (pid_t)strtol(buffer_text(&children), NULL, 10);
}

/* Like is_a_guest, where it has no PID namespace. Its parent is the mediator. */
static bool is_an_enclosed_guest(pid_t pid)
{
    AUTO_FREE char *path = text_format("/proc/%d/comm", parent_of(parent_of(pid)));
    AUTO_BUFFER Buffer name = {0};
    read_file(AT_FDCWD, path, KIB, &name);
    return text_equals(buffer_text(&name), REAPER_NAME "\n");
}

/*
 * The guest stays in its /proc, which the sandbox can neither close nor replace. One of an earlier
 * release does not.
 */
static int open_processes(pid_t guest)
{
    AUTO_FREE char *current = text_format("/proc/%d/cwd", guest);
    AUTO_CLOSE int directory = open(current, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs system;
    if (directory >= 0 && fstatfs(directory, &system) == 0 && system.f_type == PROC_SUPER_MAGIC) {
        return take_fd(&directory);
    }
    AUTO_FREE char *usual = text_format("/proc/%d/root/proc", guest);
    return open(usual, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool has_vehicle(int directory)
{
    AUTO_FREE char *label = read_link(directory, ISOLATION_LINK);
    return label && (text_after(label, ISOLATION_NAMES[ISOLATION_GVISOR]) ||
                     text_after(label, ISOLATION_NAMES[ISOLATION_MICROVM]));
}

bool sighting_take(int directory, Instance *instance)
{
    AUTO_FREE char *number = directory < 0 ? NULL : read_link(directory, GUEST_LINK);
    *instance = INSTANCE_NONE;
    instance->pid = number ? (pid_t)strtol(number, NULL, 10) : 0;
    bool is_enclosed = faccessat(directory, ENCLOSURE_NAME, F_OK, 0) == 0;
    instance->pid = is_enclosed ? child_of(instance->pid) : instance->pid;
    instance->pidfd = instance->pid > 1 ? process_open(instance->pid) : -1;
    if (instance->pidfd < 0 || !(is_enclosed ? is_an_enclosed_guest : is_a_guest)(instance->pid)) {
        return false;
    }
    instance->has_vehicle = has_vehicle(directory);
    AUTO_FREE char *own = text_format("/proc/%d", instance->pid);
    instance->processes =
        is_enclosed ? open(own, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : open_processes(instance->pid);
    return !wait_readable(instance->pidfd, 0);
}

void sighting_done(Instance *instance)
{
    close_fd(&instance->pidfd);
    close_fd(&instance->processes);
}

/* A killed thread is gone only once its tracer has seen that. Returns whether any is still held. */
static bool reap(void)
{
    pid_t pid = 0;
    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0) {
        /* A stop that is seen goes on. */
    }
    return pid == 0;
}

/* One byte means success, and more a failure. A length can be set even on a full disk. */
static void answer(int warrant, const char *failure)
{
    size_t size = strlen(failure) + 1;
    if (pwrite(warrant, failure, size, 0) != (ssize_t)size) {
        (void)!ftruncate(warrant, (off_t)size);
    }
}

/* What it has caught stays held even if some got away. */
static void keep_watch(const Instance *instance, int warrant, Grip *grip)
{
    struct stat status;
    while (fstat(warrant, &status) == 0 && status.st_nlink > 0) {
        bool is_tracing = reap();
        if (!is_tracing && !grip->has_untraced) {
            list_done(&grip->stopped);
        }

        /* With nothing held, the guest may be about to start a command. */
        Error error;
        if (status.st_size == 0) {
            answer(warrant, freezer_hold(instance, grip, &error) < 0 ? error.message : "");
        } else if (!is_tracing || grip->has_untraced) {
            freezer_hold(instance, grip, &error);
        }
        if (wait_readable(instance->pidfd, LOOK_PAUSE)) {
            return;
        }
    }
}

static _Noreturn void become_jailer(const Instance *instance, int warrant)
{
    /* The end of the responder's login must not thaw the sandbox. */
    setsid();
    signal(SIGHUP, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    prctl(PR_SET_NAME, "cordon-jailer");
    close_all_but((const int[]){instance->processes, instance->pidfd, warrant}, 3);
    (void)!chdir("/");

    Grip grip = {0};
    keep_watch(instance, warrant, &grip);
    if (!wait_readable(instance->pidfd, 0)) {
        freezer_let_go(instance, &grip);
    }
    _exit(EXIT_SUCCESS);
}

/* The lock passes to the child, and this process keeps no part in it. */
static int ask_jailer(int directory, const Instance *instance)
{
    AUTO_CLOSE int warrant = openat(directory, WARRANT, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (warrant < 0 || ftruncate(warrant, 0) < 0) {
        return -1;
    }
    if (flock(warrant, LOCK_EX | LOCK_NB) < 0) {
        return errno == EWOULDBLOCK ? 0 : -1;
    }
    pid_t pid = fork();
    if (pid == 0) {
        become_jailer(instance, warrant);
    }
    return pid < 0 ? -1 : 0;
}

int jailer_start(int directory, const Instance *instance, Error *error)
{
    if (ask_jailer(directory, instance) < 0) {
        return fail_errno(error, "cannot start what would hold them");
    }
    for (Nanoseconds deadline = clock_steady() + ANSWER_PATIENCE; clock_steady() < deadline;) {
        AUTO_CLOSE int warrant = open_regular(directory, WARRANT);
        AUTO_BUFFER Buffer failure = {0};
        if (wait_readable(instance->pidfd, 0)) {
            return 0;
        }
        if (warrant < 0 || read_all(warrant, ERROR_MESSAGE_SIZE, &failure) < 0) {
            return fail(error, "they were let go meanwhile");
        }
        if (flock(warrant, LOCK_SH | LOCK_NB) == 0) {
            return 0;
        }
        if (failure.size > 0) {
            const char *reason = *failure.data ? failure.data : "some got away";
            return failure.size == 1 ? 1 : fail(error, "%s", reason);
        }
        clock_sleep(MILLISECOND);
    }
    return fail(error, "what holds them does not answer");
}

void jailer_release(int directory)
{
    AUTO_CLOSE int warrant = openat(directory, WARRANT, O_RDWR | O_CLOEXEC);
    if (warrant >= 0 && unlinkat(directory, WARRANT, 0) == 0) {
        flock(warrant, LOCK_EX);
    }
}
