/* Which subjects are compared with which. Those of one name are a family. In it, one that goes on is compared with
 * itself, and one with new labels is compared with those that it replaced. */
#include "base/alloc.h"
#include "cli/comparison.h"
#include "cli/figures.h"
#include "cli/styled.h"
#include "cli/subject.h"

enum { MOST_TITLES = 3 };

/* A title, with what each side has under it. */
struct entry {
    const struct subject *side[SIDES];
    const struct subject *any;
    bool is_active[SIDES];
    /* When it came and went. Snapshots know only the order: see set_times. */
    double from, to;
    double earlier_to; /* as far as the earlier side shows */
    enum { ROLE_STAYS, ROLE_LEAVES, ROLE_ARRIVES } role;
    bool is_paired;
};

struct pairing {
    struct comparison *comparison;
    struct buffer entries;
    json_t *producer_labels; /* the names of the labels that tell producers apart */
    bool leaves_requests_out;
};

/* A family is a JSON array of places among the entries. */
static struct entry *entry_at(const struct pairing *pairing, const json_t *place) {
    return ARRAY_ITEMS(struct entry, pairing->entries) + json_integer_value(place);
}

static void set_times(struct entry *entry, bool is_history, double place) {
    const struct subject *before = entry->is_active[BEFORE] ? entry->side[BEFORE] : NULL;
    const struct subject *after = entry->is_active[AFTER] ? entry->side[AFTER] : NULL;
    entry->to = -INFINITY;
    if (is_history) {
        entry->from = before ? before->from : entry->side[after ? AFTER : !entry->side[BEFORE]]->from;
        entry->earlier_to = before ? before->to : -INFINITY;
    } else {
        entry->from = !before;
        /* Of those that have ended, only the latest is sure to be of the latest build. */
        entry->earlier_to = before && before->is_live ? INFINITY : fmax(entry->any->created, place);
    }
    if (after)
        entry->to = is_history ? after->to : after->is_live;
}

static void collect_entries(struct pairing *pairing) {
    const struct results *results = pairing->comparison->results;
    json_t *titles[SIDES] = {subjects_by_title(&results[BEFORE]), subjects_by_title(&results[AFTER])};
    for (enum side side = 0; side < SIDES; side++) {
        ARRAY_EACH(struct subject, subject, results[side].subjects) {
            struct entry entry = {.any = subject};
            entry.side[side] = subject;
            entry.side[!side] = subject_find(&results[!side], titles[!side], (int)subject->kind, subject->title);
            if (side == AFTER && entry.side[BEFORE])
                continue;
            entry.is_active[BEFORE] = entry.side[BEFORE] && subject_is_active(entry.side[BEFORE]);
            entry.is_active[AFTER] = entry.side[AFTER] && subject_is_active(entry.side[AFTER]);
            set_times(&entry, results->kind == RESULTS_HISTORY, (double)pairing->entries.size);
            *ARRAY_APPEND(struct entry, pairing->entries) = entry;
        }
    }
    json_decref(titles[BEFORE]);
    json_decref(titles[AFTER]);
}

static void collect_producer_labels(struct pairing *pairing) {
    static const char *const LISTS[] = {"models", "producers"};
    json_object_set_new(pairing->producer_labels, "model_name", json_true());
    for (size_t n = 0; n < SIDES * COUNT_OF(LISTS); n++) {
        size_t i;
        const json_t *each;
        json_array_foreach(json_at(pairing->comparison->results[n % SIDES].root, LISTS[n / SIDES]), i, each)
            json_object_update(pairing->producer_labels, json_at(each, "labels"));
    }
}

static bool is_named_model(const struct subject *subject) {
    return subject && subject->kind == SUBJECT_MODEL && !subject->is_unknown_model;
}

/* The one name of the models that worked on a side, or NULL. Where there is only one model, it need not have. */
static const char *only_name(const struct pairing *pairing, enum side side, const char *except) {
    const char *name = NULL;
    const char *idle_name = NULL;
    size_t models = 0;
    ARRAY_EACH(struct entry, entry, pairing->entries) {
        if (!is_named_model(entry->side[side]))
            continue;
        models++;
        idle_name = entry->any->name;
        if (!entry->is_active[side] || (except && strcmp(entry->any->name, except) == 0))
            continue;
        if (name && strcmp(name, entry->any->name) != 0)
            return NULL;
        name = entry->any->name;
    }
    return models == 1 ? idle_name : name;
}

static double last_seen(const struct pairing *pairing, const char *name) {
    double to = -INFINITY;
    ARRAY_EACH(struct entry, entry, pairing->entries)
        if (is_named_model(entry->any) && strcmp(entry->any->name, name) == 0)
            to = fmax(to, entry->to);
    return to;
}

/* One model that gives way to another is matched whatever they are called, since comparing two builds or
 * quantisations is the usual reason for asking. */
static json_t *make_families(const struct pairing *pairing) {
    const char *old_name = only_name(pairing, BEFORE, NULL);
    const char *new_name = old_name ? only_name(pairing, AFTER, old_name) : NULL;
    if (new_name && last_seen(pairing, old_name) > -INFINITY &&
        last_seen(pairing, old_name) >= last_seen(pairing, new_name))
        new_name = NULL;
    json_t *families = json_object();
    json_int_t place = 0;
    ARRAY_EACH(struct entry, entry, pairing->entries) {
        bool is_renamed = new_name && is_named_model(entry->any) && strcmp(entry->any->name, new_name) == 0;
        const char *key = textf("%d%s", entry->any->kind, is_renamed ? old_name : entry->any->name);
        if (!json_object_get(families, key))
            json_object_set_new_nocheck(families, key, json_array());
        json_array_append_new(json_object_get(families, key), json_integer(place++));
    }
    return families;
}

/* Old and new may overlap on either side. So one has left if another came later and outlasted it. */
static void give_roles(const struct pairing *pairing, const json_t *family) {
    double last_to = -INFINITY;
    double last_from = -INFINITY;
    double first_leaver_from = INFINITY;
    size_t i;
    const json_t *place;
    json_array_foreach(family, i, place)
        last_to = fmax(last_to, entry_at(pairing, place)->to);
    json_array_foreach(family, i, place)
        if (entry_at(pairing, place)->is_active[AFTER] && entry_at(pairing, place)->to == last_to)
            last_from = fmax(last_from, entry_at(pairing, place)->from);
    json_array_foreach(family, i, place) {
        struct entry *entry = entry_at(pairing, place);
        if (!entry->is_active[BEFORE] || (entry->is_active[AFTER] && !(entry->to < last_to && entry->from < last_from)))
            continue;
        entry->role = ROLE_LEAVES;
        /* One that was gone before the end of the earlier side was not replaced at the time that is asked about. */
        if (entry->earlier_to >= last_from)
            first_leaver_from = fmin(first_leaver_from, entry->from);
    }
    bool is_history = comparison_kind(pairing->comparison) == RESULTS_HISTORY;
    json_array_foreach(family, i, place) {
        struct entry *entry = entry_at(pairing, place);
        bool came_early = is_history && entry->from > first_leaver_from;
        if (entry->role == ROLE_STAYS && entry->is_active[AFTER] && (!entry->is_active[BEFORE] || came_early))
            entry->role = ROLE_ARRIVES;
    }
}

static void add_member(struct pair *pair, enum side side, const struct subject *subject) {
    if (subject)
        *ARRAY_APPEND(struct member, pair->members[side]) = (struct member){subject};
}

static struct pair *add_pair(const struct pairing *pairing) {
    struct pair *pair = ARRAY_APPEND(struct pair, pairing->comparison->pairs);
    *pair = (struct pair){0};
    return pair;
}

static const char *label_key(const char *name, const json_t *value) {
    return textf("%s=%s\n", printable(name), printable(json_string_value(value)));
}

/* The labels of an entry that it has in common with some of the other side. A series keeps all that are its own. */
static const char *group_key(const struct pairing *pairing, const struct entry *entry, json_t *const *labels) {
    struct buffer key = {0};
    const char *name;
    json_t *value;
    json_object_foreach(entry->any->labels, name, value) {
        const char *label = label_key(name, value);
        bool is_own = entry->any->kind == SUBJECT_SERIES && !json_object_get(pairing->producer_labels, name);
        if (is_own || (json_object_get(labels[BEFORE], label) && json_object_get(labels[AFTER], label)))
            buffer_add_text(&key, label);
    }
    return scratch_take(&key);
}

/* Sorts the old and the new by the labels that did not change, such as a role. A group is an array of two families. */
static json_t *make_groups(const struct pairing *pairing, json_t *const *places) {
    json_t *labels[SIDES] = {json_object(), json_object()};
    json_t *groups = json_object();
    size_t i;
    json_t *place;
    for (enum side side = 0; side < SIDES; side++) {
        json_array_foreach(places[side], i, place) {
            const char *name;
            json_t *value;
            json_object_foreach(entry_at(pairing, place)->any->labels, name, value)
                json_object_set_new_nocheck(labels[side], label_key(name, value), json_true());
        }
    }
    for (enum side side = 0; side < SIDES; side++) {
        json_array_foreach(places[side], i, place) {
            const char *key = group_key(pairing, entry_at(pairing, place), labels);
            if (!json_object_get(groups, key))
                json_object_set_new_nocheck(groups, key, json_pack("[[][]]"));
            json_array_append(json_array_get(json_object_get(groups, key), side), place);
        }
    }
    json_decref(labels[BEFORE]);
    json_decref(labels[AFTER]);
    return groups;
}

/* A build that had already been replaced is no baseline. */
static void pair_group(struct pairing *pairing, const json_t *old, const json_t *new) {
    struct pair *pair = add_pair(pairing);
    double last_to = -INFINITY;
    size_t i;
    const json_t *place;
    json_array_foreach(old, i, place)
        last_to = fmax(last_to, entry_at(pairing, place)->earlier_to);
    json_array_foreach(old, i, place) {
        struct entry *entry = entry_at(pairing, place);
        if (!(entry->earlier_to < last_to))
            add_member(pair, BEFORE, entry->side[BEFORE]);
        entry->is_paired |= entry->role == ROLE_LEAVES;
        pairing->leaves_requests_out |= entry->role == ROLE_LEAVES && entry->is_active[AFTER];
    }
    json_array_foreach(new, i, place) {
        add_member(pair, AFTER, entry_at(pairing, place)->side[AFTER]);
        entry_at(pairing, place)->is_paired = true;
    }
    pair->is_required = true;
}

static json_t *places_with_role(const struct pairing *pairing, const json_t *family, int role, enum side active) {
    json_t *places = json_array();
    size_t i;
    json_t *place;
    json_array_foreach(family, i, place)
        if ((int)entry_at(pairing, place)->role == role && entry_at(pairing, place)->is_active[active])
            json_array_append(places, place);
    return places;
}

/* A model that replaces none, such as a canary, is compared with those that it joins. */
static void pair_arrivals(struct pairing *pairing, const json_t *family) {
    bool is_model = entry_at(pairing, json_array_get(family, 0))->any->kind == SUBJECT_MODEL;
    json_t *places[SIDES] = {places_with_role(pairing, family, ROLE_LEAVES, BEFORE),
                             places_with_role(pairing, family, ROLE_ARRIVES, AFTER)};
    if (!json_array_size(places[BEFORE]) && is_model) {
        json_decref(places[BEFORE]);
        places[BEFORE] = places_with_role(pairing, family, ROLE_STAYS, BEFORE);
    }
    json_t *groups = make_groups(pairing, places);
    json_t *unmatched = json_array();
    const char *key;
    json_t *group;
    json_object_foreach(groups, key, group) {
        if (!json_array_size(json_array_get(group, BEFORE)))
            json_array_extend(unmatched, json_array_get(group, AFTER));
        else if (json_array_size(json_array_get(group, AFTER)))
            pair_group(pairing, json_array_get(group, BEFORE), json_array_get(group, AFTER));
    }
    if (is_model && json_array_size(unmatched) && json_array_size(places[BEFORE]))
        pair_group(pairing, places[BEFORE], unmatched);
    json_decref(unmatched);
    json_decref(groups);
    json_decref(places[BEFORE]);
    json_decref(places[AFTER]);
}

/* A replica may go while others serve, and a daemon keeps models that are idle or have long ended. */
static bool is_required(const struct pairing *pairing, const struct entry *entry, bool is_served, bool has_arrivals) {
    const struct subject *before = entry->side[BEFORE];
    if (!entry->is_active[BEFORE] || before->is_unknown_model)
        return false;
    if (comparison_kind(pairing->comparison) == RESULTS_HISTORY)
        return (entry->role == ROLE_STAYS && !has_arrivals) || !is_served;
    if (entry->is_active[AFTER] || !before->shares_totals)
        return true;
    return before->kind == SUBJECT_MODEL && !entry->side[AFTER]->is_live && (before->is_live || before->is_recent);
}

static void pair_family(struct pairing *pairing, const json_t *family) {
    give_roles(pairing, family);
    pair_arrivals(pairing, family);
    bool is_served = false;
    bool has_arrivals = false;
    size_t i;
    const json_t *place;
    json_array_foreach(family, i, place) {
        is_served |= entry_at(pairing, place)->is_active[AFTER];
        has_arrivals |= entry_at(pairing, place)->role == ROLE_ARRIVES;
    }
    json_array_foreach(family, i, place) {
        const struct entry *entry = entry_at(pairing, place);
        if (entry->is_paired)
            continue;
        struct pair *pair = add_pair(pairing);
        add_member(pair, BEFORE, entry->side[BEFORE]);
        add_member(pair, AFTER, entry->side[AFTER]);
        pair->is_required = is_required(pairing, entry, is_served, has_arrivals);
        pairing->leaves_requests_out |= entry->any->kind == SUBJECT_MODEL && entry->is_active[AFTER] &&
                                        (!entry->is_active[BEFORE] || entry->any->is_unknown_model);
    }
}

/* Failures must count even in a model that has nothing to be compared with. */
static void pair_all_models(const struct pairing *pairing) {
    struct pair *pair = add_pair(pairing);
    pair->is_all_models = true;
    ARRAY_EACH(struct entry, entry, pairing->entries)
        for (enum side side = 0; side < SIDES && entry->any->kind == SUBJECT_MODEL; side++)
            add_member(pair, side, entry->side[side]);
}

static const char *titles_text(const struct buffer *members) {
    size_t count = ARRAY_COUNT(struct member, *members);
    struct buffer out = {0};
    for (size_t i = 0; i < count && i < MOST_TITLES; i++)
        buffer_printf(&out, "%s%s", i ? " + " : "", ARRAY_ITEMS(struct member, *members)[i].subject->title);
    if (count > MOST_TITLES)
        buffer_printf(&out, " + %zu more", count - MOST_TITLES);
    return scratch_take(&out);
}

static void add_up(struct comparison *comparison, struct pair *pair) {
    for (enum side side = 0; side < SIDES; side++) {
        ARRAY_EACH(struct member, member, pair->members[side]) {
            struct subject part = *member->subject;
            if (pair->is_all_models)
                part.measurements = part.batches = (struct buffer){0};
            subject_pool(&pair->side[side], &part);
        }
        if (pair->side[side].title)
            pair->side[side].title = pair->is_all_models ? "all models" : titles_text(&pair->members[side]);
    }
    const struct subject *side = pair->side;
    if (side[BEFORE].title && side[AFTER].title && strcmp(side[BEFORE].title, side[AFTER].title) != 0)
        buffer_printf(&comparison->notes, "The %s is %s before, and %s after.\n",
                      side->kind == SUBJECT_MODEL ? "model" : "series", side[BEFORE].title, side[AFTER].title);
}

static void add_blocks(struct comparison *comparison, const struct results *block) {
    json_t *titles = subjects_by_title(block);
    ARRAY_EACH(struct pair, pair, comparison->pairs) {
        struct subject sum = {0};
        ARRAY_EACH(struct member, member, pair->members[BEFORE]) {
            const struct subject *part = subject_find(block, titles, SUBJECT_MODEL, member->subject->title);
            if (part && !pair->is_all_models)
                subject_pool(&sum, part);
        }
        if (sum.title)
            *ARRAY_APPEND(struct subject, pair->blocks) = sum;
    }
    json_decref(titles);
}

void compare_make_pairs(struct comparison *comparison) {
    struct pairing pairing = {.comparison = comparison, .producer_labels = json_object()};
    collect_entries(&pairing);
    collect_producer_labels(&pairing);
    json_t *families = make_families(&pairing);
    const char *key;
    json_t *family;
    json_object_foreach(families, key, family)
        pair_family(&pairing, family);
    if (pairing.leaves_requests_out)
        pair_all_models(&pairing);
    ARRAY_EACH(struct pair, pair, comparison->pairs)
        add_up(comparison, pair);
    ARRAY_EACH(struct results, block, comparison->blocks)
        add_blocks(comparison, block);
    json_decref(families);
    json_decref(pairing.producer_labels);
    buffer_free(&pairing.entries);
}

void compare_free_pairs(struct comparison *comparison) {
    ARRAY_EACH(struct pair, pair, comparison->pairs) {
        for (enum side side = 0; side < SIDES; side++) {
            buffer_free(&pair->members[side]);
            subject_free(&pair->side[side]);
        }
        ARRAY_EACH(struct subject, block, pair->blocks)
            subject_free(block);
        buffer_free(&pair->blocks);
    }
    buffer_free(&comparison->pairs);
}
