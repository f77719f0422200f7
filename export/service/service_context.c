#include "export/service/service_context.h"

ServiceContext *service_context_new(Config *config, CancelToken *cancel, GError **error) {
    FeedContext *feed = feed_context_open(config, error);
    if (!feed)
        return nullptr;
    ServiceContext *context = g_new(ServiceContext, 1);
    *context = (ServiceContext){.reference_count = 1,
                                .config = config_ref(config),
                                .feed_context = feed,
                                .document_fetcher = document_fetcher_new(feed, cancel),
                                .health_probes = health_probes_start(feed, cancel),
                                .runs = run_cache_new(config),
                                .start_time = clock_get_realtime()};
    return context;
}

static bool is_publishing(void *argument) {
    const ServiceContext *context = argument;
    return feed_supervisor_get_state(context->feed_supervisor) == FEED_RUNNING;
}

static bool start_export(void *argument, const DatasetConfig *dataset, GError **error) {
    const ServiceContext *context = argument;
    return export_scheduler_start(context->export_scheduler, dataset->name, error);
}

void service_context_start_deliveries(ServiceContext *context, ExportScheduler *export_scheduler,
                                      CancelToken *cancel) {
    context->export_scheduler = export_scheduler;
    context->delivery_workers = delivery_workers_start(&(DeliveryOptions){.config = context->config,
                                                                          .runs = context->runs,
                                                                          .is_publishing = is_publishing,
                                                                          .start_export = start_export,
                                                                          .context = context,
                                                                          .cancel = cancel});
}

void service_context_unref(ServiceContext *context) {
    if (--context->reference_count)
        return;
    g_clear_pointer(&context->delivery_workers, delivery_workers_free);
    feed_supervisor_free(context->feed_supervisor);
    document_fetcher_free(context->document_fetcher);
    health_probes_stop(context->health_probes);
    run_cache_free(context->runs);
    feed_context_close(context->feed_context);
    config_unref(context->config);
    g_free(context);
}
