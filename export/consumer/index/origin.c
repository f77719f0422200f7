#include "export/consumer/index/origin.h"

#include "base/clock.h"
#include "export/consumer/index/mapping.h"

json_t *index_origin_create(const IndexRequest *request, const Run *run, const json_t *shape) {
    g_autofree char *started = run ? clock_format_time(run->manifest->started) : nullptr;
    Checksum mapping = index_mapping_compute_hash(request->overlay);
    json_t *origin = json_pack("{ss ss* ss* ss}", "dataset", request->dataset->name, "run",
                               run ? run->name : nullptr, "started", started, "mapping", mapping.text);
    json_object_update_new(origin, json_deep_copy(shape));
    return origin;
}

static const char *get_member(const json_t *origin, const char *name) {
    return json_string_value(json_object_get(origin, name));
}

/* A member that either origin lacks is no difference. */
static bool is_member_different(const json_t *a, const json_t *b, const char *name) {
    return get_member(a, name) && get_member(b, name) &&
           !g_str_equal(get_member(a, name), get_member(b, name));
}

static bool is_format_different(const json_t *a, const json_t *b) {
    return is_member_different(a, b, "mapping") || is_member_different(a, b, "definition") ||
           is_member_different(a, b, "types");
}

static bool is_run_different(const json_t *a, const json_t *b) {
    return is_member_different(a, b, "run") || is_member_different(a, b, "started");
}

/* Only the runs of different hosts are ordered by the clock. */
static bool has_newer_run(const IndexTarget *target, const json_t *expected_origin) {
    return is_run_different(target->origin, expected_origin) &&
           (!target->is_from_other_host ||
            g_strcmp0(get_member(expected_origin, "started"), get_member(target->origin, "started")) > 0);
}

IndexVerdict index_origin_compare(const IndexRequest *request, const LiveIndex *live,
                                  const json_t *expected_origin) {
    const IndexTarget *target = live->target;
    if (!target || live->is_position_lost)
        return INDEX_OUTDATED;
    bool has_new_format = is_format_different(target->origin, expected_origin);
    bool has_new_run = has_newer_run(target, expected_origin);
    bool needs_repair = rejections_get_summary(target->rejections).unretryable_count > 0;
    if (!request->follow)
        return has_new_format || has_new_run || needs_repair ? INDEX_OUTDATED : INDEX_CURRENT;
    if (!has_new_format && !(has_new_run && (needs_repair || !request->dataset->topic)))
        return INDEX_CURRENT;
    const json_t *rolled_back = target->rolled_back_origin;
    bool is_rolled_back = rolled_back && !is_format_different(rolled_back, expected_origin) &&
                          (has_new_format || !is_run_different(rolled_back, expected_origin));
    return is_rolled_back ? INDEX_ROLLED_BACK : INDEX_OUTDATED;
}

bool index_origin_ensure_definition(const IndexRequest *request, SearchClient *client, LiveIndex *live,
                                    const json_t *expected_origin, GError **error) {
    IndexTarget *target = live->target;
    if (!target || get_member(target->origin, "definition"))
        return true;
    g_autofree char *directory = runs_get_directory(request->config, request->dataset->name);
    g_autoptr(GPtrArray) runs = runs_list(directory, error);
    if (!runs)
        return false;
    const char *definition = get_member(expected_origin, "definition");
    for (guint i = 0; i < runs->len; i++) {
        const Run *run = runs->pdata[i];
        if (g_strcmp0(run->name, get_member(target->origin, "run")) == 0)
            definition = run->manifest->definition;
    }
    live_index_stop_following(live);
    json_object_set_new(target->origin, "definition", json_string(definition));
    json_object_set_new(target->record, "origin", json_deep_copy(target->origin));
    return index_target_save(client, target, error);
}
