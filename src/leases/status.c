#include "leases/status.h"

#include <errno.h>

#include "named/remote.h"
#include "secrets/holdings.h"

int reject_as(Error *error, int status)
{
    error->number = error->number < 0 ? error->number : -status;
    return -1;
}

int error_status(const Error *error)
{
    if (error->number < 0) {
        return -error->number;
    }
    switch (error->number) {
    case ENOSPC:
    case EDQUOT:
        return STATUS_DISK_FULL;
    case REMOTE_IS_UNKNOWN:
        return STATUS_BAD_REQUEST;
    case SECRET_IS_MISSING:
        return STATUS_CONFLICT;
    case REMOTE_IS_CROWDED:
        return STATUS_TOO_MANY;
    case REMOTE_IS_LOST:
        return STATUS_BAD_GATEWAY;
    case REMOTE_IS_AWAY:
    case REMOTE_HAS_FAILED:
        return STATUS_UNAVAILABLE;
    default:
        return STATUS_INTERNAL;
    }
}

json_t *error_to_json(const Error *error)
{
    return json_pack("{siso}", "code", error_status(error), "message",
                     json_from_text(error->message));
}
