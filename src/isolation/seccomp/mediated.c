/* The rules of the landlock tier's two filters. They are compiled at build time. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "isolation/seccomp/calls.h"
#include "isolation/seccomp/filters.h"
#include "isolation/seccomp/mappings.h"
#include "isolation/seccomp/verdicts.h"

#define MEDIATE SECCOMP_RET_USER_NOTIF

/* clang-format off */
#define IS_NULL(position) IS_WHOLLY(position, 0)
#define FAMILY_IS(letter) {1, _IOC_TYPEMASK << _IOC_TYPESHIFT, (letter) << _IOC_TYPESHIFT, false}
/* clang-format on */

#define NO_FAST_OPEN(position) WHEN(REFUSE(EOPNOTSUPP), HAS(position, MSG_FASTOPEN))

#define SET_ID (S_ISUID | S_ISGID)

/* The mode follows the flags. Unless those make a file, it is whatever the register held. */
#define NO_SET_ID_IF(position, flags)                                                              \
    WHEN(REFUSE(EPERM), HAS(position, flags), HAS((position) + 1, S_ISUID)),                       \
        WHEN(REFUSE(EPERM), HAS(position, flags), HAS((position) + 1, S_ISGID))

/*
 * With both bits of O_ACCMODE a file is opened for neither reading nor writing, and Landlock then
 * asks for no right. Any device or terminal of the user's would open, and any file's attributes.
 */
#define NO_UNJUDGED_MODE(position) WHEN(REFUSE(EACCES), HAS(position, O_ACCMODE))

/* With one of these, a call is not after any of the files in mediation/opening.h. */
#define NO_OWN_FILE (O_PATH | O_DIRECTORY | O_EXCL)

#define OPEN_RULES NO_UNJUDGED_MODE(1), WHEN(MEDIATE, LACKS(1, NO_OWN_FILE)), ELSE(ALLOW)
#define OPENAT_RULES                                                                               \
    NO_UNJUDGED_MODE(2), WHEN(MEDIATE, IS(0, AT_FDCWD), LACKS(2, NO_OWN_FILE)), ELSE(ALLOW)

/*
 * A file that was opened only for reading takes ioctls that change it, and each file system has
 * its own. So only known ones pass: the terminals' family, which has FIONREAD and its like too;
 * those that read; and clones, which need a target that is open for writing.
 */
#define KNOWN_REQUESTS                                                                             \
    WHEN(REFUSE(EPERM), IS(1, TIOCSTI)), WHEN(REFUSE(EPERM), IS(1, TIOCLINUX)),                    \
        WHEN(REFUSE(EPERM), IS(1, TIOCSETD)), WHEN(MEDIATE, IS(1, TIOCGPTPEER)),                   \
        WHEN(ALLOW, FAMILY_IS('T')), WHEN(ALLOW, IS(1, FICLONE)),                                  \
        WHEN(ALLOW, IS(1, FICLONERANGE)), WHEN(ALLOW, IS(1, FS_IOC_FIEMAP)),                       \
        WHEN(ALLOW, IS(1, FS_IOC_GETFLAGS)), WHEN(ALLOW, IS(1, FS_IOC_FSGETXATTR)),                \
        WHEN(ALLOW, IS(1, FS_IOC_GETVERSION)), WHEN(ALLOW, IS(1, FIGETBSZ)),                       \
        WHEN(ALLOW, IS(1, SIOCATMARK)), WHEN(MEDIATE, IS(1, FS_IOC_SETFLAGS)),                     \
        WHEN(MEDIATE, IS(1, FS_IOC_FSSETXATTR))

/* The families of NVIDIA's driver and of its unified memory, of DRM, AMD's KFD, and KVM. */
#define DEVICE_REQUESTS                                                                            \
    WHEN(ALLOW, FAMILY_IS('F')), WHEN(ALLOW, FAMILY_IS(0)), WHEN(ALLOW, FAMILY_IS('d')),           \
        WHEN(ALLOW, FAMILY_IS('K')), WHEN(ALLOW, FAMILY_IS(0xae))

const CallVerdict MEDIATED_VERDICTS[] = {
    {"ioctl", RULES(KNOWN_REQUESTS, DEVICE_REQUESTS, ELSE(REFUSE(ENOTTY))), MEDIATED_WITH_DEVICES},
    {"ioctl", RULES(KNOWN_REQUESTS, ELSE(REFUSE(ENOTTY)))},

    /*
     * A lease or a delegation would stall the host's own use of a file, and a hint is kept in the
     * inode. So of Linux's own commands, those that are not named fail. Landlock guards F_SETOWN.
     */
    {"fcntl", RULES(WHEN(ALLOW, LACKS(1, ~UINT32_C(1023))), WHEN(ALLOW, IS(1, F_DUPFD_CLOEXEC)),
                    WHEN(ALLOW, IS(1, F_SETPIPE_SZ)), WHEN(ALLOW, IS(1, F_GETPIPE_SZ)),
                    WHEN(ALLOW, IS(1, F_ADD_SEALS)), WHEN(ALLOW, IS(1, F_GET_SEALS)),
                    WHEN(ALLOW, IS(1, F_GETLEASE)), ELSE(REFUSE(EINVAL)))},

    /* What root's sandbox makes belongs to root. */
    {"openat", RULES(NO_SET_ID_IF(2, O_CREAT), NO_SET_ID_IF(2, O_TMPFILE), OPENAT_RULES),
     MEDIATED_AS_ROOT},
    {"open", RULES(NO_SET_ID_IF(1, O_CREAT), NO_SET_ID_IF(1, O_TMPFILE), OPEN_RULES),
     MEDIATED_AS_ROOT},
    {"creat mknod", RULES(WHEN(ALLOW, LACKS(1, SET_ID)), ELSE(REFUSE(EPERM))), MEDIATED_AS_ROOT},
    {"mknodat", RULES(WHEN(ALLOW, LACKS(2, SET_ID)), ELSE(REFUSE(EPERM))), MEDIATED_AS_ROOT},

    {"openat", RULES(OPENAT_RULES)},
    {"open", RULES(OPEN_RULES)},

    /* Its flags and its mode lie in memory. */
    {"openat2", RULES(ELSE(REFUSE(ENOSYS)))},

    /*
     * No socket that the sandbox can make sends to an address, so these are safe whatever else
     * their arguments are: see facade.h. Fast Open would connect one that a granted service had
     * handed in. MSG_NOSIGNAL and MSG_CMSG_CLOEXEC spare the channel, which has no address.
     */
    {"sendto", RULES(NO_FAST_OPEN(3), WHEN(ALLOW, IS_NULL(4)), ELSE(MEDIATE))},
    {"recvfrom", RULES(WHEN(ALLOW, IS_NULL(4)), ELSE(MEDIATE))},
    {"sendmsg", RULES(NO_FAST_OPEN(2), WHEN(ALLOW, HAS(2, MSG_NOSIGNAL)), ELSE(MEDIATE))},
    {"sendmmsg", RULES(NO_FAST_OPEN(3), ELSE(MEDIATE))},
    {"recvmsg", RULES(WHEN(ALLOW, HAS(2, MSG_CMSG_CLOEXEC)), ELSE(MEDIATE))},

    {"socket bind listen accept accept4 connect shutdown getsockname getpeername getsockopt "
     "setsockopt recvmmsg "
     "chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime utimes utimensat "
     "futimesat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr "
     "getxattr lgetxattr listxattr llistxattr "
     "inotify_init inotify_init1 inotify_add_watch inotify_rm_watch",
     RULES(ELSE(MEDIATE))},

    /* One of a pair of datagram sockets can still send to any path. */
    {"socketpair",
     RULES(WHEN(ALLOW, IS(0, AF_UNIX), TYPE_IS(SOCK_STREAM)),
           WHEN(ALLOW, IS(0, AF_UNIX), TYPE_IS(SOCK_SEQPACKET)), ELSE(REFUSE(EACCES)))},

    /* Process 0 is the caller. Priorities come by process, group or user, counted from 0 and 1. */
    {"prlimit64 sched_setaffinity sched_setparam sched_setscheduler sched_setattr",
     RULES(WHEN(ALLOW, IS(0, 0)), ELSE(MEDIATE))},
    {"setpriority", RULES(WHEN(ALLOW, IS(0, 0), IS(1, 0)), ELSE(MEDIATE))},
    {"ioprio_set", RULES(WHEN(ALLOW, IS(0, 1), IS(1, 0)), ELSE(MEDIATE))},

    /* Every other kind of namespace needs a capability. */
    {"clone unshare", RULES(WHEN(ALLOW, LACKS(0, CLONE_NEWUSER)), ELSE(REFUSE(EPERM)))},

    /* Once the mediator had died, a new listener could let every call continue. */
    {"seccomp", RULES(WHEN(REFUSE(EBUSY), HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)), ELSE(ALLOW))},

    {"personality", RULES(WHEN(ALLOW, IS(0, PER_LINUX)), WHEN(ALLOW, IS(0, ADDR_NO_RANDOMIZE)),
                          WHEN(ALLOW, IS(0, UINT32_MAX)), ELSE(REFUSE(ENOSYS)))},

    /* These objects are the host's, and have numbers or names that anyone can try. */
    {"shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open "
     "mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
     RULES(ELSE(REFUSE(ENOSYS)))},

    {NESTED_CALLS, RULES(ELSE(REFUSE(EPERM)))},
    {PRIVILEGED_CALLS, RULES(ELSE(REFUSE(EPERM)))},
    {0},
};

const CallVerdict MEDIATOR_VERDICTS[] = {
    {"ioctl", RULES(WHEN(ALLOW, FAMILY_IS(SECCOMP_IOC_MAGIC)), WHEN(ALLOW, IS(1, FS_IOC_SETFLAGS)),
                    WHEN(ALLOW, IS(1, FS_IOC_FSGETXATTR)), WHEN(ALLOW, IS(1, FS_IOC_FSSETXATTR)),
                    WHEN(ALLOW, IS(1, QUERY_MAPPING)), ELSE(REFUSE(EPERM)))},
    {"openat", RULES(WHEN(ALLOW, LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC)), ELSE(REFUSE(EPERM)))},
    {"socket socketpair", RULES(WHEN(ALLOW, IS(0, AF_UNIX)), ELSE(REFUSE(EPERM)))},
    {"mknodat", RULES(WHEN(ALLOW, {2, S_IFMT, S_IFSOCK, false}), ELSE(REFUSE(EPERM)))},
    {0},
};
