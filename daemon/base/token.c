#include "base/token.h"

#include "base/text.h"

/* Windows PowerShell's `>` writes UTF-16. A token is ASCII, so anything else need only stay wrong. */
static void narrow_utf16(struct buffer *file) {
    bool little = file->size >= 2 && memcmp(file->bytes, "\xff\xfe", 2) == 0;
    bool big = file->size >= 2 && memcmp(file->bytes, "\xfe\xff", 2) == 0;
    if ((!little && !big) || file->size % 2)
        return;
    size_t size = 0;
    for (size_t at = 2; at < file->size; at += 2)
        file->bytes[size++] = (char)(file->bytes[at + little] ? '\xff' : file->bytes[at + big]);
    file->size = size;
}

const char *token_parse(struct buffer *file) {
    narrow_utf16(file);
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
