#include "fuzz.h"

#include "base/units.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    AUTO_FREE char *text = input_text(bytes, size);
    Error error;

    uint64_t amount = 0;
    if (parse_size(text, &amount, &error) == 0) {
        AUTO_FREE char *printed = format_size(amount);
        require(parse_size(printed, &amount, &error) == 0);
    }

    Nanoseconds duration = 0;
    if (parse_duration(text, &duration, &error) == 0) {
        AUTO_FREE char *printed = format_duration(duration);
        Nanoseconds again = 0;
        require(parse_duration(printed, &again, &error) == 0);
        require(again == duration - duration % MILLISECOND);
    }

    double number = 0;
    require(parse_number(text, &number, &error) < 0 || number >= 0);
    return 0;
}
