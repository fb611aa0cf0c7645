/* Runs at build time, and prints the C source of the filters that filters.h declares. */
#include "isolation/seccomp/generate.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "channel/accounts.h"
#include "isolation/seccomp/calls.h"
#include "isolation/seccomp/filters.h"
#include "isolation/seccomp/verdicts.h"

enum { SOCKET_TYPE_MASK = 0xf, OPTIMIZE_AS_TREE = 2 };

/* The kernel ignores the upper half of an int argument, so a refusal must ignore it too. */
#define INT_IS(position, value) SCMP_CMP(position, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)
#define HAS_BITS(position, bits) SCMP_CMP(position, SCMP_CMP_MASKED_EQ, bits, bits)
#define LACKS_BITS(position, bits) SCMP_CMP(position, SCMP_CMP_MASKED_EQ, bits, 0)
#define SOCKET_TYPE_IS(type) SCMP_CMP(1, SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, type)

#define ADD_RULE(filter, action, name, ...)                                                        \
    add_rule(filter, action, name, (struct scmp_arg_cmp[]){__VA_ARGS__},                           \
             LENGTH(((struct scmp_arg_cmp[]){__VA_ARGS__})))

void generator_require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "cannot build the seccomp filters: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

/* Calls that are newer than some libseccomp in use. They have one number on every architecture. */
int generator_number(const char *name)
{
    static const struct {
        const char *name;
        int number;
    } recent[] = {
        {"futex_waitv", 449}, {"fchmodat2", 452}, {"map_shadow_stack", 453}, {"mseal", 462}};

    for (size_t i = 0; i < LENGTH(recent); i++) {
        if (text_equals(name, recent[i].name)) {
            return recent[i].number;
        }
    }

    int number = seccomp_syscall_resolve_name_arch(SCMP_ARCH_NATIVE, name);
    generator_require(number != __NR_SCMP_ERROR && number < CALL_NUMBER_LIMIT, name);
    return number;
}

static void add_rule(scmp_filter_ctx filter, uint32_t action, const char *name,
                     const struct scmp_arg_cmp *conditions, unsigned count)
{
    int number = generator_number(name);
    if (number >= 0) {
        generator_require(
            seccomp_rule_add_exact_array(filter, action, number, count, conditions) == 0, name);
    }
}

static void add_calls(scmp_filter_ctx filter, uint32_t action, const char *names)
{
    AUTO_LIST List list = list_split(names, ' ');
    for (size_t i = 0; i < list.count; i++) {
        add_rule(filter, action, list.items[i], NULL, 0);
    }
}

/* Every file is the usual account's already, as it is root's, so giving it one is no failure. */
static void excuse_giving(scmp_filter_ctx filter, const char *name, unsigned position)
{
    static const uint32_t owners[] = {USUAL_ID, 0, UINT32_MAX};
    for (size_t user = 0; user < LENGTH(owners); user++) {
        for (size_t group = 0; group < LENGTH(owners); group++) {
            if (owners[user] == USUAL_ID || owners[group] == USUAL_ID) {
                ADD_RULE(filter, SCMP_ACT_ERRNO(0), name, INT_IS(position, owners[user]),
                         INT_IS(position + 1, owners[group]));
            }
        }
    }
}

static scmp_filter_ctx build_alike_filter(unsigned options)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    generator_require(filter != NULL, "seccomp_init");
    if (!(options & ALLOW_NESTED)) {
        ADD_RULE(filter, SCMP_ACT_ERRNO(EPERM), "unshare", HAS_BITS(0, CLONE_NEWUSER));
    }
    excuse_giving(filter, "chown", 1);
    excuse_giving(filter, "lchown", 1);
    excuse_giving(filter, "fchown", 1);
    excuse_giving(filter, "fchownat", 2);
    return filter;
}

static void refuse_mode_bit(scmp_filter_ctx filter, unsigned bit)
{
    static const struct {
        const char *name;
        unsigned mode;
    } calls[] = {{"chmod", 1}, {"fchmod", 1}, {"fchmodat", 2}, {"fchmodat2", 2},
                 {"creat", 1}, {"mknod", 1},  {"mknodat", 2}};

    for (size_t i = 0; i < LENGTH(calls); i++) {
        ADD_RULE(filter, SCMP_ACT_ERRNO(EPERM), calls[i].name, HAS_BITS(calls[i].mode, bit));
    }

    /* Without one of these flags, the mode argument is whatever the register held. */
    static const unsigned creating[] = {O_CREAT, O_TMPFILE};
    for (size_t i = 0; i < LENGTH(creating); i++) {
        ADD_RULE(filter, SCMP_ACT_ERRNO(EPERM), "open", HAS_BITS(1, creating[i]), HAS_BITS(2, bit));
        ADD_RULE(filter, SCMP_ACT_ERRNO(EPERM), "openat", HAS_BITS(2, creating[i]),
                 HAS_BITS(3, bit));
    }
}

/* A datagram socket takes an address with each message, where the guest cannot check it. */
static void intercept_connect(scmp_filter_ctx filter)
{
    static const unsigned datagram_types[] = {SOCK_DGRAM, SOCK_RAW};

    add_calls(filter, SCMP_ACT_NOTIFY, "connect");
    for (size_t i = 0; i < LENGTH(datagram_types); i++) {
        uint32_t refusal = SCMP_ACT_ERRNO(EACCES);
        ADD_RULE(filter, refusal, "socket", INT_IS(0, AF_UNIX), SOCKET_TYPE_IS(datagram_types[i]));
        ADD_RULE(filter, refusal, "socketpair", INT_IS(0, AF_UNIX),
                 SOCKET_TYPE_IS(datagram_types[i]));
    }
}

/* Those that type into a terminal or load code for it; and snapshots, which would copy no mask. */
static void refuse_requests(scmp_filter_ctx filter)
{
    static const unsigned long requests[] = {
        TIOCSTI, TIOCLINUX, TIOCSETD, BTRFS_IOC_SNAP_CREATE, BTRFS_IOC_SNAP_CREATE_V2,
    };
    for (size_t i = 0; i < LENGTH(requests); i++) {
        ADD_RULE(filter, SCMP_ACT_ERRNO(EPERM), "ioctl", INT_IS(1, requests[i]));
    }
}

/*
 * The kernel refuses a second listener only while the guest's is open, and a guest that is dying
 * closes it before the other processes are killed. One of them could then answer its own calls.
 * Nor may a command take away the resources that the guest needs to go on.
 */
static void protect_guest(scmp_filter_ctx filter, unsigned options)
{
    if (options & INTERCEPT_ANY) {
        ADD_RULE(filter, SCMP_ACT_ERRNO(EBUSY), "seccomp", INT_IS(0, SECCOMP_SET_MODE_FILTER),
                 HAS_BITS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER));
    }
    ADD_RULE(filter, SCMP_ACT_ERRNO(EPERM), "prlimit64", INT_IS(0, 1), SCMP_A2(SCMP_CMP_NE, 0));
}

static scmp_filter_ctx build_command_filter(unsigned options)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    generator_require(filter != NULL, "seccomp_init");

    refuse_requests(filter);
    protect_guest(filter, options);
    if (options & INTERCEPT_RENAME) {
        add_calls(filter, SCMP_ACT_NOTIFY, "rename renameat renameat2");
    }
    if (options & INTERCEPT_CONNECT) {
        intercept_connect(filter);
    }
    if (options & INTERCEPT_EXECUTE) {
        add_calls(filter, SCMP_ACT_NOTIFY, "execve execveat");
    }
    if (options & INTERCEPT_SUDO) {
        ADD_RULE(filter, SCMP_ACT_NOTIFY, "ioctl", INT_IS(1, SUDO_REQUEST));
    }
    if (options & REFUSE_SET_ID) {
        refuse_mode_bit(filter, S_ISUID);
        refuse_mode_bit(filter, S_ISGID);
        add_calls(filter, SCMP_ACT_ERRNO(ENOSYS), "openat2");
    }
    if (options & REFUSE_ATTRIBUTES) {
        add_calls(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), "setxattr lsetxattr fsetxattr");
    }
    return filter;
}

/* Not F_SETOWN, which would let it signal any process of its user. */
static void allow_descriptor_flags(scmp_filter_ctx filter)
{
    static const unsigned commands[] = {F_GETFD, F_SETFD, F_GETFL, F_SETFL};
    for (size_t i = 0; i < LENGTH(commands); i++) {
        ADD_RULE(filter, SCMP_ACT_ALLOW, "fcntl", INT_IS(1, commands[i]));
    }
}

/* Not datagrams: one of such a pair can still send to any name. */
static void allow_stream_pairs(scmp_filter_ctx filter)
{
    static const unsigned types[] = {SOCK_STREAM | SOCK_CLOEXEC,
                                     SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK};
    for (size_t i = 0; i < LENGTH(types); i++) {
        ADD_RULE(filter, SCMP_ACT_ALLOW, "socketpair", INT_IS(0, AF_UNIX), INT_IS(1, types[i]));
    }
}

static scmp_filter_ctx build_broker_filter(unsigned options)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    generator_require(filter != NULL, "seccomp_init");

    add_calls(filter, SCMP_ACT_ALLOW, BROKER_CALLS);
    ADD_RULE(filter, SCMP_ACT_ALLOW, "openat", LACKS_BITS(2, O_ACCMODE | O_CREAT | O_TRUNC));
    ADD_RULE(filter, SCMP_ACT_ALLOW, "socket", INT_IS(0, AF_INET));
    ADD_RULE(filter, SCMP_ACT_ALLOW, "socket", INT_IS(0, AF_INET6));
    ADD_RULE(filter, SCMP_ACT_ALLOW, "socket", INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_ROUTE));
    allow_descriptor_flags(filter);
    if (options & BROKER_OF_WORKER) {
        allow_stream_pairs(filter);
    }
    return filter;
}

static scmp_filter_ctx build_inlet_filter(unsigned options)
{
    (void)options;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    generator_require(filter != NULL, "seccomp_init");

    add_calls(filter, SCMP_ACT_ALLOW, INLET_CALLS);
    ADD_RULE(filter, SCMP_ACT_ALLOW, "ioctl", INT_IS(1, FIONREAD));

    /* For base/resets.h: with this length it cannot choose the name. */
    ADD_RULE(filter, SCMP_ACT_ALLOW, "bind", INT_IS(2, sizeof(sa_family_t)));
    allow_descriptor_flags(filter);
    allow_stream_pairs(filter);
    return filter;
}

static scmp_filter_ctx build_scanner_filter(unsigned options)
{
    (void)options;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    generator_require(filter != NULL, "seccomp_init");
    add_calls(filter, SCMP_ACT_ALLOW, SCANNER_CALLS);
    return filter;
}

void generator_print(const struct sock_filter *instruction)
{
    printf("{%#x, %u, %u, %#x},\n", instruction->code, instruction->jt, instruction->jf,
           instruction->k);
}

/* Returns the number of instructions. */
static size_t print_instructions(scmp_filter_ctx filter)
{
    AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);
    generator_require(
        seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) == 0 &&
            seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_TREE) == 0 &&
            seccomp_export_bpf(filter, file) == 0 && lseek(file, 0, SEEK_SET) == 0,
        "export");

    size_t count = 0;
    struct sock_filter instruction;
    while (read(file, &instruction, sizeof instruction) == sizeof instruction) {
        generator_print(&instruction);
        count++;
    }
    return count;
}

static void print_table(const char *name, unsigned variants, scmp_filter_ctx (*build)(unsigned))
{
    printf("const Filter %s[] = {\n", name);
    for (unsigned options = 0; options < variants; options++) {
        scmp_filter_ctx filter = build(options);
        puts("{(const struct sock_filter[]){");
        size_t count = print_instructions(filter);
        printf("}, %zu},\n", count);
        seccomp_release(filter);
    }
    puts("};");
}

int main(void)
{
    /* The filters are for the machine that runs Cordon, whatever this one's kernel can do. */
    enum { API_WITH_NOTIFY = 6 };
    generator_require(seccomp_api_set(API_WITH_NOTIFY) == 0, "libseccomp 2.5 or later is needed");

    puts("#include \"isolation/seccomp/filters.h\"");
    verdicts_print("ALLOWLIST_FILTERS", ALLOWLIST_VARIANTS, ALLOWLIST_VERDICTS, ALLOWED_CALLS);
    print_table("COMMAND_FILTERS", COMMAND_VARIANTS, build_command_filter);
    print_table("ALIKE_FILTERS", ALLOWLIST_VARIANTS, build_alike_filter);
    print_table("BROKER_FILTERS", BROKER_VARIANTS, build_broker_filter);
    print_table("INLET_FILTERS", 1, build_inlet_filter);
    print_table("SCANNER_FILTERS", 1, build_scanner_filter);
    verdicts_print("MEDIATED_FILTERS", MEDIATED_VARIANTS, MEDIATED_VERDICTS, ALLOWED_CALLS);
    verdicts_print("MEDIATOR_FILTERS", 1, MEDIATOR_VERDICTS, MEDIATOR_CALLS);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
