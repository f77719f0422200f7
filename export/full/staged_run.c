#include "export/full/staged_run.h"

#include <inttypes.h>

#include "base/clock.h"
#include "export/document/bind/schema_derivation.h"
#include "export/run/change_checkpoint.h"
#include "export/run/runs.h"
#include "export/run/source_position.h"
#include "export/storage/compressor.h"

#define PLAN_NAME "_plan.json"

StagedRun *staged_run_new(const Config *config, const BoundDefinition *definition, const char *path) {
    StagedRun *staged_run = g_new(StagedRun, 1);
    *staged_run = (StagedRun){.config = config, .definition = definition, .path = g_strdup(path)};
    return staged_run;
}

void staged_run_free(StagedRun *staged_run) {
    plan_clear(&staged_run->plan);
    json_decref(staged_run->source_position);
    json_decref(staged_run->feed_position);
    g_clear_pointer(&staged_run->previous_journal, part_journal_free);
    g_clear_pointer(&staged_run->digest_merger, digest_merger_free);
    g_free(staged_run->parts);
    g_free(staged_run->path);
    g_free(staged_run);
}

char *definition_format_fingerprint(const BoundDefinition *definition) {
    return g_strdup_printf("%016" PRIx64, definition->fingerprint);
}

/* The settings that every part of one run must share. */
static json_t *settings_to_json(const StagedRun *staged_run) {
    g_autofree char *fingerprint = definition_format_fingerprint(staged_run->definition);
    return json_pack("{si ss ss ss sI}", "format", MANIFEST_FORMAT, "dataset", staged_run->definition->name,
                     "definition", fingerprint, "extension",
                     compression_get_extension(staged_run->config->compression), "shards",
                     (json_int_t)staged_run->definition->dataset->shards);
}

static bool check_settings(const StagedRun *staged_run, const json_t *stored_settings, GError **error) {
    g_autoptr(json_t) current_settings = settings_to_json(staged_run);
    if (json_equal(current_settings, stored_settings))
        return true;
    g_autofree char *stored_text = json_dumps(stored_settings, JSON_COMPACT);
    g_autofree char *current_text = json_dumps(current_settings, JSON_COMPACT);
    return fail_with_code(
        error, ERROR_FAILED,
        "%s was planned with another definition, schema, compression or shard count: " PLAN_NAME
        " has %s, expected %s",
        staged_run->path, stored_text ? stored_text : "no settings", current_text);
}

/* Returns null if the schema is too large for a manifest. */
static json_t *create_schema_json(const StagedRun *staged_run) {
    g_autoptr(Arena) arena = arena_new();
    const SchemaNode *schema = definition_derive_schema(arena, staged_run->definition, nullptr);
    return schema ? schema_tree_to_json(schema) : nullptr;
}

/* A column's width and nullability are not in the fingerprint, but the manifest's schema must describe every
 * part. `stored_schema` is null if the plan has none. */
static bool check_schema(const StagedRun *staged_run, const json_t *stored_schema, GError **error) {
    g_autoptr(json_t) schema = create_schema_json(staged_run);
    if (!stored_schema || json_equal(schema, stored_schema))
        return true;
    return fail_with_code(error, ERROR_FAILED,
                          "%s was planned with another schema: the type or nullability of a field differs "
                          "from `schema` in " PLAN_NAME,
                          staged_run->path);
}

static void allocate_parts(StagedRun *staged_run) {
    staged_run->parts = g_new0(PartSummary, plan_get_shard_count(&staged_run->plan));
    staged_run->digest_merger = digest_merger_new(staged_run->parts, plan_get_shard_count(&staged_run->plan));
}

bool staged_run_create(StagedRun *staged_run, GError **error) {
    /* Publishing needs this listing, so fail before any part is written. */
    g_autofree char *directory = g_path_get_dirname(staged_run->path);
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    if (!runs)
        return false;
    allocate_parts(staged_run);
    g_autofree char *journal_path = g_build_filename(staged_run->path, PART_JOURNAL_NAME, nullptr);
    g_autofree char *path = g_build_filename(staged_run->path, PLAN_NAME, nullptr);
    g_autoptr(json_t) plan_json =
        json_pack("{so sI sI sI sO? sO? so so*}", "settings", settings_to_json(staged_run), "min_version",
                  (json_int_t)staged_run->min_version, "started", (json_int_t)staged_run->started,
                  "snapshot_time", (json_int_t)staged_run->snapshot_time, "source_position",
                  staged_run->source_position, "feed_position", staged_run->feed_position, "plan",
                  plan_to_json(&staged_run->plan), "schema", create_schema_json(staged_run));
    return directory_remove_tree(staged_run->path, error) && directory_create(journal_path, error) &&
           jansson_write_file(path, plan_json, error);
}

bool staged_run_load(StagedRun *staged_run, GError **error) {
    g_autofree char *path = g_build_filename(staged_run->path, PLAN_NAME, nullptr);
    g_autoptr(json_t) plan_json = jansson_read_file(path, error);
    if (!plan_json)
        return false;

    if (!check_settings(staged_run, json_object_get(plan_json, "settings"), error) ||
        !check_schema(staged_run, json_object_get(plan_json, "schema"), error))
        return false;
    if (!staged_run->is_shared) {
        staged_run->previous_journal = part_journal_read(staged_run->path, "", error);
        if (!staged_run->previous_journal)
            return false;
    }
    if (!plan_from_json(json_object_get(plan_json, "plan"), &staged_run->plan)) {
        g_clear_pointer(&staged_run->previous_journal, part_journal_free);
        plan_clear(&staged_run->plan);
        return fail_with_code(error, ERROR_FAILED,
                              "%s is corrupt: its shard boundaries or weights are invalid", path);
    }
    staged_run->started = json_integer_value(json_object_get(plan_json, "started"));
    staged_run->snapshot_time = json_integer_value(json_object_get(plan_json, "snapshot_time"));
    staged_run->min_version = json_integer_value(json_object_get(plan_json, "min_version"));
    staged_run->source_position = json_incref(json_object_get(plan_json, "source_position"));
    staged_run->feed_position = json_incref(json_object_get(plan_json, "feed_position"));

    allocate_parts(staged_run);
    return true;
}

bool staged_run_get_start_time(const char *path, int64_t *started, GError **error) {
    g_autofree char *plan_path = g_build_filename(path, PLAN_NAME, nullptr);
    g_autoptr(json_t) plan_json = nullptr;
    if (!jansson_read_optional_file(plan_path, &plan_json, error))
        return false;
    *started = json_integer_value(json_object_get(plan_json, "started"));
    return true;
}

char *staged_run_get_part_name(const StagedRun *staged_run, size_t shard_index) {
    return g_strdup_printf("part-%05zu%s", shard_index,
                           compression_get_extension(staged_run->config->compression));
}

bool staged_run_write_digests(StagedRun *staged_run, GError **error) {
    return digest_merger_finish(staged_run->digest_merger, staged_run->path, &staged_run->digests_sha256,
                                error);
}

/* Removes the plan, the part journal, and the partial files of a killed attempt. */
static bool remove_working_files(const StagedRun *staged_run, GError **error) {
    g_autoptr(GPtrArray) names = directory_list(staged_run->path, error);
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *path = g_build_filename(staged_run->path, name, nullptr);
        if (!g_str_has_prefix(name, "part-") && !g_str_equal(name, DIGESTS_NAME) &&
            !g_str_equal(name, MANIFEST_NAME) && !directory_remove_tree(path, error))
            return false;
    }
    return names != nullptr;
}

static const char *get_snapshot_kind(const StagedRun *staged_run) {
    const GPtrArray *nodes = staged_run->definition->nodes;
    for (guint i = 0; i < nodes->len; i++) {
        const Node *node = nodes->pdata[i];
        if (!node->table->transactional)
            return "none";
    }
    return staged_run->previous_journal || staged_run->is_shared ? "per-shard" : "single";
}

char *staged_run_publish(StagedRun *staged_run, GError **error) {
    const BoundDefinition *definition = staged_run->definition;
    g_autofree char *directory = g_path_get_dirname(staged_run->path);
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    if (!runs)
        return nullptr;
    g_autofree char *name =
        runs_choose_name(directory, runs, staged_run->config->timezone, staged_run->started);
    /* Parts from later snapshots can reflect transactions beyond the position's GTID sets. */
    if (staged_run->previous_journal || staged_run->is_shared) {
        json_object_del(staged_run->source_position, POSITION_GTID_SET);
        json_object_del(staged_run->source_position, POSITION_MAX_GTID_SET);
    }
    g_autofree char *fingerprint = definition_format_fingerprint(definition);
    g_autoptr(json_t) key = json_array();
    for (guint i = 0; i < definition->key.columns->len; i++)
        json_array_append_new(key, json_string(definition->key.field_names[i]));
    g_autoptr(json_t) schema = create_schema_json(staged_run);
    const Run *newest = runs->len ? runs->pdata[0] : nullptr;
    Manifest manifest = {
        .dataset = definition->name,
        .run = name,
        .marker = staged_run->config->marker,
        .snapshot = get_snapshot_kind(staged_run),
        .definition = fingerprint,
        .sequence = newest ? newest->manifest->sequence + 1 : 1,
        .started = staged_run->started,
        .snapshot_time = staged_run->snapshot_time,
        .finished = clock_get_realtime(),
        .min_version = staged_run->min_version,
        .has_change_destination = dataset_has_change_destination(staged_run->config, definition->dataset),
        .key = key,
        .schema = schema,
        .source_position = staged_run->source_position,
        .feed_position = staged_run->feed_position,
        .digests_sha256 = staged_run->digests_sha256,
        .files = staged_run->parts,
        .file_count = plan_get_shard_count(&staged_run->plan),
    };
    if (!manifest_write(&manifest, staged_run->path, error) || !remove_working_files(staged_run, error))
        return nullptr;
    if (!runs_publish(staged_run->path, name, manifest.marker, error))
        return nullptr;
    return g_build_filename(directory, name, nullptr);
}
