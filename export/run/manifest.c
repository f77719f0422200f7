#include "export/run/manifest.h"

#include <stdckdint.h>

#include "base/clock.h"

bool manifest_write(const Manifest *manifest, const char *directory, GError **error) {
    json_t *files = json_array();
    json_int_t document_count = 0, total_size = 0, total_raw_size = 0;
    for (const PartSummary *part = manifest->files; part < manifest->files + manifest->file_count; part++) {
        json_array_append_new(files,
                              json_pack("{ss sI sI sI ss sI}", "name", part->name, "documents",
                                        (json_int_t)part->document_count, "bytes", (json_int_t)part->size,
                                        "raw_bytes", (json_int_t)part->raw_size, "sha256", part->sha256.text,
                                        "milliseconds", (json_int_t)(part->write_duration / MILLISECOND)));
        document_count += (json_int_t)part->document_count;
        total_size += (json_int_t)part->size;
        total_raw_size += (json_int_t)part->raw_size;
    }
    g_autoptr(json_t) json = json_pack(
        "{si ss ss sI sO sI sI sI ss so so so sO? sO? ss ss ss so}", "format", MANIFEST_FORMAT, "dataset",
        manifest->dataset, "run", manifest->run, "sequence", (json_int_t)manifest->sequence, "key",
        manifest->key, "documents", document_count, "bytes", total_size, "raw_bytes", total_raw_size,
        "snapshot", manifest->snapshot, "started", jansson_new_time(manifest->started), "snapshot_time",
        jansson_new_time(manifest->snapshot_time), "finished", jansson_new_time(manifest->finished),
        "source_position", manifest->source_position, "feed_position", manifest->feed_position, "definition",
        manifest->definition, "marker", manifest->marker, "digests_sha256", manifest->digests_sha256.text,
        "files", files);
    json_object_set_new(json, "min_version", json_integer(manifest->min_version));
    if (manifest->has_change_destination)
        json_object_set_new(json, "changes", json_true());
    if (manifest->schema)
        json_object_set(json, "schema", manifest->schema);
    g_autofree char *path = g_build_filename(directory, MANIFEST_NAME, nullptr);
    return jansson_write_file(path, json, error);
}

static bool is_safe_file_name(const char *name) {
    return *name && *name != '.' && !strchr(name, '/');
}

static bool parse_checksum(const char *text, Checksum *checksum) {
    return g_strlcpy(checksum->text, text, sizeof checksum->text) == sizeof checksum->text - 1;
}

static bool parse_part(json_t *json, PartSummary *part) {
    const char *name, *sha256;
    json_int_t document_count, total_size, total_raw_size, milliseconds = 0;
    if (json_unpack(json, "{ss sI sI sI ss s?I}", "name", &name, "documents", &document_count, "bytes",
                    &total_size, "raw_bytes", &total_raw_size, "sha256", &sha256, "milliseconds",
                    &milliseconds) != 0)
        return false;
    *part = (PartSummary){.document_count = (uint64_t)document_count,
                          .size = (uint64_t)total_size,
                          .raw_size = (uint64_t)total_raw_size,
                          .write_duration = CLAMP(milliseconds, 0, INT32_MAX) * MILLISECOND};
    return g_str_has_prefix(name, "part-") && is_safe_file_name(name) &&
           g_strlcpy(part->name, name, sizeof part->name) < sizeof part->name &&
           parse_checksum(sha256, &part->sha256);
}

static bool parse_fields(Manifest *manifest, GError **error) {
    json_int_t format = json_integer_value(json_object_get(manifest->json, "format")), sequence,
               document_count, total_size, total_raw_size;
    if (format > MANIFEST_FORMAT)
        return fail_with_code(error, ERROR_TOO_NEW,
                              "the manifest has format %lld, and this rowfold reads %d; upgrade rowfold",
                              format, MANIFEST_FORMAT);
    const char *started, *snapshot_time, *finished, *digests;
    json_t *files;
    json_error_t json_error;
    if (json_unpack_ex(manifest->json, &json_error, 0,
                       "{sI ss ss sI so sI sI sI ss ss ss ss so so ss ss ss so}", "format", &format,
                       "dataset", &manifest->dataset, "run", &manifest->run, "sequence", &sequence, "key",
                       &manifest->key, "documents", &document_count, "bytes", &total_size, "raw_bytes",
                       &total_raw_size, "snapshot", &manifest->snapshot, "started", &started, "snapshot_time",
                       &snapshot_time, "finished", &finished, "source_position", &manifest->source_position,
                       "feed_position", &manifest->feed_position, "definition", &manifest->definition,
                       "marker", &manifest->marker, "digests_sha256", &digests, "files", &files) != 0)
        return fail_with_code(error, ERROR_CORRUPT, "the manifest is damaged: %s", json_error.text);
    manifest->schema = json_object_get(manifest->json, "schema");
    manifest->min_version = json_integer_value(json_object_get(manifest->json, "min_version"));
    manifest->has_change_destination = json_is_true(json_object_get(manifest->json, "changes"));
    manifest->sequence = sequence;
    manifest->document_count = (uint64_t)document_count;
    manifest->size = (uint64_t)total_size;
    manifest->raw_size = (uint64_t)total_raw_size;
    if (!clock_parse_time(started, &manifest->started) ||
        !clock_parse_time(snapshot_time, &manifest->snapshot_time) ||
        !clock_parse_time(finished, &manifest->finished) ||
        !parse_checksum(digests, &manifest->digests_sha256))
        return fail_with_code(error, ERROR_CORRUPT,
                              "the manifest is damaged: a time or a checksum is not valid");
    if (!is_safe_file_name(manifest->run) || !is_safe_file_name(manifest->dataset) ||
        !is_safe_file_name(manifest->marker) || manifest->marker[0] != '_')
        return fail_with_code(error, ERROR_CORRUPT,
                              "the manifest is damaged: its run, dataset or marker is not a plain name");
    manifest->file_count = json_array_size(files);
    manifest->files = g_new(PartSummary, manifest->file_count);
    for (size_t i = 0; i < manifest->file_count; i++)
        if (!parse_part(json_array_get(files, i), &manifest->files[i]))
            return fail_with_code(
                error, ERROR_CORRUPT,
                "the manifest is damaged: file %zu lacks a plain part name, its sizes or its checksum", i);
    return true;
}

Manifest *manifest_from_json(json_t *json, GError **error) {
    g_autoptr(Manifest) manifest = g_new0(Manifest, 1);
    manifest->json = json_incref(json);
    return parse_fields(manifest, error) ? g_steal_pointer(&manifest) : nullptr;
}

Manifest *manifest_read(const char *directory, GError **error) {
    g_autofree char *path = g_build_filename(directory, MANIFEST_NAME, nullptr);
    g_autoptr(json_t) json = jansson_read_file(path, error);
    Manifest *manifest = json ? manifest_from_json(json, error) : nullptr;
    if (json && !manifest)
        g_prefix_error(error, "%s: ", path);
    return manifest;
}

bool manifest_read_optional(const char *directory, Manifest **manifest, GError **error) {
    *manifest = nullptr;
    g_autofree char *path = g_build_filename(directory, MANIFEST_NAME, nullptr);
    g_autoptr(json_t) json = nullptr;
    if (!jansson_read_optional_file(path, &json, error))
        return false;
    if (!json)
        return true;
    g_autoptr(GError) parse_error = nullptr;
    *manifest = manifest_from_json(json, &parse_error);
    g_prefix_error(&parse_error, "%s: ", path);
    if (!*manifest && !error_has_code(parse_error, ERROR_CORRUPT))
        return fail_with_cause(error, &parse_error);
    return true;
}

void manifest_free(Manifest *manifest) {
    json_decref(manifest->json);
    g_free(manifest->files);
    g_free(manifest);
}

const SchemaNode *manifest_get_schema(const Manifest *manifest, Arena *arena, GError **error) {
    if (!manifest->schema) {
        error_set(error, ERROR_UNSUPPORTED,
                  "the run %s of `%s` has no schema in its manifest, because rowfold 0.2.0 wrote it or the "
                  "schema has more than %zu nodes; export the dataset again",
                  manifest->run, manifest->dataset, MAX_SCHEMA_NODE_COUNT);
        return nullptr;
    }
    const SchemaNode *schema = schema_tree_from_json(arena, manifest->schema, error);
    if (!schema)
        g_prefix_error(error, "cannot read the manifest of the run %s of `%s`: ", manifest->run,
                       manifest->dataset);
    return schema;
}

static bool is_hex(const Checksum *checksum) {
    return strspn(checksum->text, "0123456789abcdef") == sizeof checksum->text - 1;
}

static bool subtract_checked(uint64_t *total, uint64_t amount) {
    return amount <= INT64_MAX && !ckd_sub(total, *total, amount);
}

static bool has_consistent_totals(const Manifest *manifest) {
    uint64_t document_count = manifest->document_count, total_size = manifest->size,
             total_raw_size = manifest->raw_size;
    if (MAX(document_count, MAX(total_size, total_raw_size)) > INT64_MAX)
        return false;
    for (const PartSummary *part = manifest->files; part < manifest->files + manifest->file_count; part++)
        if (!subtract_checked(&document_count, part->document_count) ||
            !subtract_checked(&total_size, part->size) || !subtract_checked(&total_raw_size, part->raw_size))
            return false;
    return manifest->file_count && !document_count && !total_size && !total_raw_size;
}

bool manifest_validate(const Manifest *manifest, GError **error) {
    g_autoptr(GPtrArray) names = manifest_list_file_names(manifest);
    g_autoptr(GHashTable) seen_names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < names->len; i++) {
        if (!g_hash_table_add(seen_names, names->pdata[i]))
            return fail_with_code(error, ERROR_CORRUPT, "the manifest names a file twice");
        if (!is_hex(i < manifest->file_count ? &manifest->files[i].sha256 : &manifest->digests_sha256))
            return fail_with_code(error, ERROR_CORRUPT, "the manifest has a checksum that is not hex");
    }
    if (!has_consistent_totals(manifest))
        return fail_with_code(error, ERROR_CORRUPT, "the manifest's totals are not those of its files");
    return true;
}

GPtrArray *manifest_list_file_names(const Manifest *manifest) {
    GPtrArray *names = g_ptr_array_new();
    for (size_t i = 0; i < manifest->file_count; i++)
        g_ptr_array_add(names, manifest->files[i].name);
    g_ptr_array_add(names, DIGESTS_NAME);
    g_ptr_array_add(names, MANIFEST_NAME);
    g_ptr_array_add(names, (void *)manifest->marker);
    return names;
}
