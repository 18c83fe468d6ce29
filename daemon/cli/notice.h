/* Lines on a standard error that we share with another program, and that may be closed or full. */
#pragma once

/* Call before anything is written there. SIGPIPE and SIGXFSZ are the caller's to block. */
void notice_start(void);

/* One line of styled text, after the tool's name. It is dropped if nobody takes it in time. */
void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));
