#include "cmd/command.h"
#include "export/document/build/fetch.h"
#include "export/document/value/raw_json.h"

static gboolean pretty;

static bool print_document(Bytes json, GError **error) {
    g_auto(Buffer) pretty_json = {};
    if (pretty)
        raw_json_append_pretty(&pretty_json, json);
    return command_print_line(pretty ? buffer_get_bytes(&pretty_json) : json, error);
}

static bool print_documents(const BoundDefinition *definition, Connection *connection, char **key_arguments,
                            size_t key_count, GError **error) {
    g_auto(ByteSet) keys = {};
    g_autofree uint32_t *key_indexes = g_new(uint32_t, key_count);
    for (size_t i = 0; i < key_count; i++) {
        g_auto(Buffer) key = {};
        if (!key_normalize(&definition->key, bytes_from_string(key_arguments[i]), &key, error))
            return false;
        key_indexes[i] = byte_set_add(&keys, buffer_get_bytes(&key));
    }
    g_auto(Buffer) text = {};
    g_autofree Bytes *documents = g_new(Bytes, keys.count);
    if (!fetch_documents(definition, connection, &keys, &text, documents, error))
        return false;
    g_auto(Buffer) missing_keys = {};
    for (size_t i = 0; i < key_count; i++) {
        if (!documents[key_indexes[i]].data)
            buffer_printf(&missing_keys, "%s`%s`", missing_keys.size ? ", " : "", key_arguments[i]);
        else if (!print_document(documents[key_indexes[i]], error))
            return false;
    }
    if (missing_keys.size)
        return fail_with_code(error, ERROR_NOT_FOUND, "`%s` has no document with the key %s",
                              definition->name, buffer_get_string(&missing_keys));
    return true;
}

static bool run_show_command(const Invocation *invocation, GError **error) {
    const DatasetConfig *dataset = config_find_dataset(invocation->config, invocation->arguments[0], error);
    if (!dataset)
        return false;
    g_autoptr(Connection) connection = nullptr;
    g_autoptr(Catalog) catalog = command_connect_and_bind(invocation, dataset, &connection, error);
    if (!catalog)
        return false;
    return print_documents(catalog->datasets->pdata[0], connection, invocation->arguments + 1,
                           invocation->argument_count - 1, error);
}

const Command show_command = {
    .name = "show",
    .usage = "DATASET KEY...",
    .summary = "Print documents as they are now",
    .examples = "  rowfold show video 42 43\n  rowfold show episode '[\"s1\",7]'",
    .options =
        (const GOptionEntry[]){
            {"pretty", 0, 0, G_OPTION_ARG_NONE, &pretty, "Print indented JSON", nullptr},
            {},
        },
    .min_argument_count = 2,
    .max_argument_count = UNLIMITED_ARGUMENTS,
    .run = run_show_command,
};
