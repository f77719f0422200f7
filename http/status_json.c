#include "http/status_json.h"

#include "base/clock.h"

static json_t *render_run(const RunSummary *run) {
    json_t *object = json_object();
    json_object_set_new(object, "run", jansson_new_string(run->name));
    json_object_set_new(object, "sequence", json_integer(run->sequence));
    json_object_set_new(object, "documents", json_integer((json_int_t)run->document_count));
    json_object_set_new(object, "bytes", json_integer((json_int_t)run->size));
    json_object_set_new(object, "raw_bytes", json_integer((json_int_t)run->raw_size));
    json_object_set_new(object, "files", json_integer((json_int_t)run->file_count));
    json_object_set_new(object, "snapshot", jansson_new_string(run->snapshot));
    json_object_set_new(object, "started", jansson_new_time(run->start_time));
    json_object_set_new(object, "snapshot_time", jansson_new_time(run->snapshot_time));
    json_object_set_new(object, "finished", jansson_new_time(run->finish_time));
    return object;
}

json_t *status_json_render_runs(RunSummaryList runs) {
    json_t *array = json_array();
    for (size_t i = 0; i < runs.count; i++)
        json_array_append_new(array, render_run(&runs.items[i]));
    return array;
}

static json_t *render_progress(const ExportProgressStatus *progress) {
    json_t *object = json_object();
    json_object_set_new(object, "planning", json_boolean(progress->is_planning));
    json_object_set_new(object, "fraction", json_real(progress->fraction));
    json_object_set_new(object, "documents", json_integer((json_int_t)progress->document_count));
    json_object_set_new(object, "expected_documents",
                        json_integer((json_int_t)progress->expected_document_count));
    json_object_set_new(object, "shards", json_integer((json_int_t)progress->shard_count));
    json_object_set_new(object, "expected_shards", json_integer((json_int_t)progress->expected_shard_count));
    json_object_set_new(object, "seconds", json_real(clock_to_seconds(progress->duration)));
    return object;
}

static json_t *render_export(const ExportStatus *export) {
    json_t *object = json_object();
    json_object_set_new(object, "running", json_boolean(export->is_running));
    json_object_set_new(object, "problem", jansson_new_string(export->error_message));
    json_object_set_new(object, "failures", json_integer(export->failure_count));
    json_object_set_new(object, "restarts", json_integer(export->restart_count));
    json_object_set_new(object, "waiting_for", jansson_new_string(wait_reason_get_name(export->wait_reason)));
    json_object_set_new(object, "progress",
                        export->is_running ? render_progress(&export->progress) : json_null());
    return object;
}

static json_t *render_sweep(const DatasetFeedStatus *feed) {
    json_t *object = json_object();
    json_object_set_new(object, "running", json_boolean(feed->sweep.running));
    json_object_set_new(object, "requested", json_boolean(feed->has_sweep_request));
    json_object_set_new(object, "waiting_for",
                        jansson_new_string(wait_reason_get_name(feed->sweep.wait_reason)));
    json_object_set_new(object, "postponed_until", jansson_new_time(feed->sweep.postponed_until));
    json_object_set_new(object, "periodic", jansson_new_string(feed->sweep.periodic_reason));
    json_object_set_new(object, "due", jansson_new_time(feed->sweep.due_time));
    json_object_set_new(object, "finished", jansson_new_time(feed->sweep.finish_time));
    json_object_set_new(object, "seconds", jansson_new_seconds(feed->sweep.duration));
    return object;
}

static json_t *render_dataset_feed(const DatasetFeedStatus *feed) {
    json_t *object = json_object();
    json_object_set_new(object, "topic", jansson_new_string(feed->topic));
    json_object_set_new(object, "lag_seconds", jansson_new_seconds(feed->lag));
    json_object_set_new(object, "pending", json_integer(feed->counts.pending));
    json_object_set_new(object, "in", json_integer(feed->counts.marked));
    json_object_set_new(object, "sent", json_integer(feed->counts.sent));
    json_object_set_new(object, "deleted", json_integer(feed->counts.deleted));
    json_object_set_new(object, "merged", json_integer(feed->counts.merged));
    json_object_set_new(object, "failed", json_integer(feed->counts.failed));
    json_object_set_new(object, "failed_keys", json_integer(feed->failed_key_count));
    json_object_set_new(object, "problem", jansson_new_string(feed->error_message));
    json_object_set_new(object, "sweep", render_sweep(feed));
    return object;
}

static json_t *render_index_load(const IndexSample *sample) {
    return json_pack("{ss sI sI}", "index", sample->loading_name, "documents",
                     (json_int_t)sample->loaded_count, "expected_documents",
                     (json_int_t)sample->expected_loaded_count);
}

static json_t *render_index(const IndexStatus *index) {
    const IndexSample *sample = &index->sample;
    json_t *object = json_object();
    json_object_set_new(object, "alias", jansson_new_string(index->alias));
    json_object_set_new(object, "url", jansson_new_string(index->url));
    json_object_set_new(object, "state", jansson_new_string(index->state));
    json_object_set_new(object, "index", jansson_new_string(sample->index_name));
    json_object_set_new(object, "previous", jansson_new_string(sample->previous_name));
    json_object_set_new(object, "run", jansson_new_string(sample->run_name));
    json_object_set_new(object, "lag_seconds", jansson_new_seconds(sample->lag));
    json_object_set_new(object, "written", json_integer((json_int_t)sample->written_count));
    json_object_set_new(object, "rejected_keys", json_integer((json_int_t)sample->rejections.count));
    json_object_set_new(object, "rejected",
                        sample->rejected_keys ? json_incref(sample->rejected_keys) : json_array());
    json_object_set_new(object, "load", sample->loading_name ? render_index_load(sample) : json_null());
    json_object_set_new(object, "problem", jansson_new_string(index->error_message));
    return object;
}

static json_t *render_dataset(const DatasetStatus *dataset) {
    json_t *object = json_object();
    json_object_set_new(object, "name", jansson_new_string(dataset->name));
    json_object_set_new(object, "next_run", jansson_new_time(dataset->export.next_run_time));
    json_object_set_new(object, "overdue", json_boolean(dataset->export.is_overdue));
    json_object_set_new(object, "export", render_export(&dataset->export));
    json_object_set_new(object, "runs", status_json_render_runs(dataset->runs));
    json_object_set_new(object, "feed",
                        dataset->has_feed ? render_dataset_feed(&dataset->feed) : json_null());
    json_object_set_new(object, "index", dataset->index.alias ? render_index(&dataset->index) : json_null());
    return object;
}

static json_t *render_datasets(const ServiceStatus *status) {
    json_t *array = json_array();
    for (size_t i = 0; i < status->datasets.count; i++)
        json_array_append_new(array, render_dataset(&status->datasets.items[i]));
    return array;
}

static json_t *render_lag_sample(LagSample sample) {
    return json_pack("[I o I]", (json_int_t)(sample.time / SECOND), jansson_new_seconds(sample.lag),
                     (json_int_t)sample.pending_count);
}

static json_t *render_history(const FeedStatus *feed) {
    json_t *array = json_array();
    for (size_t i = 0; i < feed->history.count; i++)
        json_array_append_new(array, render_lag_sample(feed->history.items[i]));
    return array;
}

static json_t *render_feed(const FeedStatus *feed) {
    json_t *object = json_object();
    json_object_set_new(object, "state", jansson_new_string(feed_state_get_name(feed->state)));
    json_object_set_new(object, "mode", jansson_new_string(feed->capture_mode));
    json_object_set_new(object, "transport", jansson_new_string(feed->transport));
    json_object_set_new(object, "server", jansson_new_string(feed->server_name));
    if (feed->has_election)
        json_object_set_new(object, "publisher", jansson_new_string(feed->publisher_host));
    json_object_set_new(object, "problem", jansson_new_string(feed->error_message));
    json_object_set_new(object, "lag_seconds", jansson_new_seconds(feed->lag));
    json_object_set_new(object, "history", render_history(feed));
    return object;
}

static json_t *render_dictionary(const DictionarySummary *dictionary) {
    json_t *object = json_object();
    json_object_set_new(object, "name", jansson_new_string(dictionary->name));
    json_object_set_new(object, "entries", json_integer((json_int_t)dictionary->entry_count));
    json_object_set_new(object, "bytes", json_integer((json_int_t)dictionary->size));
    json_object_set_new(object, "cached", json_boolean(dictionary->is_cached));
    json_object_set_new(object, "refreshed", jansson_new_time(dictionary->refresh_time));
    json_object_set_new(object, "problem", jansson_new_string(dictionary->error_message));
    return object;
}

static json_t *render_dictionaries(const ServiceStatus *status) {
    json_t *array = json_array();
    for (size_t i = 0; i < status->dictionaries.count; i++)
        json_array_append_new(array, render_dictionary(&status->dictionaries.items[i]));
    return array;
}

static json_t *render_changes(const DeliveryStatus *delivery) {
    json_t *object = json_object();
    json_object_set_new(object, "active", json_boolean(delivery->is_delivering_changes));
    json_object_set_new(object, "lag_seconds",
                        delivery->is_delivering_changes ? jansson_new_seconds(delivery->change_lag)
                                                        : json_null());
    json_object_set_new(object, "rows", json_integer((json_int_t)delivery->change_row_count));
    json_object_set_new(object, "gap_since", jansson_new_time(delivery->gap_time));
    json_object_set_new(object, "problem", jansson_new_string(delivery->change_error_message));
    return object;
}

static json_t *render_delivery(const DeliveryStatus *delivery) {
    json_t *object = json_object();
    json_object_set_new(object, "name", jansson_new_string(delivery->dataset_name));
    json_object_set_new(object, "pushing", json_boolean(delivery->is_pushing));
    json_object_set_new(object, "pending_runs", json_integer((json_int_t)delivery->pending_run_count));
    json_object_set_new(object, "last_run", jansson_new_string(delivery->last_run));
    json_object_set_new(object, "problem", jansson_new_string(delivery->push_error_message));
    json_object_set_new(object, "changes", delivery->has_changes ? render_changes(delivery) : json_null());
    return object;
}

static json_t *render_destination(const DestinationStatus *destination) {
    json_t *object = json_object(), *datasets = json_array();
    for (size_t i = 0; i < destination->dataset_count; i++)
        json_array_append_new(datasets, render_delivery(&destination->datasets[i]));
    json_object_set_new(object, "name", jansson_new_string(destination->name));
    json_object_set_new(object, "url", jansson_new_string(destination->url));
    json_object_set_new(object, "format", jansson_new_string(destination->format));
    json_object_set_new(object, "datasets", datasets);
    return object;
}

static json_t *render_destinations(const ServiceStatus *status) {
    json_t *array = json_array();
    for (size_t i = 0; i < status->destinations.count; i++)
        json_array_append_new(array, render_destination(&status->destinations.items[i]));
    return array;
}

static json_t *render_fault(const ServiceFault *fault) {
    json_t *object = json_object();
    json_object_set_new(object, "kind", jansson_new_string(fault_kind_get_name(fault->kind)));
    json_object_set_new(object, "dataset", jansson_new_string(fault->dataset_name));
    json_object_set_new(object, "dictionary", jansson_new_string(fault->dictionary_name));
    json_object_set_new(object, "destination", jansson_new_string(fault->destination_name));
    json_object_set_new(object, "critical", json_boolean(fault->severity == SEVERITY_CRITICAL));
    json_object_set_new(object, "since", jansson_new_time(fault->start_time));
    json_object_set_new(object, "message", jansson_new_string(fault->message));
    return object;
}

static json_t *render_faults(const ServiceStatus *status) {
    json_t *array = json_array();
    for (size_t i = 0; i < status->faults.count; i++)
        json_array_append_new(array, render_fault(&status->faults.items[i]));
    return array;
}

static json_t *render_critical_faults(const ServiceStatus *status, bool include_causes) {
    json_t *array = json_array();
    for (size_t i = 0; i < status->faults.count; i++) {
        const ServiceFault *fault = &status->faults.items[i];
        if (fault->severity == SEVERITY_CRITICAL)
            json_array_append_new(array,
                                  jansson_new_string(include_causes ? fault->message : fault->summary));
    }
    return array;
}

static json_t *render_disk(const ServiceStatus *status) {
    json_t *object = json_object();
    json_object_set_new(object, "free_bytes", json_integer((json_int_t)status->disk_free_size));
    json_object_set_new(object, "total_bytes", json_integer((json_int_t)status->disk_total_size));
    return object;
}

json_t *status_json_render(const ServiceStatus *status) {
    json_t *object = json_object();
    json_object_set_new(object, "version", jansson_new_string(ROWFOLD_VERSION));
    json_object_set_new(object, "time", jansson_new_time(status->time));
    json_object_set_new(object, "healthy", json_boolean(service_status_is_healthy(status)));
    json_object_set_new(object, "problems", render_critical_faults(status, true));
    json_object_set_new(object, "faults", render_faults(status));
    json_object_set_new(object, "disk", render_disk(status));
    json_object_set_new(object, "max_rows_per_second",
                        status->max_rows_per_second ? json_integer(status->max_rows_per_second)
                                                    : json_null());
    json_object_set_new(object, "datasets", render_datasets(status));
    json_object_set_new(object, "feed", render_feed(&status->feed));
    json_object_set_new(object, "dictionaries", render_dictionaries(status));
    json_object_set_new(object, "destinations", render_destinations(status));
    return object;
}

json_t *status_json_render_health(const ServiceStatus *status) {
    json_t *object = json_object();
    json_object_set_new(object, "healthy", json_boolean(service_status_is_healthy(status)));
    if (status->feed.has_election)
        json_object_set_new(object, "publisher", jansson_new_string(status->feed.publisher_host));
    json_t *problems = render_critical_faults(status, false);
    json_object_set_new(object, "problems", problems);
    if (json_array_size(problems))
        json_object_set(object, "error", json_array_get(problems, 0));
    return object;
}
