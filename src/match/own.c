#include "match/own.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/sorted.h"
#include "base/text.h"
#include "match/spelling.h"
#include "secrets/value.h"

enum {
    FILTER_BITS = 15,
    WIDEST_SPELLING = 4, /* bytes of text for one of the value: hexadecimal in spaced lines */
    SLACK = 256,
    EFFORT_A_BYTE = 256,
    EFFORT_A_HASH = 64,
};

typedef struct {
    Trace trace;
    char *excerpts[SPELLING_COUNT];
} Secret;

typedef struct {
    uint32_t ending; /* folded */
    Spelling spelling;
    size_t secret;
} Needle;

struct OwnSecrets {
    Secret *secrets;
    size_t count;
    size_t longest;
    Needle *needles; /* in order */
    size_t needle_count;
    unsigned char folded[UCHAR_MAX + 1];
    bool filter[1 << FILTER_BITS];
    unsigned char decoded[VALUE_LONGEST];
};

typedef struct {
    OwnSecrets *own;
    Span text;
    FindingList *findings;
    int64_t effort_left;
} Pass;

/* One needle then serves both cases of hexadecimal, and both alphabets of base64. */
static void fill_folded(unsigned char *folded)
{
    for (int byte = 0; byte <= UCHAR_MAX; byte++) {
        folded[byte] = (unsigned char)(is_upper((char)byte) ? byte - 'A' + 'a' : byte);
    }
    folded['-'] = '+';
    folded['_'] = '/';
}

static size_t filter_slot(uint32_t ending)
{
    return ending * 0x9e3779b1U >> (32 - FILTER_BITS);
}

static void add_needles(OwnSecrets *own, size_t secret, Spelling spelling)
{
    Ending endings[ENDINGS_MOST];
    size_t count = spelling_endings(spelling, &own->secrets[secret].trace, endings);
    for (size_t i = 0; i < count; i++) {
        Needle needle = {.spelling = spelling, .secret = secret};
        for (size_t k = 0; k < ENDING_SIZE; k++) {
            needle.ending = needle.ending << 8 | own->folded[(unsigned char)endings[i].text[k]];
        }
        own->filter[filter_slot(needle.ending)] = true;
        APPEND(own->needles, own->needle_count, needle);
    }
}

static void add_secret(OwnSecrets *own, const Trace *trace)
{
    AUTO_FREE char *name = text_copy(trace->name);
    for (char *next = name; *next; next++) {
        if (!is_visible(*next)) {
            *next = '?';
        }
    }

    APPEND(own->secrets, own->count, (Secret){.trace = *trace});
    own->longest = MAX(own->longest, trace->size);
    for (Spelling spelling = 0; spelling < SPELLING_COUNT; spelling++) {
        own->secrets[own->count - 1].excerpts[spelling] =
            text_format(MASK " (%s%s)", name, spelling_phrase(spelling));
        add_needles(own, own->count - 1, spelling);
    }
}

static int compare_needles(const void *left_item, const void *right_item)
{
    const Needle *left = left_item;
    const Needle *right = right_item;
    if (left->ending != right->ending) {
        return left->ending < right->ending ? -1 : 1;
    }
    if (left->secret != right->secret) {
        return left->secret < right->secret ? -1 : 1;
    }
    return (int)left->spelling - (int)right->spelling;
}

static void sort_needles(OwnSecrets *own)
{
    if (own->needle_count == 0) {
        return;
    }
    qsort(own->needles, own->needle_count, sizeof *own->needles, compare_needles);
    size_t kept = 1;
    for (size_t i = 1; i < own->needle_count; i++) {
        if (compare_needles(&own->needles[kept - 1], &own->needles[i]) != 0) {
            own->needles[kept++] = own->needles[i];
        }
    }
    own->needle_count = kept;
}

OwnSecrets *own_secrets_new(const Buffer *traces, Error *error)
{
    OwnSecrets *own = allocate(sizeof *own);
    fill_folded(own->folded);
    Reader reader = reader_over(traces->data, traces->size);
    while (reader.left > 0) {
        Trace trace;
        if (!trace_decode(&reader, &trace)) {
            error_set(error, "the traces of the sandbox's secrets are damaged");
            own_secrets_free(own);
            return NULL;
        }
        add_secret(own, &trace);
    }
    sort_needles(own);
    return own;
}

void own_secrets_free(OwnSecrets *own)
{
    if (!own) {
        return;
    }
    for (size_t i = 0; i < own->count; i++) {
        for (Spelling spelling = 0; spelling < SPELLING_COUNT; spelling++) {
            free(own->secrets[i].excerpts[spelling]);
        }
    }
    free(own->secrets);
    free(own->needles);
    explicit_bzero(own->decoded, sizeof own->decoded);
    free(own);
}

size_t own_secrets_reach(const OwnSecrets *own)
{
    return WIDEST_SPELLING * own->longest + SLACK;
}

/* Decodes `size` bytes from the text before written->end, and sets written->start. */
static bool decode(Pass *pass, const Needle *needle, size_t size, Span *written)
{
    OwnSecrets *own = pass->own;
    size_t room = MIN(own_secrets_reach(own), (size_t)(written->end - pass->text.start));
    Span rest = {written->end - room, written->end};
    const Trace *trace = &own->secrets[needle->secret].trace;
    bool is_read = spelling_read(needle->spelling, trace, &rest, own->decoded, size);
    written->start = rest.end;
    pass->effort_left -= written->end - written->start;
    return is_read;
}

static bool confirm(Pass *pass, const Needle *needle, const char *end)
{
    const Secret *secret = &pass->own->secrets[needle->secret];
    const Trace *trace = &secret->trace;
    Span written = {.end = end};
    if (!decode(pass, needle, TRACE_TAIL_SIZE, &written) ||
        memcmp(pass->own->decoded, trace->tail, TRACE_TAIL_SIZE) != 0 ||
        !decode(pass, needle, trace->size, &written)) {
        return false;
    }

    /* With nothing escaped, it is the raw spelling over again. */
    if (needle->spelling != SPELLING_RAW && span_size(written) == trace->size &&
        memcmp(written.start, pass->own->decoded, trace->size) == 0) {
        return false;
    }
    pass->effort_left -= EFFORT_A_HASH;
    if (!trace_is_of(trace, pass->own->decoded)) {
        return false;
    }

    Finding finding = {
        .check = CHECK_SECRETS,
        .rank = RANK_CERTAIN,
        .rule = "sandbox-secret",
        .anchor = end - 1,
        .value = written,
        .excerpt = secret->excerpts[needle->spelling],
    };
    finding_list_add(pass->findings, &finding);
    return true;
}

static int compare_ending(const void *key, const void *item)
{
    uint32_t ending = *(const uint32_t *)key;
    const Needle *needle = item;
    return (ending > needle->ending) - (ending < needle->ending);
}

/* One finding is enough: a value that several runs used has a trace from each. */
static void try_needles(Pass *pass, uint32_t ending, bool has_gaps, const char *end)
{
    const OwnSecrets *own = pass->own;
    size_t first = sorted_position(&ending, own->needles, own->needle_count, sizeof *own->needles,
                                   compare_ending);
    for (size_t i = first; i < own->needle_count; i++) {
        const Needle *needle = &own->needles[i];
        if (needle->ending != ending || pass->effort_left < 0) {
            return;
        }
        if (spelling_has_gaps(needle->spelling) == has_gaps && confirm(pass, needle, end)) {
            return;
        }
    }
}

int own_secrets_search(OwnSecrets *own, Span text, Span part, FindingList *findings)
{
    if (own->count == 0) {
        return 0;
    }
    size_t allowance = EFFORT_A_BYTE * (span_size(part) + own_secrets_reach(own));
    Pass pass = {own, text, findings, (int64_t)allowance};

    uint32_t ending = 0;
    uint32_t ending_without_gaps = 0;
    char previous = '\0';
    for (const char *next = part.start - MIN(SLACK, part.start - text.start); next < part.end;
         next++) {
        uint32_t folded = own->folded[(unsigned char)*next];
        bool is_skipped = is_gap(previous, *next);
        previous = *next;
        ending = ending << 8 | folded;
        uint32_t taken = !is_skipped;
        ending_without_gaps = ending_without_gaps << (8 * taken) | folded * taken;

        if (own->filter[filter_slot(ending)] && next >= part.start) {
            try_needles(&pass, ending, false, next + 1);
        }
        if (own->filter[filter_slot(ending_without_gaps)] && next >= part.start && !is_skipped) {
            try_needles(&pass, ending_without_gaps, true, next + 1);
        }
    }
    return pass.effort_left < 0 ? -1 : 0;
}
