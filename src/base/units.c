#include "base/units.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/text.h"

#define LARGEST_SIZE (1024 * TIB)
#define LONGEST_DURATION (36500 * DAY)

enum { MOST_SPELLINGS = 6 };

typedef struct {
    uint64_t factor;
    const char *spellings[MOST_SPELLINGS]; /* the first is the one that is printed */
} Unit;

static const Unit SIZE_UNITS[] = {
    {TIB, {"T", "TB", "TiB", "Ti"}}, {GIB, {"G", "GB", "GiB", "Gi"}},
    {MIB, {"M", "MB", "MiB", "Mi"}}, {KIB, {"K", "KB", "KiB", "Ki"}},
    {1, {"B", "bytes", ""}},         {0},
};

static const Unit TIME_UNITS[] = {
    {DAY, {"d", "day", "days"}},
    {HOUR, {"h", "hr", "hrs", "hour", "hours"}},
    {MINUTE, {"m", "min", "mins", "minute", "minutes"}},
    {SECOND, {"s", "sec", "secs", "second", "seconds"}},
    {MILLISECOND, {"ms"}},
    {0},
};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " \t");
}

/* The take_ functions move *text past what they read, and past the spaces after it. */
static bool take_number(const char **text, double *number)
{
    size_t length = strspn(*text, "0123456789.");
    char *end = NULL;
    *number = strtod(*text, &end);
    if (length == 0 || end != *text + length) {
        return false;
    }
    *text = skip_spaces(end);
    return true;
}

static const Unit *take_unit(const char **text, const Unit *units)
{
    size_t length = 0;
    while (isalpha((unsigned char)(*text)[length])) {
        length++;
    }

    for (const Unit *unit = units; unit->factor; unit++) {
        for (const char *const *spelling = unit->spellings; *spelling; spelling++) {
            if (strlen(*spelling) == length && strncasecmp(*text, *spelling, length) == 0) {
                *text = skip_spaces(*text + length);
                return unit;
            }
        }
    }
    return NULL;
}

int parse_number(const char *text, double *number, Error *error)
{
    const char *rest = skip_spaces(text);
    double value = 0;
    if (!take_number(&rest, &value) || *rest) {
        return fail(error, "'%s' is not a number such as 2 or 1.5", text);
    }
    *number = value;
    return 0;
}

int parse_size(const char *text, uint64_t *bytes, Error *error)
{
    const char *rest = skip_spaces(text);
    double number = 0;
    const Unit *unit = take_number(&rest, &number) ? take_unit(&rest, SIZE_UNITS) : NULL;
    if (!unit || *rest) {
        return fail(error, "'%s' is not a size such as 512M or 1.5G", text);
    }

    double value = number * (double)unit->factor;
    if (value > (double)LARGEST_SIZE) {
        return fail(error, "'%s' is too large; the largest size is 1024T", text);
    }
    *bytes = (uint64_t)value;
    return 0;
}

/*
 * Units must fall from left to right, so that "1m1h" and "1h1h" are caught as slips. A plain double
 * counts nanoseconds exactly for only 104 days.
 */
static bool sum_duration(const char *rest, long double *total)
{
    double number = 0;
    const char *after_number = rest;
    if (take_number(&after_number, &number) && !*after_number) {
        *total = number * (long double)SECOND;
        return true;
    }

    const Unit *allowed = TIME_UNITS;
    do {
        const Unit *unit = take_number(&rest, &number) ? take_unit(&rest, allowed) : NULL;
        if (!unit) {
            return false;
        }
        *total += number * (long double)unit->factor;
        allowed = unit + 1;
    } while (*rest);
    return true;
}

int parse_duration(const char *text, Nanoseconds *duration, Error *error)
{
    long double total = 0;
    if (!sum_duration(skip_spaces(text), &total)) {
        return fail(error, "'%s' is not a duration such as 90s or 1h30m", text);
    }
    if (total > (long double)LONGEST_DURATION) {
        return fail(error, "'%s' is too long; the longest duration is 36500d", text);
    }
    *duration = (Nanoseconds)(total + 0.5);
    return 0;
}

char *format_size(uint64_t bytes)
{
    const Unit *unit = SIZE_UNITS;
    while (unit->factor > 1 && bytes < unit->factor) {
        unit++;
    }
    return text_format("%.4g%s", (double)bytes / (double)unit->factor, unit->spellings[0]);
}

char *format_duration(Nanoseconds duration)
{
    Buffer text = {0};
    for (const Unit *unit = TIME_UNITS; unit->factor; unit++) {
        long long count = duration / (Nanoseconds)unit->factor;
        if (count > 0) {
            buffer_format(&text, "%lld%s", count, unit->spellings[0]);
        }
        duration %= (Nanoseconds)unit->factor;
    }

    if (text.size == 0) {
        buffer_add_text(&text, "0s");
    }
    return buffer_take(&text);
}
