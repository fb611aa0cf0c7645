#include "cage.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/text.h"

typedef struct {
    int root;
    int directory;
} Place;

static Place outside;
static Place inside = {-1, -1};
static struct sigaction handlers[NSIG];

/* A signal may come to libFuzzer's other thread, which must not move the process. */
static _Thread_local volatile sig_atomic_t is_inside;

/* libFuzzer calls the first, and the sanitizers call the others before a fatal report. */
int before_fuzzing(void) __asm__("LLVMFuzzerInitialize");
void before_memory_report(void) __asm__("__asan_on_error");
void before_behaviour_report(void) __asm__("__ubsan_on_report");

static void insist(bool holds, const char *step)
{
    if (!holds) {
        perror(step);
        _exit(EXIT_FAILURE);
    }
}

static void become_root_of_own_namespaces(void)
{
    AUTO_FREE char *users = text_format("0 %u 1", geteuid());
    AUTO_FREE char *groups = text_format("0 %u 1", getegid());
    insist(unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
               write_setting(AT_FDCWD, "/proc/self/setgroups", "deny") == 0 &&
               write_setting(AT_FDCWD, "/proc/self/uid_map", users) == 0 &&
               write_setting(AT_FDCWD, "/proc/self/gid_map", groups) == 0,
           "cannot make a user namespace for the cage");
}

/* It is taken off its mount point, so that nothing is left of it however the process ends. */
static void make_cage(void)
{
    become_root_of_own_namespaces();
    char path[] = "/tmp/fuzz-cage-XXXXXX";
    insist(mkdtemp(path) && mount("cage", path, "tmpfs", 0, "size=16m,nr_inodes=4096") == 0,
           "cannot mount the cage");
    inside.root = open(path, O_PATH | O_CLOEXEC);
    outside = (Place){open("/", O_PATH | O_CLOEXEC), open(".", O_PATH | O_CLOEXEC)};
    insist(inside.root >= 0 && umount2(path, MNT_DETACH) == 0 && rmdir(path) == 0,
           "cannot detach the cage");
}

static void go_to(const Place *place)
{
    insist(fchdir(place->root) == 0 && chroot(".") == 0 && fchdir(place->directory) == 0,
           "cannot enter or leave the cage");
}

/* libFuzzer's handlers save the input that failed or took too long, and name its functions. */
static void handle_outside(int number, siginfo_t *facts, void *context)
{
    int cause = errno;
    if (is_inside) {
        go_to(&outside);
    }
    handlers[number].sa_sigaction(number, facts, context);
    if (is_inside) {
        go_to(&inside);
    }
    errno = cause;
}

static void wrap_handler(int number)
{
    struct sigaction action;
    sigaction(number, NULL, &action);
    if (action.sa_flags & SA_SIGINFO) {
        handlers[number] = action;
        action.sa_sigaction = handle_outside;
        sigaction(number, &action, NULL);
    }
}

/* No handler may find the process half way. */
static void move(bool goes_inside)
{
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarms, NULL);
    go_to(goes_inside ? &inside : &outside);
    is_inside = goes_inside;
    sigprocmask(SIG_UNBLOCK, &alarms, NULL);
}

void cage_enter(const char *directory)
{
    if (inside.root < 0) {
        make_cage();
    }
    if (inside.directory < 0) {
        wrap_handler(SIGALRM);
        wrap_handler(SIGABRT);
    }
    close_fd(&inside.directory);
    mkdirat(inside.root, directory, S_IRWXU);
    inside.directory = open_exactly(inside.root, directory, O_PATH | O_DIRECTORY);
    move(true);
}

void cage_leave(void)
{
    if (is_inside) {
        move(false);
    }
}

/* Later libFuzzer has a second thread, and no user namespace can be made. */
int before_fuzzing(void)
{
    make_cage();
    return 0;
}

void before_memory_report(void)
{
    cage_leave();
}

void before_behaviour_report(void)
{
    cage_leave();
}
