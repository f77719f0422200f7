#include "export/consumer/index/replacement.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "export/consumer/index/alias_lock.h"
#include "export/consumer/index/follower.h"
#include "export/consumer/index/loader.h"
#include "export/consumer/index/mapping.h"

constexpr int64_t HANDOVER_TIMEOUT = 30 * SECOND;

/* Applies the feed to an index that the alias does not point at, and makes the result searchable. */
static bool update_candidate(const IndexRequest *request, SearchClient *client, IndexTarget *candidate,
                             bool is_resuming, GError **error) {
    if (!index_follow(request, candidate, (FollowMode){.stop_at_end = true, .resuming = is_resuming}, error))
        return false;
    if (!index_target_check_rejections(request, candidate, error))
        return false;
    return index_target_refresh(client, candidate, error);
}

/* Stops the follower of `live` first, so that `candidate` has every message that a search has seen. */
static bool prepare_switch(const IndexRequest *request, SearchClient *client, LiveIndex *live,
                           IndexTarget *candidate, GError **error) {
    live_index_stop_following(live);
    if (!update_candidate(request, client, candidate, false, error))
        return false;
    json_object_set_new(candidate->record, "previous",
                        jansson_new_string(live->target ? live->target->name : nullptr));
    bool has_moved;
    if (!index_target_save(client, candidate, error) ||
        !live_index_check_alias(live, client, &has_moved, error))
        return false;
    if (has_moved)
        return fail_with_code(error, ERROR_BUSY, "another writer has changed the alias `%s` meanwhile",
                              request->alias);
    return true;
}

static bool populate_index(const IndexRequest *request, SearchClient *client, IndexTarget *target,
                           const Run *run, GError **error) {
    if (!index_target_begin_load(client, target, error) || !index_load_run(request, run, target, error))
        return false;
    uint64_t document_count = run->manifest->document_count;
    if (document_count && rejections_get_summary(target->rejections).count == document_count &&
        request->max_rejected_count >= document_count)
        return fail_with_code(error, ERROR_FAILED,
                              "every document (%" PRIu64 ") was rejected, so the alias `%s` is unchanged",
                              document_count, request->alias);
    if (!update_candidate(request, client, target, false, error))
        return false;
    return index_target_end_load(client, target, error);
}

/* Ignores cancellation, and has a short timeout. On failure, the next start removes the index. */
static void remove_failed_load(const IndexRequest *request) {
    IndexRequest cleanup_request = *request;
    cleanup_request.retry_timeout = SECOND;
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(SearchClient) client = search_client_new(&cleanup_request, nullptr, &local_error);
    if (!client || !index_target_remove_unused(request, client, &local_error))
        log_warning("cannot remove the incomplete index; the next start will: %s",
                    error_get_message(local_error));
}

bool index_replace_with_run(const IndexRequest *request, SearchClient *client, LiveIndex *live,
                            const Run *run, const json_t *origin, GError **error) {
    int64_t start_time = clock_get_monotonic();
    g_autoptr(json_t) body = index_mapping_create(run->manifest, request->overlay, error);
    if (!body || !index_check_position(request, run->manifest->feed_position, error))
        return false;
    if (!index_target_remove_unused(request, client, error))
        return false;
    g_autoptr(IndexTarget) target = index_target_create(request, client, run, origin, body, error);
    if (!target)
        return false;
    log_info("loading run %s, of %" PRIu64 " documents, into %s", run->name, run->manifest->document_count,
             target->name);
    index_monitor_set_loading(request->monitor, target->name);
    bool is_ready = populate_index(request, client, target, run, error) &&
                    prepare_switch(request, client, live, target, error);
    /* After a failed move the alias may point at the index, so it is not removed. */
    bool has_moved = is_ready && index_target_move_alias(client, target, request->alias, error);
    if (has_moved) {
        log_info("`%s` now points at %s, after %.1f s", request->alias, target->name,
                 clock_to_seconds(clock_get_monotonic() - start_time));
        live_index_replace(live, g_steal_pointer(&target));
    }
    index_monitor_set_loading(request->monitor, nullptr);
    /* An unresponsive cluster must not delay the service's shutdown. */
    if (!is_ready && !(request->is_service && cancel_is_requested(request->cancel)))
        remove_failed_load(request);
    return has_moved && index_target_remove_unused(request, client, error);
}

static IndexTarget *find_previous_index(const IndexRequest *request, SearchClient *client,
                                        const LiveIndex *live, GError **error) {
    const char *name = live->target ? index_target_get_previous_name(live->target) : nullptr;
    g_autoptr(IndexTarget) previous = nullptr;
    if (name && !index_target_find(request, client, name, &previous, error))
        return nullptr;
    if (!previous) {
        error_set(error, ERROR_FAILED, "the alias `%s` has no previous index", request->alias);
        return nullptr;
    }
    return index_target_check_position_owner(request, previous, error) ? g_steal_pointer(&previous) : nullptr;
}

/* The previous index may be days behind, so it is updated before the live index stops following. */
static bool restore_previous_index(const IndexRequest *request, SearchClient *client, GError **error) {
    g_auto(LiveIndex) live = {};
    if (!live_index_open(&live, request, client, error))
        return false;
    g_autoptr(IndexTarget) previous = find_previous_index(request, client, &live, error);
    if (!previous)
        return false;
    log_info("bringing %s up to date", previous->name);
    if (!update_candidate(request, client, previous, true, error))
        return false;
    g_autoptr(FileLock) handover_lock = alias_lock_acquire_handover(request, search_get_url(client), error);
    g_autoptr(FileLock) lock = nullptr;
    if (!handover_lock ||
        !alias_lock_acquire(request, search_get_url(client), HANDOVER_TIMEOUT, &lock, error))
        return false;
    json_object_set(previous->record, "rolled_back", live.target->origin);
    if (!prepare_switch(request, client, &live, previous, error) ||
        !index_target_move_alias(client, previous, request->alias, error))
        return false;
    log_info("`%s` now points at %s; another rollback returns to %s", request->alias, previous->name,
             live.target->name);
    return true;
}

bool index_roll_back(const IndexRequest *request, GError **error) {
    if (!index_request_check(request, error))
        return false;
    g_autoptr(SearchClient) client = search_client_new(request, request->cancel, error);
    if (!client)
        return false;
    return restore_previous_index(request, client, error) || fail_with_prefix(error, "cannot roll back: ");
}
