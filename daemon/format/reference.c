#include "format/reference.h"

#include "base/number.h"
#include "catalog/loss.h"

static void print_metrics(FILE *out) {
    for (const struct metric_info *info = CATALOG; info < CATALOG + METRIC_COUNT; info++) {
        if (info == CATALOG || strcmp(info->section, info[-1].section) != 0)
            fprintf(out, "\n## %s\n\n| Name | Type | Meaning |\n|---|---|---|\n", info->section);
        fprintf(out, *info->labels ? "| `%s{%s}` " : "| `%s%s` ", info->name, info->labels);
        fprintf(out, "| %s | %s |\n", metric_type_name(info->type), info->help);
    }
}

static void print_bounds(FILE *out) {
    fputs("\n## Bucket bounds\n\n| Histograms | Upper bounds |\n|---|---|\n", out);
    for (const struct metric_info *info = CATALOG; info < CATALOG + METRIC_COUNT; info++) {
        const struct metric_info *first = CATALOG;
        while (first->bounds != info->bounds)
            first++;
        if (first != info || !info->bounds->count)
            continue;
        for (const struct metric_info *same = info; same < CATALOG + METRIC_COUNT; same++)
            if (same->bounds == info->bounds)
                fprintf(out, "%s`%s`", same == info ? "| " : ", ", same->name + strlen("infermeter_"));
        for (size_t i = 0; i < info->bounds->count; i++) {
            char text[NUMBER_MAX_BYTES + 1];
            *number_double(text, info->bounds->values[i]) = '\0';
            fprintf(out, "%s%s", i ? ", " : " | ", text);
        }
        fputs(" |\n", out);
    }
}

static void print_losses(FILE *out) {
    fputs("\n## Loss reasons\n\n| Counter | `reason` | Cause |\n|---|---|---|\n", out);
    for (const struct loss_info *info = LOSSES + 1; info < LOSSES + LOSS_COUNT; info++) {
        fprintf(out, "| `%s` |", CATALOG[info->metric].name + strlen("infermeter_"));
        if (info->reason)
            fprintf(out, " `%s`", info->reason);
        fprintf(out, " | %s |\n", info->advice);
    }
}

void reference_print(FILE *out) {
    fputs("# Built-in metrics\n\n"
          "<!-- Written by `make docs` from daemon/catalog/*.def. Edit those. -->\n\n"
          "A model's metrics also carry the label `model_name`, and the labels of its producers'\n"
          "`INFERMETER_LABELS`. They appear when the engine first records something of their kind. A value\n"
          "that was not measured is absent. `infermeterd --list-metrics` prints this page.\n",
          out);
    print_metrics(out);
    print_bounds(out);
    print_losses(out);
}
