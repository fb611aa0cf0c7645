/*
 * The files of COPY steps. A client sends them with no credentials, so their URL is signed, with
 * the stored digest of the key that asked for it. It ends with that key, and in an hour.
 */
#include <sodium.h>
#include <string.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "e2b/operations.h"
#include "leases/builds.h"
#include "leases/tokens.h"
#include "leases/uploads.h"
#include "web/credentials.h"
#include "web/preconditions.h"

static char *sign(const ApiKey *key, const char *id, const char *hash, int64_t expires)
{
    const char *secret = entry_text(key, "digest");
    AUTO_FREE char *words = text_format("upload %s %s %lld", id, hash, (long long)expires);
    unsigned char signature[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)secret, strlen(secret));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)words, strlen(words));
    crypto_auth_hmacsha256_final(&state, signature);
    return hex_of(signature, sizeof signature);
}

static int offer_upload(Call *call, Error *error)
{
    Realm *realm = call->realm;
    const char *hash = call->parameters.items[1];
    AUTO_TEMPLATE_NAME TemplateName name = {0};
    if (template_name_read(realm, call->parameters.items[0], &name, error) < 0 ||
        upload_check_hash(hash, error) < 0 || upload_require_waiting(realm, name.id, error) < 0) {
        return -1;
    }
    AUTO_CLOSE int stored = upload_open(realm, name.id, hash);
    int64_t expires = (clock_wall() + BUILD_LONGEST_WAIT) / SECOND;
    AUTO_FREE char *signature = sign(&realm->key, name.id, hash, expires);
    AUTO_FREE char *url = text_format("%s/templates/%s/files/%s?key=%s&expires=%lld&signature=%s",
                                      call->settings->url, name.id, hash, realm->key.name,
                                      (long long)expires, signature);
    return call_reply_json(call, STATUS_CREATED,
                           json_pack("{sbss}", "present", stored >= 0, "url", url), error);
}

static bool is_signed_by(const Call *call, const ApiKey *key, int64_t expires)
{
    AUTO_FREE char *right =
        sign(key, call->parameters.items[0], call->parameters.items[1], expires);
    return token_equals(right, call_query(call, "signature"));
}

/* Whoever has a key can work out its digest, so the role and the names are checked here too. */
static int take_signature(Call *call, Error *error)
{
    const char *key_id = call_query(call, "key");
    AUTO_ENTRY ApiKey key = {0};
    int64_t expires = 0;
    int found = key_id ? key_load_valid(call->realm->top, key_id, &key, error) : 0;
    if (found < 0 || call_query_number(call, "expires", INT64_MAX, &expires, error) < 0) {
        return -1;
    }
    if (!found || !is_signed_by(call, &key, expires) || !(key_roles(&key) & ROLE_RUN)) {
        return reject(error, STATUS_UNAUTHORIZED, "the signature is wrong, or its key is void");
    }
    if (expires < clock_wall() / SECOND) {
        return reject(error, STATUS_UNAUTHORIZED, "the signature has expired");
    }
    return credentials_act_as(call, key_id, error);
}

static int store_body(Call *call, int file, Error *error)
{
    AUTO_QUEUE Queue content = {0};
    int more = 0;
    while ((more = call_read_some(call, &content, error)) > 0) {
        if (write_all(file, queue_front(&content), queue_size(&content)) < 0) {
            return fail_errno(error, "cannot store the upload");
        }
        queue_drop(&content, queue_size(&content));
        if (credentials_confirm(call, error) < 0) {
            return -1;
        }
    }
    return more;
}

/* These have no date: a later upload under the same hash stands for the same files. */
static int check_demands(Call *call, const char *owner, const char *hash, Error *error)
{
    AUTO_CLOSE int stored = upload_open(call->realm, owner, hash);
    return file_demands_hold(preconditions_read(call), stored >= 0, INT64_MIN)
               ? 0
               : reject(error, STATUS_UNMET_CONDITION, "what is stored " DEMANDS_UNMET);
}

static int take_upload(Call *call, Error *error)
{
    const char *hash = call->parameters.items[1];
    AUTO_TEMPLATE_NAME TemplateName name = {0};
    if (take_signature(call, error) < 0 || upload_check_hash(hash, error) < 0 ||
        template_name_read(call->realm, call->parameters.items[0], &name, error) < 0) {
        return -1;
    }
    if (call->parser.body != BODY_SIZED) {
        return reject(error, STATUS_BAD_REQUEST, "an upload needs a body with a Content-Length");
    }
    uint64_t size = call->parser.left;
    AUTO_UPLOAD Upload upload = UPLOAD_NONE;
    if (check_demands(call, name.id, hash, error) < 0 ||
        upload_begin(call->realm, name.id, hash, size, &upload, error) < 0 ||
        store_body(call, upload.file, error) < 0 || upload_finish(&upload, error) < 0) {
        return -1;
    }
    json_t *detail = json_pack("{sssI}", "hash", hash, "size", (json_int_t)size);
    return realm_audit(call->realm, NULL, "template.upload", name.id, detail, error) < 0
               ? -1
               : call_reply_empty(call, STATUS_OK, error);
}

const Operation BUILD_FILE_OPERATIONS[] = {
    {"GET", "/templates/{template}/files/{hash}", offer_upload, FOR_RUNNERS},
    {"PUT", "/templates/{template}/files/{hash}", take_upload, FOR_ANYONE},
    {0},
};
