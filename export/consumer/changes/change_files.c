#include "export/consumer/changes/change_files.h"

#include <inttypes.h>

#include "base/log.h"
#include "export/consumer/push/job.h"
#include "export/document/bind/definition.h"
#include "export/document/bind/schema_derivation.h"

/* If another host is writing one of these files, its attempt fails and is repeated. */
static bool remove_temporary_files(const ChangeTable *table, const char *directory, GError **error) {
    g_autoptr(GPtrArray) entries = storage_list_directory(table->storage, directory, error);
    for (guint i = 0; entries && i < entries->len; i++) {
        const StorageEntry *entry = entries->pdata[i];
        g_autofree char *target_name = atomic_file_get_target_name(entry->name);
        g_autofree char *location = g_build_filename(directory, entry->name, nullptr);
        int64_t max_version;
        if (target_name && change_table_parse_file_name(target_name, &max_version) &&
            !storage_remove_entry(table->storage, location, error))
            return false;
    }
    return entries != nullptr;
}

static bool upload_file(ChangeTable *table, const ChangeFile *file, int64_t max_version, GError **error) {
    g_autofree char *date = change_table_format_date(max_version);
    g_autofree char *name =
        change_table_format_file_name(max_version, &file->content->sha256, file->extension);
    g_autofree char *directory = g_strconcat(table->location, "/" PARTITION_PREFIX, date, nullptr);
    g_autofree char *location = g_build_filename(directory, name, nullptr);
    if (!table->is_clean && !remove_temporary_files(table, directory, error))
        return false;
    table->is_clean = storage_write_file(table->storage, location, file->content, error);
    if (!table->is_clean)
        return false;
    log_debug("delivered %" PRIu64 " changes to `%s` as %s", file->row_count, table->destination->name,
              location);
    if (file->invalid_date_count)
        log_info("%s at `%s` has null in place of %" PRIu64 " invalid dates", location,
                 table->destination->name, file->invalid_date_count);
    return true;
}

static bool write_matching_changes(ChangeTable *table, ChangeBatch *batch, const SchemaNode *document_schema,
                                   GError **error) {
    g_autoptr(Arena) arena = arena_new();
    g_auto(ChangeFile) file = {};
    if (!change_batch_encode(batch, change_table_create_schema(arena, document_schema), table->config,
                             table->destination, &file, error))
        return false;
    return !file.content || upload_file(table, &file, batch->max_version, error);
}

static const SchemaNode *derive_current_schema(const ChangeTable *table, Arena *arena, GError **error) {
    g_autoptr(Connection) connection = connection_open(&table->config->source, table->cancel, error);
    g_autoptr(Catalog) catalog =
        connection ? catalog_bind_dataset(table->config, table->dataset, connection, error) : nullptr;
    return catalog ? definition_derive_schema(arena, catalog->datasets->pdata[0], error) : nullptr;
}

static bool write_with_run_schemas(ChangeTable *table, ChangeBatch *batch, Arena *arena, GError **error) {
    g_autofree char *directory = runs_get_directory(table->config, table->dataset->name);
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    for (guint i = 0; runs && i < runs->len && batch->changes.count; i++) {
        const Run *run = runs->pdata[i];
        if (!run->manifest->schema)
            continue;
        const SchemaNode *schema = manifest_get_schema(run->manifest, arena, error);
        if (!schema || !write_matching_changes(table, batch, schema, error))
            return false;
    }
    return runs != nullptr;
}

/* Messages do not name their schema. The current one is derived after they were read, so a message that
 * does not match it is from an earlier definition, which a run may have. */
bool change_files_write(ChangeTable *table, ChangeBatch *batch, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GError) bind_error = nullptr;
    const SchemaNode *schema = derive_current_schema(table, arena, &bind_error);
    if (schema && !write_matching_changes(table, batch, schema, error))
        return false;
    if (batch->changes.count && !write_with_run_schemas(table, batch, arena, error))
        return false;
    return schema || !batch->changes.count || fail_with_cause(error, &bind_error);
}
