/* Other processes: helpers on the host, and process descriptors. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"
#include "base/error.h"

#define SERVER_PROGRAM "cordon-server"

/* A shell reports death by signal N as this plus N. */
enum { EXIT_BY_SIGNAL = 128 };

typedef struct {
    const char *const *arguments;   /* the first is a bare program name, or an absolute path */
    const char *const *environment; /* NULL for none */
    int input;                      /* -1 for /dev/null */
    int output;                     /* -1 for /dev/null */
    int errors;                     /* -1 for /dev/null */
    const char *directory;          /* NULL for "/" */
    bool is_detached;               /* from the terminal and its signals */
} Helper;

/*
 * Starts a program from the system's own directories. PATH is not used: it may lead into a
 * workspace, as it does under `npm run` or direnv.
 *
 * No signal is blocked in it, and none is ignored. But unless it is detached it gets a terminal's
 * signals along with the caller, and so ignores those of them that the caller does.
 */
pid_t helper_start(const Helper *helper, Error *error);
bool helper_is_installed(const char *name);

/*
 * The same for a program that find_own_program finds by its name, or an absolute path. Its input is
 * one end of a new socket pair, whatever `input` says, and on success `socket` is the other.
 */
pid_t helper_start_linked(const Helper *helper, int *socket, Error *error);

/* A program's path in the system's directories, or NULL. The caller frees it. */
char *find_system_program(const char *name);

/* fork, for a child that is killed when its parent ends. */
pid_t process_fork_dependent(void);

/*
 * The same for a program that was started with one end of its parent's socket pair. It fails if
 * that parent has ended already, and so may have left orders behind.
 */
int process_tie_to_parent(int socket, const char *program, Error *error);

/* Those that this process may run on. */
size_t process_count_cores(void);

/* Waits for a child, and returns its status as a shell would report it. */
int process_wait(pid_t pid);
int process_status(int wait_status);

/* The process that a thread belongs to, or 0. `status` is the path of its file under /proc. */
pid_t process_of_thread(const char *status);

int process_open(pid_t pid);
int process_signal(int pidfd, int signal);

/* Blocks SIGTERM, SIGINT and SIGHUP, and returns a descriptor that is readable once one came. */
int catch_ending_signals(Error *error);

/* After this a write to a closed pipe, or past the limit on a file's size, only fails. */
void ignore_write_signals(void);

/*
 * Signals that a supervisor ignores would stay ignored in every command, as would the SIGINT and
 * SIGQUIT of a shell's background job. This undoes that, and leaves the rest as the caller had it.
 */
void heed_ignored_signals(void);

/* Lets the caller open as many files as its hard limit allows, and returns that number. */
uint64_t raise_file_limit(void);

/* Waits until `fd` is readable (a pidfd is, once its process has ended). Negative is forever. */
bool wait_readable(int fd, Nanoseconds patience);

/* Closes every descriptor but the ones listed. */
void close_all_but(const int *kept, size_t count);

/* Finds one of Cordon's own programs, in a build directory or an installed tree. */
char *find_own_program(const char *name, Error *error);

/* The same for `cordon` itself, from that program or from the server. */
char *find_cordon(Error *error);
