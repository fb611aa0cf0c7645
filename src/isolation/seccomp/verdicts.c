#include "isolation/seccomp/verdicts.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdio.h>

#include "base/list.h"
#include "isolation/seccomp/generate.h"
#include "isolation/seccomp/program.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an argument's lower half comes first");

/* On x86-64, calls of the x32 convention have numbers from here. A tracer skips a call with -1. */
#define FIRST_FOREIGN_CALL UINT32_C(0x40000000)
#define SKIPPED_CALL UINT32_MAX

static size_t count_tests(const ArgumentRule *rule)
{
    size_t count = 0;
    while (count < MOST_ARGUMENT_TESTS && rule->tests[count].mask != 0) {
        count++;
    }
    return count;
}

static size_t offset_of(const ArgumentTest *test)
{
    return offsetof(struct seccomp_data, args) + test->position * sizeof(uint64_t) +
           (test->is_of_upper_half ? sizeof(uint32_t) : 0);
}

static Label put_load(FilterProgram *program, size_t offset)
{
    return program_put(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

/* `before` is the test whose operand is still loaded, or NULL. */
static Label put_test(FilterProgram *program, const ArgumentTest *test, const ArgumentTest *before,
                      Label yes, Label no)
{
    Label jump = program_put_jump(program, BPF_JEQ, test->value, yes, no);
    if (before && offset_of(before) == offset_of(test) && before->mask == test->mask) {
        return jump;
    }
    if (test->mask != UINT32_MAX) {
        program_put(program, BPF_ALU | BPF_AND | BPF_K, test->mask);
    }
    return put_load(program, offset_of(test));
}

static Label put_rules(FilterProgram *program, const ArgumentRule *rule, const ArgumentTest *before)
{
    size_t count = count_tests(rule);
    Label otherwise = count > 0 ? put_rules(program, rule + 1, count == 1 ? rule->tests : NULL) : 0;
    Label next = rule->rules ? put_rules(program, rule->rules, NULL)
                             : program_put_return(program, rule->action);
    for (size_t i = count; i > 0; i--) {
        next = put_test(program, &rule->tests[i - 1], i == 1 ? before : NULL, next, otherwise);
    }
    return next;
}

typedef struct {
    bool is_decided[CALL_NUMBER_LIMIT];
    Label targets[CALL_NUMBER_LIMIT];
} Dispatch;

/* Rules that decide no call take no room. */
static void put_verdict(FilterProgram *program, const CallVerdict *verdict, Dispatch *dispatch)
{
    AUTO_LIST List names = list_split(verdict->calls, ' ');
    bool is_put = false;
    Label target = 0;
    for (size_t i = 0; i < names.count; i++) {
        int number = generator_number(names.items[i]);
        if (number >= 0 && !dispatch->is_decided[number]) {
            target = is_put ? target : put_rules(program, verdict->rules, NULL);
            is_put = true;
            dispatch->is_decided[number] = true;
            dispatch->targets[number] = target;
        }
    }
}

/* The kernel runs a new filter for every number, so even a refusal is worth finding quickly. */
static void put_dispatch(FilterProgram *program, const Dispatch *dispatch)
{
    Label fatal = program_put_return(program, SECCOMP_RET_KILL_PROCESS);
    Label unknown = program_put_return(program, SECCOMP_RET_ERRNO | ENOSYS);
    NumberRange ranges[CALL_NUMBER_LIMIT + 3];
    size_t count = 0;
    for (uint32_t number = 0; number <= CALL_NUMBER_LIMIT; number++) {
        bool is_decided = number < CALL_NUMBER_LIMIT && dispatch->is_decided[number];
        Label target = is_decided ? dispatch->targets[number] : unknown;
        if (count == 0 || ranges[count - 1].target != target) {
            ranges[count++] = (NumberRange){number, target};
        }
    }
    ranges[count++] = (NumberRange){FIRST_FOREIGN_CALL, fatal};
    ranges[count++] = (NumberRange){SKIPPED_CALL, unknown};

    program_put_search(program, ranges, count);
    Label native = put_load(program, offsetof(struct seccomp_data, nr));
    program_put_jump(program, BPF_JEQ, seccomp_arch_native(), native, fatal);
    put_load(program, offsetof(struct seccomp_data, arch));
}

static void put_filter(FilterProgram *program, const CallVerdict *verdicts, unsigned options,
                       const char *allowed)
{
    Dispatch dispatch = {0};
    for (const CallVerdict *verdict = verdicts; verdict->calls; verdict++) {
        if ((verdict->options & options) == verdict->options) {
            put_verdict(program, verdict, &dispatch);
        }
    }
    put_verdict(program, &(CallVerdict){allowed, RULES(ELSE(ALLOW))}, &dispatch);
    put_dispatch(program, &dispatch);
}

void verdicts_print(const char *name, unsigned variants, const CallVerdict *verdicts,
                    const char *allowed)
{
    printf("const Filter %s[] = {\n", name);
    for (unsigned options = 0; options < variants; options++) {
        FilterProgram program = {0};
        put_filter(&program, verdicts, options, allowed);

        puts("{(const struct sock_filter[]){");
        for (size_t i = program.count; i > 0; i--) {
            generator_print(&program.backwards[i - 1]);
        }
        printf("}, %zu},\n", program.count);
    }
    puts("};");
}
