#include "engine/request_name.h"

#include "base/alloc.h"
#include "base/text.h"
#include "catalog/loss.h"
#include "event/event.h"

#include <nettle/sha2.h>

enum { HASH_BYTES_SHOWN = 16 };

static void add_hash(struct buffer *name, const char *id) {
    struct sha256_ctx context;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&context);
    sha256_update(&context, strlen(id), (const uint8_t *)id);
    sha256_digest(&context, sizeof digest, digest);
    buffer_add_text(name, "sha256:");
    for (size_t i = 0; i < HASH_BYTES_SHOWN; i++)
        buffer_printf(name, "%02x", digest[i]);
}

/* The length without a last character that a cut has left unfinished. */
static size_t whole_characters(const char *text) {
    size_t length = strlen(text);
    size_t start = length;
    while (start && length - start < 3 && (text[start - 1] & 0xc0) == 0x80)
        start--;
    if (!start || (text[start - 1] & 0xc0) != 0xc0)
        return length;
    uint32_t code;
    text_decode(text + start - 1, &code);
    return code == TEXT_INVALID ? start - 1 : length;
}

/* Returns whether it needed repair. */
static bool add_repaired(struct buffer *name, const char *id, bool was_cut) {
    char *whole = must(strndup(id, was_cut ? whole_characters(id) : strlen(id)));
    bool was_repaired = text_add_utf8(name, whole);
    if (was_cut)
        buffer_add_text(name, "…");
    free(whole);
    return was_repaired;
}

static char *name_of(const char *id, bool was_cut, bool *was_repaired) {
    bool is_secret = text_starts_with(id, "resp_");
    if (!is_secret && !was_cut && text_is_ascii(id))
        return copy_text(id);
    struct buffer name = {0};
    if (is_secret)
        add_hash(&name, id);
    else
        *was_repaired = add_repaired(&name, id, was_cut);
    char *copy = copy_text(buffer_text(&name));
    buffer_free(&name);
    return copy;
}

char *request_name_new(const char *id, bool was_cut) {
    bool was_repaired = false;
    char *name = name_of(id, was_cut, &was_repaired);
    loss_count(LOSS_REPAIRED_UTF8, was_repaired, "a request's id", NULL);
    return name;
}

char *request_name_sought(const char *id) {
    size_t length = strlen(id);
    if (length >= strlen("…") && strcmp(id + length - strlen("…"), "…") == 0)
        return copy_text(id); /* as it was shown */
    bool was_repaired;
    char *kept = must(strndup(id, REQUEST_ID_BYTES));
    char *name = name_of(kept, length > REQUEST_ID_BYTES, &was_repaired);
    free(kept);
    return name;
}
