#include "fuzz.h"

#include "web/protojson.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const FieldRule fields[] = {
        {"maxDepth", SHAPE_COUNT, false}, {"stdin", SHAPE_TEXT, false}, {0}};
    AUTO_JSON json_t *message = json_loadb((const char *)bytes, size, 0, NULL);
    Error error;
    if (protojson_check(message, fields, &error) < 0) {
        return 0;
    }
    int64_t depth = field_count(message, "maxDepth", 0);
    require(depth >= 0 && depth <= INT32_MAX && !json_object_get(message, "max_depth"));

    AUTO_BUFFER Buffer decoded = {0};
    if (protojson_read_bytes(message, "stdin", &decoded)) {
        require(decoded.size == strcspn(field_text(message, "stdin"), "=") * 3 / 4);
    }
    const json_t *signal = json_object_get(message, "signal");
    require(!protojson_is_enum(signal, "ONE", 1) || !protojson_is_enum(signal, "TWO", 2));
    return 0;
}
