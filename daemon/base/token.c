#include "base/token.h"

#include "base/text.h"

enum { TOKEN_MAX_BYTES = 4096 };

const char *token_parse(struct buffer *file) {
    text_narrow_utf16(file);
    if (strlen(buffer_text(file)) != file->size)
        return "it is not text";
    const char *token = text_trim(file->bytes);
    file->size = strlen(token);
    memmove(file->bytes, token, file->size + 1);
    if (!file->size)
        return "it is empty";
    if (file->size > TOKEN_MAX_BYTES)
        return "a token takes at most 4096 characters";
    if (strpbrk(file->bytes, "\r\n"))
        return "it has more than one line, and must hold the token alone";
    for (const char *c = file->bytes; *c; c++)
        if (*c <= ' ' || *c > '~')
            return "a token takes printable ASCII characters, and no spaces";
    return NULL;
}
