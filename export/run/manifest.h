/* `_manifest.json`: the metadata and file list of a finished run. */
#pragma once

#include "base/arena.h"
#include "base/jansson_util.h"
#include "export/document/value/schema_tree.h"
#include "export/format/part_summary.h"

#define MANIFEST_NAME "_manifest.json"
#define DIGESTS_NAME "_digests"
#define DELIVERY_MEMBER                                                                                      \
    "delivery" /* only in the manifest of a pushed partition, which has no digest file                       \
                */
constexpr int MANIFEST_FORMAT = 1;

typedef struct {
    json_t *json; /* the parsed file; owns the strings and JSON values below */
    const char *dataset, *run, *marker;
    const char *snapshot;   /* "single", "per-shard" or "none" */
    const char *definition; /* the definition's fingerprint */
    int64_t sequence;       /* orders a dataset's runs independently of the clock */
    int64_t started, snapshot_time, finished;
    int64_t min_version;         /* of the messages to lay over the run; 0 if the manifest has none */
    bool has_change_destination; /* a destination was configured to receive the feed */
    json_t *key, *source_position, *feed_position;
    json_t *schema;                          /* null if the run has none; see manifest_get_schema */
    uint64_t document_count, size, raw_size; /* computed by manifest_write */
    Checksum digests_sha256;
    PartSummary *files;
    size_t file_count;
} Manifest;

[[nodiscard]] bool manifest_write(const Manifest *manifest, const char *directory, GError **error);

/* Every name in a manifest that was read is safe to use as a file name. */
Manifest *manifest_read(const char *directory, GError **error);

/* `*manifest` is null if the file is absent or corrupt. Fails on a read error, and with ERROR_TOO_NEW. */
[[nodiscard]] bool manifest_read_optional(const char *directory, Manifest **manifest, GError **error);
Manifest *manifest_from_json(json_t *json, GError **error);
void manifest_free(Manifest *manifest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Manifest, manifest_free)

/* Returns the schema of the run's documents, allocated in `arena`. Fails with ERROR_UNSUPPORTED if the
 * manifest has none, and like schema_tree_from_json. */
const SchemaNode *manifest_get_schema(const Manifest *manifest, Arena *arena, GError **error);

/* Fails with ERROR_CORRUPT unless file names are unique, checksums are hex, and totals equal their sums. */
[[nodiscard]] bool manifest_validate(const Manifest *manifest, GError **error);

/* The names of all the run's files, with the manifest and then the marker last. */
GPtrArray *manifest_list_file_names(const Manifest *manifest);
