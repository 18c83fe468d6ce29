/* The faults that strike between steps. */
#include "incidents.h"

#include "ledger.h"
#include "work.h"

static void lend_blocks(void) {
    static int lender = NO_FAULT;
    int fault = script_due(LEND);
    if (fault == lender)
        return;
    lender = fault;
    if (fault == NO_FAULT)
        scheduler_lend_blocks(0);
    else
        scheduler_lend_blocks(script.scheduler.kv_blocks - (uint32_t)script.faults[fault].size);
}

void incidents_happen(void) {
    lend_blocks();
    int pause = script_due(PAUSE);
    if (pause != NO_FAULT && script.faults[pause].where == WORK_OTHER)
        work_pause(pause);
    int gap = script_due(GAP);
    if (gap != NO_FAULT && scheduler_has_work()) {
        script.faults[gap].has_struck = true;
        ledger_pass_for(gap, PART_BETWEEN_STEPS, script.faults[gap].size);
    }
}
