#include "support.h"

#include <errno.h>
#include <linux/audit.h>
#include <seccomp.h>
#include <string.h>

#include "isolation/seccomp/calls.h"
#include "isolation/seccomp/filters.h"
#include "isolation/seccomp/ranges.h"

enum { RAN_OFF_THE_END = 1, X32_BIT = 0x40000000 };

static bool holds(const struct sock_filter *jump, uint32_t value)
{
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return value == jump->k;
    case BPF_JGT:
        return value > jump->k;
    default:
        assert_int_equal(BPF_OP(jump->code), BPF_JGE);
        return value >= jump->k;
    }
}

/* Runs a filter as the kernel would, so that every call can be tried without being made. */
static uint32_t run(Filter filter, uint32_t architecture, uint32_t number)
{
    struct seccomp_data call = {.nr = (int)number, .arch = architecture};
    memset(call.args, 0x55, sizeof call.args);

    uint32_t value = 0;
    size_t next = 0;
    while (next < filter.count) {
        const struct sock_filter *step = &filter.instructions[next++];
        if (step->code == (BPF_RET | BPF_K)) {
            return step->k;
        }
        if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
            memcpy(&value, (const char *)&call + step->k, sizeof value);
        } else if (step->code == (BPF_ALU | BPF_AND | BPF_K)) {
            value &= step->k;
        } else if (step->code == (BPF_JMP | BPF_JA)) {
            next += step->k;
        } else {
            next += holds(step, value) ? step->jt : step->jf;
        }
    }
    assert_int_equal(next, filter.count);
    return RAN_OFF_THE_END;
}

TEST(ranges_allow_just_what_is_marked)
{
    for (int round = 0; round < PROPERTY_ROUNDS / 10; round++) {
        bool is_allowed[RANGES_CALL_LIMIT] = {0};
        for (uint32_t ranges = 1 + random_below(100); ranges > 0; ranges--) {
            uint32_t first = random_below(RANGES_CALL_LIMIT);
            uint32_t end = first + 1 + random_below(8);
            for (uint32_t number = first; number < end && number < RANGES_CALL_LIMIT; number++) {
                is_allowed[number] = true;
            }
        }

        RangeProgram program = ranges_compile(AUDIT_ARCH_X86_64, is_allowed);
        Filter filter = {program.instructions, program.count};
        for (uint32_t number = 0; number < RANGES_CALL_LIMIT + 2; number++) {
            bool is_marked = number < RANGES_CALL_LIMIT && is_allowed[number];
            assert_int_equal(run(filter, AUDIT_ARCH_X86_64, number),
                             is_marked ? SECCOMP_RET_ALLOW : RAN_OFF_THE_END);
            assert_int_equal(run(filter, AUDIT_ARCH_X86_64, number | X32_BIT), RAN_OFF_THE_END);
            assert_int_equal(run(filter, AUDIT_ARCH_I386, number), RAN_OFF_THE_END);
        }
    }
}

TEST(too_many_ranges_give_no_program)
{
    bool is_allowed[RANGES_CALL_LIMIT];
    for (size_t number = 0; number < RANGES_CALL_LIMIT; number++) {
        is_allowed[number] = number % 2 == 0;
    }
    assert_int_equal(ranges_compile(AUDIT_ARCH_X86_64, is_allowed).count, 0);
}

static bool is_among(const char *names, const char *name)
{
    AUTO_LIST List list = list_split(names, ' ');
    return list_contains(&list, name);
}

/* The arguments that `run` gives ask for a user namespace, and for no known kind of socket. */
TEST(the_allowlist_answers_each_call_as_its_lists_say)
{
    uint32_t native = seccomp_arch_native();
    for (uint32_t number = 0; number < RANGES_CALL_LIMIT; number++) {
        AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(native, (int)number);
        uint32_t answer = run(ALLOWLIST_FILTERS[0], native, number);
        if (name && is_among(ALLOWED_CALLS, name)) {
            assert_int_equal(answer, SECCOMP_RET_ALLOW);
        } else if (name && (is_among(PRIVILEGED_CALLS, name) || is_among(NESTED_CALLS, name) ||
                            is_among("clone unshare", name))) {
            assert_int_equal(answer, SECCOMP_RET_ERRNO | EPERM);
        } else if (name || number > SYS_landlock_restrict_self + 20) {
            /* Just above that lie allowed calls that libseccomp may not know by name. */
            assert_int_equal(answer, SECCOMP_RET_ERRNO | ENOSYS);
        }
        assert_int_equal(run(ALLOWLIST_FILTERS[0], AUDIT_ARCH_I386, number),
                         SECCOMP_RET_KILL_PROCESS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_allow_just_what_is_marked),
        cmocka_unit_test(too_many_ranges_give_no_program),
        cmocka_unit_test(the_allowlist_answers_each_call_as_its_lists_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
