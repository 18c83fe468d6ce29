#include "cli/table.h"

#include "base/array.h"

enum { GAP = 2, MAX_COLUMNS = 16, SHORTEST_NAME = 14 };

/* One huge name must not pad every other row to its length. Without a limit on width, it sticks out. */
enum { WIDEST_COLUMN = 250 };

void table_add(struct table *table, const char *const *cells) {
    buffer_add(&table->cells, cells, strlen(table->columns) * sizeof *cells);
}

size_t table_rows(const struct table *table) {
    return ARRAY_COUNT(char *, table->cells) / strlen(table->columns);
}

static const char *cell(const struct table *table, size_t row, size_t column) {
    return ARRAY_ITEMS(const char *, table->cells)[row * strlen(table->columns) + column];
}

static int natural_width(const struct table *table, size_t column) {
    int widest = 0;
    for (size_t row = 0; row < table_rows(table); row++) {
        int width = styled_width(cell(table, row, column));
        if (width > widest)
            widest = width;
    }
    return widest < WIDEST_COLUMN ? widest : WIDEST_COLUMN;
}

/* Returns how many columns fit. Each gets the least that it can do with, and names share the rest. */
static size_t lay_out(const struct table *table, int room, int *widths) {
    int wanted[MAX_COLUMNS];
    size_t count = 0;
    for (room += GAP; table->columns[count]; count++) {
        wanted[count] = natural_width(table, count);
        widths[count] = table->columns[count] == 'n' && wanted[count] > SHORTEST_NAME ? SHORTEST_NAME : wanted[count];
        if (count && widths[count] + GAP > room)
            break;
        room -= widths[count] + GAP;
    }
    for (int before = 0; room != before;) {
        before = room;
        for (size_t i = 0; i < count && room > 0; i++) {
            if (widths[i] < wanted[i]) {
                widths[i]++;
                room--;
            }
        }
    }
    return count;
}

const char *table_text(struct table *table, int width) {
    int widths[MAX_COLUMNS];
    size_t count = lay_out(table, width ? width : 1 << 30, widths);
    struct buffer out = {0};
    for (size_t row = 0; row < table_rows(table); row++) {
        const char *style = row || table->headless ? "" : DIM;
        for (size_t i = 0; i < count; i++) {
            const char *text = cell(table, row, i);
            if (width || styled_width(text) < widths[i])
                text = fitted(text, table->columns[i] == 'r' ? -widths[i] : widths[i]);
            buffer_printf(&out, "%*s%s%s" PLAIN, i ? GAP : 0, "", style, text);
        }
        buffer_add_char(&out, '\n');
    }
    buffer_free(&table->cells);
    return scratch_take(&out);
}

/* A colon, a dot or an at sign does nothing alone, but GitHub makes links and emoji of them. */
const char *markdown_text(const char *text) {
    struct buffer out = {0};
    for (const char *at = text; *at; at++) {
        bool link = (*at == ':' && at[1] != ' ') || (*at == '.' && at - text >= 3 && !strncasecmp(at - 3, "www", 3));
        if (link || strchr("\\`*_[]<>|~&$#@!", *at))
            buffer_add_char(&out, '\\');
        if (!is_style(*at))
            buffer_add_char(&out, *at);
    }
    return scratch_take(&out);
}

const char *table_markdown(struct table *table) {
    struct buffer out = {0};
    for (size_t row = 0; row < table_rows(table); row++) {
        for (size_t i = 0; table->columns[i]; i++)
            buffer_printf(&out, "| %s ", markdown_text(cell(table, row, i)));
        buffer_add_text(&out, "|\n");
        if (row)
            continue;
        for (const char *column = table->columns; *column; column++)
            buffer_add_text(&out, *column == 'r' ? "|--:" : "|---");
        buffer_add_text(&out, "|\n");
    }
    buffer_free(&table->cells);
    return scratch_take(&out);
}
