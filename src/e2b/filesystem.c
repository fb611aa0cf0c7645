/* The Filesystem methods, but for watches. */
#include "e2b/download.h"
#include "e2b/file_json.h"
#include "e2b/operations.h"
#include "e2b/site.h"
#include "leases/filing.h"
#include "web/protojson.h"
#include "web/rpc.h"

static const FieldRule PATH_FIELDS[] = {
    {"path", SHAPE_TEXT, false}, {"depth", SHAPE_COUNT, false}, {0}};

/* An empty path means the working directory, and a client may leave an empty field out. */
static const char *text_or_empty(const Call *call, const char *field)
{
    const char *text = field_text(call->body, field);
    return text ? text : "";
}

static int answer_with_entry(Call *call, const char *verb, const char *path, const char *detail,
                             Error *error)
{
    AUTO_FREE char *account = rpc_account(call);
    AUTO_FILE_FACTS FileFacts facts = {0};
    Site site = site_in_sandbox(call, account);
    if (clerk_ask(&site, verb, path, detail, &facts, error) < 0) {
        return -1;
    }
    return call_reply_json(call, STATUS_OK, json_pack("{so}", "entry", facts_to_entry(&facts)),
                           error);
}

static int examine(Call *call, Error *error)
{
    if (protojson_check(call->body, PATH_FIELDS, error) < 0) {
        return -1;
    }
    return answer_with_entry(call, VERB_STAT, text_or_empty(call, "path"), "", error);
}

static int make_directory(Call *call, Error *error)
{
    if (protojson_check(call->body, PATH_FIELDS, error) < 0) {
        return -1;
    }
    return answer_with_entry(call, VERB_MAKE_DIRECTORY, text_or_empty(call, "path"), "", error);
}

static int move(Call *call, Error *error)
{
    static const FieldRule fields[] = {
        {"source", SHAPE_TEXT, false}, {"destination", SHAPE_TEXT, false}, {0}};
    if (protojson_check(call->body, fields, error) < 0) {
        return -1;
    }
    const char *source = text_or_empty(call, "source");
    const char *destination = text_or_empty(call, "destination");
    if (!*source || !*destination) {
        return reject(error, STATUS_BAD_REQUEST, "source and destination must not be empty");
    }
    return answer_with_entry(call, VERB_MOVE, source, destination, error);
}

static int remove_path(Call *call, Error *error)
{
    if (protojson_check(call->body, PATH_FIELDS, error) < 0) {
        return -1;
    }
    const char *path = text_or_empty(call, "path");
    if (!*path) {
        return reject(error, STATUS_BAD_REQUEST, "path must not be empty");
    }
    AUTO_FREE char *account = rpc_account(call);
    Site site = site_in_sandbox(call, account);
    return clerk_ask(&site, VERB_REMOVE, path, "", NULL, error) < 0
               ? -1
               : call_reply_json(call, STATUS_OK, json_object(), error);
}

static int list(Call *call, Error *error)
{
    if (protojson_check(call->body, PATH_FIELDS, error) < 0) {
        return -1;
    }
    AUTO_FREE char *account = rpc_account(call);
    Site site = site_in_sandbox(call, account);
    int64_t depth = field_count(call->body, "depth", 1);
    return download_listing(call, &site, text_or_empty(call, "path"), depth, error);
}

const Operation FILESYSTEM_OPERATIONS[] = {
    {"POST", "/filesystem.Filesystem/Stat", examine, FOR_RPC},
    {"POST", "/filesystem.Filesystem/MakeDir", make_directory, FOR_RPC},
    {"POST", "/filesystem.Filesystem/Move", move, FOR_RPC},
    {"POST", "/filesystem.Filesystem/Remove", remove_path, FOR_RPC},
    {"POST", "/filesystem.Filesystem/ListDir", list, FOR_RPC},
    {0},
};
