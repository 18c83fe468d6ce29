#include "format/text.h"

#include "base/alloc.h"
#include "base/number.h"
#include "store/cursor.h"
#include "store/exemplars.h"

enum { PIECE_BYTES = 16384, PIECE_FAMILIES = 64, LINE_OVERHEAD = 2 * NUMBER_MAX_BYTES + 32 };

/* The lines of a series. A counter or a gauge has only its value. */
enum { BUCKETS = 1, SUM = 2, COUNT = 4, CREATED = 8 };

struct text_body {
    struct body body;
    struct store_cursor cursor;
    struct filter names;
    bool openmetrics, with_created, with_exemplars, is_delivered;
    struct buffer plain_lines; /* of a series, while its exemplars are put in */

    /* Of the family being written. */
    bool has_begun;
    size_t name_length, stem_length;
    unsigned lines;
    bool is_split; /* its kinds of line are being written one after another */
    bool shows_exemplars;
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
    const struct bound_set *bounds = series->histogram->bounds;
    /* Every bucket's line starts like the first. */
    const char *start = at;
    at = put(PUT_LITERAL(put(at, family->spec.name, name_length), "_bucket{"), series->text, series->text_length);
    at = series->text_length ? PUT_LITERAL(at, ",le=\"") : PUT_LITERAL(at, "le=\"");
    size_t start_length = (size_t)(at - start);
    uint64_t count = 0;
    for (size_t i = 0; i <= bounds->count; i++) {
        if (i)
            at = put(at, start, start_length);
        /* A copy of a fixed size is two instructions, and what follows overwrites the excess. */
        const struct bound_text *bound = &bounds->texts[i];
        at = PUT_LITERAL((char *)memcpy(at, bound->bytes, sizeof bound->bytes) + bound->length, "\"} ");
        count += series->histogram->classic[i];
        at = PUT_LITERAL(number_unsigned(at, count), "\n");
    }
    return at;
}

static char *put_distribution(char *at, const struct text_body *text, const struct series *series) {
    const char *name = series->family->spec.name;
    double sum = histogram_sum(series->histogram);
    if (text->lines & BUCKETS)
        at = put_buckets(at, series, text->name_length);
    /* It turned negative after the family's type was written. The next scrape splits the family. */
    if (text->openmetrics && sum < 0 && !text->is_split)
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
    size_t lines = series->histogram ? series->histogram->bounds->count + 4 : 2;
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

static void add_exemplar(const struct exemplar *exemplar, struct buffer *out) {
    uint64_t ms = exemplar->unix_ns / NS_PER_MS;
    buffer_add_text(out, " # {");
    labels_render(exemplar->labels->packed, out);
    char *at = buffer_reserve(out, LINE_OVERHEAD);
    at = number_double(PUT_LITERAL(at, "} "), exemplar->value);
    at = number_double(PUT_LITERAL(at, " "), (double)ms / 1000);
    buffer_commit(out, at);
}

/* A series' lines start with one for each place. Adding to those afterwards, and out of line, keeps the work
 * off the path of every other series. */
__attribute__((noinline)) static void add_series_with_exemplars(struct text_body *text, const struct series *series,
                                                                struct buffer *out) {
    text->plain_lines.size = 0;
    add_series(text, series, &text->plain_lines);
    const char *line = buffer_text(&text->plain_lines);
    for (size_t i = 0; i < series_exemplar_places(series); i++) {
        const struct exemplar *exemplar = series_exemplar(series, i);
        size_t length = strcspn(line, "\n");
        buffer_add(out, line, length);
        if (exemplar)
            add_exemplar(exemplar, out);
        buffer_add_char(out, '\n');
        line += length + 1;
    }
    buffer_add_text(out, line);
    series_mark_exemplars_served(series);
}

/* OpenMetrics forbids a sum that is negative, or that has a negative bound beside it, and a count
 * without a sum. So that no sample goes missing, such a family is split into untyped ones: all its
 * buckets, then all its sums, then all its counts. */
static bool must_split(const struct family *family) {
    for (const struct series *series = family->series; series; series = series->hh.next)
        if (series->histogram->bounds->values[0] < 0 || histogram_sum(series->histogram) < 0)
            return true;
    return false;
}

static void begin_split_part(struct text_body *text, const struct family *family, unsigned line, struct buffer *out) {
    static const char *const SUFFIXES[] = {[BUCKETS] = "_bucket", [SUM] = "_sum", [COUNT] = "_count"};
    text->lines = line;
    add_metadata(text, &family->spec, SUFFIXES[line], "unknown", out);
}

static void begin_family(struct text_body *text, const struct family *family, struct buffer *out) {
    static const unsigned LINES[] = {[TYPE_HISTOGRAM] = BUCKETS | SUM | COUNT, [TYPE_SUMMARY] = SUM | COUNT};
    const struct family_spec *spec = &family->spec;
    text->has_begun = true;
    text->name_length = strlen(spec->name);
    text->stem_length = text->openmetrics ? family_stem_length(spec) : text->name_length;
    text->lines = LINES[spec->type];
    text->shows_exemplars = false;
    text->is_split = text->openmetrics && text->lines && must_split(family);
    if (text->is_split) {
        begin_split_part(text, family, spec->type == TYPE_HISTOGRAM ? BUCKETS : SUM, out);
        return;
    }
    /* An OpenMetrics counter's samples end in _total. Renaming one would break its queries. */
    bool untyped = text->openmetrics && spec->type == TYPE_COUNTER && text->stem_length == text->name_length;
    if (text->with_created && spec->type != TYPE_GAUGE && !untyped)
        text->lines |= CREATED;
    text->shows_exemplars = text->with_exemplars && !untyped && (spec->type == TYPE_COUNTER || text->lines & BUCKETS);
    add_metadata(text, spec, "", untyped ? "unknown" : metric_type_name(spec->type), out);
}

/* For when the cursor has reached the end of a family. Returns false at the end of the last. */
static bool move_on(struct text_body *text, struct buffer *out) {
    const struct family *family = cursor_family(&text->cursor);
    if (text->is_split && text->lines != COUNT && family) {
        begin_split_part(text, family, text->lines << 1, out);
        cursor_rewind_family(&text->cursor);
        return true;
    }
    text->has_begun = false;
    text->is_split = false;
    return filter_next_family(&text->names, &text->cursor);
}

__attribute__((flatten)) static bool next(struct body *body, struct buffer *out) {
    struct text_body *text = (struct text_body *)body;
    size_t enough = out->size + PIECE_BYTES;
    for (int families = 0; out->size < enough && families < PIECE_FAMILIES;) {
        const struct series *series = cursor_next_series(&text->cursor);
        if (series) {
            if (!text->has_begun)
                begin_family(text, series->family, out);
            if (series->exemplars && text->shows_exemplars)
                add_series_with_exemplars(text, series, out);
            else
                add_series(text, series, out);
            if (text->is_delivered)
                series_mark_seen(series);
        } else if (move_on(text, out)) {
            families++;
        } else {
            if (text->openmetrics)
                buffer_add_text(out, "# EOF\n");
            return false;
        }
    }
    return true;
}

static void destroy(struct body *body) {
    struct text_body *text = (struct text_body *)body;
    cursor_close(&text->cursor);
    filter_free(&text->names);
    buffer_free(&text->plain_lines);
    free(text);
}

static struct body *start(const struct view *view, const struct exposition_options *options, bool openmetrics) {
    struct text_body *text = alloc_zeroed(sizeof *text);
    text->body = (struct body){next, destroy};
    text->names = filter_copy(&options->names);
    text->openmetrics = openmetrics;
    text->is_delivered = options->is_delivered;
    text->with_created = openmetrics && options->created;
    text->with_exemplars = openmetrics && options->has_exemplars;
    cursor_open(&text->cursor, view->store);
    return &text->body;
}

struct body *text_body(const struct view *view, const struct exposition_options *options) {
    return start(view, options, false);
}

struct body *openmetrics_body(const struct view *view, const struct exposition_options *options) {
    return start(view, options, true);
}
