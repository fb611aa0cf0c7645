#include "http/writer.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/clock.h"
#include "base/text.h"

enum { MOST_HOP_NAMES = 64 };

/* Host and Content-Length route and frame it; the rest are head_set_hop_fields's to replace. */
static bool must_stay(const char *name, size_t length)
{
    static const char *const names[] = {
        "close", "Keep-Alive", "Connection",        "Content-Length",
        "Host",  "TE",         "Transfer-Encoding", "Upgrade",
    };
    for (size_t i = 0; i < LENGTH(names); i++) {
        if (length == strlen(names[i]) && strncasecmp(name, names[i], length) == 0) {
            return true;
        }
    }
    return false;
}

List head_list_hop_names(const Head *head)
{
    List names = {0};
    for (size_t i = 0; i < head->count; i++) {
        const char *next = field_is(&head->fields[i], "Connection") ? head->fields[i].value : "";
        while (*next && names.count < MOST_HOP_NAMES) {
            size_t length = strcspn(next, ", \t");
            if (length > 0 && !must_stay(next, length)) {
                list_adopt(&names, text_copy_part(next, length));
            }
            next += length > 0 ? length : 1;
        }
    }
    return names;
}

void head_remove_all(Head *head, const List *names)
{
    for (size_t i = 0; i < names->count; i++) {
        head_remove(head, names->items[i]);
    }
}

static void remove_hop_fields(Head *head)
{
    static const char *const names[] = {
        "Connection", "HTTP2-Settings",    "Keep-Alive", "Proxy-Authorization", "Proxy-Connection",
        "TE",         "Transfer-Encoding", "Upgrade",
    };
    for (size_t i = 0; i < LENGTH(names); i++) {
        head_remove(head, names[i]);
    }
}

/* Of what TE can offer only trailers are passed on, since the parser knows no coding but chunks. */
void head_set_hop_fields(Head *head, bool is_chunked, const char *upgrade, bool is_last)
{
    bool demands_upgrade = head->status == STATUS_UPGRADE_REQUIRED;
    bool takes_trailers = head->method && head_has_token(head, "TE", "trailers");
    AUTO_FREE char *protocol =
        text_copy_optional(demands_upgrade ? head_find(head, "Upgrade") : upgrade);
    remove_hop_fields(head);
    if (is_chunked) {
        head_set(head, "Transfer-Encoding", "chunked");
    }
    if (protocol) {
        head_set(head, "Upgrade", protocol);
        head_set(head, "Connection", demands_upgrade && is_last ? "Upgrade, close" : "Upgrade");
    } else if (takes_trailers) {
        head_set(head, "TE", "trailers");
        head_set(head, "Connection", is_last ? "TE, close" : "TE");
    } else if (is_last) {
        head_set(head, "Connection", "close");
    }
}

void head_set_date(Head *response)
{
    char date[sizeof "Sun, 06 Nov 1994 08:49:37 GMT"];
    struct tm parts;
    if (gmtime_r(&(time_t){clock_wall() / SECOND}, &parts) &&
        strftime(date, sizeof date, "%a, %d %b %Y %H:%M:%S GMT", &parts) > 0) {
        head_set(response, "Date", date);
    }
}

/* The parts end in NULL. */
static void write_line(Queue *output, const char *const *parts)
{
    for (; *parts; parts++) {
        queue_add_text(output, *parts);
    }
    queue_add_text(output, "\r\n");
}

static void write_fields(Queue *output, const Head *head)
{
    for (size_t i = 0; i < head->count; i++) {
        write_line(output,
                   (const char *const[]){head->fields[i].name, ": ", head->fields[i].value, NULL});
    }
    queue_add_text(output, "\r\n");
}

void write_head(Queue *output, const Head *head)
{
    const char *version = head->is_old ? "HTTP/1.0" : "HTTP/1.1";
    if (head->method) {
        write_line(output,
                   (const char *const[]){head->method, " ", head->target, " ", version, NULL});
    } else {
        char status[sizeof " -2147483648 "];
        snprintf(status, sizeof status, " %d ", head->status);
        write_line(output, (const char *const[]){version, status, head->reason, NULL});
    }
    write_fields(output, head);
}

void write_content(Queue *output, Queue *content, bool is_chunked)
{
    if (!is_chunked || queue_size(content) == 0) {
        queue_move(output, content, SIZE_MAX);
        return;
    }

    char size[sizeof "ffffffffffffffff\r\n"];
    snprintf(size, sizeof size, "%zx\r\n", queue_size(content));
    queue_reserve(output, queue_size(content) + 2 * sizeof size);
    queue_add_text(output, size);
    queue_move(output, content, SIZE_MAX);
    queue_add_text(output, "\r\n");
}

void write_last_chunk(Queue *output, const Head *trailers)
{
    queue_add_text(output, "0\r\n");
    write_fields(output, trailers);
}
