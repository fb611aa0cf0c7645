#include "support.h"

#include <errno.h>
#include <linux/audit.h>
#include <seccomp.h>
#include <string.h>

#include "isolation/seccomp/calls.h"
#include "isolation/seccomp/filters.h"
#include "isolation/seccomp/generate.h"
#include "isolation/seccomp/program.h"

enum { X32_BIT = 0x40000000 };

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
    assert_true(next < filter.count);
    return 0;
}

/* So many ranges that jumps cannot reach their targets. Some lead to a test, and not to a return.
 */
TEST(a_search_finds_each_range_in_a_program_of_any_length)
{
    enum { ANSWERS = 40 };
    for (int round = 0; round < PROPERTY_ROUNDS / 10; round++) {
        FilterProgram program = {0};
        Label targets[ANSWERS];
        for (uint32_t answer = 0; answer < ANSWERS; answer++) {
            Label place = program_put_return(&program, answer);
            targets[answer] = answer % 2 ? place : program_put_jump(&program, BPF_JGE, 0, place, 0);
        }

        NumberRange ranges[CALL_NUMBER_LIMIT];
        uint32_t expected[CALL_NUMBER_LIMIT];
        size_t count = 0;
        uint32_t spacing = 1 + random_below(16);
        for (uint32_t number = 0; number < CALL_NUMBER_LIMIT; number++) {
            bool is_new = number < 2 || random_below(spacing) == 0;
            expected[number] = is_new ? random_below(ANSWERS) : expected[number - 1];
            if (is_new) {
                ranges[count++] = (NumberRange){number, targets[expected[number]]};
            }
        }
        program_put_search(&program, ranges, count);
        program_put(&program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));

        struct sock_filter forwards[BPF_MAXINSNS];
        for (size_t i = 0; i < program.count; i++) {
            forwards[i] = program.backwards[program.count - 1 - i];
        }
        for (uint32_t number = 0; number < CALL_NUMBER_LIMIT; number++) {
            assert_int_equal(run((Filter){forwards, program.count}, 0, number), expected[number]);
        }
    }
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
    for (uint32_t number = 0; number < CALL_NUMBER_LIMIT; number++) {
        AUTO_FREE char *name = seccomp_syscall_resolve_num_arch(native, (int)number);
        uint32_t answer = run(ALLOWLIST_FILTERS[0], native, number);
        if (name && is_among(ALLOWED_CALLS, name)) {
            assert_int_equal(answer, SECCOMP_RET_ALLOW);
        } else if (name && (is_among(PRIVILEGED_CALLS, name) || is_among(NESTED_CALLS, name) ||
                            is_among("clone unshare", name))) {
            assert_int_equal(answer, SECCOMP_RET_ERRNO | EPERM);
        } else if (number == SYS_socket) {
            assert_int_equal(answer, SECCOMP_RET_ERRNO | EAFNOSUPPORT);
        } else if (name || number > SYS_landlock_restrict_self + 20) {
            /* Just above that lie allowed calls that libseccomp may not know by name. */
            assert_int_equal(answer, SECCOMP_RET_ERRNO | ENOSYS);
        }
    }
}

TEST(calls_by_other_conventions_are_fatal_on_every_tier)
{
    uint32_t native = seccomp_arch_native();
    const Filter filters[] = {ALLOWLIST_FILTERS[0], MEDIATED_FILTERS[0], MEDIATOR_FILTERS[0]};
    for (size_t i = 0; i < LENGTH(filters); i++) {
        for (uint32_t number = 0; number < CALL_NUMBER_LIMIT; number++) {
            assert_int_equal(run(filters[i], AUDIT_ARCH_I386, number), SECCOMP_RET_KILL_PROCESS);
            assert_int_equal(run(filters[i], native, number | X32_BIT), SECCOMP_RET_KILL_PROCESS);
        }
        /* That is how a tracer skips a call. */
        assert_int_equal(run(filters[i], native, UINT32_MAX), SECCOMP_RET_ERRNO | ENOSYS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_search_finds_each_range_in_a_program_of_any_length),
        cmocka_unit_test(calls_by_other_conventions_are_fatal_on_every_tier),
        cmocka_unit_test(the_allowlist_answers_each_call_as_its_lists_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
