#include "export/run/key_location.h"

#include "export/run/digest_file.h"

typedef struct {
    Bytes key;
    uint64_t record_index;
    bool is_found;
    Digest digest;
} DigestSearch;

static bool compare_record(void *context, Bytes key, Digest digest, GError **) {
    DigestSearch *search = context;
    search->is_found = bytes_equal(key, search->key);
    search->digest = digest;
    search->record_index += !search->is_found;
    return !search->is_found;
}

bool key_location_find(const Run *run, Bytes key, KeyLocation *location, GError **error) {
    *location = (KeyLocation){};
    g_autofree char *path = g_build_filename(run->path, DIGESTS_NAME, nullptr);
    DigestSearch search = {.key = key};
    /* The search ends the read at a match, without an error. */
    if (!digest_file_read(path, compare_record, &search, error) && !search.is_found)
        return false;
    if (!search.is_found)
        return true;
    /* The records are in the order of the parts' lines. */
    uint64_t line_index = search.record_index;
    for (size_t i = 0; i < run->manifest->file_count; i++) {
        const PartSummary *part = &run->manifest->files[i];
        if (line_index < part->document_count) {
            *location = (KeyLocation){.part = part, .line_number = line_index + 1, .digest = search.digest};
            return true;
        }
        line_index -= part->document_count;
    }
    return fail_with_code(error, ERROR_CORRUPT, "%s has more records than the run has documents", path);
}
