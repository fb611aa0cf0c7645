#include "base/mounts.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

/* Columns of /proc/self/mountinfo: see proc(5). A lone "-" ends the optional ones. */
enum { COLUMN_ROOT = 3, COLUMN_POINT = 4, COLUMN_FIRST_OPTIONAL = 6 };

/* The kernel writes space, tab, newline and backslash as a backslash and three octal digits. */
static char *unescape(const char *text)
{
    Buffer plain = {0};
    while (*text) {
        if (text[0] == '\\' && strspn(text + 1, "01234567") >= 3) {
            char digits[] = {text[1], text[2], text[3], '\0'};
            buffer_add_char(&plain, (char)strtol(digits, NULL, 8));
            text += 4;
        } else {
            buffer_add_char(&plain, *text++);
        }
    }
    return buffer_take(&plain);
}

static void add_line(MountTable *table, const char *line)
{
    AUTO_LIST List columns = list_split(line, ' ');
    for (size_t i = COLUMN_FIRST_OPTIONAL; i + 2 < columns.count; i++) {
        if (text_equals(columns.items[i], "-")) {
            MountEntry entry = {
                .root = unescape(columns.items[COLUMN_ROOT]),
                .point = unescape(columns.items[COLUMN_POINT]),
                .type = text_copy(columns.items[i + 1]),
                .options = text_copy(columns.items[columns.count - 1]),
            };
            APPEND(table->entries, table->count, entry);
            return;
        }
    }
}

int mount_table_read(MountTable *table, Error *error)
{
    AUTO_BUFFER Buffer text = {0};
    if (read_file(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &text) < 0) {
        return fail_errno(error, "cannot read /proc/self/mountinfo");
    }

    AUTO_LIST List lines = list_split(buffer_text(&text), '\n');
    for (size_t i = 0; i < lines.count; i++) {
        add_line(table, lines.items[i]);
    }
    return 0;
}

void mount_table_done(MountTable *table)
{
    for (size_t i = 0; i < table->count; i++) {
        free(table->entries[i].root);
        free(table->entries[i].point);
        free(table->entries[i].type);
        free(table->entries[i].options);
    }
    free(table->entries);
    *table = (MountTable){0};
}
