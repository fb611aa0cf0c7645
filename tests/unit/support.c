#include "support.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/units.h"

void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (!text || !strstr(text, part)) {
        print_error("\"%s\" is not in \"%s\"\n", part, text ? text : "(null)");
        _fail(file, line);
    }
}

void check_made(char *made, const char *expected, const char *file, int line)
{
    _assert_string_equal(made ? made : "(null)", expected, file, line);
    free(made);
}

void check_succeeds(int result, const Error *error, const char *file, int line)
{
    if (result < 0) {
        print_error("%s\n", error->message);
        _fail(file, line);
    }
}

uint32_t random_below(uint32_t bound)
{
    static unsigned short seed[3] = {1, 2, 3};
    return (uint32_t)nrand48(seed) % bound;
}

char *random_text(const char *const *pieces, uint32_t most)
{
    uint32_t count = 1;
    while (pieces[count]) {
        count++;
    }

    Buffer text = {0};
    for (uint32_t left = random_below(most + 1); left > 0; left--) {
        buffer_add_text(&text, pieces[random_below(count)]);
    }
    return buffer_take(&text);
}

char *shell_output(const char *script)
{
    AUTO_FREE char *strict = text_format("set -e; %s", script);
    FILE *stream = popen(strict, "re"); /* NOLINT(cert-env33-c): tests write the scripts */
    assert_non_null(stream);

    Buffer output = {0};
    assert_int_equal(read_all(fileno(stream), 16 * MIB, &output), 0);
    assert_int_equal(pclose(stream), 0);
    return buffer_take(&output);
}

void shell(const char *script)
{
    free(shell_output(script));
}

int scratch_enter(void **test_state)
{
    char *path = text_copy("/tmp/cordon-unit-XXXXXX");
    *test_state = path;
    if (!mkdtemp(path) || chdir(path) < 0) {
        return -1;
    }

    AUTO_FREE char *state = text_format("%s/state", path);
    setenv("HOME", path, 1);
    setenv("CORDON_HOME", state, 1);
    setenv("GIT_CONFIG_NOSYSTEM", "1", 1);
    unsetenv("XDG_CONFIG_HOME");

    /* A git hook that runs the tests sets these, and they name the real repository. */
    unsetenv("GIT_DIR");
    unsetenv("GIT_INDEX_FILE");
    unsetenv("GIT_WORK_TREE");
    return 0;
}

int scratch_leave(void **test_state)
{
    AUTO_FREE char *path = *test_state;
    AUTO_FREE char *script = text_format("chmod -R u+rwX %s; rm -rf %s", path, path);
    if (chdir("/") < 0) {
        return -1;
    }
    shell(script);
    return 0;
}
