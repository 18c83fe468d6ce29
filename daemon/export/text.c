#include "export/text.h"

#include "base/alloc.h"
#include "base/number.h"
#include "store/cursor.h"
#include "store/gauge.h"

enum { PIECE_BYTES = 16384, LINE_OVERHEAD = 2 * NUMBER_MAX_BYTES + 32 };

/* The lines of a series. A counter or a gauge has only its value. */
enum { BUCKETS = 1, SUM = 2, COUNT = 4, CREATED = 8 };

struct text_body {
    struct body body;
    struct store_cursor cursor;
    struct filter names;
    bool openmetrics, with_created;

    /* Of the family being written. */
    uint64_t family_id;
    size_t name_length, stem_length;
    unsigned lines;
    struct family *split; /* referenced, while its kinds of line are being written one after another */
};

static void add_comment(const char *keyword, const char *name, size_t length, const char *suffix, struct buffer *out) {
    buffer_add_text(out, keyword);
    buffer_add(out, name, length);
    buffer_add_text(out, suffix);
    buffer_add_char(out, ' ');
}

static void add_metadata(const struct text_body *text, const struct family_spec *spec, const char *suffix,
                         const char *type, struct buffer *out) {
    if (*spec->help) {
        add_comment("# HELP ", spec->name, text->stem_length, suffix, out);
        for (const char *help = spec->help; *help;) {
            size_t plain = strcspn(help, text->openmetrics ? "\\\n\"" : "\\\n");
            buffer_add(out, help, plain);
            help += plain;
            if (!*help)
                break;
            buffer_add_char(out, '\\');
            buffer_add(out, *help == '\n' ? "n" : help, 1);
            help++;
        }
        buffer_add_char(out, '\n');
    }
    add_comment("# TYPE ", spec->name, text->stem_length, suffix, out);
    buffer_add_text(out, type);
    buffer_add_char(out, '\n');
}

/* These write into room that has been reserved, and return the new end. */
static char *put(char *at, const char *bytes, size_t size) {
    return (char *)memcpy(at, bytes, size) + size;
}
#define PUT_LITERAL(at, literal) put(at, literal, sizeof(literal) - 1)

static char *put_labels(char *at, const struct series *series) {
    if (!series->text_length)
        return PUT_LITERAL(at, " ");
    return PUT_LITERAL(put(PUT_LITERAL(at, "{"), series->text, series->text_length), "} ");
}

static char *put_buckets(char *at, const struct series *series, size_t name_length) {
    const struct family *family = series->family;
    /* Every bucket's line starts like the first. */
    const char *start = at;
    at = put(PUT_LITERAL(put(at, family->spec.name, name_length), "_bucket{"), series->text, series->text_length);
    at = series->text_length ? PUT_LITERAL(at, ",le=\"") : PUT_LITERAL(at, "le=\"");
    size_t start_length = (size_t)(at - start);
    uint64_t count = 0;
    for (size_t i = 0; i <= family->spec.bounds.count; i++) {
        if (i)
            at = put(at, start, start_length);
        /* A copy of a fixed size is two instructions, and what follows overwrites the excess. */
        const struct bound_text *bound = &family->bound_texts[i];
        at = PUT_LITERAL((char *)memcpy(at, bound->bytes, sizeof bound->bytes) + bound->length, "\"} ");
        at = PUT_LITERAL(number_unsigned(at, count += series->histogram->classic[i]), "\n");
    }
    return at;
}

static char *put_distribution(char *at, const struct text_body *text, const struct series *series) {
    const char *name = series->family->spec.name;
    double sum = histogram_sum(series->histogram);
    if (text->lines & BUCKETS)
        at = put_buckets(at, series, text->name_length);
    /* It turned negative after the family's type was written. The next scrape splits the family. */
    if (text->openmetrics && sum < 0 && !text->split)
        return at;
    if (text->lines & SUM) {
        at = put_labels(PUT_LITERAL(put(at, name, text->name_length), "_sum"), series);
        at = PUT_LITERAL(number_double(at, sum), "\n");
    }
    if (text->lines & COUNT) {
        at = put_labels(PUT_LITERAL(put(at, name, text->name_length), "_count"), series);
        at = PUT_LITERAL(number_unsigned(at, histogram_count(series->histogram)), "\n");
    }
    return at;
}

static void add_series(const struct text_body *text, const struct series *series, struct buffer *out) {
    const struct family_spec *spec = &series->family->spec;
    size_t lines = series->histogram ? spec->bounds.count + 4 : 2;
    char *at = buffer_reserve(out, lines * (text->name_length + series->text_length + LINE_OVERHEAD));
    if (series->histogram) {
        at = put_distribution(at, text, series);
    } else {
        at = put_labels(put(at, spec->name, text->name_length), series);
        at = PUT_LITERAL(number_double(at, series_value(series)), "\n");
    }
    if (text->lines & CREATED) {
        at = put_labels(PUT_LITERAL(put(at, spec->name, text->stem_length), "_created"), series);
        at = PUT_LITERAL(number_double(at, round(series->created_unix_seconds * 1000) / 1000), "\n");
    }
    buffer_commit(out, at);
}

/* OpenMetrics forbids a sum that is negative, or that has a negative bound beside it, and a count
 * without a sum. So that no sample goes missing, such a family is split into untyped ones: all its
 * buckets, then all its sums, then all its counts. */
static bool must_split(const struct family *family) {
    bool negative = family->spec.bounds.count && family->spec.bounds.values[0] < 0;
    for (const struct series *series = family->series; series && !negative; series = series->hh.next)
        negative = histogram_sum(series->histogram) < 0;
    return negative;
}

static void begin_split_part(struct text_body *text, unsigned line, struct buffer *out) {
    text->lines = line;
    add_metadata(text, &text->split->spec,
                 line == BUCKETS ? "_bucket"
                 : line == SUM   ? "_sum"
                                 : "_count",
                 "unknown", out);
}

static void end_split(struct text_body *text) {
    if (text->split)
        store_release_family(text->cursor.store, text->split);
    text->split = NULL;
}

/* Once the cursor has reached the end of a split family, takes it back for the next part. */
static void continue_split(struct text_body *text, struct buffer *out) {
    struct store_cursor *cursor = &text->cursor;
    while (text->split && (!cursor->next_series || cursor->next_series->id > cursor->last_id)) {
        if (text->lines == COUNT) {
            end_split(text);
        } else {
            begin_split_part(text, text->lines << 1, out);
            cursor->next_series = text->split->series;
        }
    }
}

static void begin_family(struct text_body *text, struct family *family, struct buffer *out) {
    const struct family_spec *spec = &family->spec;
    text->family_id = family->id;
    text->name_length = strlen(spec->name);
    text->stem_length = text->openmetrics ? family_stem_length(spec) : text->name_length;
    text->lines = spec->type == TYPE_HISTOGRAM ? BUCKETS | SUM | COUNT : spec->type == TYPE_SUMMARY ? SUM | COUNT : 0;
    if (text->openmetrics && text->lines && must_split(family)) {
        text->split = family;
        family->references++;
        begin_split_part(text, spec->type == TYPE_HISTOGRAM ? BUCKETS : SUM, out);
        return;
    }
    /* An OpenMetrics counter's samples end in _total. Renaming one would break its queries. */
    bool untyped = text->openmetrics && spec->type == TYPE_COUNTER && text->stem_length == text->name_length;
    if (text->with_created && spec->type != TYPE_GAUGE && !untyped)
        text->lines |= CREATED;
    add_metadata(text, spec, "", untyped ? "unknown" : metric_type_name(spec->type), out);
}

static bool next(struct body *body, struct buffer *out) {
    struct text_body *text = (struct text_body *)body;
    for (size_t enough = out->size + PIECE_BYTES; out->size < enough;) {
        if (text->split)
            continue_split(text, out);
        const struct series *series = cursor_next(&text->cursor);
        if (!series) {
            if (text->openmetrics)
                buffer_add_text(out, "# EOF\n");
            return false;
        }
        if (series->family->id != text->family_id) {
            if (!filter_matches_family(&text->names, &series->family->spec)) {
                cursor_leave_family(&text->cursor);
                break; /* so that a piece is bounded in time too */
            }
            begin_family(text, series->family, out);
        }
        add_series(text, series, out);
    }
    return true;
}

static void destroy(struct body *body) {
    struct text_body *text = (struct text_body *)body;
    end_split(text);
    cursor_close(&text->cursor);
    filter_free(&text->names);
    free(text);
}

static struct body *start(struct view *view, const struct exposition_options *options, bool openmetrics) {
    struct text_body *text = alloc_zeroed(sizeof *text);
    text->body = (struct body){next, destroy};
    text->names = filter_copy(&options->names);
    text->openmetrics = openmetrics;
    text->with_created = openmetrics && options->created;
    cursor_open(&text->cursor, view->store);
    return &text->body;
}

struct body *text_body(struct view *view) {
    return start(view, &(struct exposition_options){0}, false);
}

struct body *text_body_with(struct view *view, const struct exposition_options *options) {
    return start(view, options, false);
}

struct body *openmetrics_body(struct view *view, const struct exposition_options *options) {
    return start(view, options, true);
}
