#include "sandbox/terminal.h"

#include <linux/major.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "base/file.h"

enum { MASTER, KEYBOARD };
enum { CHUNK_SIZE = 16384, MOST_DRAINED_CHUNKS = 64, PTMX_MINOR = 2 };

bool terminal_is_wanted(void)
{
    return isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO);
}

static int choose_screen(void)
{
    if (isatty(STDOUT_FILENO)) {
        return STDOUT_FILENO;
    }
    return isatty(STDERR_FILENO) ? STDERR_FILENO : STDIN_FILENO;
}

static bool is_a_master(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) &&
           status.st_rdev == makedev(TTYAUX_MAJOR, PTMX_MINOR);
}

/* In `cordon run ... | less`, the terminal's mode is the pager's to set. */
static bool feeds_a_pipe(void)
{
    struct stat status;
    return fstat(STDOUT_FILENO, &status) == 0 &&
           (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

/* A terminal that does not control this process has no background. */
static bool is_in_foreground(const Terminal *terminal)
{
    pid_t group = tcgetpgrp(terminal->takes_input ? STDIN_FILENO : terminal->screen);
    return group < 0 || group == getpgrp();
}

/* In the background, the settings on the caller's terminal are those of the shell's line editor. */
static void copy_settings(const Terminal *terminal)
{
    struct termios settings;
    if (tcgetattr(is_in_foreground(terminal) ? terminal->screen : terminal->slave, &settings) < 0) {
        return;
    }
    /* Otherwise the caller's terminal echoes, and translates line ends, by itself. */
    if (!terminal->wants_raw) {
        settings.c_lflag &= ~(tcflag_t)ECHO;
        settings.c_oflag &= ~(tcflag_t)OPOST;
    }
    tcsetattr(terminal->slave, TCSANOW, &settings);
}

int terminal_open(Terminal *terminal, int master, Error *error)
{
    terminal->master = master;
    terminal->screen = choose_screen();
    terminal->takes_input = isatty(STDIN_FILENO);
    terminal->wants_raw = terminal->takes_input && !feeds_a_pipe();
    if (!is_a_master(master)) {
        return fail(error, "the guest sent something other than a terminal");
    }

    terminal->slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal->slave < 0 || fcntl(master, F_SETFL, O_NONBLOCK) < 0) {
        return fail_errno(error, "cannot open the sandbox's terminal");
    }
    copy_settings(terminal);
    terminal_resize(terminal);
    return 0;
}

void terminal_take(Terminal *terminal)
{
    if (terminal->master < 0) {
        return;
    }
    terminal->is_foreground = is_in_foreground(terminal);
    if (!terminal->wants_raw || !terminal->is_foreground || terminal->is_raw ||
        tcgetattr(STDIN_FILENO, &terminal->saved) < 0) {
        return;
    }

    terminal->raw = terminal->saved;
    cfmakeraw(&terminal->raw);
    terminal->is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->raw) == 0;
    terminal_resize(terminal);
}

/*
 * If the settings are no longer ours, another program has taken the terminal over. If they were
 * raw before, they were a sibling's, and putting those back could undo its own restoring.
 */
void terminal_give_back(Terminal *terminal)
{
    struct termios now;
    if (terminal->is_raw && tcgetattr(STDIN_FILENO, &now) == 0 &&
        now.c_lflag == terminal->raw.c_lflag && now.c_oflag == terminal->raw.c_oflag &&
        is_in_foreground(terminal)) {
        tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->saved);
    }
    terminal->is_raw = false;
}

void terminal_resize(const Terminal *terminal)
{
    struct winsize size;
    if (terminal->master >= 0 && ioctl(terminal->screen, TIOCGWINSZ, &size) == 0) {
        ioctl(terminal->master, TIOCSWINSZ, &size);
    }
}

void terminal_watch(const Terminal *terminal, struct pollfd *watched)
{
    bool is_backed_up = terminal->typed.size > 0;
    bool reads_keys = terminal->takes_input && terminal->is_foreground && !is_backed_up;
    watched[MASTER] = (struct pollfd){terminal->master, POLLIN | (is_backed_up ? POLLOUT : 0), 0};
    watched[KEYBOARD] = (struct pollfd){reads_keys ? STDIN_FILENO : -1, POLLIN, 0};
}

static bool show_output(const Terminal *terminal)
{
    char bytes[CHUNK_SIZE];
    ssize_t size = read(terminal->master, bytes, sizeof bytes);
    return size > 0 && write_all(terminal->screen, bytes, (size_t)size) == 0;
}

static void read_keys(Terminal *terminal)
{
    char bytes[CHUNK_SIZE];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    struct termios inner;
    if ((size < 0 && errno == EAGAIN) || tcgetattr(terminal->slave, &inner) < 0) {
        return;
    }

    if (size > 0) {
        buffer_add(&terminal->typed, bytes, (size_t)size);
        terminal->saw_suspend_key = memchr(bytes, inner.c_cc[VSUSP], (size_t)size) != NULL;
        return;
    }
    /* Ctrl-D on a terminal that is not raw; else it has hung up, or we were sent to the background.
     */
    terminal->is_foreground = is_in_foreground(terminal);
    terminal->takes_input = isatty(STDIN_FILENO);
    if (size == 0) {
        buffer_add_char(&terminal->typed, (char)inner.c_cc[VEOF]);
    }
}

static void pass_keys(Terminal *terminal)
{
    Buffer *typed = &terminal->typed;
    ssize_t size = write(terminal->master, typed->data, typed->size);
    if (size > 0) {
        memmove(typed->data, typed->data + size, typed->size - (size_t)size);
        buffer_truncate(typed, typed->size - (size_t)size);
    }
}

void terminal_serve(Terminal *terminal, const struct pollfd *watched)
{
    if (watched[MASTER].revents & POLLIN) {
        show_output(terminal);
    }
    if (watched[KEYBOARD].revents) {
        read_keys(terminal);
    }
    if (terminal->typed.size > 0) {
        pass_keys(terminal);
    }
}

/* Bounded, since a process that is still running could write for ever. */
void terminal_drain(Terminal *terminal)
{
    int chunks = 0;
    while (terminal->master >= 0 && chunks < MOST_DRAINED_CHUNKS && show_output(terminal)) {
        chunks++;
    }
}

void terminal_done(Terminal *terminal)
{
    terminal_drain(terminal);
    terminal_give_back(terminal);
    close_fd(&terminal->master);
    close_fd(&terminal->slave);
    buffer_done(&terminal->typed);
}
