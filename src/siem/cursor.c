#include "siem/cursor.h"

#include <stdio.h>
#include <string.h>

#include "base/durability.h"
#include "base/file.h"
#include "base/text.h"

enum { LARGEST_CURSOR = 4096 };

int cursor_load(const char *path, AuditPosition *position, Error *error)
{
    *position = (AuditPosition){0};
    AUTO_BUFFER Buffer contents = {0};
    if (read_file(AT_FDCWD, path, LARGEST_CURSOR, &contents) < 0) {
        return errno == ENOENT ? 0 : fail_errno(error, "cannot read the cursor %s", path);
    }

    AUTO_JSON json_t *object = json_loadb(buffer_text(&contents), contents.size, 0, NULL);
    json_int_t seq = 0;
    const char *hash = NULL;
    if (json_unpack(object, "{sIss!}", "seq", &seq, "hash", &hash) < 0 || seq < 0 ||
        strlen(hash) != (seq == 0 ? 0 : DIGEST_TEXT_SIZE - 1)) {
        return fail(error, "%s is not a cursor; name a new file to start from the first record",
                    path);
    }
    *position = audit_origin();
    if (seq > 0) {
        position->seq = seq;
        snprintf(position->hash.text, sizeof position->hash.text, "%s", hash);
    }
    return 1;
}

int cursor_save(const char *path, const AuditPosition *position, Error *error)
{
    const char *hash = position->seq > 0 ? position->hash.text : "";
    AUTO_JSON json_t *object =
        json_pack("{sIso}", "seq", (json_int_t)position->seq, "hash", json_from_text(hash));
    AUTO_FREE char *line = json_to_line(object);
    AUTO_FREE char *draft = text_format("%s.XXXXXX", path);
    AUTO_CLOSE int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0) {
        return fail_errno(error, "cannot write the cursor %s", path);
    }

    if (dprintf(file, "%s\n", line) < 0 || fsync(file) < 0 || rename(draft, path) < 0) {
        error_set_errno(error, "cannot write the cursor %s", path);
        unlink(draft);
        return -1;
    }
    return sync_parent(AT_FDCWD, path) < 0 ? fail_errno(error, "cannot write the cursor %s", path)
                                           : 0;
}
