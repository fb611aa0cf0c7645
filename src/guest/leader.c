#include "guest/leader.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"

static _Noreturn void lead(pid_t command, const sigset_t *signals)
{
    close_all_but(NULL, 0);

    for (;;) {
        int signal = sigwaitinfo(signals, NULL);
        if (signal > 0 && signal != SIGCHLD) {
            kill(-command, signal);
        }

        int status = 0;
        if (waitpid(command, &status, WNOHANG | WUNTRACED) != command) {
            continue;
        }
        if (!WIFSTOPPED(status)) {
            _exit(process_status(status));
        }
        kill(getpid(), SIGSTOP);
    }
}

int leader_fork(int terminal, Error *error)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);

    if (ioctl(terminal, TIOCSCTTY, 0) < 0) {
        return fail_errno(error, "cannot give the command its terminal");
    }

    pid_t command = fork();
    if (command > 0) {
        lead(command, &signals);
    }
    if (command < 0 || setpgid(0, 0) < 0 || tcsetpgrp(terminal, getpid()) < 0) {
        return fail_errno(error, "cannot start the command on its terminal");
    }
    return 0;
}
