#include "export/run/digest_file.h"

#include "base/file.h"

typedef struct {
    DigestVisitor visit;
    void *context;
    Buffer unread;
} DigestFileReader;

typedef struct [[gnu::packed]] {
    uint64_t hash;
    uint32_t size;
} StoredDigest;
static_assert(sizeof(StoredDigest) == 12, "the digest record is a stored format");

void digest_record_append(Buffer *records, Bytes key, Digest digest) {
    uint32_t size = GUINT32_TO_LE((uint32_t)key.size);
    StoredDigest stored = {GUINT64_TO_LE(digest.hash), GUINT32_TO_LE(digest.size)};
    char *output = buffer_extend(records, sizeof size + key.size + sizeof stored);
    memcpy(bytes_copy(mempcpy(output, &size, sizeof size), key), &stored, sizeof stored);
}

bool digest_records_visit(Bytes *records, DigestVisitor visit, void *context, GError **error) {
    uint32_t size;
    StoredDigest stored;
    while (records->size >= sizeof size) {
        memcpy(&size, records->data, sizeof size);
        Bytes key = {records->data + sizeof size, GUINT32_FROM_LE(size)};
        if (records->size < sizeof size + key.size + sizeof stored)
            break;
        memcpy(&stored, key.data + key.size, sizeof stored);
        if (!visit(context, key, (Digest){GUINT64_FROM_LE(stored.hash), GUINT32_FROM_LE(stored.size)}, error))
            return false;
        *records = bytes_skip(*records, sizeof size + key.size + sizeof stored);
    }
    return true;
}

static bool read_records(void *context, Bytes chunk, GError **error) {
    DigestFileReader *reader = context;
    buffer_append(&reader->unread, chunk);
    Bytes remaining = buffer_get_bytes(&reader->unread);
    bool ok = digest_records_visit(&remaining, reader->visit, reader->context, error);
    memmove(reader->unread.data, remaining.data, remaining.size);
    reader->unread.size = remaining.size;
    return ok;
}

bool digest_file_read(const char *path, DigestVisitor visit, void *context, GError **error) {
    DigestFileReader reader = {.visit = visit, .context = context};
    bool ok = file_read(path, read_records, &reader, error);
    if (ok && reader.unread.size)
        ok = fail_with_code(error, ERROR_FAILED, "%s is truncated: its last record has only %zu bytes", path,
                            reader.unread.size);
    buffer_clear(&reader.unread);
    return ok;
}
