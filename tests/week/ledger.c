#include "ledger.h"

#include "tests/harness/programs/require.h"

enum column { END, DURATION, FIRST_TOKEN, OUTCOME, CAUSE, IN_INCIDENT, ID, TRACE_ID, STEP, COLUMNS };

static const char *const NAMES[COLUMNS] = {"end_ns",      "duration_ns", "first_token_ns", "outcome",     "cause",
                                           "in_incident", "id",          "trace_id",       "step_seconds"};
static FILE *files[COLUMNS];

void ledger_open(const char *directory) {
    for (enum column column = 0; column < COLUMNS; column++) {
        struct buffer path = {0};
        buffer_printf(&path, "%s/%s", directory, NAMES[column]);
        files[column] = fopen(buffer_text(&path), "w");
        REQUIRE(files[column]);
        buffer_free(&path);
    }
}

static void add(enum column column, const void *value, size_t size) {
    REQUIRE(fwrite(value, size, 1, files[column]) == 1);
}

void ledger_add_request(const struct request_row *row, bool is_in_incident) {
    int64_t end_ns = row->begin_unix_ns + row->duration_ns;
    add(END, &end_ns, sizeof end_ns);
    add(DURATION, &row->duration_ns, sizeof row->duration_ns);
    add(FIRST_TOKEN, &row->first_token_ns, sizeof row->first_token_ns);
    add(OUTCOME, &row->ending, sizeof row->ending);
    add(CAUSE, &row->cause, sizeof row->cause);
    add(IN_INCIDENT, &is_in_incident, sizeof is_in_incident);
    add(ID, row->id, ID_BYTES);
    add(TRACE_ID, row->trace_id, TRACE_ID_BYTES);
}

void ledger_add_step(float seconds) {
    add(STEP, &seconds, sizeof seconds);
}

void ledger_close(void) {
    for (enum column column = 0; column < COLUMNS; column++)
        REQUIRE(fclose(files[column]) == 0);
}
