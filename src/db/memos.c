#include "db/memos.h"

#include <string.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define MEMOS "memos"

static char *path_of(const char *name)
{
    return text_format(MEMOS "/%s", digest_of(name, strlen(name)).text);
}

/* The stamp comes last, so that a file which is only partly written matches none. */
static char *ending_of(const char *stamp)
{
    return text_format("\n%s\n", digest_of(stamp, strlen(stamp)).text);
}

char *memo_recall(const State *state, const char *name, const char *stamp)
{
    AUTO_FREE char *path = path_of(name);
    AUTO_FREE char *ending = ending_of(stamp);
    AUTO_BUFFER Buffer text = {0};
    if (read_file(state->directory, path, MIB, &text) < 0 ||
        !text_ends_with(buffer_text(&text), ending)) {
        return NULL;
    }
    return text_copy_part(text.data, strlen(text.data) - strlen(ending));
}

void memo_store(const State *state, const char *name, const char *stamp, const char *value)
{
    AUTO_FREE char *path = path_of(name);
    AUTO_FREE char *ending = ending_of(stamp);
    AUTO_FREE char *text = text_format("%s%s", value, ending);
    make_directories(state->directory, MEMOS, S_IRWXU);
    unlinkat(state->directory, path, 0);
    create_file(state->directory, path, S_IRUSR | S_IWUSR, text);
}
