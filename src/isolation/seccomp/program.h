/*
 * Puts a seccomp program together from its end, so that each jump is made after its target. The
 * kernel compiles every instruction at every start, and so all ways to one answer share a return.
 */
#pragma once

#include <linux/filter.h>
#include <stddef.h>
#include <stdint.h>

/* An instruction, counted from the program's end. Zeroed, a program is empty. */
typedef size_t Label;

typedef struct {
    struct sock_filter backwards[BPF_MAXINSNS];
    size_t count;
} FilterProgram;

/* This one goes on with whatever was put just before it. */
Label program_put(FilterProgram *program, uint16_t code, uint32_t operand);

Label program_put_return(FilterProgram *program, uint32_t action);

/* `comparison` is such as BPF_JEQ. The targets may be any distance away. */
Label program_put_jump(FilterProgram *program, uint16_t comparison, uint32_t operand, Label yes,
                       Label no);

/* From `first` to the next range's, a loaded number leads to `target`. */
typedef struct {
    uint32_t first;
    Label target;
} NumberRange;

/* A binary search. The ranges rise from 0, and with two or more it begins at the last one put. */
Label program_put_search(FilterProgram *program, const NumberRange *ranges, size_t count);
