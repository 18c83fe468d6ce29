#include "cli/variable.h"

#include "base/text.h"
#include "cli/styled.h"

#include <stdlib.h>

const char *variable_text(const char *name) {
    const char *value = getenv(name);
    const char *text = value ? text_trim((char *)textf("%s", value)) : "";
    return *text ? text : NULL;
}
