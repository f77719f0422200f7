/* One job splits the keys into sections. The sections are sampled in parallel, and the last sampling job
 * computes the shard boundaries. */
#include "export/plan/planner.h"

#include <math.h>
#include <stdatomic.h>

#include "base/log.h"
#include "export/document/bind/key_check.h"
#include "export/plan/partition.h"
#include "export/plan/sections.h"
#include "export/plan/weights.h"

constexpr double MAX_SHARD_SIZE = 64.0 * MIB;
constexpr double MIN_SHARD_SIZE = 1.0 * MIB;

/* With n samples per shard, the relative size error is about 1/sqrt(n). MIN_SAMPLE_COUNT increases the sample
 * count of a plan with few shards, at low cost. */
constexpr unsigned SAMPLES_PER_SHARD = 48;
constexpr unsigned MIN_SAMPLE_COUNT = 4096;
constexpr unsigned ROOT_SAMPLES_PER_SHARD = 16;
constexpr unsigned MAX_SAMPLING_PASS_COUNT = 3;
constexpr unsigned SHARDS_PER_THREAD = 4;
constexpr unsigned SECTIONS_PER_THREAD = 2;
constexpr uint64_t MAX_SECTION_ROW_COUNT = 500'000;
constexpr unsigned SAMPLE_KEYS_PER_THREAD = 512;
constexpr double MIN_SAMPLE_KEY_SPACING = 1.0 * MIB;

typedef struct Planner Planner;

typedef struct {
    Planner *planner;
    KeyRange range;
    Samples samples;
} SamplingJob;

struct Planner {
    Pool *pool;
    Snapshot *snapshot;
    const BoundDefinition *definition;
    size_t shard_count;
    unsigned thread_count;
    Plan *plan;

    SizeEstimates *estimates;
    Sections sections;
    SamplingJob *jobs;
    atomic_uint pending_job_count;
    double expected_size;
    SamplingResolution resolution;
    unsigned pass_count;
};

static void free_planner(Planner *planner) {
    for (uint32_t i = 0; planner->jobs && i < planner->sections.starts.count; i++)
        samples_clear(&planner->jobs[i].samples);
    g_clear_pointer(&planner->estimates, size_estimates_free);
    sections_clear(&planner->sections);
    g_free(planner->jobs);
    g_free(planner);
}

static bool prepare_sampling(void *context, Connection *connection, GError **error) {
    Planner *planner = context;
    const BoundDefinition *definition = planner->definition;
    g_clear_pointer(&planner->estimates, size_estimates_free);
    if (!key_check(definition, connection, error))
        return false;
    planner->estimates = size_estimates_new(definition, connection, error);
    if (!planner->estimates)
        return false;
    unsigned section_count = sections_compute_count(
        definition->root->table, SECTIONS_PER_THREAD * planner->thread_count, MAX_SECTION_ROW_COUNT);
    if (!sections_find(&planner->sections, definition, section_count,
                       estimate_document_size(planner->estimates), connection, error))
        return false;
    if (planner->sections.starts.count)
        planner->plan->root_count = planner->sections.is_counted
                                        ? planner->sections.root_count
                                        : (uint64_t)estimate_root_count(planner->estimates);
    return true;
}

static size_t compute_shard_count(const Planner *planner, double total_size) {
    double parallel_shard_count =
        MIN(SHARDS_PER_THREAD * planner->thread_count, floor(total_size / MIN_SHARD_SIZE));
    size_t requested_count = planner->shard_count
                                 ? planner->shard_count
                                 : (size_t)MAX(ceil(total_size / MAX_SHARD_SIZE), parallel_shard_count);
    return CLAMP(requested_count, 1, planner->plan->root_count);
}

static bool run_sampling_job(void *argument, unsigned worker_index, GError **error);

static void submit_sampling_jobs(Planner *planner, double expected_size) {
    double shard_count = (double)compute_shard_count(planner, expected_size);
    double resolution = expected_size / MAX(SAMPLES_PER_SHARD * shard_count, MIN_SAMPLE_COUNT);
    /* Even if a few roots dominate the weight, enough others must be sampled to serve as boundaries. */
    double root_resolution = estimate_min_root_size(planner->estimates) * (double)planner->plan->root_count /
                             (ROOT_SAMPLES_PER_SHARD * MAX(shard_count, 16));
    /* From the second sampling pass on, scan every child table instead of using its mean row size. */
    planner->resolution = (SamplingResolution){.roots = MIN(resolution, root_resolution),
                                               .descendants = resolution,
                                               .heavy_root_weight = expected_size / shard_count / 2,
                                               .full_scan = planner->pass_count > 0};
    planner->pass_count++;
    planner->expected_size = expected_size;
    planner->pending_job_count = planner->sections.starts.count;
    for (uint32_t i = 0, job_count = planner->sections.starts.count; i < job_count; i++)
        pool_submit(planner->pool, run_sampling_job, &planner->jobs[i]);
}

static double sum_weights(const Samples *samples) {
    double total = 0;
    for (uint32_t i = 0; i < samples->tuples.count; i++)
        total += samples->weights.items[i];
    return total;
}

typedef struct {
    const Planner *planner;
    double heavy_root_weight;
    Samples samples;
} SampleMerge;

/* Adds the successor of each heavy root as a candidate boundary, so that the root can get its own shard. */
static bool merge_sections(void *context, Connection *connection, GError **error) {
    SampleMerge *merge = context;
    const Planner *planner = merge->planner;
    samples_clear(&merge->samples);
    for (const SamplingJob *job = planner->jobs; job < planner->jobs + planner->sections.starts.count; job++)
        for (uint32_t i = 0; i < job->samples.tuples.count; i++) {
            KeyRange successor_range = {.low = byte_set_get(&job->samples.tuples, i), .excludes_low = true};
            double weight = job->samples.weights.items[i];
            samples_add(&merge->samples, successor_range.low, weight);
            g_auto(ByteSet) successor_keys = {};
            if (weight > merge->heavy_root_weight &&
                !sections_find_first_key(planner->definition, connection, successor_range, &successor_keys,
                                         error))
                return false;
            if (successor_keys.count)
                samples_add(&merge->samples, byte_set_get(&successor_keys, 0), 0);
        }
    return true;
}

static void compute_boundaries(const Samples *samples, size_t shard_count, Plan *plan) {
    const double *weights = samples->weights.items;
    g_autofree size_t *starts = g_new(size_t, shard_count + 1);
    partition_weights(weights, samples->tuples.count, shard_count, starts);
    starts[shard_count] = samples->tuples.count;
    for (size_t shard_index = 0; shard_index < shard_count; shard_index++) {
        if (shard_index)
            byte_set_add(&plan->bounds, byte_set_get(&samples->tuples, (uint32_t)starts[shard_index]));
        double weight = 0;
        for (size_t i = starts[shard_index]; i < starts[shard_index + 1]; i++)
            weight += weights[i];
        vector_append(&plan->weights, weight);
    }
}

static void select_sample_keys(const Samples *samples, double spacing, Plan *plan) {
    double accumulated_weight = 0;
    for (uint32_t i = 0; i < samples->tuples.count; i++) {
        double weight = samples->weights.items[i];
        if (i && accumulated_weight + weight > spacing) {
            byte_set_add(&plan->sample_keys, byte_set_get(&samples->tuples, i));
            accumulated_weight = 0;
        }
        accumulated_weight += weight;
    }
    plan->is_fresh = true;
}

static bool finish_plan(Planner *planner, GError **error) {
    double total_size = 0, sampled_root_count = 0, expected_root_count = (double)planner->plan->root_count;
    for (uint32_t i = 0; i < planner->sections.starts.count; i++) {
        total_size += sum_weights(&planner->jobs[i].samples);
        sampled_root_count += planner->jobs[i].samples.root_count;
    }
    if (!planner->sections.is_counted)
        planner->plan->root_count = MAX((uint64_t)(sampled_root_count + 0.5), planner->sections.starts.count);
    size_t shard_count = compute_shard_count(planner, total_size);
    /* If the estimate was inaccurate, the samples have the wrong resolution. */
    size_t expected_shard_count = compute_shard_count(planner, planner->expected_size);
    bool is_estimate_wrong =
        (total_size > 0 && total_size < planner->expected_size / 2 && expected_shard_count > 1) ||
        shard_count > 2 * expected_shard_count || (double)planner->plan->root_count < expected_root_count / 2;
    log_debug("sampling pass %u of `%s`: %.0f bytes (expected %.0f), %zu shards", planner->pass_count,
              planner->definition->name, total_size, planner->expected_size, shard_count);
    if (is_estimate_wrong && planner->pass_count < MAX_SAMPLING_PASS_COUNT) {
        submit_sampling_jobs(planner, total_size);
        return true;
    }
    bool every_root_sampled = planner->resolution.roots <= estimate_min_root_size(planner->estimates);
    SampleMerge merge = {.planner = planner,
                         .heavy_root_weight =
                             every_root_sampled ? INFINITY : total_size / (double)shard_count / 2};
    bool ok = snapshot_read(planner->snapshot, merge_sections, &merge, error);
    if (ok) {
        compute_boundaries(&merge.samples, MIN(shard_count, merge.samples.tuples.count), planner->plan);
        select_sample_keys(
            &merge.samples,
            MAX(MIN_SAMPLE_KEY_SPACING, total_size / SAMPLE_KEYS_PER_THREAD / planner->thread_count),
            planner->plan);
    }
    samples_clear(&merge.samples);
    return ok;
}

static bool sample_section(void *context, Connection *connection, GError **error) {
    SamplingJob *job = context;
    samples_clear(&job->samples);
    samples_add(&job->samples, job->range.low, 0);
    const Planner *planner = job->planner;
    SampleRange sample_range = {.range = job->range,
                                .end = job->range.high.data || !planner->sections.max_key.size
                                           ? job->range.high
                                           : buffer_get_bytes(&planner->sections.max_key),
                                .expected_root_count =
                                    (double)planner->plan->root_count / planner->sections.starts.count};
    return weights_sample(planner->estimates, connection, &sample_range, planner->resolution, &job->samples,
                          error);
}

static bool run_sampling_job(void *argument, unsigned, GError **error) {
    SamplingJob *job = argument;
    Planner *planner = job->planner;
    bool ok = snapshot_read(planner->snapshot, sample_section, job, error);
    if (ok && atomic_fetch_sub(&planner->pending_job_count, 1) == 1)
        ok = finish_plan(planner, error);
    if (!ok)
        return fail_with_prefix(error, "planning `%s`: ", planner->definition->name);
    return true;
}

static bool start_planning(void *argument, unsigned, GError **error) {
    Planner *planner = argument;
    if (!snapshot_read(planner->snapshot, prepare_sampling, planner, error))
        return fail_with_prefix(error, "planning `%s`: ", planner->definition->name);
    uint32_t section_count = planner->sections.starts.count;
    if (!section_count) {
        vector_append(&planner->plan->weights, 0);
        return true;
    }
    planner->jobs = g_new0(SamplingJob, section_count);
    for (uint32_t i = 0; i < section_count; i++)
        planner->jobs[i] =
            (SamplingJob){.planner = planner, .range = sections_get_range(&planner->sections, i)};
    submit_sampling_jobs(planner,
                         estimate_document_size(planner->estimates) * (double)planner->plan->root_count);
    return true;
}

void planner_submit(Pool *pool, Arena *arena, Snapshot *snapshot, const BoundDefinition *definition,
                    size_t shard_count, unsigned thread_count, Plan *plan) {
    Planner *planner = arena_adopt(arena, g_new(Planner, 1), (GDestroyNotify)free_planner);
    *planner = (Planner){.pool = pool,
                         .snapshot = snapshot,
                         .definition = definition,
                         .shard_count = shard_count,
                         .thread_count = thread_count,
                         .plan = plan};
    pool_submit(pool, start_planning, planner);
}
