/* HTTP/1.1 messages into a queue. Each is written anew, so that it can be read in one way only. */
#pragma once

#include "base/list.h"
#include "http/head.h"
#include "http/queue.h"

/*
 * The fields that Connection names as being for one hop, which head_remove_all takes from the head
 * and its trailers. Do that to a request before anything is added to it. Fields that frame or route
 * a message are never among them.
 */
List head_list_hop_names(const Head *head);
void head_remove_all(Head *head, const List *names);

/*
 * Replaces the fields that concern one connection only. `upgrade` is the protocol to switch to, or
 * NULL, and may be the head's own. Unless it switches, `is_last` ends the connection.
 */
void head_set_hop_fields(Head *head, bool is_chunked, const char *upgrade, bool is_last);

/* Sets Date to now. */
void head_set_date(Head *response);

/* A request if it has a method, and else a response. */
void write_head(Queue *output, const Head *head);

/* Moves all of `content`. */
void write_content(Queue *output, Queue *content, bool is_chunked);
void write_last_chunk(Queue *output, const Head *trailers);
