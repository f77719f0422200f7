/* Transactions that register datasets, and that load their digests from runs and from published messages. */
#pragma once

#include "export/feed/state/state.h"

/* Sets each entry of `scopes` to the scope of that entry of `names`, which is created if it is new. A
 * dataset with no comparison time is assigned the current time. */
[[nodiscard]] bool state_register_datasets(State *state, const char *const *names, size_t name_count,
                                           Scope *scopes, GError **error);

typedef struct {
    bool is_complete;
    bool is_rebuilding; /* the state replaces a lost one, and state_complete_rebuild has not been called */
} BootstrapStatus;

/* A bootstrap for another destination counts as incomplete, unless `destination` is null. */
[[nodiscard]] bool state_read_bootstrap_status(State *state, Scope scope, const char *destination,
                                               BootstrapStatus *status, GError **error);

/* Removes the scope's digests, and records that its bootstrap is incomplete. */
[[nodiscard]] bool state_start_bootstrap(State *state, Scope scope, GError **error);

/* `records` have the format of export/run/digest_file.h. A document size of 0 removes the key's digest. */
[[nodiscard]] bool state_store_digests(State *state, Scope scope, Bytes records, GError **error);

typedef struct {
    const char *position;    /* the digests reflect every message before it */
    int64_t highest_version; /* of the messages that another state published; if not 0, requests a sweep */
} TopicProgress;

typedef struct {
    TopicProgress topic;
    const char *binlog_position, *fingerprint; /* empty if unknown */
    const char *destination;
    const char *sweep_reason; /* if not null, a sweep is requested */
} BootstrapResult;

[[nodiscard]] bool state_complete_bootstrap(State *state, Scope scope, const BootstrapResult *result,
                                            GError **error);

/* Call once every dataset's bootstrap is complete. */
[[nodiscard]] bool state_complete_rebuild(State *state, GError **error);

/* Appends the stored topic position to `position`. `*version` is the highest that may have been sent. */
[[nodiscard]] bool state_read_topic_progress(State *state, Scope scope, Buffer *position, int64_t *version,
                                             GError **error);
[[nodiscard]] bool state_save_topic_progress(State *state, Scope scope, TopicProgress progress,
                                             GError **error);

/* Stores the `position` of an empty topic, after the topic has lost its messages. */
[[nodiscard]] bool state_reset_topic_progress(State *state, Scope scope, const char *position,
                                              GError **error);

/* Whether a message was delivered since the bootstrap and the last state_reset_topic_progress. */
[[nodiscard]] bool state_read_has_delivered(State *state, Scope scope, bool *has_delivered, GError **error);
