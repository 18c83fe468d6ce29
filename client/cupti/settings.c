#include "settings.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define WHITE_SPACE " \t\n\v\f\r"

char *setting_text(const char *name) {
    const char *text = getenv(name);
    if (!text)
        return NULL;
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    text += strspn(text, WHITE_SPACE);
    size_t length = strlen(text);
    while (length && strchr(WHITE_SPACE, text[length - 1]))
        length--;
    if (length >= 2 && strchr("\"'", text[0]) && text[length - 1] == text[0]) {
        text++;
        length -= 2;
    }
    return length ? strndup(text, length) : NULL;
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
