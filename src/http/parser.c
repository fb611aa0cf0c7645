#include "http/parser.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/text.h"

enum { STATUS_DIGITS = 3, LINE_END_SIZE = 2 };

static int collect(Buffer *buffer, const char *bytes, size_t size)
{
    buffer_add(buffer, bytes, size);
    return buffer->size > HEAD_LARGEST ? -1 : 0;
}

static int on_name(llhttp_t *llhttp, const char *bytes, size_t size)
{
    return collect(&((Parser *)llhttp->data)->name, bytes, size);
}

static int on_value(llhttp_t *llhttp, const char *bytes, size_t size)
{
    return collect(&((Parser *)llhttp->data)->value, bytes, size);
}

static int on_field_end(llhttp_t *llhttp)
{
    Parser *parser = llhttp->data;
    const char *value = buffer_text(&parser->value);
    size_t length = parser->value.size;
    while (length > 0 && (value[length - 1] == ' ' || value[length - 1] == '\t')) {
        length--;
    }
    bool fits =
        head_receive(parser->head, buffer_text(&parser->name), parser->name.size, value, length);
    buffer_truncate(&parser->name, 0);
    buffer_truncate(&parser->value, 0);
    return fits ? 0 : -1;
}

/* A head is given to llhttp whole, so the target and the reason each come in one piece. */
static int on_first_line(llhttp_t *llhttp, const char *bytes, size_t size)
{
    Parser *parser = llhttp->data;
    char **text = parser->is_for_responses ? &parser->head->reason : &parser->head->target;
    free(*text);
    *text = text_copy_part(bytes, size);
    return 0;
}

static int on_head_end(llhttp_t *llhttp)
{
    Parser *parser = llhttp->data;
    parser->left = llhttp->content_length;
    parser->is_head_read = true;
    return 0;
}

/* The pause shows where the trailers begin. */
static int on_chunk(llhttp_t *llhttp)
{
    Parser *parser = llhttp->data;
    parser->is_in_trailers = llhttp->content_length == 0;
    parser->trailers_size = 0;
    parser->last_byte = '\n';
    return parser->is_in_trailers ? HPE_PAUSED : 0;
}

static int on_content(llhttp_t *llhttp, const char *bytes, size_t size)
{
    queue_add(((Parser *)llhttp->data)->content, bytes, size);
    return 0;
}

static int on_message_end(llhttp_t *llhttp)
{
    ((Parser *)llhttp->data)->is_complete = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t CALLBACKS = {
    .on_url = on_first_line,
    .on_status = on_first_line,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_header_value_complete = on_field_end,
    .on_headers_complete = on_head_end,
    .on_chunk_header = on_chunk,
    .on_body = on_content,
    .on_message_complete = on_message_end,
};

void parser_done(Parser *parser)
{
    buffer_done(&parser->name);
    buffer_done(&parser->value);
}

static int refuse_size(Error *error)
{
    error_set(error, "the head has more than %d bytes or %d fields", HEAD_LARGEST,
              HEAD_MOST_FIELDS);
    error->number = E2BIG;
    return -1;
}

static int check_line_start(char first, Error *error)
{
    if (first == ' ' || first == '\t') {
        return fail(error, "a line is folded");
    }
    return first == ':' ? fail(error, "a field has no name") : 0;
}

static int refuse_unended_head(const Parser *parser, Error *error)
{
    refuse_size(error);
    error->number = parser->scanned == 0 ? ENAMETOOLONG : E2BIG;
    return -1;
}

/* Returns 1 once parser->scanned is the size of a whole head, and 0 until then. */
static int find_head(Parser *parser, const Queue *input, Error *error)
{
    const char *bytes = queue_front(input);
    size_t size = MIN(queue_size(input), HEAD_LARGEST);
    for (;;) {
        const char *line = bytes + parser->scanned;
        const char *end = memchr(line, '\n', size - parser->scanned);
        if (!end) {
            return size == HEAD_LARGEST ? refuse_unended_head(parser, error) : 0;
        }
        if (end == line || memchr(line, '\r', (size_t)(end - line)) != end - 1) {
            return fail(error, "a line does not end in CR LF");
        }
        if (check_line_start(*line, error) < 0) {
            return -1;
        }
        parser->scanned = (size_t)(end + 1 - bytes);
        if (end == line + 1) {
            return 1;
        }
    }
}

/* As find_head, but byte by byte, since none of a body may be left waiting in the input. */
static int check_trailers(Parser *parser, const char *bytes, size_t size, Error *error)
{
    for (size_t i = 0; i < size; i++) {
        if ((parser->last_byte == '\r') != (bytes[i] == '\n')) {
            return fail(error, "a line does not end in CR LF");
        }
        if (parser->last_byte == '\n' && check_line_start(bytes[i], error) < 0) {
            return -1;
        }
        parser->last_byte = bytes[i];
    }
    parser->trailers_size += size;
    return parser->trailers_size > HEAD_LARGEST ? refuse_size(error) : 0;
}

static int execute(Parser *parser, Queue *input, size_t size, Error *error)
{
    const char *bytes = queue_front(input);
    bool are_trailers = parser->is_in_trailers;
    llhttp_errno_t result = llhttp_execute(&parser->llhttp, bytes, size);
    if (result == HPE_PAUSED) {
        size = (size_t)(llhttp_get_error_pos(&parser->llhttp) - bytes);
        llhttp_resume(&parser->llhttp);
    } else if (result == HPE_USER || result == HPE_CB_HEADER_VALUE_COMPLETE) {
        return refuse_size(error);
    } else if (result != HPE_OK) {
        return fail(error, "%s", llhttp_get_error_reason(&parser->llhttp));
    }

    if (are_trailers && check_trailers(parser, bytes, size, error) < 0) {
        return -1;
    }
    queue_drop(input, size);
    return 0;
}

static int execute_head(Parser *parser, Queue *input, size_t size, Error *error)
{
    if (!parser->skips_fields) {
        return execute(parser, input, size, error);
    }
    const char *bytes = queue_front(input);
    size_t first_line = (size_t)((const char *)rawmemchr(bytes, '\n') + 1 - bytes);
    if (execute(parser, input, first_line, error) < 0) {
        return -1;
    }
    queue_drop(input, size - first_line - LINE_END_SIZE);
    return execute(parser, input, LINE_END_SIZE, error);
}

/* Some servers read a leading zero as octal, and some keep the length in a signed number. */
static int tidy_length(const Parser *parser, Head *head, Error *error)
{
    for (size_t i = 0; i < head->count; i++) {
        if (field_is(&head->fields[i], "Content-Length")) {
            free(head->fields[i].value);
            head->fields[i].value = text_format("%" PRIu64, parser->left);
        }
    }
    return parser->left > INT64_MAX ? fail(error, "Content-Length is too large") : 0;
}

static int choose_body(Parser *parser, const Head *head, Error *error)
{
    const char *coding = head_find(head, "Transfer-Encoding");
    bool has_length = head_find(head, "Content-Length") != NULL;
    if (coding && (has_length || head->is_old || strcasecmp(coding, "chunked") != 0 ||
                   head_count(head, "Transfer-Encoding") > 1)) {
        return fail(error, "Transfer-Encoding must be one \"chunked\", with no Content-Length");
    }

    bool is_bare = head->status < STATUS_OK || head->status == STATUS_NO_CONTENT ||
                   head->status == STATUS_NOT_MODIFIED;
    if (parser->is_for_responses && is_bare) {
        parser->body = BODY_NONE;
    } else if (coding) {
        /* llhttp reads no chunks after CONNECT, nor if a tab follows the word. */
        if (parser->is_complete || !(parser->llhttp.flags & F_CHUNKED)) {
            return fail(error, "Transfer-Encoding is malformed, or out of place");
        }
        parser->body = BODY_CHUNKED;
    } else if (has_length) {
        parser->body = parser->left > 0 ? BODY_SIZED : BODY_NONE;
    } else {
        parser->body = parser->is_for_responses ? BODY_UNTIL_CLOSE : BODY_NONE;
    }
    return 0;
}

/* llhttp also takes RTSP and ICE, a request line with no version, and a status of any length. */
static int check_first_line(const Parser *parser, const Queue *input, Error *error)
{
    const char *bytes = queue_front(input);
    const char *end = rawmemchr(bytes, '\r');
    AUTO_FREE char *line = text_copy_part(bytes, (size_t)(end - bytes));
    if (!parser->is_for_responses) {
        bool is_known = text_ends_with(line, " HTTP/1.1") || text_ends_with(line, " HTTP/1.0");
        return is_known ? 0 : fail(error, "the version is neither HTTP/1.1 nor HTTP/1.0");
    }
    const char *status = strchr(line, ' ');
    bool is_sound = status && strspn(status + 1, "0123456789") == STATUS_DIGITS;
    return is_sound ? 0 : fail(error, "the first line has no status of three digits");
}

static int describe_head(Parser *parser, Head *head, Error *error)
{
    const llhttp_t *llhttp = &parser->llhttp;
    /* After the method PRI, llhttp waits for the rest of HTTP/2's preface. */
    if (!parser->is_head_read || llhttp->http_major != 1 || llhttp->http_minor > 1) {
        return fail(error, "the version is neither HTTP/1.1 nor HTTP/1.0");
    }
    head->is_old = llhttp->http_minor == 0;
    if (parser->is_for_responses) {
        head->status = llhttp->status_code;
        return head->status >= STATUS_CONTINUE ? 0 : fail(error, "the status is below 100");
    }
    head->method = text_copy(llhttp_method_name((llhttp_method_t)llhttp->method));
    return head->target ? 0 : fail(error, "the request has no target");
}

ParseResult parser_read_head(Parser *parser, Queue *input, Head *head, Error *error)
{
    /* Some clients end a body with a line too many. */
    while (parser->scanned == 0 && queue_size(input) >= 2 &&
           memcmp(queue_front(input), "\r\n", 2) == 0) {
        queue_drop(input, 2);
    }
    int found = find_head(parser, input, error);
    if (found <= 0) {
        return found < 0 ? PARSE_FAILED : PARSE_WAITING;
    }

    size_t size = parser->scanned;
    llhttp_init(&parser->llhttp, parser->is_for_responses ? HTTP_RESPONSE : HTTP_REQUEST,
                &CALLBACKS);
    parser->llhttp.data = parser;
    parser->head = head;
    parser->scanned = 0;
    parser->is_head_read = false;
    parser->is_in_trailers = false;
    parser->is_complete = false;
    if (check_first_line(parser, input, error) < 0 ||
        execute_head(parser, input, size, error) < 0 || describe_head(parser, head, error) < 0 ||
        tidy_length(parser, head, error) < 0 || choose_body(parser, head, error) < 0) {
        return PARSE_FAILED;
    }
    return PARSE_DONE;
}

ParseResult parser_read_body(Parser *parser, Queue *input, Queue *content, Head *trailers,
                             Error *error)
{
    switch (parser->body) {
    case BODY_SIZED:
        parser->left -= queue_move(content, input, parser->left);
        return parser->left == 0 ? PARSE_DONE : PARSE_WAITING;
    case BODY_UNTIL_CLOSE:
        queue_move(content, input, SIZE_MAX);
        return PARSE_WAITING;
    case BODY_CHUNKED:
        parser->content = content;
        parser->head = trailers;
        while (!parser->is_complete && queue_size(input) > 0) {
            if (execute(parser, input, queue_size(input), error) < 0) {
                return PARSE_FAILED;
            }
        }
        return parser->is_complete ? PARSE_DONE : PARSE_WAITING;
    default:
        return PARSE_DONE;
    }
}
