/*
 * The head of the allowlist. libseccomp spends an instruction or two on each call, and the kernel
 * compiles them all at every start. A search among ranges of numbers takes far fewer.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A jump reaches 255 instructions, which bounds the program. */
enum { RANGES_CALL_LIMIT = 1024, RANGES_MOST_INSTRUCTIONS = 256 };

typedef struct {
    struct sock_filter instructions[RANGES_MOST_INSTRUCTIONS];
    size_t count; /* 0 if there are no ranges, or too many */
} RangeProgram;

/*
 * Allows the marked calls of one architecture. For any other call it runs off its end, into the
 * filter that the caller puts after it.
 */
RangeProgram ranges_compile(uint32_t architecture, const bool is_allowed[RANGES_CALL_LIMIT]);
