/* Tells a value that someone may rely on from one that only shows where such a value goes. */
#pragma once

#include "match/span.h"

/* Has a long run of x, X or 0, as blanked-out tokens do. */
bool is_blanked_out(Span value);

/* Blanked out, counted out ("12345", "abcde"), a test word, or one of Cordon's own stand-ins. */
bool is_placeholder(Span value);

/* Names a value instead of being one: a variable, a template, a path, a call, a password's hash. */
bool is_reference(Span value);

/* Varied, and not wordy: what a generator of passwords or keys would make. */
bool looks_random(Span value);

/* Reserved for documentation and tests, or commonly used as if it were. */
bool is_example_host(Span host);
