/* Numbers, sizes and durations as people, Kubernetes, Helm, Go and Prometheus write them. None is
 * negative, and units are read in any case. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Reads the decimal number at the start of `text`, such as 12, .5 or 1e+06. Returns what follows
 * it, or NULL if there is none. */
const char *quantity_read_number(const char *text, double *number);

/* Each of these reads a whole text. It returns false for nonsense, and from 2^62 up. */

/* A number with no fraction: 1000000 or 1e+06. */
bool quantity_parse_count(const char *text, uint64_t *count);

/* A number of bytes, or of K, M, G or T, which are powers of 1024 however they are spelled: 512M, 512Mi, 512 MB. */
bool quantity_parse_bytes(const char *text, uint64_t *bytes);

/* A number of seconds, or numbers with units that get smaller from each to the next: 90, 1.5m, 1m30s. */
bool quantity_parse_duration(const char *text, uint64_t *ns);
