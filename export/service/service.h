/* The components of `serve` other than HTTP: the feed, scheduled exports and periodic tasks. Thread-safe. */
#pragma once

#include "export/service/export_scheduler.h"
#include "export/service/service_context.h"

typedef struct Service Service;

/* For a reload, fails if any definition does not match the schema, or if the database is unavailable. With
 * `is_start`, only if no definition matches. */
[[nodiscard]] bool service_check_config(const Config *config, bool is_start, CancelToken *cancel,
                                        GError **error);

/* Requesting `cancel` starts the shutdown; service_stop waits for it. */
Service *service_start(Config *config, CancelToken *cancel, GError **error);
void service_stop(Service *service);

/* Call from one thread. On failure the previous configuration remains active. */
[[nodiscard]] bool service_reload(Service *service, Config *config, GError **error);

/* Copies the reason why the last reload was refused, for the status. Null clears it. */
void service_set_reload_error(Service *service, const GError *reload_error);

/* Call periodically, from the thread that calls service_reload. Restarts the feed on a new state file if
 * the current one is lost. */
void service_reopen_lost_state(Service *service);

/* Returns a new reference to the current context. */
ServiceContext *service_acquire_context(Service *service);

ExportScheduler *service_get_export_scheduler(Service *service);
CancelToken *service_get_cancel(Service *service);

/* Samples the current status. Can block on the state mutex. `context` must outlive the result. */
ServiceStatus *service_sample_status(Service *service, const ServiceContext *context);
