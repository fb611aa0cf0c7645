#include "fuzz.h"

#include "git/config.h"

static void collect(const char *key, const char *value, void *context)
{
    buffer_format(context, "%s=%s", key, value);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    AUTO_FREE char *text = input_text(bytes, size);
    AUTO_BUFFER Buffer settings = {0};
    git_config_parse((const char *)bytes, size, collect, &settings);

    /* The same text as a quoted value must come back as that value, and as nothing more. */
    AUTO_BUFFER Buffer quoted = {0};
    buffer_add_text(&quoted, "[a]\nb = ");
    git_config_add_quoted(&quoted, text);
    buffer_truncate(&settings, 0);
    git_config_parse(quoted.data, quoted.size, collect, &settings);

    const char *value = text_after(buffer_text(&settings), "a.b=");
    require(value && text_equals(value, text));
    return 0;
}
