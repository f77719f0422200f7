/* The indexes that rowfold creates for an alias. Each has a record in its mapping, under `_meta.rowfold`:
 * `alias`, `index`, `origin` (see origin.h), `feed_position`, the members of rejections.h, and
 *   `host`, `created`  the identifier of the creator's DATA_DIR, and the time in milliseconds;
 *   `previous`         the index that this one replaced, which is kept for a rollback;
 *   `rolled_back`      the origin of that index, if a rollback replaced it.
 * Only the first four are always present. */
#pragma once

#include "export/consumer/index/search_client.h"
#include "export/run/runs.h"

typedef struct {
    char *name;
    json_t *record;                      /* `_meta.rowfold` */
    json_t *origin, *rolled_back_origin; /* copies, for other threads than the one that writes `record` */
    bool is_from_other_host;
    Rejections *rejections;
    json_t *refresh_interval; /* the value to restore after the load; null for the default */
} IndexTarget;

void index_target_free(IndexTarget *target);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(IndexTarget, index_target_free)

/* Sets `*target` if `name`, an index or the alias, is exactly one index that rowfold created for the alias.
 * Fails with ERROR_USAGE if that index holds another dataset, or if the alias is the name of an index. */
[[nodiscard]] bool index_target_find(const IndexRequest *request, SearchClient *client, const char *name,
                                     IndexTarget **target, GError **error);

/* May return null. */
const char *index_target_get_previous_name(const IndexTarget *target);

/* Fails with ERROR_POSITION_LOST if the feed position refers to the feed files of another host. */
[[nodiscard]] bool index_target_check_position_owner(const IndexRequest *request, const IndexTarget *target,
                                                     GError **error);

/* Fails if `target` has more than `max_rejected_count` rejected keys. */
[[nodiscard]] bool index_target_check_rejections(const IndexRequest *request, const IndexTarget *target,
                                                 GError **error);

/* Removes the indexes that rowfold created for the alias, except the alias's index, its previous index, and
 * any later one of another host. */
[[nodiscard]] bool index_target_remove_unused(const IndexRequest *request, SearchClient *client,
                                              GError **error);

/* Adds the record to `body`. Fails with ERROR_USAGE if the cluster rejects `body`. */
IndexTarget *index_target_create(const IndexRequest *request, SearchClient *client, const Run *run,
                                 const json_t *origin, json_t *body, GError **error);

/* Automatic refresh is disabled between these two calls. */
[[nodiscard]] bool index_target_begin_load(SearchClient *client, IndexTarget *target, GError **error);
[[nodiscard]] bool index_target_end_load(SearchClient *client, const IndexTarget *target, GError **error);

/* Stores `target->record` with the current rejections. Fails if the index was removed, even if a write has
 * auto-created one with its name. */
[[nodiscard]] bool index_target_save(SearchClient *client, const IndexTarget *target, GError **error);

[[nodiscard]] bool index_target_refresh(SearchClient *client, const IndexTarget *target, GError **error);

/* Atomically points `alias` at `target` only. */
[[nodiscard]] bool index_target_move_alias(SearchClient *client, const IndexTarget *target, const char *alias,
                                           GError **error);
