/* How a harness joins the seeded pass. fuzz.h does it for each. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef int Harness(const uint8_t *bytes, size_t size);

/* `source` is the harness's file, fuzz_PARSER.c. */
void pass_enrol(const char *source, Harness *harness, size_t mutants_of_each_seed);
