/* What every harness needs. Sanitizers watch memory; `require` watches meaning. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);              \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* The input up to its first NUL, in memory of just that size. The caller frees it. */
static inline char *input_text(const uint8_t *bytes, size_t size)
{
    return text_copy_part((const char *)bytes, strnlen((const char *)bytes, size));
}
