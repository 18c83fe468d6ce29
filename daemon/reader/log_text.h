/* The text of a LOG record. */
#pragma once

#include "base/log.h"
#include "shm_protocol/records.h"

/* The shortest field is a key of one letter, its NUL, a type and a NUL. */
enum { LOG_TEXT_MAX_FIELDS = IMSHM_MAX_RECORD_WORDS * 8 / 4 };

/* Returns the message, or NULL if the bytes make no sense. It and the fields point into those bytes. */
const char *log_text_decode(const char *at, const char *end, struct log_field fields[LOG_TEXT_MAX_FIELDS],
                            size_t *field_count);
