#include "history/incident_table.h"

#include "history/stored_names.h"

bool incident_table_write(struct sql *sql, const struct parcel *parcel) {
    bool has_loss = false;
    ARRAY_EACH(struct stored_incident, incident, parcel->incidents) {
        int64_t model = incident->labels ? stored_model_id(sql, incident->labels, false) : 0;
        SQL_RUN(sql, "INSERT INTO incidents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", sql_integer(incident->unix_ms),
                sql_text(incident->kind), sql_integer_if(model != 0, model), sql_text(incident->group),
                sql_integer_if(incident->pid != 0, incident->pid), sql_text(incident->pid_label),
                sql_text(incident->gpu_uuid), sql_text(incident->text));
        has_loss |= strcmp(incident->kind, INCIDENT_REQUESTS_LOST) == 0;
    }
    return has_loss;
}

bool incident_table_trim(struct sql *sql, int64_t most) {
    SQL_RUN(sql,
            "DELETE FROM incidents WHERE number <= "
            "min((SELECT max(number) FROM incidents) - ?1, (SELECT min(number) FROM incidents) + ?1)",
            sql_integer(most));
    return !sql->failure && sqlite3_changes(sql->db);
}

int64_t incident_table_last_loss(struct sql *sql) {
    return SQL_RUN(sql, "SELECT max(unix_ms) FROM incidents WHERE kind = ?", sql_text(INCIDENT_REQUESTS_LOST));
}
