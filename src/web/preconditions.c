#include "web/preconditions.h"

#include <time.h>

#include "base/text.h"

/* HTTP has a server ignore a field that is not one date, in one of its three forms. */
static bool read_date(const Call *call, const char *name, int64_t *seconds)
{
    static const char *const forms[] = {
        "%a, %d %b %Y %H:%M:%S GMT",
        "%A, %d-%b-%y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S %Y",
    };

    for (size_t i = 0; i < LENGTH(forms) && head_count(&call->request, name) == 1; i++) {
        struct tm parts = {0};
        const char *rest = strptime(call_header(call, name), forms[i], &parts);
        if (rest && !*rest) {
            *seconds = timegm(&parts);
            return true;
        }
    }
    return false;
}

static bool is_wildcard(const Call *call, const char *name)
{
    const char *value = call_header(call, name);
    return value && text_equals(value, "*");
}

/* All but If-None-Match, which a download does not answer with 412. */
static FileDemands read_matches(const Call *call)
{
    FileDemands demands = FILE_DEMANDS_NONE;
    if (call_header(call, "If-Match")) {
        demands.may_be_missing = false;
        demands.may_exist = is_wildcard(call, "If-Match");
    } else {
        read_date(call, "If-Unmodified-Since", &demands.latest);
    }
    return demands;
}

FileDemands preconditions_read(const Call *call)
{
    FileDemands demands = read_matches(call);
    demands.may_exist = demands.may_exist && !is_wildcard(call, "If-None-Match");
    return demands;
}

static bool has_it_already(const Call *call, int64_t modified)
{
    if (call_header(call, "If-None-Match")) {
        return is_wildcard(call, "If-None-Match");
    }
    int64_t known = 0;
    return read_date(call, "If-Modified-Since", &known) && modified <= known;
}

int preconditions_judge(Call *call, Nanoseconds modified, Error *error)
{
    if (!file_demands_hold(read_matches(call), true, modified / SECOND)) {
        return reject(error, STATUS_UNMET_CONDITION, "the file " DEMANDS_UNMET);
    }
    if (!has_it_already(call, modified / SECOND)) {
        return 0;
    }
    call_begin_reply(call, STATUS_NOT_MODIFIED, NULL, LENGTH_UNKNOWN);
    return 1;
}
