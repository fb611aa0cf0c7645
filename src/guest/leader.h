/*
 * The session leader of a command on a terminal. The kernel ignores Ctrl-Z for a process group
 * whose parent is in another session, so something must stand where a login shell would. The
 * leader passes signals down, and mirrors the command's stops and its exit status up.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/*
 * Makes `terminal` the controlling terminal of the caller's new session, and forks. It returns
 * only in the child, which is then the terminal's foreground job.
 */
int leader_fork(int terminal, Error *error);

/*
 * Signals that end or resume a job go to the command's whole process group. The others mean
 * something to one program, and would kill its children.
 */
void forward_signal(pid_t command, int signal);
