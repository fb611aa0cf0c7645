#include "web/multipart.h"

#include <string.h>
#include <strings.h>

#include "base/escape.h"
#include "base/text.h"
#include "leases/status.h"

#define BLANKS " \t"
#define LINE_END "\r\n"
#define HEAD_END LINE_END LINE_END

enum { LONGEST_BOUNDARY = 70, LARGEST_PART_HEAD = 16 * 1024 };

/* Browsers and Node write a quote or a line's end as %XX; others put a backslash before a quote. */
static const char *take_quoted(const char *next, Buffer *value)
{
    static const char *const escapes[][2] = {
        {"%22", "\""}, {"%0D", "\r"}, {"%0A", "\n"}, {"\\\\", "\\"}};
    while (*next && *next != '"') {
        size_t i = 0;
        while (i < LENGTH(escapes) && !text_after(next, escapes[i][0])) {
            i++;
        }
        bool is_inner_quote = text_after(next, "\\\"") && next[2] != '\0' && next[2] != ';';
        if (i < LENGTH(escapes)) {
            buffer_add_text(value, escapes[i][1]);
            next += strlen(escapes[i][0]);
        } else {
            next += is_inner_quote;
            buffer_add_char(value, *next++);
        }
    }
    return next;
}

/* Of a field such as `form-data; name="file"`. The caller frees it; NULL if there is none. */
static char *find_parameter(const char *field, const char *name)
{
    for (const char *next = strchr(field, ';'); next; next = strchr(next, ';')) {
        next += 1 + strspn(next + 1, BLANKS);
        size_t length = strcspn(next, "=;" BLANKS);
        bool is_wanted = length == strlen(name) && strncasecmp(next, name, length) == 0;
        next += length + strspn(next + length, BLANKS);
        if (*next != '=') {
            continue;
        }
        next += 1 + strspn(next + 1, BLANKS);
        AUTO_BUFFER Buffer value = {0};
        if (*next == '"') {
            next = take_quoted(next + 1, &value);
        } else {
            buffer_add(&value, next, strcspn(next, ";" BLANKS));
        }
        if (is_wanted) {
            return buffer_take(&value);
        }
    }
    return NULL;
}

int form_open(Form *form, const char *type, Error *error)
{
    AUTO_FREE char *boundary = find_parameter(type, "boundary");
    if (!boundary || !*boundary || strlen(boundary) > LONGEST_BOUNDARY) {
        return reject(error, STATUS_BAD_REQUEST,
                      "Content-Type must have a boundary of 1 to %d bytes", LONGEST_BOUNDARY);
    }
    form->delimiter = text_format(LINE_END "--%s", boundary);
    return 0;
}

void form_done(Form *form)
{
    free(form->delimiter);
    free(form->name);
    free(form->filename);
}

/* Its value, with folded lines joined; or NULL. Each line of the head has its end. */
static char *find_field(const char *head, const char *name)
{
    AUTO_FREE char *start = text_format(LINE_END "%s:", name);
    const char *next = strcasestr(head, start);
    if (!next) {
        return NULL;
    }

    Buffer value = {0};
    next += strlen(start);
    do {
        size_t length = (size_t)(strstr(next, LINE_END) - next);
        buffer_add(&value, next, length);
        next += length + strlen(LINE_END);
    } while (*next == ' ' || *next == '\t');
    return buffer_take(&value);
}

/* Such a part would be stored as it came, which is not what its sender meant. */
static bool is_encoded(const char *head)
{
    AUTO_FREE char *field = find_field(head, "Content-Transfer-Encoding");
    const char *start = field ? field + strspn(field, BLANKS) : "binary";
    AUTO_FREE char *word = text_copy_part(start, strcspn(start, "(" BLANKS));
    return strcasecmp(word, "binary") != 0 && strcasecmp(word, "8bit") != 0 &&
           strcasecmp(word, "7bit") != 0;
}

static int read_part_head(Form *form, const char *bytes, size_t size, Error *error)
{
    AUTO_FREE char *head = text_copy_part(bytes, size);
    if (memchr(bytes, '\0', size) || !is_utf8(head)) {
        return reject(error, STATUS_BAD_REQUEST, "a part's head must be UTF-8, with no NUL");
    }
    if (!text_after(head + strspn(head, BLANKS), LINE_END)) {
        return reject(error, STATUS_BAD_REQUEST, "a boundary must end its line");
    }
    if (is_encoded(head)) {
        return reject(error, STATUS_BAD_REQUEST,
                      "a part must come as it is, with no Content-Transfer-Encoding");
    }
    AUTO_FREE char *field = find_field(head, "Content-Disposition");
    free(form->name);
    free(form->filename);
    form->name = field ? find_parameter(field, "name") : NULL;
    form->filename = field ? find_parameter(field, "filename") : NULL;

    /* Or a file with a faulty head would be passed over, and the upload still succeed. */
    return form->name ? 0
                      : reject(error, STATUS_BAD_REQUEST,
                               "each part needs a Content-Disposition with a name");
}

static FormEvent pass_boundary(Form *form, Queue *input, Error *error)
{
    const char *front = queue_front(input);
    if (queue_size(input) >= 2 && memcmp(front, "--", 2) == 0) {
        form->phase = FORM_OVER;
        return FORM_ENDS;
    }
    size_t size = queue_size(input) < LARGEST_PART_HEAD ? queue_size(input) : LARGEST_PART_HEAD;
    const char *end = memmem(front, size, HEAD_END, strlen(HEAD_END));
    if (!end) {
        return size < LARGEST_PART_HEAD
                   ? FORM_WAITS
                   : reject(error, STATUS_BAD_REQUEST, "a part's head has more than 16K");
    }
    if (read_part_head(form, front, (size_t)(end - front) + strlen(LINE_END), error) < 0) {
        return FORM_FAILED;
    }
    queue_drop(input, (size_t)(end - front) + strlen(HEAD_END));
    form->phase = FORM_AFTER_HEAD;
    return FORM_PART_BEGINS;
}

/* How many bytes at the front are surely no part of a delimiter. */
static size_t count_content(const Form *form, const Queue *input)
{
    const char *front = queue_front(input);
    size_t size = queue_size(input);
    size_t length = strlen(form->delimiter);
    const char *found = memmem(front, size, form->delimiter, length);
    if (found) {
        return (size_t)(found - front);
    }

    /* With nothing held back, the next bytes need not be copied to join them. */
    size_t sure = size >= length ? size - length + 1 : 0;
    while (sure < size && memcmp(front + sure, form->delimiter, size - sure) != 0) {
        sure++;
    }
    return sure;
}

static bool take_delimiter(Form *form, Queue *input, const char *delimiter)
{
    size_t length = strlen(delimiter);
    if (queue_size(input) < length || memcmp(queue_front(input), delimiter, length) != 0) {
        return false;
    }
    queue_drop(input, length);
    form->phase = FORM_AT_BOUNDARY;
    return true;
}

/* The first delimiter needs no line's end before it. */
static void pass_preamble(Form *form, Queue *input)
{
    const char *first = form->delimiter + strlen(LINE_END);
    if (form->phase == FORM_AT_START && queue_size(input) >= strlen(first) &&
        !take_delimiter(form, input, first)) {
        form->phase = FORM_IN_PREAMBLE;
    }
    if (form->phase == FORM_IN_PREAMBLE) {
        queue_drop(input, count_content(form, input));
        take_delimiter(form, input, form->delimiter);
    }
}

static FormEvent pass_content(Form *form, Queue *input, size_t *size)
{
    if (take_delimiter(form, input, form->delimiter)) {
        return FORM_PART_ENDS;
    }
    *size = count_content(form, input);
    return *size > 0 ? FORM_CONTENT : FORM_WAITS;
}

/* A part may be only a head. Then the blank line after that was the start of the delimiter. */
static FormEvent begin_content(Form *form, Queue *input, size_t *size)
{
    const char *rest = form->delimiter + strlen(LINE_END);
    if (take_delimiter(form, input, rest)) {
        return FORM_PART_ENDS;
    }
    if (queue_size(input) < strlen(rest) &&
        memcmp(queue_front(input), rest, queue_size(input)) == 0) {
        return FORM_WAITS;
    }
    form->phase = FORM_IN_PART;
    return pass_content(form, input, size);
}

FormEvent form_next(Form *form, Queue *input, size_t *size, Error *error)
{
    pass_preamble(form, input);
    switch (form->phase) {
    case FORM_AT_BOUNDARY:
        return pass_boundary(form, input, error);
    case FORM_AFTER_HEAD:
        return begin_content(form, input, size);
    case FORM_IN_PART:
        return pass_content(form, input, size);
    case FORM_OVER:
        return FORM_ENDS;
    default:
        return FORM_WAITS;
    }
}
