/* Has the CUDA driver load the kernel tracer into a command and all that it starts. */
#pragma once

/* Sets the variables for that. Returns NULL, or as scratch text why it cannot. */
const char *injection_prepare(void);
