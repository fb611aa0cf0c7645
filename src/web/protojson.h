/*
 * Reads a request as protobuf's JSON mapping has it, which allows more ways to write a value than
 * E2B's own clients use.
 */
#pragma once

#include "base/buffer.h"
#include "web/fields.h"

/*
 * fields_check, after giving each field its usual form. It may have come under its name in the
 * .proto file. A SHAPE_COUNT is a uint32, which may be quoted or have an exponent; one that a count
 * cannot hold becomes the largest that it can.
 */
int protojson_check(json_t *message, const FieldRule *rules, Error *error);

/* The same for a message that is one `oneof` of two fields, so that it cannot have both. */
int protojson_check_choice(json_t *message, const FieldRule rules[2], Error *error);

/* Returns false unless the field is base64, in either alphabet, with or without its padding. */
bool protojson_read_bytes(const json_t *message, const char *name, Buffer *bytes);

/* Whether the field, an enum, is that value by its name or by its number. */
bool protojson_is_enum(const json_t *field, const char *name, uint32_t number);
