/*
 * The seeded pass: each harness gets its seeds, and the same mutations of them in every run. It
 * needs no libFuzzer, so it is part of `make unit`.
 *
 *   pass SEEDS        every harness, on the files in SEEDS/PARSER
 *   pass PARSER FILE  one harness, on one input
 */
#include "pass.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"

enum {
    MOST_CHANGES = 4,
    LONGEST_STRETCH = 16,
    LARGEST_INPUT = 16384,
    PATIENCE_SECONDS = 60,
};

/* The sanitizers have these, but not every compiler has their headers. */
size_t count_allocated_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");
int report_leaks(void) __asm__("__lsan_do_recoverable_leak_check");

typedef struct {
    char *parser;
    Harness *harness;
    size_t mutants; /* of each seed */
} Entrant;

typedef struct {
    size_t size;
    uint8_t bytes[LARGEST_INPUT];
} Input;

static Entrant *entrants;
static size_t entrant_count;
static uint64_t dice = 1;

void pass_enrol(const char *source, Harness *harness, size_t mutants_of_each_seed)
{
    const char *name = text_after(path_name(source), "fuzz_");
    char *parser = text_copy_part(name, strcspn(name, "."));
    APPEND(entrants, entrant_count, (Entrant){parser, harness, mutants_of_each_seed});
}

/* A linear congruential generator, whose high bits are the good ones. */
static size_t roll(size_t sides)
{
    dice = dice * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(dice >> 33) % sides;
}

/* Half of them end a range of numbers, or mean something in a text. */
static uint8_t roll_byte(void)
{
    static const char telling[] = "\x00\x01\x7f\x80\xff\r\n \"%*,-./09:=[\\{";
    return roll(2) ? (uint8_t)telling[roll(sizeof telling - 1)] : (uint8_t)roll(UINT8_MAX + 1);
}

/* Afterwards the `length` bytes at `place` are there twice. */
static void repeat(Input *input, size_t place, size_t length)
{
    if (input->size + length <= LARGEST_INPUT) {
        memmove(input->bytes + place + length, input->bytes + place, input->size - place);
        input->size += length;
    }
}

static void change(Input *input)
{
    enum { FLIP, REPLACE, INSERT, REPEAT, REMOVE, CUT_OFF, KIND_COUNT };
    size_t place = roll(input->size);
    size_t length = 1 + roll(MIN(input->size - place, LONGEST_STRETCH));
    uint8_t *byte = input->bytes + place;
    switch (roll(KIND_COUNT)) {
    case FLIP:
        *byte ^= (uint8_t)(1U << roll(CHAR_BIT));
        break;
    case REPLACE:
        *byte = roll_byte();
        break;
    case INSERT:
        repeat(input, place, 1);
        *byte = roll_byte();
        break;
    case REPEAT:
        repeat(input, place, length);
        break;
    case REMOVE:
        memmove(byte, byte + length, input->size - place - length);
        input->size -= length;
        break;
    default:
        input->size = place;
    }
}

static void load(const char *path, Input *input)
{
    AUTO_BUFFER Buffer contents = {0};
    if (read_file(AT_FDCWD, path, LARGEST_INPUT, &contents) < 0) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    memcpy(input->bytes, buffer_text(&contents), contents.size);
    input->size = contents.size;
}

/* In memory of just its size, so that a read past its end is seen. */
static void feed(const Entrant *entrant, const Input *input)
{
    size_t before = count_allocated_bytes();
    uint8_t *exact = malloc(MAX(input->size, 1));
    if (!exact) {
        abort();
    }
    alarm(PATIENCE_SECONDS);
    entrant->harness(memcpy(exact, input->bytes, input->size), input->size);
    free(exact);

    /* To look for leaks takes far longer than an input does. */
    if (count_allocated_bytes() > before && report_leaks()) {
        abort();
    }
}

static void feed_family(const Entrant *entrant, const char *path, Input *input)
{
    Input seed;
    load(path, &seed);
    for (size_t i = 0; i <= entrant->mutants; i++) {
        memcpy(input->bytes, seed.bytes, seed.size);
        input->size = seed.size;
        for (size_t left = i ? 1 + roll(MOST_CHANGES) : 0; left > 0 && input->size > 0; left--) {
            change(input);
        }
        feed(entrant, input);
    }
}

static void keep_finding(const Entrant *entrant, const Input *input, int status)
{
    AUTO_FREE char *name = text_format("failed-%s", entrant->parser);
    AUTO_FREE char *path = from_current_directory(name);
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    AUTO_CLOSE int file = open(name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (file < 0 || write_all(file, input->bytes, input->size) < 0) {
        perror(name);
    }
    printf("%s: FAILED (%s); to see it again: %s %s %s\n", entrant->parser,
           WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "see its report", program,
           entrant->parser, path);
}

/* In a child, which shares `input`. So that is still here however the harness ends. */
static bool passes(const Entrant *entrant, const char *seeds, Input *input)
{
    AUTO_FREE char *directory = path_join(seeds, entrant->parser);
    AUTO_LIST List names = {0};
    AUTO_FREE char *real = realpath(directory, NULL);
    if (!real || list_directory(AT_FDCWD, real, &names) < 0 || names.count == 0) {
        printf("%s: FAILED; it needs a seed in %s\n", entrant->parser, directory);
        return false;
    }
    list_sort(&names);

    pid_t child = fork();
    if (child == 0) {
        for (size_t i = 0; i < names.count; i++) {
            AUTO_FREE char *path = path_join(directory, names.items[i]);
            feed_family(entrant, path, input);
        }
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        perror(entrant->parser);
        return false;
    }
    if (status != 0) {
        keep_finding(entrant, input, status);
        return false;
    }
    printf("%s: %zu inputs\n", entrant->parser, names.count * (entrant->mutants + 1));
    return true;
}

int main(int count, char **words)
{
    Input *input =
        mmap(NULL, sizeof *input, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (input == MAP_FAILED || setvbuf(stdout, NULL, _IOLBF, 0) != 0) {
        perror(words[0]);
        return EXIT_FAILURE;
    }

    size_t tried = 0;
    size_t failed = 0;
    for (const Entrant *entrant = entrants; entrant < entrants + entrant_count; entrant++) {
        if (count == 2) {
            failed += !passes(entrant, words[1], input);
            tried++;
        } else if (count == 3 && text_equals(words[1], entrant->parser)) {
            load(words[2], input);
            feed(entrant, input);
            tried++;
        }
    }
    if (tried == 0) {
        fputs("usage: pass SEEDS | pass PARSER FILE\n", stderr);
    }
    return tried > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
