#include "web/range.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/text.h"

#define RANGE_UNIT "bytes="

/* Returns -1 where there are no digits. */
static int64_t take_number(const char **next)
{
    size_t digits = strspn(*next, "0123456789");
    int64_t number = digits > 0 ? strtoll(*next, NULL, 10) : -1;
    *next += digits;
    return number;
}

/* NULL if there are none to heed. Only GET has them. */
static const char *find_ranges(const Call *call)
{
    const char *range = call_header(call, "Range");
    bool is_heeded = range && text_equals(call->request.method, "GET") &&
                     strncasecmp(range, RANGE_UNIT, strlen(RANGE_UNIT)) == 0;
    return is_heeded ? range + strlen(RANGE_UNIT) : NULL;
}

int range_choose(Call *call, int64_t size, ByteRange *chosen, Error *error)
{
    const char *next = find_ranges(call);
    *chosen = (ByteRange){0, size, false};
    int64_t first = next ? take_number(&next) : -1;
    next = next ? text_after(next, "-") : NULL;
    int64_t last = next ? take_number(&next) : -1;
    if (!next || *next || (first < 0 && last < 0) || (last >= 0 && last < first) ||
        call_header(call, "If-Range")) {
        return 0;
    }

    /* The end of an empty file can be asked for, and no Content-Range could describe it. */
    if (size == 0 && first < 0 && last > 0) {
        return 0;
    }
    int64_t start = first >= 0 ? first : MAX(size - last, 0);
    int64_t end = first >= 0 && last >= 0 && last < size ? last + 1 : size;
    if (start >= end) {
        AUTO_FREE char *whole = text_format("bytes */%lld", (long long)size);
        head_set(&call->reply, "Content-Range", whole);
        return reject(error, STATUS_BAD_RANGE, "the file has %lld bytes", (long long)size);
    }
    *chosen = (ByteRange){start, end - start, true};
    return 0;
}
