#include "export/consumer/index/target.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/directory.h"
#include "base/log.h"
#include "export/transport/transport.h"

#define RECORD_NAME "rowfold"

/* How long the cluster keeps a delete's version. It must exceed the time for which a write that timed out in
 * the client can remain queued in the cluster. */
#define TOMBSTONE_RETENTION "15m"

void index_target_free(IndexTarget *target) {
    g_free(target->name);
    json_decref(target->record);
    json_decref(target->origin);
    json_decref(target->rolled_back_origin);
    rejections_free(target->rejections);
    json_decref(target->refresh_interval);
    g_free(target);
}

static json_t *get_index_meta(const json_t *index) {
    return json_object_get(json_object_get(index, "mappings"), "_meta");
}

/* Returns null unless rowfold created the index for `alias`. */
static json_t *get_index_record(const json_t *index, const char *alias) {
    json_t *record = json_object_get(get_index_meta(index), RECORD_NAME);
    return g_strcmp0(json_string_value(json_object_get(record, "alias")), alias) == 0 ? record : nullptr;
}

static const char *get_string_member(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

/* Returns a random identifier of DATA_DIR, or null if it is read-only and has none. The identifier is the
 * target of a link, so that its creation is atomic and exclusive. */
static char *ensure_host_id(const IndexRequest *request) {
    g_autofree char *path = index_request_get_path(request, "_host", "");
    char *host_id = g_file_read_link(path, nullptr);
    if (host_id)
        return host_id;
    g_autofree char *directory = g_path_get_dirname(path), *new_id = g_uuid_string_random();
    if (directory_create(directory, nullptr) && symlink(new_id, path) == 0)
        (void)directory_sync(directory, nullptr); /* a lost identifier only costs a load */
    return g_file_read_link(path, nullptr);
}

static bool is_from_other_host(const IndexRequest *request, const json_t *record) {
    g_autofree char *host_id = ensure_host_id(request);
    const char *creator_id = get_string_member(record, "host");
    return creator_id && host_id && !g_str_equal(creator_id, host_id);
}

static char *get_rejections_directory(const IndexRequest *request, const char *index_name) {
    g_autofree char *file_name = g_strdelimit(g_strdup(index_name), "/", '_');
    return index_request_get_path(request, file_name, ".rejected");
}

static IndexTarget *target_new(const IndexRequest *request, const char *name, json_t *record) {
    g_autofree char *directory = get_rejections_directory(request, name);
    IndexTarget *target = g_new(IndexTarget, 1);
    *target = (IndexTarget){.name = g_strdup(name),
                            .record = json_incref(record),
                            .origin = json_deep_copy(json_object_get(record, "origin")),
                            .rolled_back_origin = json_deep_copy(json_object_get(record, "rolled_back")),
                            .is_from_other_host = is_from_other_host(request, record),
                            .rejections = rejections_new(directory, record)};
    return target;
}

const char *index_target_get_previous_name(const IndexTarget *target) {
    return get_string_member(target->record, "previous");
}

bool index_target_check_position_owner(const IndexRequest *request, const IndexTarget *target,
                                       GError **error) {
    if (!target->is_from_other_host || !request->dataset->topic || transport_uses_kafka(request->config))
        return true;
    return fail_with_code(error, ERROR_POSITION_LOST, "%s follows the feed files of another data_dir",
                          target->name);
}

bool index_target_check_rejections(const IndexRequest *request, const IndexTarget *target, GError **error) {
    uint64_t rejected_count = rejections_get_summary(target->rejections).count;
    if (rejected_count <= request->max_rejected_count)
        return true;
    g_autoptr(json_t) list = rejections_list(target->rejections, 1);
    const json_t *first = json_array_get(list, 0);
    g_autofree char *example = get_string_member(first, "key")
                                   ? g_strdup_printf("; key `%.512s`: %s", get_string_member(first, "key"),
                                                     get_string_member(first, "reason"))
                                   : g_strdup("");
    return fail_with_code(
        error, ERROR_FAILED, "%s has rejected %" PRIu64 " of the documents, and %s is %" PRIu64 "%s",
        target->name, rejected_count, request->is_service ? "`index.max_rejected`" : "--max-rejected",
        request->max_rejected_count, example);
}

/* Requests `/`, `name` and `path_suffix` concatenated. Returns an empty object for status 404. */
static json_t *request_if_present(SearchClient *client, const char *method, const char *name,
                                  const char *path_suffix, GError **error) {
    g_autofree char *path = g_strconcat("/", name, path_suffix, nullptr);
    g_autoptr(GError) local_error = nullptr;
    json_t *response = search_request_json(client, method, path, nullptr, &local_error);
    if (!response && search_get_failed_status(client) == 404)
        return json_object();
    if (!response)
        g_propagate_error(error, g_steal_pointer(&local_error));
    return response;
}

/* Returns an object with a member for each index that `name` matches. `name` may be an alias or a pattern. */
static json_t *get_mappings(SearchClient *client, const char *name, GError **error) {
    return request_if_present(client, "GET", name, "/_mapping", error);
}

static bool send_put_request(SearchClient *client, const IndexTarget *target, const char *path_suffix,
                             const json_t *body, GError **error) {
    g_autofree char *path = g_strconcat("/", target->name, path_suffix, nullptr);
    return search_send_request(client, "PUT", path, body, error);
}

static const char *get_dataset_name(const json_t *record) {
    return get_string_member(json_object_get(record, "origin"), "dataset");
}

bool index_target_find(const IndexRequest *request, SearchClient *client, const char *name,
                       IndexTarget **target, GError **error) {
    const char *alias = request->alias;
    g_autoptr(json_t) indexes = get_mappings(client, name, error);
    if (!indexes)
        return false;
    if (json_object_get(indexes, alias))
        return fail_with_code(error, ERROR_USAGE,
                              "`%s` is an index, so it cannot be an alias; choose another alias", alias);
    const char *index_name;
    json_t *index;
    json_object_foreach(indexes, index_name, index) {
        json_t *record = get_index_record(index, alias);
        const char *dataset_name = get_dataset_name(record);
        if (!dataset_name)
            continue;
        if (!g_str_equal(dataset_name, request->dataset->name))
            return fail_with_code(error, ERROR_USAGE,
                                  "the alias `%s` holds the dataset `%s`, not `%s`; choose another alias, or "
                                  "delete the index %s",
                                  alias, dataset_name, request->dataset->name, index_name);
        if (json_object_size(indexes) == 1)
            *target = target_new(request, index_name, record);
    }
    return true;
}

static json_int_t get_creation_time(const json_t *record) {
    return json_integer_value(json_object_get(record, "created"));
}

static bool is_unused(const IndexRequest *request, const char *name, const json_t *index,
                      json_t *aliased_indexes) {
    const json_t *record = get_index_record(index, request->alias);
    /* A clone of an index has the same record, but a different name. */
    if (g_strcmp0(get_string_member(record, "index"), name) != 0 ||
        g_strcmp0(get_dataset_name(record), request->dataset->name) != 0 ||
        json_object_get(aliased_indexes, name))
        return false;
    json_int_t live_creation_time = 0;
    for (void *entry = json_object_iter(aliased_indexes); entry;
         entry = json_object_iter_next(aliased_indexes, entry)) {
        const json_t *live_record = get_index_record(json_object_iter_value(entry), request->alias);
        if (g_strcmp0(get_string_member(live_record, "previous"), name) == 0)
            return false;
        live_creation_time = MAX(live_creation_time, get_creation_time(live_record));
    }
    /* The other host may be loading it. */
    return !is_from_other_host(request, record) || get_creation_time(record) < live_creation_time;
}

static bool remove_index(const IndexRequest *request, SearchClient *client, const char *name,
                         GError **error) {
    g_autoptr(json_t) response = request_if_present(client, "DELETE", name, "", error);
    if (!response)
        return false;
    log_info("removed the index %s", name);
    g_autofree char *directory = get_rejections_directory(request, name);
    g_autoptr(GError) remove_error = nullptr;
    if (!directory_remove_tree(directory, &remove_error))
        log_warning("cannot remove the rejected documents of %s: %s", name, remove_error->message);
    return true;
}

bool index_target_remove_unused(const IndexRequest *request, SearchClient *client, GError **error) {
    g_autofree char *pattern = g_strconcat(request->alias, "-*", nullptr);
    g_autoptr(json_t) candidates = get_mappings(client, pattern, error);
    g_autoptr(json_t) aliased_indexes = candidates ? get_mappings(client, request->alias, error) : nullptr;
    if (!aliased_indexes)
        return false;
    const char *name;
    json_t *index;
    json_object_foreach(candidates, name, index) {
        if (is_unused(request, name, index, aliased_indexes) && !remove_index(request, client, name, error))
            return false;
    }
    return true;
}

static json_t *ensure_object_member(json_t *object, const char *name) {
    if (!json_object_get(object, name))
        json_object_set_new(object, name, json_object());
    return json_object_get(object, name);
}

IndexTarget *index_target_create(const IndexRequest *request, SearchClient *client, const Run *run,
                                 const json_t *origin, json_t *body, GError **error) {
    /* The timestamp distinguishes two loads of the same run. */
    json_int_t creation_time = clock_get_realtime() / MILLISECOND;
    g_autofree char *name =
        g_strdup_printf("%s-%s-%" PRIx64, request->alias, run->name, (uint64_t)creation_time);
    g_strcanon(name, G_CSET_a_2_z G_CSET_DIGITS "-_.", '_');
    g_autofree char *host_id = ensure_host_id(request);
    g_autoptr(json_t) record =
        json_pack("{ss ss so so? ss* sI}", "alias", request->alias, "index", name, "origin",
                  json_deep_copy(origin), "feed_position", json_deep_copy(run->manifest->feed_position),
                  "host", host_id, "created", creation_time);
    g_autoptr(IndexTarget) target = target_new(request, name, record);
    json_object_set(ensure_object_member(ensure_object_member(body, "mappings"), "_meta"), RECORD_NAME,
                    target->record);
    g_autoptr(GError) local_error = nullptr;
    /* The index already exists if an earlier attempt succeeded and its response was lost. */
    if (send_put_request(client, target, "", body, &local_error) ||
        search_error_has_type(search_get_failed_error(client), "resource_already_exists_exception"))
        return g_steal_pointer(&target);
    if (search_get_failed_status(client) == 400)
        error_set(error, ERROR_USAGE, "cannot create the index %s; check %s: %s", target->name,
                  index_request_get_mapping_option(request), local_error->message);
    else
        g_propagate_error(error, g_steal_pointer(&local_error));
    return nullptr;
}

bool index_target_begin_load(SearchClient *client, IndexTarget *target, GError **error) {
    /* Reads the effective settings, since an index template can set them too. */
    g_autofree char *path = g_strconcat("/", target->name, "/_settings?flat_settings=true", nullptr);
    g_autoptr(json_t) response = search_request_json(client, "GET", path, nullptr, error);
    if (!response)
        return false;
    const json_t *settings = json_object_get(json_object_get(response, target->name), "settings");
    target->refresh_interval = json_incref(json_object_get(settings, "index.refresh_interval"));
    g_autoptr(json_t) changes = json_pack("{ss}", "index.refresh_interval", "-1");
    if (!json_object_get(settings, "index.gc_deletes"))
        json_object_set_new(changes, "index.gc_deletes", json_string(TOMBSTONE_RETENTION));
    return send_put_request(client, target, "/_settings", changes, error);
}

bool index_target_end_load(SearchClient *client, const IndexTarget *target, GError **error) {
    g_autoptr(json_t) changes = json_pack("{sO?}", "index.refresh_interval", target->refresh_interval);
    return send_put_request(client, target, "/_settings", changes, error);
}

bool index_target_save(SearchClient *client, const IndexTarget *target, GError **error) {
    /* An update replaces all of `_meta`, whose other members belong to the user. */
    g_autoptr(json_t) indexes = get_mappings(client, target->name, error);
    if (!indexes)
        return false;
    json_t *meta = get_index_meta(json_object_get(indexes, target->name));
    if (!json_object_get(meta, RECORD_NAME))
        return fail_with_code(
            error, ERROR_FAILED,
            "the index %s was removed, or lost its `_meta`, while in use; delete the index if it "
            "exists, and run again",
            target->name);
    rejections_store(target->rejections, target->record);
    json_object_set(meta, RECORD_NAME, target->record);
    g_autoptr(json_t) body = json_pack("{sO}", "_meta", meta);
    return send_put_request(client, target, "/_mapping", body, error);
}

bool index_target_refresh(SearchClient *client, const IndexTarget *target, GError **error) {
    g_autofree char *path = g_strconcat("/", target->name, "/_refresh", nullptr);
    return search_send_request(client, "POST", path, nullptr, error);
}

bool index_target_move_alias(SearchClient *client, const IndexTarget *target, const char *alias,
                             GError **error) {
    /* Each attempt reads the alias again, since an attempt whose response was lost may have changed it. */
    for (SearchRetry retry = {};;) {
        g_autoptr(json_t) aliased_indexes = get_mappings(client, alias, error);
        if (!aliased_indexes)
            return false;
        g_autoptr(json_t) body =
            json_pack("{s[{s{ssss}}]}", "actions", "add", "index", target->name, "alias", alias);
        for (void *iterator = json_object_iter(aliased_indexes); iterator;
             iterator = json_object_iter_next(aliased_indexes, iterator))
            if (!g_str_equal(json_object_iter_key(iterator), target->name))
                json_array_append_new(json_object_get(body, "actions"),
                                      json_pack("{s{ssss}}", "remove", "index",
                                                json_object_iter_key(iterator), "alias", alias));
        g_autofree char *text = json_dumps(body, JSON_COMPACT);
        g_autoptr(GError) local_error = nullptr;
        SearchResponse response;
        if (search_send_once(client, "POST", "/_aliases", "application/json", bytes_from_string(text),
                             &response, &local_error)) {
            if (response.status != 200)
                return search_fail(client, response, error);
            return true;
        }
        if (!search_wait_to_retry(client, &retry, &local_error, error))
            return false;
    }
}
