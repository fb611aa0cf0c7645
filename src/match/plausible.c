#include "match/plausible.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

enum {
    BLANKED_RUN = 8,
    REPEATED_RUN = 6,
    COUNTED_RUN = 6,
    SHORTEST_WORD = 3,
    WORDY_PERCENT = 65,
    ENOUGH_VARIETY = 9,
    DISGUISE_LONGEST = 32,
};

/* The length of the longest run in which each character is `step` above the one before. */
static size_t longest_run(Span value, int step, const char *alphabet)
{
    size_t longest = 0;
    size_t run = 1;
    for (size_t i = 1; i < span_size(value); i++) {
        run = value.start[i] - value.start[i - 1] == step ? run + 1 : 1;
        if (run > longest && (!alphabet || is_one_of(value.start[i], alphabet))) {
            longest = run;
        }
    }
    return longest;
}

bool is_blanked_out(Span value)
{
    return longest_run(value, 0, "xX0") >= BLANKED_RUN;
}

/* People dress up an example, as in "p4ssw0rd". Short words would then turn up by chance. */
static bool has_disguised_word(Span value)
{
    static const char *const words[] = {"passw", "secret", "change", "sensitive", NULL};
    static const char signs[] = "013457@$";
    static const char letters[] = "oieastas";

    char plain[DISGUISE_LONGEST];
    size_t size = MIN(span_size(value), sizeof plain);
    for (size_t i = 0; i < size; i++) {
        plain[i] = value.start[i];
        if (is_one_of(plain[i], signs)) {
            plain[i] = letters[strchr(signs, plain[i]) - signs];
        }
    }
    return span_has_any((Span){plain, plain + size}, words);
}

bool is_placeholder(Span value)
{
    static const char *const words[] = {
        "cordon_", "example", "sample", "dummy",  "fake",    "mock",     "test",   "your",
        "change",  "replace", "insert", "redact", "holder",  "invalid",  "secret", "passw",
        "token",   "foobar",  "qwerty", "asdf",   "xxxx",    "deadbeef", "****",   "...",
        "p4ss",    "p@ss",    "pa55",   "s3cr",   "hunter2", "pa$$",     "001122", NULL,
    };
    return longest_run(value, 0, NULL) >= REPEATED_RUN ||
           longest_run(value, 1, NULL) >= COUNTED_RUN || span_has_any(value, words) ||
           has_disguised_word(value);
}

static bool is_name_character(char character)
{
    return is_alphanumeric(character) || character == '_';
}

static bool is_vowel(char character)
{
    return is_one_of(character, "aeiouyAEIOUY");
}

static bool is_hex_letter(char character)
{
    return hex_digit_value(character) >= 10;
}

/* Letters in one case, or a capital and small ones; empty if no letter is at `place`. */
static Span next_syllables(Span value, const char *place)
{
    Span capitals = span_run_from(value, place, is_upper, span_size(value));
    Span small = span_run_from(value, capitals.end, is_lower, span_size(value));
    if (span_size(capitals) <= 1) {
        return (Span){place, small.end};
    }
    return (Span){place, span_size(small) > 0 ? capitals.end - 1 : capitals.end};
}

static bool is_word(Span letters)
{
    size_t size = span_size(letters);
    return size >= SHORTEST_WORD && span_count(letters, is_vowel) * 5 >= size &&
           span_count(letters, is_hex_letter) < size;
}

/* Made mostly of words, as names in code are. */
static bool is_wordy(Span value)
{
    size_t in_words = 0;
    for (const char *next = value.start; next < value.end;) {
        Span letters = next_syllables(value, next);
        if (is_word(letters)) {
            in_words += span_size(letters);
        }
        next = MAX(letters.end, next + 1);
    }
    return in_words * 100 >= span_count(value, is_alphanumeric) * WORDY_PERCENT;
}

/* Such as $NAME, %NAME% and @name@; but a generated password can begin with these signs too. */
static bool is_variable(Span value)
{
    if (span_size(value) < 2 || !is_one_of(value.start[0], "$%@&*:!#")) {
        return false;
    }
    Span name = span_run_from(value, value.start + 1, is_name_character, span_size(value));
    return span_count(name, is_lower) == 0 ? name.end + 1 >= value.end : is_wordy(name);
}

bool is_reference(Span value)
{
    static const char *const signs[] = {
        "${",  "$(",     "{{",     "#{",      "%(",    "%{",   "<%",   "://",
        "::",  "->",     "()",     "$1$",     "$2a$",  "$2b$", "$2y$", "$5$",
        "$6$", "$argon", "$apr1$", "sha256$", "sha1$", "md5$", NULL,
    };
    char first = span_peek(value, value.start, 0);
    char last = span_peek(value, value.end, -1);
    bool is_bracketed = is_one_of(first, "<{[(") && is_one_of(last, ">}])");
    return is_bracketed || is_variable(value) || span_has_any(value, signs);
}

static size_t variety(Span value)
{
    bool is_seen[UCHAR_MAX + 1] = {0};
    size_t count = 0;
    for (const char *next = value.start; next < value.end; next++) {
        count += !is_seen[(unsigned char)*next];
        is_seen[(unsigned char)*next] = true;
    }
    return count;
}

bool looks_random(Span value)
{
    int kinds = (span_count(value, is_lower) > 0) + (span_count(value, is_upper) > 0) +
                (span_count(value, is_digit) > 0);
    return kinds >= 2 && variety(value) >= ENOUGH_VARIETY && !is_wordy(value);
}

bool is_example_host(Span host)
{
    static const char *const parts[] = {"example", "yourdomain", "mydomain", NULL};
    static const char *const endings[] = {
        ".test",   ".invalid", ".tld",     "domain.com", "foo.com",
        "bar.com", "test.com", "host.com", NULL,
    };
    return span_has_any(host, parts) || span_ends_in_any(host, endings);
}
