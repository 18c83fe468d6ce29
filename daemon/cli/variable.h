#pragma once

/* An environment variable as the daemon would read it, as scratch text; or NULL if it is unset or empty. */
const char *variable_text(const char *name);
