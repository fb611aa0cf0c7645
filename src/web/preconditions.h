/*
 * If-Match and its kin, for downloads and uploads. Cordon gives out no entity tags, so only "*"
 * ever matches.
 */
#pragma once

#include "channel/clerk.h"
#include "web/call.h"

/* What an upload demands of the file that it would replace. */
FileDemands preconditions_read(const Call *call);

/* For a download: a 412 if one fails. Returns 1 if it has answered 304, and 0 to go on. */
int preconditions_judge(Call *call, Nanoseconds modified, Error *error);
