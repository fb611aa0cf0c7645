/*
 * Filters whose rules are tried in order, with a default for each call. libseccomp has neither,
 * and so cannot allow a family of ioctls but for a few and refuse the rest with ENOTTY.
 */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of the lower half of an argument, which is all that the kernel reads of an int. */
typedef struct {
    unsigned position;
    uint32_t mask; /* 0 ends a rule's tests */
    uint32_t value;
    bool is_of_upper_half;
} ArgumentTest;

enum { MOST_ARGUMENT_TESTS = 3 };

typedef struct ArgumentRule {
    uint32_t action;
    ArgumentTest tests[MOST_ARGUMENT_TESTS]; /* all must hold */
    const struct ArgumentRule *rules;        /* these decide in place of the action; or NULL */
} ArgumentRule;

#define ALLOW SECCOMP_RET_ALLOW
#define REFUSE(number) (SECCOMP_RET_ERRNO | (number))

/* clang-format off */
#define IS(position, value) {position, UINT32_MAX, (uint32_t)(value), false}
#define IS_WHOLLY(position, value) IS(position, value), {position, UINT32_MAX, 0, true}
#define HAS(position, bits) {position, bits, bits, false}
#define LACKS(position, bits) {position, bits, 0, false}
#define TYPE_IS(type) {1, 0xf, type, false}

#define WHEN(then, ...) {.action = (then), .tests = {__VA_ARGS__}}
#define GO_BY(further, ...) {.rules = (further), .tests = {__VA_ARGS__}}
#define ELSE(otherwise) {.action = (otherwise)}
#define RULES(...) .rules = (const ArgumentRule[]){__VA_ARGS__}
/* clang-format on */

typedef struct {
    const char *calls;         /* as in calls.h; NULL ends a table */
    const ArgumentRule *rules; /* the last has no test */
    unsigned options;          /* it counts only in the variants that have all of these */
} CallVerdict;

/*
 * Prints the C source of a table of filters. The first verdict that names a call decides it. Of
 * the other calls, those in `allowed` are, and the rest fail with ENOSYS. A call by another
 * convention than the native one is fatal.
 */
void verdicts_print(const char *name, unsigned variants, const CallVerdict *verdicts,
                    const char *allowed);

extern const CallVerdict ALLOWLIST_VERDICTS[];

/* The landlock tier's sandbox, and its mediator. */
extern const CallVerdict MEDIATED_VERDICTS[];
extern const CallVerdict MEDIATOR_VERDICTS[];
