/* What every fuzz target has in common. libFuzzer calls the entry point, and so does replay.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Writes to the descriptor, since a target may have replaced `stderr`. */
#define EXPECT(condition, context)                                                                                \
    do {                                                                                                          \
        if (!(condition)) {                                                                                       \
            dprintf(STDERR_FILENO, "%s:%d: expected %s in: %.500s\n", __FILE__, __LINE__, #condition, (context)); \
            abort();                                                                                              \
        }                                                                                                         \
    } while (0)

/* What is left of the fuzzer's bytes. Past the end it reads as zeros. */
struct input {
    const uint8_t *at, *end;
};

static inline uint64_t input_number(struct input *input, size_t bytes) {
    uint64_t number = 0;
    for (size_t i = 0; i < bytes && input->at < input->end; i++)
        number |= (uint64_t)*input->at++ << 8 * i;
    return number;
}

/* Takes the bytes before the next `separator`, and steps over it. */
static inline struct input input_until(struct input *input, int separator) {
    struct input part = {input->at, input->at};
    while (part.end < input->end && *part.end != separator)
        part.end++;
    input->at = part.end + (part.end < input->end);
    return part;
}

/* One line, in a block of its own size, so that AddressSanitizer sees a read past its end. Free it. */
static inline char *input_line(struct input *input) {
    struct input line = input_until(input, '\n');
    return strndup((const char *)line.at, (size_t)(line.end - line.at));
}
