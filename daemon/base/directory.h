#pragma once

/* Creates a directory if it is missing, and checks that we may write there. Returns 0 or an errno. */
int directory_prepare(const char *path);

/* Creates a directory and its parents if they are missing, for their owner alone. Returns 0 or an errno. */
int directory_make_private(const char *path);
