#include "fuzz.h"

#include <string.h>

#include "git/ignore.h"

/* The first line is a path, and the rest are the patterns. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    AUTO_FREE char *text = input_text(bytes, size);
    AUTO_FREE char *path = text_copy_part(text, strcspn(text, "\n"));
    AUTO_LIST List patterns = {0};
    git_ignore_parse((const char *)bytes + strlen(path), size - strlen(path), &patterns);
    IgnoreAnswer answer = git_ignore_match(&patterns, path, true);

    /* What matches a file matches a directory too. */
    require(answer != IGNORE_UNDECIDED ||
            git_ignore_match(&patterns, path, false) == IGNORE_UNDECIDED);
    return 0;
}
