#include "storage/s3/request.h"

#include <string.h>

#include "base/text.h"
#include "policy/url.h"
#include "storage/signing.h"

enum { LONGEST_LABEL = 63, DATE_LENGTH = 8 };

void s3_query_add(Buffer *query, const char *name, const char *value)
{
    buffer_format(query, "%s%s=", query->size > 0 ? "&" : "", name);
    url_encode(query, value, strlen(value), "");
}

/* AWS's certificates cover one label in front of the region's name, so no dots. */
static bool is_host_label(const char *bucket)
{
    size_t length = strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return !bucket[length] && length <= LONGEST_LABEL && !text_ends_with(bucket, "-");
}

static const char *domain_of(const char *region)
{
    static const struct {
        const char *prefix;
        const char *domain;
    } partitions[] = {
        {"cn-", "amazonaws.com.cn"}, {"eusc-", "amazonaws.eu"},     {"eu-isoe-", "cloud.adc-e.uk"},
        {"us-iso-", "c2s.ic.gov"},   {"us-isob-", "sc2s.sgov.gov"}, {"us-isof-", "csp.hci.ic.gov"},
    };

    for (size_t i = 0; i < LENGTH(partitions); i++) {
        if (text_after(region, partitions[i].prefix)) {
            return partitions[i].domain;
        }
    }
    return "amazonaws.com";
}

static void add_bucket(Buffer *url, const char *bucket, const S3Settings *settings)
{
    AUTO_FREE char *host = text_format("s3%s%s.%s.%s", settings->is_fips ? "-fips" : "",
                                       settings->is_dual_stack ? ".dualstack" : "",
                                       settings->region, domain_of(settings->region));
    if (settings->endpoint) {
        buffer_format(url, "%s/%s", settings->endpoint, bucket);
    } else if (is_host_label(bucket)) {
        buffer_format(url, "https://%s.%s/", bucket, host);
    } else {
        buffer_format(url, "https://%s/%s", host, bucket);
    }
}

char *s3_request_url(const S3Request *request, const S3Settings *settings)
{
    const char *key = request->location->key;
    Buffer url = {0};
    add_bucket(&url, request->location->bucket, settings);
    if (key[0] && !text_ends_with(buffer_text(&url), "/")) {
        buffer_add_char(&url, '/');
    }
    url_encode(&url, key, strlen(key), "/");
    if (request->query) {
        buffer_format(&url, "?%s", request->query);
    }
    return buffer_take(&url);
}

/* A server signs a value with its runs of spaces made one, so that is how it is sent. */
static void add_header(List *headers, const char *name, const char *value)
{
    AUTO_LIST List words = list_split(value, ' ');
    AUTO_FREE char *plain = list_join(&words, " ");
    list_adopt(headers, text_format("%s:%s", name, plain));
}

static char *join_names(const List *headers)
{
    AUTO_LIST List names = {0};
    for (size_t i = 0; i < headers->count; i++) {
        list_adopt(&names, text_copy_part(headers->items[i], strcspn(headers->items[i], ":")));
    }
    return list_join(&names, ";");
}

static void add_signature(List *headers, const S3Settings *settings, const char *time,
                          const char *target, const Digest *body)
{
    AUTO_FREE char *lines = list_join(headers, "\n");
    AUTO_FREE char *names = join_names(headers);
    AUTO_FREE char *canonical = text_format("%s\n%s\n\n%s\n%s", target, lines, names, body->text);
    Digest digest = digest_of(canonical, strlen(canonical));

    AUTO_FREE char *scope =
        text_format("%.*s/%s/s3/aws4_request", DATE_LENGTH, time, settings->region);
    AUTO_LIST List scope_parts = list_split(scope, '/');
    AUTO_FREE char *signature = signing_make(settings->secret_key, &scope_parts, time, &digest);
    list_adopt(headers, text_format("authorization:" SIGNING_ALGORITHM
                                    " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                                    settings->key_id, scope, names, signature));
}

List s3_request_headers(const S3Request *request, const S3Settings *settings, time_t now)
{
    AUTO_FREE char *url = s3_request_url(request, settings);
    const char *authority = strstr(url, "//") + 2;
    const char *path = strchrnul(authority, '/');
    AUTO_FREE char *host = text_copy_part(authority, (size_t)(path - authority));
    Digest body = request->body.size > 0 ? request->body.digest : digest_of("", 0);

    struct tm parts;
    char time[sizeof "20000101T000000Z"];
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));

    /* In the order of their names, as the signature needs them. */
    List headers = {0};
    if (request->md5) {
        add_header(&headers, "content-md5", request->md5);
    }
    if (request->described || request->body.text) {
        add_header(&headers, "content-type",
                   request->described ? request->described->type : "application/xml");
    }
    add_header(&headers, "host", host);
    if (request->must_be_new) {
        add_header(&headers, "if-none-match", "*");
    }
    add_header(&headers, "x-amz-content-sha256", body.text);
    add_header(&headers, "x-amz-date", time);
    if (request->described) {
        add_header(&headers, S3_DIGEST_HEADER, request->described->digest.text);
    }
    if (settings->token) {
        add_header(&headers, "x-amz-security-token", settings->token);
    }

    AUTO_FREE char *target = text_format("%s\n%.*s\n%s", request->method, (int)strcspn(path, "?"),
                                         path, request->query ? request->query : "");
    add_signature(&headers, settings, time, target, &body);
    return headers;
}
