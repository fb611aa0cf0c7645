/*
 * Linked into the programs that `make test-sanitized` builds, and into no others.
 *
 * Many of Cordon's processes have no stderr and no environment, and some can open and write no
 * file. So the options are compiled in, and each program maps a log as it starts: a mapping
 * outlasts a fork, a change of root or user, Landlock and seccomp. It is also memory that confined
 * processes share with all the others, so such a build is for tests only.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* tests/e2e/sanitizers.py makes it, above the installed programs, and reads it after each test. */
#define LOG_NAME "/sanitizer-log"

/* As in libexec/cordon/cordon-broker. */
#define DEEPEST_PROGRAM 3

#define UNWATCHED __attribute__((no_sanitize("address", "undefined")))

typedef struct {
    _Atomic uint64_t used;
    char text[];
} Log;

static Log *shared_log;
static size_t room;

/* The sanitizers call these. */
const char *address_options(void) __asm__("__asan_default_options");
const char *behaviour_options(void) __asm__("__ubsan_default_options");
void copy_to_log(const char *text) __asm__("__sanitizer_on_print");
int swap_signal_stack(const stack_t *wanted, stack_t *former) __asm__("sigaltstack");

/*
 * To look for leaks, a process must trace itself and read /proc. To name functions it must open its
 * program, so the log's reader does that.
 */
const char *address_options(void)
{
    return "detect_leaks=0:symbolize=0:handle_abort=1:handle_sigill=1:print_legend=0:"
           "detect_stack_use_after_return=1:max_uar_stack_size_log=16:quarantine_size_mb=16:"
           "allocator_may_return_null=1";
}

const char *behaviour_options(void)
{
    return "print_stacktrace=1:symbolize=0";
}

/* In the midst of a report, so it calls nothing that the sanitizers watch. */
UNWATCHED void copy_to_log(const char *text)
{
    for (; shared_log && *text; text++) {
        uint64_t place = atomic_fetch_add(&shared_log->used, 1);
        if (place < room) {
            shared_log->text[place] = *text;
        }
    }
}

static int open_log(void)
{
    char path[PATH_MAX + sizeof LOG_NAME] = "";
    if (readlink("/proc/self/exe", path, PATH_MAX) < 0) {
        return -1;
    }

    int file = -1;
    for (int level = 0; level < DEEPEST_PROGRAM && file < 0; level++) {
        char *slash = strrchr(path, '/');
        if (!slash) {
            break;
        }
        memcpy(slash, LOG_NAME, sizeof LOG_NAME);
        file = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
        *slash = '\0';
    }
    return file;
}

/* With no log, a report still goes to stderr and ends its process. */
__attribute__((constructor)) static void map_log(void)
{
    int file = open_log();
    if (file < 0) {
        return;
    }

    struct stat status;
    if (fstat(file, &status) == 0 && (size_t)status.st_size > sizeof(Log)) {
        void *start =
            mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        shared_log = start == MAP_FAILED ? NULL : start;
        room = (size_t)status.st_size - sizeof(Log);
    }
    close(file);
}

/*
 * Before each call that does not return, ASan asks for the signal stack, and dies of a refusal.
 * To answer for the kernel leaves the helpers' seccomp filters as they are in any other build.
 */
UNWATCHED int swap_signal_stack(const stack_t *wanted, stack_t *former)
{
    int number = errno;
    int result = (int)syscall(SYS_sigaltstack, wanted, former);
    if (result < 0 && !wanted && former) {
        former->ss_flags = SS_DISABLE;
        errno = number;
        return 0;
    }
    return result;
}
