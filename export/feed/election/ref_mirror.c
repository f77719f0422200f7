#include "export/feed/election/ref_mirror.h"

#include "base/log.h"
#include "export/transport/kafka/control_topic.h"
#include "export/transport/message/refs.h"

constexpr size_t CHUNK_SIZE = MAX_CONTROL_PAYLOAD_SIZE - KIB;
constexpr unsigned MAX_IDLE_HEARTBEAT_COUNT = 60;

typedef struct {
    Buffer content;
    unsigned idle_heartbeat_count;
} PartialDocument;

struct RefMirror {
    const Config *config;
    GHashTable *documents; /* SHA-256 to PartialDocument */
};

bool ref_mirror_send(void *control_writer, const Checksum *sha256, Bytes document, CancelToken *cancel,
                     GError **error) {
    for (size_t offset = 0; offset < document.size; offset += CHUNK_SIZE) {
        g_autoptr(json_t) header =
            control_header_new(CONTROL_REF, "{ss sI sI}", "sha256", sha256->text, "offset",
                               (json_int_t)offset, "bytes", (json_int_t)document.size);
        Bytes chunk = {document.data + offset, MIN(CHUNK_SIZE, document.size - offset)};
        if (!control_record_commit(control_writer, (ControlRecord){header, chunk}, cancel, error))
            return false;
    }
    return true;
}

static void free_document(void *value) {
    PartialDocument *document = value;
    buffer_clear(&document->content);
    g_free(document);
}

RefMirror *ref_mirror_new(const Config *config) {
    RefMirror *mirror = g_new(RefMirror, 1);
    *mirror = (RefMirror){config, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_document)};
    return mirror;
}

void ref_mirror_free(RefMirror *mirror) {
    g_hash_table_unref(mirror->documents);
    g_free(mirror);
}

void ref_mirror_add_chunk(RefMirror *mirror, ControlRecord record) {
    const char *sha256 = control_get_string(record.header, "sha256");
    int64_t offset = control_get_integer(record.header, "offset");
    PartialDocument *document = g_hash_table_lookup(mirror->documents, sha256);
    if (!document && offset == 0) {
        document = g_new0(PartialDocument, 1);
        g_hash_table_insert(mirror->documents, g_strdup(sha256), document);
    }
    /* A chunk is repeated if its delivery was, or if two keys have the same document. */
    if (!document || offset != (int64_t)document->content.size)
        return;
    document->idle_heartbeat_count = 0;
    buffer_append(&document->content, record.body);
    if ((int64_t)document->content.size < control_get_integer(record.header, "bytes"))
        return;
    Checksum actual_sha256;
    g_autoptr(GError) store_error = nullptr;
    if (!refs_store(mirror->config, buffer_get_bytes(&document->content), &actual_sha256, &store_error))
        log_warning("cannot store this host's copy of the ref %s: %s", actual_sha256.text,
                    store_error->message);
    g_hash_table_remove(mirror->documents, sha256);
}

static gboolean count_idle_heartbeat(void *, void *value, void *) {
    PartialDocument *document = value;
    return ++document->idle_heartbeat_count > MAX_IDLE_HEARTBEAT_COUNT;
}

void ref_mirror_expire_documents(RefMirror *mirror) {
    g_hash_table_foreach_remove(mirror->documents, count_idle_heartbeat, nullptr);
}

bool ref_mirror_is_idle(const RefMirror *mirror) {
    return g_hash_table_size(mirror->documents) == 0;
}
