/* cordon-microvm: the work of `cordon microvm prepare`, which has checked these arguments. */
#include <stdlib.h>

#include "base/escape.h"
#include "base/process.h"
#include "isolation/microvm/prepared.h"
#include "microvm/workshop.h"

static uint64_t number_of(const char *word)
{
    return strtoull(word, NULL, 10);
}

static const char *unless_empty(const char *word)
{
    return *word ? word : NULL;
}

int main(int count, char **words)
{
    ignore_write_signals();

    if (count != PREPARER_WORD_COUNT) {
        notice("cordon-microvm is started by: cordon microvm prepare");
        return EXIT_FAILURE;
    }
    Commission commission = {
        .machine = {.is_emulated = number_of(words[PREPARER_EMULATES]) != 0,
                    .is_cold = number_of(words[PREPARER_IS_COLD]) != 0,
                    .memory = number_of(words[PREPARER_MEMORY]),
                    .cpus = (unsigned)number_of(words[PREPARER_CPUS]),
                    .patience = (Nanoseconds)number_of(words[PREPARER_PATIENCE])},
        .kernel = unless_empty(words[PREPARER_KERNEL]),
        .qemu = unless_empty(words[PREPARER_QEMU]),
        .is_forced = number_of(words[PREPARER_IS_FORCED]) != 0,
    };
    Error error;
    if (workshop_prepare(&commission, &error) < 0) {
        notice("%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
