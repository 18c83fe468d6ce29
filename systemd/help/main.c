/* write-help: a program of the build, which links the option tables of infermeterd and infermeter. */
#include "forms.h"

#include "cli/command_table.h"
#include "settings.h"

#include <stdlib.h>

static const char USAGE[] = "Usage: write-help bash|zsh|fish PROGRAM\n"
                            "       write-help man PROGRAM < PAGE\n"
                            "       write-help markdown < PAGE\n";

static const struct command_spec *const PROGRAMS[] = {&DAEMON_COMMAND, &TOOL_COMMAND, NULL};

static const struct command_spec *find_program(const char *name) {
    for (const struct command_spec *const *program = PROGRAMS; *program; program++)
        if (strcmp((*program)->name, name) == 0)
            return *program;
    return NULL;
}

static bool write_form(const char *form, const struct command_spec *program) {
    if (strcmp(form, "bash") == 0)
        write_bash(program);
    else if (strcmp(form, "zsh") == 0)
        write_zsh(program);
    else if (strcmp(form, "fish") == 0)
        write_fish(program);
    else if (strcmp(form, "man") == 0)
        write_man(program, stdin);
    else
        return false;
    return true;
}

int main(int argc, char **argv) {
    const struct command_spec *program = argc == 3 ? find_program(argv[2]) : NULL;
    if (argc == 2 && strcmp(argv[1], "markdown") == 0) {
        if (!write_markdown(PROGRAMS, stdin))
            return EXIT_FAILURE;
    } else if (!program || !write_form(argv[1], program)) {
        fputs(USAGE, stderr);
        return EXIT_USAGE;
    }
    if (ferror(stdin) || fflush(stdout) != 0 || ferror(stdout)) {
        perror("write-help");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
