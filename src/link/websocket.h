/*
 * A stream of bytes as the binary frames of a WebSocket (RFC 6455), with no extension. Where a
 * message ends means nothing.
 */
#pragma once

#include "base/buffer.h"

typedef struct WebSocket WebSocket;

WebSocket *websocket_new(bool is_client);
void websocket_free(WebSocket **websocket);

/* Adds a frame with these bytes, if there are any, after any answer that a ping is owed. */
void websocket_encode(WebSocket *websocket, const char *bytes, size_t size, Buffer *output);

/* Adds what these bytes carry. It fails from the far side's Close on, or from its first breach. */
int websocket_decode(WebSocket *websocket, const char *bytes, size_t size, Buffer *content);

/* Adds the last frame: a Close that echoes the far side's, names its breach, or says goodbye. */
void websocket_encode_close(WebSocket *websocket, Buffer *output);

/* The Sec-WebSocket-Accept for a Sec-WebSocket-Key. The caller frees it. */
char *websocket_accept_for(const char *key);

/* Of a Sec-WebSocket-Key, before base64. */
enum { WEBSOCKET_KEY_SIZE = 16 };
