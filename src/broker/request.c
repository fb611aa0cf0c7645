#include "broker/request.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/text.h"
#include "http/base64.h"
#include "policy/url.h"

/* Gateways that make variables of fields take '_' for '-', which goes for the last two as well. */
static const char *const OVERRIDES[] = {
    "X-HTTP-Method-Override", "X-HTTP-Method",  "X-Method-Override", "X-Original-URL",
    "X-Rewrite-URL",          "Content_Length", "Transfer_Encoding",
};

/* Without a port it is the connection's: some clients leave out even an unusual one. */
static int check_authority(const Route *route, const char *text, size_t length, Error *error)
{
    Host host;
    uint16_t port = route->port;
    if (!authority_parse(text, length, &host, &port)) {
        return fail_as(error, EBADMSG, "the request's host is malformed");
    }
    if (!host_equals(&host, &route->host) || port != route->port) {
        return fail(error, "the request is for '%.*s', and its connection for another host or port",
                    (int)MIN(length, HOST_LONGEST), text);
    }
    return 0;
}

static int reduce_url(Head *request, const Route *route, Error *error)
{
    const char *scheme = route->is_encrypted ? "https://" : "http://";
    if (strncasecmp(request->target, scheme, strlen(scheme)) != 0) {
        return fail(error, "the request's target is neither a path nor an %s URL", scheme);
    }
    const char *authority = request->target + strlen(scheme);
    size_t length = strcspn(authority, "/?");
    if (check_authority(route, authority, length, error) < 0) {
        return -1;
    }

    AUTO_FREE char *whole = request->target;
    const char *rest = authority + length;
    bool is_of_server = !*rest && text_equals(request->method, "OPTIONS");
    request->target =
        is_of_server ? text_copy("*") : text_format("%s%s", *rest == '/' ? "" : "/", rest);
    return 0;
}

int request_bind_to_route(Head *request, const Route *route, Error *error)
{
    if (text_equals(request->method, "CONNECT") || !request->target) {
        return fail(error, "this is no proxy, and none is needed: connect to the host itself");
    }

    const char *host = head_find(request, "Host");
    if (head_count(request, "Host") > 1 || (!host && !request->authority && !request->is_old)) {
        return fail_as(error, EBADMSG, "the request must have one Host");
    }
    if ((host && check_authority(route, host, strlen(host), error) < 0) ||
        (request->authority &&
         check_authority(route, request->authority, strlen(request->authority), error) < 0)) {
        return -1;
    }

    /* HTTP/1.0 may name none, and would get whichever site is that server's first. */
    if (!host && !request->authority) {
        bool is_usual = route->port == (route->is_encrypted ? HTTPS_PORT : HTTP_PORT);
        head_set(request, "Host", authority_format(&route->host, is_usual ? 0 : route->port).text);
    }

    bool is_of_server =
        text_equals(request->target, "*") && text_equals(request->method, "OPTIONS");
    return request->target[0] == '/' || is_of_server ? 0 : reduce_url(request, route, error);
}

bool request_read_forwards(const Head *request, uint64_t *left)
{
    bool counts = text_equals(request->method, "TRACE") || text_equals(request->method, "OPTIONS");
    const char *value = counts ? head_find(request, "Max-Forwards") : NULL;
    if (!value || !*value || value[strspn(value, "0123456789")]) {
        return false;
    }
    *left = strtoull(value, NULL, 10);
    return true;
}

void request_count_forward(Head *request)
{
    uint64_t left = 0;
    if (request_read_forwards(request, &left) && left > 0) {
        AUTO_FREE char *fewer = text_format("%" PRIu64, left - 1);
        head_set(request, "Max-Forwards", fewer);
    }
}

static bool is_alike(const char *name, const char *known)
{
    for (; *name && *known; name++, known++) {
        if (tolower((unsigned char)*name) != tolower(*known) && !(*name == '_' && *known == '-')) {
            return false;
        }
    }
    return *name == *known;
}

/* PHP reads ".method" as "_method" too. */
static bool has_method_parameter(const char *query)
{
    while (*query) {
        AUTO_BUFFER Buffer name = {0};
        query++;
        url_decode(&name, query, strcspn(query, "=&;"));
        const char *text = buffer_text(&name);
        if (strcasecmp(text, "_method") == 0 || strcasecmp(text, ".method") == 0 ||
            strcasecmp(text, "$httpMethod") == 0) {
            return true;
        }
        query += strcspn(query, "&;");
    }
    return false;
}

const char *request_find_override(const Head *request)
{
    for (size_t i = 0; i < request->count; i++) {
        for (size_t j = 0; j < LENGTH(OVERRIDES); j++) {
            if (is_alike(request->fields[i].name, OVERRIDES[j])) {
                return OVERRIDES[j];
            }
        }
    }
    return has_method_parameter(request->target + strcspn(request->target, "?")) ? "_method" : NULL;
}

char *proxy_authorization(const Proxy *proxy)
{
    Buffer value = {0};
    buffer_add_text(&value, "Basic ");
    base64_encode(&value, proxy->credentials, strlen(proxy->credentials));
    return buffer_take(&value);
}

void request_address_to_proxy(Head *request, const Route *route)
{
    AUTO_FREE char *path = request->target;
    request->target = text_format("http://%s%s", authority_format(&route->host, 0).text,
                                  path[0] == '/' ? path : "");
    if (route->relayer->credentials) {
        AUTO_FREE char *value = proxy_authorization(route->relayer);
        head_set(request, "Proxy-Authorization", value);
    }
}
