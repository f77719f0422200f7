#include "export/run/change_checkpoint.h"

#include "export/run/delivery_record.h"

void change_checkpoint_clear(ChangeCheckpoint *checkpoint) {
    json_decref(checkpoint->topic);
    json_decref(checkpoint->position);
    *checkpoint = (ChangeCheckpoint){};
}

bool destination_receives_changes(const DestinationConfig *destination, const DatasetConfig *dataset) {
    return destination->changes && dataset->topic && config_is_dataset_delivered(destination, dataset->name);
}

bool dataset_has_change_destination(const Config *config, const DatasetConfig *dataset) {
    for (guint i = 0; i < config->destinations->len; i++)
        if (destination_receives_changes(config->destinations->pdata[i], dataset))
            return true;
    return false;
}

json_t *change_checkpoint_to_json(const ChangeCheckpoint *checkpoint) {
    return json_pack("{sO sO sI sI sI sI}", "topic", checkpoint->topic, "position", checkpoint->position,
                     "max_version", (json_int_t)checkpoint->max_version, "read_time",
                     (json_int_t)checkpoint->read_time, "gap_time", (json_int_t)checkpoint->gap_time,
                     "gap_version", (json_int_t)checkpoint->gap_version);
}

bool change_checkpoint_from_json(json_t *json, ChangeCheckpoint *checkpoint) {
    json_t *topic, *position;
    json_int_t max_version, read_time, gap_time, gap_version;
    if (json_unpack(json, "{so so sI sI sI sI}", "topic", &topic, "position", &position, "max_version",
                    &max_version, "read_time", &read_time, "gap_time", &gap_time, "gap_version",
                    &gap_version) != 0)
        return false;
    if (max_version == INT64_MAX || gap_version < 0 || gap_version > max_version ||
        MIN(read_time, gap_time) < 0)
        return false;
    change_checkpoint_clear(checkpoint);
    *checkpoint = (ChangeCheckpoint){
        json_incref(topic), json_incref(position), max_version, read_time, gap_time, gap_version};
    return true;
}

static char *format_path(const Config *config, const DestinationConfig *destination,
                         const DatasetConfig *dataset) {
    g_autofree char *directory = runs_get_directory(config, dataset->name);
    return delivery_record_format_path(directory, destination, ".changes");
}

bool change_checkpoint_read(const Config *config, const DestinationConfig *destination,
                            const DatasetConfig *dataset, ChangeCheckpoint *checkpoint, GError **error) {
    g_autofree char *path = format_path(config, destination, dataset);
    g_autoptr(json_t) json = nullptr;
    if (!jansson_read_optional_file(path, &json, error))
        return false;
    g_autoptr(json_t) url = jansson_new_string(destination->url.text);
    if (json_equal(json_object_get(json, "url"), url))
        change_checkpoint_from_json(json, checkpoint);
    return true;
}

bool change_checkpoint_write(const Config *config, const DestinationConfig *destination,
                             const DatasetConfig *dataset, const ChangeCheckpoint *checkpoint,
                             GError **error) {
    g_autofree char *path = format_path(config, destination, dataset);
    g_autofree char *directory = g_path_get_dirname(path);
    g_autoptr(json_t) json = change_checkpoint_to_json(checkpoint);
    json_object_set_new(json, "url", jansson_new_string(destination->url.text));
    return directory_create(directory, error) && jansson_write_file(path, json, error);
}

static void free_checkpoint(void *checkpoint) {
    change_checkpoint_clear(checkpoint);
    g_free(checkpoint);
}

GPtrArray *change_checkpoint_list(const Config *config, const DatasetConfig *dataset, GError **error) {
    g_autoptr(GPtrArray) checkpoints = g_ptr_array_new_with_free_func(free_checkpoint);
    for (guint i = 0; i < config->destinations->len; i++) {
        const DestinationConfig *destination = config->destinations->pdata[i];
        if (!destination_receives_changes(destination, dataset))
            continue;
        ChangeCheckpoint *checkpoint = g_new0(ChangeCheckpoint, 1);
        g_ptr_array_add(checkpoints, checkpoint);
        if (!change_checkpoint_read(config, destination, dataset, checkpoint, error))
            return nullptr;
    }
    return g_steal_pointer(&checkpoints);
}
