#pragma once

#include <stdio.h>

/* Prints the reference of built-in metrics and loss reasons as Markdown. It is docs/metrics.md. */
void reference_print(FILE *out);
