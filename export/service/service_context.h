/* The objects that belong to one configuration. A reload creates a new context, and a request keeps the one
 * that it acquired. */
#pragma once

#include "export/service/delivery_workers.h"
#include "export/service/document_fetcher.h"
#include "export/service/export_scheduler.h"
#include "export/service/feed_supervisor.h"
#include "export/service/health_probes.h"
#include "export/service/run_cache.h"

typedef struct {
    atomic_uint reference_count;
    Config *config;
    FeedContext *feed_context;
    FeedSupervisor *feed_supervisor;
    DocumentFetcher *document_fetcher;
    HealthProbes *health_probes;
    RunCache *runs;
    DeliveryWorkers *delivery_workers;
    ExportScheduler *export_scheduler; /* the service's */
    int64_t start_time;                /* lag is measured from it until capture reports progress */
} ServiceContext;

/* Opens the feed state. The caller must set `feed_supervisor`, and stop it before the last unref. */
ServiceContext *service_context_new(Config *config, CancelToken *cancel, GError **error);

/* Requires `feed_supervisor`. The caller stops `delivery_workers` before it frees `export_scheduler`. */
void service_context_start_deliveries(ServiceContext *context, ExportScheduler *export_scheduler,
                                      CancelToken *cancel);

void service_context_unref(ServiceContext *context);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ServiceContext, service_context_unref)
