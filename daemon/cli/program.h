/* Finding and executing a program as a shell does. */
#pragma once

enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

/* Its texts are scratch. */
struct program {
    const char *path;    /* NULL if there is nothing to execute, and then: */
    int status;          /* one of the two above */
    const char *problem; /* safe to print */
};

/* A name with no slash is looked for on PATH. */
struct program program_find(const char *name);

/* The folder that our own executable is in, as scratch text; or NULL. */
const char *program_own_folder(void);

/* Returns only on failure, with an errno. */
int program_execute(const char *path, char *const *words);
