/* What every request must be like, whatever the rules say. */
#pragma once

#include "broker/route.h"
#include "http/head.h"

/*
 * Checks that the request names the connection's host and port and no other, and turns a target
 * that is a whole URL into its path and query. The error says why not, and its number is EBADMSG if
 * the request names no host, several, or a malformed one.
 */
int request_bind_to_route(Head *request, const Route *route, Error *error);

/*
 * Returns the name of a field or parameter by which a server would take it for another method or
 * path than the one that was decided; else NULL.
 */
const char *request_find_override(const Head *request);

/* Whether Max-Forwards applies to it. request_count_forward then takes one off. */
bool request_read_forwards(const Head *request, uint64_t *left);
void request_count_forward(Head *request);

/* Makes it a request for a proxy: the whole URL, and the proxy's password. */
void request_address_to_proxy(Head *request, const Route *route);

/* "Basic ..." for a proxy that has credentials. The caller frees it. */
char *proxy_authorization(const Proxy *proxy);
