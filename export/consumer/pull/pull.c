#include "export/consumer/pull/pull.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "export/consumer/pull/download.h"
#include "export/consumer/pull/exec_command.h"
#include "export/consumer/pull/local_runs.h"
#include "sched/pool.h"

/* One poll of all sources, with the resulting download and --exec commands. */
typedef struct {
    const PullRequest *request;
    bool is_watching;
    const char *date; /* null for any */
    LocalRuns *local_runs;
    LocalRun *selected_run;
    Buffer source_errors; /* errors of the skipped sources */
} PullCycle;

typedef struct {
    const PullCycle *cycle;
    PullSource source;
    RemoteRun *remote_run; /* null if the source has no run, or failed */
    GError *failure;
} SourceQuery;

static bool query_source(void *argument, unsigned, GError **) {
    SourceQuery *query = argument;
    const PullRequest *request = query->cycle->request;
    g_autoptr(Storage) storage = pull_source_open_storage(&query->source, request->ca_path, request->cancel);
    query->remote_run =
        pull_source_find_newest_run(&query->source, storage, query->cycle->date, &query->failure);
    return true;
}

static SourceQuery *find_newest_response(SourceQuery *queries, size_t source_count) {
    SourceQuery *newest = nullptr;
    for (SourceQuery *query = queries; query < queries + source_count; query++)
        if (query->remote_run && (!newest || query->remote_run->manifest->snapshot_time >
                                                 newest->remote_run->manifest->snapshot_time))
            newest = query;
    return newest;
}

/* With --exec, a run whose command succeeded is usable even if its files were removed. */
static bool check_run_usable(const PullCycle *cycle, const LocalRun *local_run, bool *usable,
                             GError **error) {
    *usable = cycle->request->command ? local_run->exec_succeeded : cycle->is_watching;
    return *usable || local_run_check_present(local_run, usable, error);
}

/* Finds a local run that is newer than `remote_run`, whose source may be unreachable now. */
static bool find_newer_local_run(const PullCycle *cycle, const RemoteRun *remote_run, LocalRun **newer_run,
                                 GError **error) {
    const GPtrArray *records = cycle->local_runs->runs;
    *newer_run = nullptr;
    for (guint i = records->len; !*newer_run && i--;) {
        LocalRun *local_run = records->pdata[i];
        if (local_run->snapshot_time <= remote_run->manifest->snapshot_time ||
            !run_name_matches(local_run->name, cycle->date))
            continue;
        bool usable;
        if (!check_run_usable(cycle, local_run, &usable, error))
            return false;
        if (usable)
            *newer_run = local_run;
    }
    return true;
}

/* Leaves `selected_run` null if `remote_run` must be downloaded. */
static bool select_local_run(PullCycle *cycle, const RemoteRun *remote_run, GError **error) {
    if (!find_newer_local_run(cycle, remote_run, &cycle->selected_run, error))
        return false;
    if (cycle->selected_run)
        return true;
    /* Two sources on the same schedule use the same run name; in watch mode only one of the runs is
     * pulled. */
    LocalRun *local_run = local_runs_find_by_name(cycle->local_runs, remote_run->manifest->run);
    bool usable = false;
    if (cycle->is_watching && local_run && !check_run_usable(cycle, local_run, &usable, error))
        return false;
    if (usable) {
        if (local_run->snapshot_time != remote_run->manifest->snapshot_time)
            buffer_printf(&cycle->source_errors,
                          "; %s: its run %s differs from the pulled run with the same name",
                          remote_run->source->address, local_run->name);
        cycle->selected_run = local_run;
        return true;
    }
    if (!local_runs_find(cycle->local_runs, remote_run, &local_run, error) ||
        (local_run && !check_run_usable(cycle, local_run, &usable, error)))
        return false;
    cycle->selected_run = usable ? local_run : nullptr;
    return true;
}

/* A download failure is stored in `query->failure` instead of `error`, since another source may succeed. */
static bool pull_remote_run(PullCycle *cycle, SourceQuery *query, GError **error) {
    const PullRequest *request = cycle->request;
    const RemoteRun *remote_run = query->remote_run;
    if (!select_local_run(cycle, remote_run, error))
        return false;
    if (cycle->selected_run && cycle->is_watching)
        return true;
    if (cycle->selected_run) {
        bool present;
        if (!local_run_check_present(cycle->selected_run, &present, error))
            return false;
        return !present || request->report_run(cycle->selected_run->path, error);
    }
    log_info("pulling the run %s from %s", remote_run->manifest->run, remote_run->source->address);
    int64_t start_time = clock_get_monotonic();
    if (!download_run(remote_run, cycle->local_runs->staging_directory, request->connection_count,
                      request->ca_path, request->cancel, &query->failure)) {
        g_prefix_error(&query->failure, "run %s: ", remote_run->manifest->run);
        g_clear_pointer(&query->remote_run, remote_run_free);
        return cancel_check(request->cancel, error);
    }
    cycle->selected_run =
        local_runs_publish(cycle->local_runs, remote_run, request->command != nullptr, error);
    if (!cycle->selected_run)
        return false;
    log_info("pulled %" PRIu64 " documents, %" PRIu64 " bytes, in %.2f s",
             remote_run->manifest->document_count, remote_run->manifest->size,
             clock_to_seconds(clock_get_monotonic() - start_time));
    return request->report_run(cycle->selected_run->path, error);
}

/* After a failed download the other sources are queried again, because their responses may be stale. */
static bool query_and_pull(PullCycle *cycle, SourceQuery *queries, size_t source_count, GError **error) {
    g_autoptr(Pool) pool = pool_new_interactive("pull-list", (unsigned)source_count);
    while (!cycle->selected_run) {
        for (SourceQuery *query = queries; query < queries + source_count; query++) {
            g_clear_pointer(&query->remote_run, remote_run_free);
            if (!query->failure)
                pool_submit(pool, query_source, query);
        }
        if (!pool_finish(pool, error) || !cancel_check(cycle->request->cancel, error))
            return false;
        SourceQuery *newest = find_newest_response(queries, source_count);
        if (!newest)
            break;
        if (!pull_remote_run(cycle, newest, error))
            return false;
    }
    return true;
}

static bool obtain_run(PullCycle *cycle, GError **error) {
    const PullRequest *request = cycle->request;
    size_t source_count = g_strv_length((char **)request->source_addresses);
    g_autofree SourceQuery *queries = g_new(SourceQuery, source_count);
    for (size_t i = 0; i < source_count; i++)
        queries[i] = (SourceQuery){.cycle = cycle,
                                   .source = {.address = request->source_addresses[i],
                                              .dataset = request->dataset,
                                              .token = request->token}};
    bool ok = query_and_pull(cycle, queries, source_count, error);
    for (SourceQuery *query = queries; query < queries + source_count; query++) {
        if (query->failure)
            buffer_printf(&cycle->source_errors, "; %s: %s%s", query->source.address, query->failure->message,
                          error_has_code(query->failure, ERROR_DENIED) ? " (check ROWFOLD_TOKEN)" : "");
        g_clear_error(&query->failure);
        g_clear_pointer(&query->remote_run, remote_run_free);
    }
    if (!ok || cycle->selected_run)
        return ok;
    error_set(error, ERROR_FAILED, "cannot pull a run of `%s`%s", request->dataset,
              buffer_get_string(&cycle->source_errors));
    cycle->source_errors.size = 0;
    return false;
}

/* Runs oldest first and stops at a failure, so that the consumer receives the newest run last. */
static bool run_pending_commands(PullCycle *cycle, GError **error) {
    LocalRuns *local_runs = cycle->local_runs;
    if (cycle->selected_run && !cycle->selected_run->exec_succeeded && !cycle->selected_run->exec_pending) {
        cycle->selected_run->exec_pending = true;
        if (!local_runs_save(local_runs, error))
            return false;
    }
    g_autofree char *lock_path = g_build_filename(local_runs->metadata_directory, "exec.lock", nullptr);
    for (guint i = 0; i < local_runs->runs->len; i++) {
        LocalRun *local_run = local_runs->runs->pdata[i];
        if (!local_run->exec_pending)
            continue;
        if (!run_exec_command(cycle->request->command, local_run->path, lock_path, cycle->request->cancel,
                              error))
            return fail_with_prefix(error, "--exec failed for %s: ", local_run->path);
        local_run->exec_pending = false;
        local_run->exec_succeeded = true;
        if (!local_runs_save(local_runs, error))
            return false;
        log_info("--exec succeeded for %s", local_run->path);
    }
    return true;
}

static char *resolve_date(const char *date) {
    if (g_strcmp0(date, "today") != 0)
        return g_strdup(date);
    g_autoptr(GDateTime) now = g_date_time_new_from_unix_local(clock_get_realtime() / SECOND);
    return g_date_time_format(now, "%Y-%m-%d");
}

/* Logs `text` unless it repeats the previous cycle's warning. */
static void warn_if_new(Buffer *previous_text, const char *text) {
    /* libcurl includes the duration of each attempt, which the comparison ignores. */
    g_auto(GStrv) segments = g_regex_split_simple(" after [0-9]+ ms", text, G_REGEX_RAW, 0);
    g_autofree char *normalized_text = g_strjoinv("", segments);
    if (*text && !g_str_equal(buffer_get_string(previous_text), normalized_text))
        log_warning("%s", text);
    previous_text->size = 0;
    buffer_append(previous_text, bytes_from_string(normalized_text));
}

static bool run_pull_cycle(const PullRequest *request, bool is_watching, Buffer *previous_source_errors,
                           GError **error) {
    g_autoptr(LocalRuns) local_runs =
        local_runs_open(request->output_directory, request->dataset, request->cancel, error);
    if (!local_runs)
        return false;
    g_autofree char *date = resolve_date(request->date);
    PullCycle cycle = {
        .request = request, .is_watching = is_watching, .date = date, .local_runs = local_runs};
    g_autoptr(GError) local_error = nullptr;
    bool obtained = obtain_run(&cycle, &local_error);
    if (error_has_code(local_error, ERROR_CANCELLED))
        cycle.source_errors.size = 0;
    warn_if_new(previous_source_errors,
                cycle.source_errors.size ? buffer_get_string(&cycle.source_errors) + strlen("; ") : "");
    buffer_clear(&cycle.source_errors);
    /* Pending commands run even if every source is unreachable. */
    bool ok = (!request->command || run_pending_commands(&cycle, error)) &&
              (!request->keep_count ||
               local_runs_prune(local_runs, request->keep_count, cycle.selected_run, error));
    if (!ok && !obtained)
        g_prefix_error(error, "%s; and ", error_get_message(local_error));
    if (!ok)
        return false;
    if (!obtained)
        return fail_with_cause(error, &local_error);
    return true;
}

bool pull_once(const PullRequest *request, GError **error) {
    g_auto(Buffer) source_errors = {};
    return run_pull_cycle(request, false, &source_errors, error);
}

bool pull_watch(const PullRequest *request, int64_t interval, GError **error) {
    g_auto(Buffer) source_errors = {};
    g_auto(Buffer) failure = {};
    log_info("watching for runs of `%s`", request->dataset);
    do {
        g_autoptr(GError) local_error = nullptr;
        run_pull_cycle(request, true, &source_errors, &local_error);
        if (error_has_code(local_error, ERROR_USAGE))
            return fail_with_cause(error, &local_error);
        warn_if_new(&failure,
                    local_error && !cancel_is_requested(request->cancel) ? local_error->message : "");
    } while (cancel_sleep(request->cancel, interval));
    return true;
}
