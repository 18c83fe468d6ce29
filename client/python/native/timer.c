/* Keeps a timer visible for as long as any of its stretches is open. The segment has one cell for it,
 * which the client empties when the latest stretch ends, even if an earlier one goes on. */
#include "span.h"

PyObject *timer_new(infermeter *m, enum span_kind kind, uint64_t ref) {
    struct timer *self = PyObject_New(struct timer, timer_type);
    if (self)
        *self = (struct timer){.ob_base = self->ob_base, .m = m, .kind = kind, .ref = ref};
    return (PyObject *)self;
}

bool timer_shows(const struct timer *timer, const struct stretch *stretch) {
    return stretch->segment && stretch->segment == timer->m->process.id;
}

bool check_order(uint64_t start_ns, uint64_t end_ns) {
    return check_value(!end_ns || start_ns <= end_ns, "The end is before the start.");
}

/* NULL for a lane, which has none, and for a closed meter. */
static uint64_t *cell_of(struct timer *timer) {
    struct imshm_header *header = segment_of(timer->m);
    if (timer->kind == SPAN_LANE || !header)
        return NULL;
    if (timer->kind == SPAN_STEP)
        return &header->open_step_ns;
    return imcore_timer_cell(timer->m, header, timer->ref, timer->kind == SPAN_PHASE ? IMSHM_PHASE : IMSHM_PAUSE);
}

/* At any level, or one that closes at level off would seem open for ever. */
static void show_newest(struct timer *timer) {
    uint64_t *cell = cell_of(timer);
    bool is_open = timer->newest && timer_shows(timer, timer->newest);
    if (cell)
        IMSHM_STORE(cell, is_open ? timer->newest->start_ns : 0);
}

static void take_off_list(struct timer *timer, struct stretch *stretch) {
    if (!stretch->segment)
        return;
    if (stretch->older)
        stretch->older->newer = stretch->newer;
    if (stretch->newer)
        stretch->newer->older = stretch->older;
    else
        timer->newest = stretch->older;
    stretch->segment = 0;
}

void timer_begin(struct timer *timer, struct stretch *stretch, uint32_t length, uint64_t start_ns) {
    *stretch = (struct stretch){.start_ns = start_ns};
    if (timer->kind == SPAN_STEP)
        infermeter_step_begin(timer->m, &stretch->step, length, start_ns);
    else if (timer->kind == SPAN_PHASE)
        infermeter_phase_begin(timer->m, (infermeter_phase_id){timer->ref}, start_ns);
    else if (timer->kind == SPAN_PAUSE)
        infermeter_pause_begin(timer->m, (infermeter_pause_id){timer->ref}, start_ns);
    if (!infermeter_enabled(timer->m)) {
        show_newest(timer); /* the level may have gone off since the cell was set */
        return;
    }
    stretch->segment = timer->m->process.id;
    stretch->older = timer->newest;
    if (timer->newest)
        timer->newest->newer = stretch;
    timer->newest = stretch;
}

static void record_named(struct timer *timer, uint64_t start_ns, uint64_t end_ns) {
    if (timer->kind == SPAN_PHASE)
        infermeter_phase_span(timer->m, (infermeter_phase_id){timer->ref}, start_ns, end_ns);
    else if (timer->kind == SPAN_PAUSE)
        infermeter_pause_span(timer->m, (infermeter_pause_id){timer->ref}, start_ns, end_ns);
    else
        infermeter_lane_span(timer->m, (infermeter_lane_id){timer->ref}, start_ns, end_ns);
}

void timer_end(struct timer *timer, struct stretch *stretch, uint64_t end_ns) {
    /* One that began at level off is no mistake. A step must still be told of the level, for its gaps. */
    bool is_inherited = stretch->segment && !timer_shows(timer, stretch); /* the parent records it */
    if (timer->kind == SPAN_STEP && !is_inherited)
        infermeter_step_end(timer->m, &stretch->step, end_ns);
    else if (timer_shows(timer, stretch))
        record_named(timer, stretch->start_ns, end_ns);
    take_off_list(timer, stretch);
    show_newest(timer);
}

void timer_record(struct timer *timer, uint32_t length, uint64_t start_ns, uint64_t end_ns) {
    infermeter_step step;
    if (timer->kind == SPAN_STEP) {
        infermeter_step_begin(timer->m, &step, length, start_ns);
        infermeter_step_end(timer->m, &step, end_ns);
    } else {
        record_named(timer, start_ns, end_ns);
    }
    if (timer->newest)
        show_newest(timer);
}

void timer_drop(struct timer *timer, struct stretch *stretch) {
    bool was_shown = timer_shows(timer, stretch);
    take_off_list(timer, stretch);
    if (was_shown)
        show_newest(timer);
}

/* Nothing can end its pause now, which would excuse every later stall. */
static void deallocate(struct timer *self) {
    timer_drop(self, &self->begun);
    free_instance(self, PyObject_Free);
}

static PyType_Slot SLOTS[] = {
    SLOT(tp_dealloc, deallocate),
    {0},
};

PyType_Spec TIMER_SPEC = {
    .name = TYPE_NAME("Timer"),
    .basicsize = sizeof(struct timer),
    .flags = MADE_BY_METER,
    .slots = SLOTS,
};
