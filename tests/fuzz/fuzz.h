/* What every harness needs. Sanitizers watch memory; `require` watches meaning. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

#ifdef SEEDED_PASS
#include "pass.h"

/* A harness that is slow, or has many seeds, defines fewer before it includes this. */
#ifndef MUTANTS_OF_EACH_SEED
#define MUTANTS_OF_EACH_SEED 500
#endif

/* All harnesses are in one program, so each keeps its function to itself and hands it in. */
static Harness LLVMFuzzerTestOneInput;

__attribute__((constructor)) static void enrol(void)
{
    pass_enrol(__BASE_FILE__, LLVMFuzzerTestOneInput, MUTANTS_OF_EACH_SEED);
}
#else
/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chose the name. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
#endif

#define require(condition) require_at(condition, #condition, __FILE__, __LINE__)

static inline void require_at(bool holds, const char *condition, const char *file, int line)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
        abort();
    }
}

/* The input up to its first NUL, in memory of just that size. The caller frees it. */
static inline char *input_text(const uint8_t *bytes, size_t size)
{
    return text_copy_part((const char *)bytes, strnlen((const char *)bytes, size));
}
