#include "export/consumer/index/live_index.h"

#include "base/clock.h"
#include "base/log.h"
#include "export/consumer/index/follower.h"

static void set_target(LiveIndex *live, IndexTarget *target) {
    IndexMonitor *monitor = live->request.monitor;
    if (target)
        index_monitor_set_index(monitor, target->name, index_target_get_previous_name(target),
                                json_string_value(json_object_get(target->origin, "run")),
                                target->rejections);
    else
        index_monitor_set_index(monitor, nullptr, nullptr, nullptr, nullptr);
    g_clear_pointer(&live->target, index_target_free);
    live->target = target;
}

/* Moves `*follow_error` to `error` unless the position is lost, which a new load repairs. */
static bool handle_follow_error(LiveIndex *live, GError **follow_error, GError **error) {
    if (!error_has_code(*follow_error, ERROR_POSITION_LOST))
        return fail_with_cause(error, follow_error);
    log_warning("loading the newest run, since the feed cannot be followed: %s", (*follow_error)->message);
    index_monitor_set_error(live->request.monitor, INDEX_ERROR_FOLLOW, nullptr, *follow_error);
    live->is_position_lost = true;
    return true;
}

bool live_index_open(LiveIndex *live, const IndexRequest *request, SearchClient *client, GError **error) {
    *live = (LiveIndex){.request = *request, .parent_cancel = request->cancel, .is_resuming = true};
    IndexTarget *target = nullptr;
    if (!index_target_find(request, client, request->alias, &target, error))
        return false;
    set_target(live, target);
    if (!target || !request->dataset->topic)
        request->monitor->unwritten_since = 0;
    g_autoptr(GError) position_error = nullptr;
    if (!target || index_target_check_position_owner(request, target, &position_error))
        return true;
    return handle_follow_error(live, &position_error, error);
}

void live_index_stop_following(LiveIndex *live) {
    if (!live->follower)
        return;
    cancel_request(live->request.cancel);
    g_clear_pointer(&live->follower, pool_free);
    cancel_free(live->request.cancel);
    live->request.cancel = live->parent_cancel;
    live->is_resuming = true;
}

void live_index_clear(LiveIndex *live) {
    live_index_stop_following(live);
    if (live->target)
        set_target(live, nullptr);
}

static bool follow_feed(void *argument, unsigned, GError **error) {
    LiveIndex *live = argument;
    g_autoptr(GError) follow_error = nullptr;
    if (index_follow(&live->request, live->target, (FollowMode){.resuming = live->is_resuming},
                     &follow_error))
        return true;
    /* The owner may be busy with a load. */
    if (!cancel_is_requested(live->request.cancel))
        index_monitor_set_error(live->request.monitor, INDEX_ERROR_FOLLOW, nullptr, follow_error);
    return fail_with_cause(error, &follow_error);
}

bool live_index_ensure_following(LiveIndex *live, GError **error) {
    if (live->follower && pool_wait_until_idle(live->follower, 0)) {
        g_autoptr(GError) follow_error = nullptr;
        bool succeeded = pool_finish(live->follower, &follow_error);
        live_index_stop_following(live);
        return succeeded || handle_follow_error(live, &follow_error, error);
    }
    if (live->follower || !live->target || live->is_position_lost || !live->request.dataset->topic)
        return true;
    log_info("following the feed into %s", live->target->name);
    live->request.cancel = cancel_new(live->parent_cancel);
    live->follower = pool_new("index-reader", 1, nullptr);
    pool_submit(live->follower, follow_feed, live);
    return true;
}

bool live_index_catch_up(LiveIndex *live, SearchClient *client, GError **error) {
    g_assert(live->target && !live->follower);
    log_info("the newest run is loaded already; reading the feed into %s", live->target->name);
    g_autoptr(GError) follow_error = nullptr;
    if (!index_follow(&live->request, live->target, (FollowMode){.stop_at_end = true, .resuming = true},
                      &follow_error))
        return handle_follow_error(live, &follow_error, error);
    return index_target_refresh(client, live->target, error);
}

bool live_index_check_alias(const LiveIndex *live, SearchClient *client, bool *has_moved, GError **error) {
    g_autoptr(IndexTarget) current = nullptr;
    if (!index_target_find(&live->request, client, live->request.alias, &current, error))
        return false;
    *has_moved =
        g_strcmp0(current ? current->name : nullptr, live->target ? live->target->name : nullptr) != 0;
    return true;
}

void live_index_replace(LiveIndex *live, IndexTarget *target) {
    g_assert(!live->follower);
    set_target(live, target);
    live->is_position_lost = live->is_resuming = false;
    live->request.monitor->unwritten_since = 0;
    index_monitor_set_error(live->request.monitor, INDEX_ERROR_FOLLOW, nullptr, nullptr);
}
