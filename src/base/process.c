#include "base/process.h"

#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

char *find_system_program(const char *name)
{
    static const char *const directories[] = {
        "/usr/local/bin",
        "/usr/bin",
        "/bin",
        "/run/current-system/sw/bin",
    };

    if (name[0] == '/') {
        return text_copy(name);
    }
    for (size_t i = 0; i < LENGTH(directories); i++) {
        AUTO_FREE char *path = path_join(directories[i], name);
        if (access(path, X_OK) == 0) {
            return take_text(&path);
        }
    }
    return NULL;
}

bool helper_is_installed(const char *name)
{
    AUTO_FREE char *path = find_system_program(name);
    return path != NULL;
}

static void redirect(posix_spawn_file_actions_t *actions, int source, int target)
{
    if (source < 0) {
        posix_spawn_file_actions_addopen(actions, target, "/dev/null", O_RDWR, 0);
    } else {
        posix_spawn_file_actions_adddup2(actions, source, target);
    }
}

/* A supervisor blocks the signals that it forwards, and ignores others. Both outlast an exec. */
static void choose_attributes(const Helper *helper, posix_spawnattr_t *attributes)
{
    static const int from_terminal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t heeded;
    sigfillset(&heeded);
    for (size_t i = 0; i < LENGTH(from_terminal) && !helper->is_detached; i++) {
        sigdelset(&heeded, from_terminal[i]);
    }
    sigset_t none;
    sigemptyset(&none);

    posix_spawnattr_setsigdefault(attributes, &heeded);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                             (helper->is_detached ? POSIX_SPAWN_SETSID : 0));
}

pid_t helper_start(const Helper *helper, Error *error)
{
    AUTO_FREE char *path = find_system_program(helper->arguments[0]);
    if (!path) {
        return fail(error, "%s is not installed in /usr/bin or /usr/local/bin",
                    helper->arguments[0]);
    }

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    redirect(&actions, helper->input, STDIN_FILENO);
    redirect(&actions, helper->output, STDOUT_FILENO);
    redirect(&actions, helper->errors, STDERR_FILENO);
    posix_spawn_file_actions_addchdir_np(&actions, helper->directory ? helper->directory : "/");

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    choose_attributes(helper, &attributes);

    static const char *const no_variables[] = {NULL};
    const char *const *environment = helper->environment ? helper->environment : no_variables;
    pid_t pid = -1;
    errno = posix_spawn(&pid, path, &actions, &attributes, (char *const *)helper->arguments,
                        (char *const *)environment);
    if (errno != 0) {
        pid = fail_errno(error, "cannot run %s", path);
    }
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

pid_t helper_start_linked(const Helper *helper, int *socket, Error *error)
{
    const char *name = helper->arguments[0];
    AUTO_FREE char *program = name[0] == '/' ? text_copy(name) : find_own_program(name, error);
    if (!program) {
        return -1;
    }
    AUTO_LIST List arguments = {0};
    list_add(&arguments, program);
    for (const char *const *word = helper->arguments + 1; *word; word++) {
        list_add(&arguments, *word);
    }

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot make a socket for %s", path_name(name));
    }
    AUTO_CLOSE int near_end = ends[0];
    AUTO_CLOSE int far_end = ends[1];

    Helper linked = *helper;
    linked.arguments = (const char *const *)arguments.items;
    linked.input = far_end;
    pid_t pid = helper_start(&linked, error);
    if (pid > 0) {
        *socket = take_fd(&near_end);
    }
    return pid;
}

int process_status(int wait_status)
{
    if (WIFSIGNALED(wait_status)) {
        return EXIT_BY_SIGNAL + WTERMSIG(wait_status);
    }
    return WEXITSTATUS(wait_status);
}

int process_wait(pid_t pid)
{
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) < 0) {
        return -1;
    }
    return process_status(status);
}

pid_t process_of_thread(const char *status)
{
    AUTO_BUFFER Buffer text = {0};
    read_file(AT_FDCWD, status, MIB, &text);
    return (pid_t)text_labelled_number(buffer_text(&text), "Tgid:");
}

int process_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int process_signal(int pidfd, int signal)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

int catch_ending_signals(Error *error)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    int signals = signalfd(-1, &set, SFD_CLOEXEC);
    return signals < 0 ? fail_errno(error, "cannot watch for signals") : signals;
}

void ignore_write_signals(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

void heed_ignored_signals(void)
{
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU, SIGCHLD, SIGINT, SIGQUIT};
    for (size_t i = 0; i < LENGTH(ignored); i++) {
        signal(ignored[i], SIG_DFL);
    }
}

uint64_t raise_file_limit(void)
{
    struct rlimit files = {0};
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    return files.rlim_cur;
}

bool wait_readable(int fd, Nanoseconds patience)
{
    struct pollfd watched = {.fd = fd, .events = POLLIN};
    struct timespec timeout = timespec_from(patience);
    return TEMP_FAILURE_RETRY(ppoll(&watched, 1, patience < 0 ? NULL : &timeout, NULL)) > 0;
}

void close_all_but(const int *kept, size_t count)
{
    unsigned first = 0;
    for (;;) {
        /* No descriptor is higher, and gVisor takes no higher number. */
        unsigned next_kept = INT_MAX;
        for (size_t i = 0; i < count; i++) {
            if (kept[i] >= (int)first && (unsigned)kept[i] < next_kept) {
                next_kept = (unsigned)kept[i];
            }
        }

        /* Going on with descriptors that should be gone could hand them to a sandbox. */
        if (next_kept > first && close_range(first, next_kept - 1, 0) < 0) {
            abort();
        }
        if (next_kept == INT_MAX) {
            return;
        }
        first = next_kept + 1;
    }
}

char *find_own_program(const char *name, Error *error)
{
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        error_set_errno(error, "cannot find Cordon's own files through /proc/self/exe");
        return NULL;
    }

    /* Only an installed tree looks upwards: above a build directory lie a project's files. */
    AUTO_FREE char *directory = path_parent(self);
    bool is_installed = text_equals(path_name(directory), "bin");
    AUTO_FREE char *relative = path_join(is_installed ? "../libexec/cordon" : ".", name);
    AUTO_FREE char *path = path_absolute(directory, relative);

    char *real = realpath(path, NULL);
    if (!real) {
        error_set_errno(error, "Cordon is not fully installed: %s", path);
    }
    return real;
}

char *find_cordon(Error *error)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        error_set_errno(error, "cannot find Cordon's own program");
        return NULL;
    }
    AUTO_FREE char *directory = path_parent(self);
    if (!text_after(path_name(self), "cordon-") || text_equals(path_name(directory), "bin")) {
        return take_text(&self);
    }
    bool is_installed = text_ends_with(directory, "/libexec/cordon");
    return find_own_program(is_installed ? "../../bin/cordon" : "cordon", error);
}

pid_t process_fork_dependent(void)
{
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)) {
        _exit(EXIT_FAILURE);
    }
    return pid;
}

int process_tie_to_parent(int socket, const char *program, Error *error)
{
    struct ucred parent;
    socklen_t size = sizeof parent;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &parent, &size) < 0 ||
        parent.pid != getppid()) {
        return fail(error, "%s works only for the cordon that started it", program);
    }
    return 0;
}

size_t process_count_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) < 0 ? CPU_SETSIZE : (size_t)CPU_COUNT(&cores);
}
