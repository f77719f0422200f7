/* Checks the shard plan, and the disk space that it needs. */
#include "export/setup/check/checks.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/file.h"
#include "export/run/runs.h"
#include "export/scan/scan.h"

/* Used until a run exists. Text often compresses better. */
constexpr double DEFAULT_COMPRESSION_RATIO = 0.4;

static const char *format_size(CheckContext *context, double bytes) {
    return arena_adopt(context->arena, g_format_size((guint64)bytes), g_free);
}

static void add_disk_estimate(CheckContext *context, const DatasetConfig *dataset, double json_size) {
    const Config *config = context->config;
    g_autofree char *directory = runs_get_directory(config, dataset->name);
    g_autoptr(GError) local_error = nullptr;
    g_autoptr(GPtrArray) runs = runs_list(directory, &local_error);
    if (!runs)
        findings_add_error(context->findings, local_error);
    const Run *latest_run = runs && runs->len ? runs->pdata[0] : nullptr;
    const Manifest *latest_manifest = latest_run ? latest_run->manifest : nullptr;
    double ratio = config->compression.codec == CODEC_NONE ? 1
                   : latest_manifest && latest_manifest->raw_size > MIB
                       ? (double)latest_manifest->size / (double)latest_manifest->raw_size
                       : DEFAULT_COMPRESSION_RATIO;
    int64_t retained_count;
    check_get_retained_age(config, dataset, &retained_count);
    /* A new run is built before the oldest is removed. Existing runs need no additional space. */
    int64_t future_run_count = MAX(retained_count + 1 - (runs ? runs->len : 0), 1);
    context->run_size += json_size * ratio;
    context->retained_size += json_size * ratio * (double)future_run_count;
}

void check_plan(CheckContext *context, const Catalog *catalog) {
    const BoundDefinition *definition = catalog->datasets->pdata[0];
    const DatasetConfig *dataset = definition->dataset;
    Progress progress = {.activity = "check"};
    g_autoptr(GError) local_error = nullptr;
    g_auto(Plan) plan = {};
    g_autoptr(Scan) scan = scan_open(catalog, (unsigned)context->config->threads, SNAPSHOT_INDEPENDENT,
                                     &progress, context->cancel, &local_error);
    if (!scan || !scan_plan_shards(
                     scan, &(PlanRequest){scan->catalog->datasets->pdata[0], (size_t)dataset->shards, &plan},
                     1, &local_error)) {
        findings_add_error(context->findings, local_error);
        return;
    }
    double total_size = plan_get_total_weight(&plan);
    double min_shard_size = total_size;
    double max_shard_size = 0;
    size_t shard_count = plan_get_shard_count(&plan);
    for (size_t i = 0; i < shard_count; i++) {
        min_shard_size = MIN(min_shard_size, plan_get_weight(&plan, i));
        max_shard_size = MAX(max_shard_size, plan_get_weight(&plan, i));
    }
    findings_add(context->findings, FINDING_OK, "about %" PRIu64 " documents and %s of JSON, in %s",
                 plan.root_count, format_size(context, total_size),
                 shard_count == 1 ? "1 shard"
                                  : arena_printf(context->arena, "%zu shards of %s to %s", shard_count,
                                                 format_size(context, min_shard_size),
                                                 format_size(context, max_shard_size)));
    add_disk_estimate(context, dataset, total_size);
}

/* Returns `directory` or its nearest existing ancestor. If that is not writable, adds a finding and
 * returns null. */
static const char *check_writable(CheckContext *context, const char *option_name, const char *directory) {
    const char *existing_path = directory;
    while (!g_file_test(existing_path, G_FILE_TEST_EXISTS))
        existing_path = arena_adopt(context->arena, g_path_get_dirname(existing_path), g_free);
    if (g_file_test(existing_path, G_FILE_TEST_IS_DIR) && access(existing_path, W_OK | X_OK) == 0)
        return existing_path;
    findings_add(context->findings, FINDING_ERROR, "%s is not a directory writable by user %s", existing_path,
                 g_get_user_name());
    findings_add_hint(context->findings, "grant that user write access, or set %s to another directory",
                      option_name);
    return nullptr;
}

void check_disk(CheckContext *context) {
    const Config *config = context->config;
    Findings *findings = context->findings;
    findings_add_heading(findings, "Disk");
    if (config->retention.archive)
        check_writable(context, "retention.archive", config->retention.archive);
    const char *directory = check_writable(context, "data_dir", config->data_dir);
    g_autoptr(GError) local_error = nullptr;
    uint64_t free_bytes;
    if (!directory)
        return;
    if (!directory_get_free_space(directory, &free_bytes, &local_error)) {
        findings_add_error(findings, local_error);
        return;
    }
    double free_size = (double)free_bytes;
    FindingKind kind = free_size < context->run_size        ? FINDING_ERROR
                       : free_size < context->retained_size ? FINDING_WARNING
                                                            : FINDING_OK;
    findings_add(findings, kind, "%s has %s free; an export needs about %s, and future retained runs %s",
                 config->data_dir, format_size(context, free_size), format_size(context, context->run_size),
                 format_size(context, context->retained_size));
    if (kind != FINDING_OK)
        findings_add_hint(findings, "free disk space, lower retention.keep, or move data_dir");
}
