/* All that was replayed, in a file for each column, which ledger.py reads. Requests are in the order of their ends. */
#pragma once

#include "explain/row.h"

enum { ID_BYTES = 41, TRACE_ID_BYTES = 32 };

void ledger_open(const char *directory);
void ledger_add_request(const struct request_row *row, bool is_in_incident);
void ledger_add_step(float seconds);
void ledger_close(void);
