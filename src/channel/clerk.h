/*
 * The clerk does what the server's clients ask of files. It is the guest program, started as
 *
 *   files VERB PATH DETAIL ACCOUNT WORKDIR
 *       a command in a sandbox. ACCOUNT owns what is made, and paths start from its home
 *   volume VERB PATH DETAIL DIRECTORY UID GID MODE FORCE
 *       on the host, shut into that directory. A number that was not given is -1
 *
 * Both of its pipes carry records: a type and a size as 32-bit numbers, and that many bytes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CLERK_IN_SANDBOX "files"
#define CLERK_IN_VOLUME "volume"

/* Each of these is answered by RECORD_ENTRY. */
#define VERB_STAT "stat"
#define VERB_MAKE_DIRECTORY "mkdir"
#define VERB_MOVE "move"     /* DETAIL is the destination */
#define VERB_CHANGE "change" /* the owner and the mode */

#define VERB_LIST "list"       /* DETAIL is the depth. Any RECORD_ENTRY, and RECORD_DONE */
#define VERB_REMOVE "remove"   /* RECORD_DONE */
#define VERB_MEASURE "measure" /* RECORD_DONE, with the bytes that it takes up as 64 bits */

/* RECORD_ENTRY. It then awaits RECORD_RANGE, and answers with just those bytes, in no record. */
#define VERB_READ "read"

/*
 * For each file: RECORD_BEGIN is answered by RECORD_DONE with the absolute path; any
 * RECORD_CONTENTS follow; and RECORD_DONE, which puts the file in its place, by RECORD_ENTRY.
 */
#define VERB_WRITE "write"

/*
 * RECORD_DONE, and then RECORD_EVENT as things happen. DETAIL has any of the letters below. When
 * polled, it keeps the events until it reads a mark, and answers with the mark, them and
 * RECORD_DONE.
 */
#define VERB_WATCH "watch"
enum { WATCH_RECURSIVELY = 'r', WATCH_WITH_ENTRIES = 'e', WATCH_BY_POLLS = 'p' };
enum { WATCH_MARK_SIZE = 32, WATCH_LARGEST_BACKLOG = 4 * 1024 * 1024 };

typedef enum {
    RECORD_DONE = 1,
    RECORD_FAILED, /* an errno, and a text. It can take the place of any answer */

    /*
     * 32 bits each: the mode, that of what it leads to or 0, the user and the group. 64 bits each:
     * the size, and the times of access, modification and change. Texts: the path, the user and the
     * group. Optional texts: a link's contents, and the real path. A list: names and their values.
     */
    RECORD_ENTRY,
    RECORD_RANGE,    /* 64 bits each: the start and the length */
    RECORD_BEGIN,    /* the path, a list of metadata's names and values, and any FileDemands */
    RECORD_CONTENTS, /* bytes; only this one may be larger than RECORD_LARGEST */
    RECORD_EVENT,    /* a WatchEvent, the name, and perhaps what RECORD_ENTRY has */
} RecordType;

typedef enum { EVENT_CREATE, EVENT_WRITE, EVENT_REMOVE, EVENT_RENAME, EVENT_CHMOD } WatchEvent;

enum { RECORD_HEADER_SIZE = 8, RECORD_LARGEST = 64 * 1024 };

/*
 * What must be true of the file that an upload replaces. If there are any, they are sent as 32, 32
 * and 64 bits. Those that do not hold fail with ECANCELED.
 */
typedef struct {
    bool may_exist;
    bool may_be_missing;
    int64_t latest; /* time of its last modification, in seconds */
} FileDemands;

#define FILE_DEMANDS_NONE ((FileDemands){true, true, INT64_MAX})
#define DEMANDS_UNMET "does not meet the request's If-Match, If-None-Match or If-Unmodified-Since"

static inline bool file_demands_are_none(FileDemands demands)
{
    return demands.may_exist && demands.may_be_missing && demands.latest == INT64_MAX;
}

static inline bool file_demands_hold(FileDemands demands, bool exists, int64_t modified)
{
    return exists ? demands.may_exist && modified <= demands.latest : demands.may_be_missing;
}

/* A name and its value are an extended attribute. These limits are E2B's. */
#define METADATA_PREFIX "user.e2b."
enum { METADATA_LONGEST_NAME = 246, METADATA_LARGEST = 4096 };

/* What a volume's file or directory counts for, at the least. */
enum { SMALLEST_FOOTPRINT = 4096 };
