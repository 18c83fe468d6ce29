/* The two files of `infermeter compare`. An input is a byte of flags, one file, a byte 0x1e and the
 * other; with no other, the first is compared with itself. Nothing in them may reach the terminal as
 * a control, and a refusal must give its reason. */
#include "cli/commands.h"
#include "cli/styled.h"
#include "sound.h"
#include "target.h"

#include <sys/mman.h>

struct capture {
    FILE **stream, *real;
    char *text;
    size_t size;
};

static void capture_start(struct capture *capture, FILE **stream) {
    *capture = (struct capture){.stream = stream, .real = *stream};
    *stream = open_memstream(&capture->text, &capture->size);
}

static void capture_stop(struct capture *capture) {
    fclose(*capture->stream);
    *capture->stream = capture->real;
    expect_printable(capture->text, capture->size);
    free(capture->text);
}

static int make_file(struct input contents, char *path, size_t room) {
    int fd = memfd_create("compared", 0);
    ssize_t size = contents.end - contents.at;
    EXPECT(fd >= 0 && write(fd, contents.at, (size_t)size) == size, "a file in memory");
    snprintf(path, room, "/proc/self/fd/%d", fd);
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct input input = {bytes, bytes + size};
    uint64_t flags = input_number(&input, 1);
    struct input first = input_until(&input, 0x1e);
    char before[32], after[32];
    int fds[] = {make_file(first, before, sizeof before),
                 make_file(input.at < input.end ? input : first, after, sizeof after)};
    struct arguments arguments = {.words = (char *[]){before, after},
                                  .word_count = 2,
                                  .format = flags & 1 ? FORMAT_MARKDOWN : FORMAT_TABLE,
                                  .span = flags & 2 ? SPAN_LAST_60S : SPAN_SINCE_START,
                                  .fail_on_regression = flags & 4,
                                  .familywise = flags & 8,
                                  .allow_untested = flags & 32,
                                  .drift = flags & 64 ? 0 : 0.01,
                                  .confidence = flags & 16 ? 0.999999 : 0.95};

    struct capture out, errors;
    capture_start(&out, &stdout);
    capture_start(&errors, &stderr);
    int status = compare_run(&arguments);
    capture_stop(&errors);
    capture_stop(&out);
    EXPECT(status == EXIT_USAGE ? errors.size : out.size && !errors.size, "compare's answer");

    scratch_clear();
    close(fds[1]);
    close(fds[0]);
    return 0;
}
