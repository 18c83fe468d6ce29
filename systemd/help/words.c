#include "words.h"

#include <stdio.h>
#include <string.h>

enum completion completion_of(const char *argument) {
    if (strcmp(argument, "PATH") == 0)
        return COMPLETE_FILE;
    if (strcmp(argument, "DIR") == 0)
        return COMPLETE_DIRECTORY;
    return strchr(argument, '|') ? COMPLETE_CHOICE : COMPLETE_NOTHING;
}

void print_choices(const char *argument) {
    for (const char *c = argument; *c; c++)
        putchar(*c == '|' ? ' ' : *c);
}

void print_escaped(const char *text, const char *special) {
    for (const char *c = text; *c; c++) {
        if (strchr(special, *c))
            putchar('\\');
        putchar(*c);
    }
}
