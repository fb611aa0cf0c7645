#include "fuzz.h"

#include "channel/messages.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const Buffer payload = {.data = (char *)bytes, .size = size};
    Error error;

    CLEANUP(command_done) Command command = {0};
    if (command_decode(&command, &payload, &error) == 0) {
        AUTO_BUFFER Buffer again = {0};
        command_encode(&command, &again);
        require(again.size == size && memcmp(again.data, bytes, size) == 0);
    }

    CLEANUP(guest_setup_done) GuestSetup setup = {0};
    if (guest_setup_decode(&setup, &payload, &error) == 0) {
        AUTO_BUFFER Buffer again = {0};
        guest_setup_encode(&setup, &again);
        require(again.size == size);
    }
    return 0;
}
