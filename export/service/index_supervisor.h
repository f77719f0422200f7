/* Keeps the search index of each dataset that has `index`, on the host that publishes the feed, and starts
 * the exports that a new index needs. A reload restarts only the indexes whose settings it changes.
 * Thread-safe. */
#pragma once

#include "export/service/export_scheduler.h"
#include "export/service/service_context.h"

typedef struct IndexSupervisor IndexSupervisor;

/* Reads each mapping file, and checks the other settings. Fails with ERROR_USAGE. */
[[nodiscard]] bool index_supervisor_check_config(const Config *config, GError **error);

IndexSupervisor *index_supervisor_new(ExportScheduler *export_scheduler, CancelToken *cancel);

/* Stops every thread. */
void index_supervisor_free(IndexSupervisor *supervisor);

/* Call periodically, from one thread at a time, with the current context. May wait for threads to stop. */
void index_supervisor_update(IndexSupervisor *supervisor, const ServiceContext *context);

/* Sets `index` of each of `status->datasets`, and adds the faults. */
void index_supervisor_sample(IndexSupervisor *supervisor, const ServiceContext *context,
                             ServiceStatus *status);
