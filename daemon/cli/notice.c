#include "cli/notice.h"

#include "cli/styled.h"

#include <limits.h>
#include <poll.h>
#include <unistd.h>

/* A pipe that polls as writable takes PIPE_BUF bytes, and a line of this many columns is shorter. */
enum { MAX_COLUMNS = 900, PATIENCE_MS = 1000 };

static bool is_blocked;

/* So that a line is one write, and does not mix with the other program's. */
void notice_start(void) {
    static char line[PIPE_BUF];
    setvbuf(stderr, line, _IOLBF, sizeof line);
}

void notice(const char *format, ...) {
    struct pollfd stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    is_blocked = poll(&stream, 1, is_blocked ? 0 : PATIENCE_MS) == 0;
    if (is_blocked)
        return;
    va_list values;
    va_start(values, format);
    const char *text = textv(format, values);
    va_end(values);
    if (styled_width(text) > MAX_COLUMNS)
        text = fitted(text, MAX_COLUMNS);
    styled_print(stderr, textf(DIM "infermeter:" PLAIN " %s" PLAIN "\n", text));
}
