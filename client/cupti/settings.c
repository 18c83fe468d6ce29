#include "settings.h"

#include <infermeter.h>

#include <locale.h>
#include <stdlib.h>
#include <string.h>

char *setting_text(const char *name) {
    const char *whole = getenv(name);
    size_t size = whole ? strlen(whole) + 1 : 1;
    char *text = malloc(size);
    if (text && imcore_setting(name, NULL, text, size) == text)
        return text;
    free(text);
    return NULL;
}

/* Returns 0 for what is no decimal number. The program's own locale may have another decimal point. */
static double parse_number(const char *text) {
    if (text[strspn(text, "0123456789.eE+-")])
        return 0;
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", NULL);
    if (!c_locale)
        return 0;
    char *end;
    double number = strtod_l(text, &end, c_locale);
    freelocale(c_locale);
    return *end ? 0 : number;
}

bool setting_count(const char *name, uint32_t most, uint32_t *count) {
    char *text = setting_text(name);
    if (!text)
        return true;
    double number = parse_number(text);
    free(text);
    if (number < 1 || number > most || number != (uint32_t)number)
        return false;
    *count = (uint32_t)number;
    return true;
}
