#include "ingest/gauges.h"

#include "ingest/dictionary.h"
#include "ingest/ingest.h"
#include "store/gauge.h"

struct change {
    uint64_t set_ns;
    size_t order;
    struct producer *producer;
    struct binding *binding;
};

/* Returns whether the gauge has been written since the last look. */
static bool read_cell(struct producer *producer, struct binding *binding, uint64_t now_ns) {
    struct imshm_entry *cell = IMSHM_ENTRY(producer->segment.shared, binding->block);
    uint64_t stamp = IMSHM_ACQUIRE(&cell->stamp), bits = IMSHM_ACQUIRE(&cell->value);
    /* The value is compared too: a writer may have been stopped before its stamp, or lost a race for it. */
    if (!stamp || (stamp == binding->stamp && bits == imshm_bits(binding->source.value)))
        return false;
    if (IMSHM_LOAD(&cell->tag) != binding->tag || producer->segment.truncated)
        return false;
    binding->stamp = stamp;
    binding->source.value = imshm_double(bits);
    /* A stamp of 1 marks an initial value, which is older than any write on any clock. */
    uint64_t written_ns = stamp == 1 ? 0 : stamp - producer->engine.clock_offset_ns;
    binding->source.set_ns = binding->family->spec.mode == GAUGE_LAST ? written_ns : now_ns;
    return true;
}

static int by_time(const void *left, const void *right) {
    const struct change *a = left, *b = right;
    if (a->set_ns != b->set_ns)
        return a->set_ns < b->set_ns ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static bool is_shown(const struct binding *binding) {
    return binding->holding && binding->series->listed;
}

void gauges_refresh(struct ingest *ingest) {
    struct buffer list = {0};
    size_t count = 0;
    bool newcomers = false;
    uint64_t now_ns = monotonic_ns();
    for (struct producer *producer = ingest->producers; producer; producer = producer->next) {
        for (size_t i = 0; i < producer->dictionary.count; i++) {
            struct binding *binding = producer->dictionary.entries[i];
            if (binding->type != IMSHM_GAUGE || !binding->family || !read_cell(producer, binding, now_ns))
                continue;
            newcomers |= !is_shown(binding);
            buffer_add(&list, &(struct change){binding->source.set_ns, count++, producer, binding},
                       sizeof(struct change));
        }
    }
    /* A newcomer may evict the gauge that was set longest ago, so then the order counts. */
    struct change *changes = (struct change *)(void *)list.bytes;
    if (newcomers)
        qsort(changes, count, sizeof *changes, by_time);
    for (size_t i = 0; i < count; i++) {
        struct binding *binding = changes[i].binding;
        if (!is_shown(binding))
            dictionary_show_gauge(changes[i].producer, binding);
        if (is_shown(binding))
            gauge_touch(binding->series);
    }
    buffer_free(&list);
}
