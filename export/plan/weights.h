/* Estimates the distribution of a dataset's bytes over its keys, without fetching its rows. The server
 * samples the rows of every node whose size varies between roots, with a probability proportional to the row
 * size, and sums the samples by root. A sampled row counts as at least `resolution` bytes, so the sum over
 * any key range is unbiased and no heavy root is missed. Where a scan would be expensive and uninformative,
 * rows are probed or replaced by their mean size. */
#pragma once

#include "base/vector.h"
#include "export/plan/size_estimates.h"

/* Keys in order, each with the weight of the range up to the next key. */
typedef struct {
    ByteSet tuples;
    VECTOR(double) weights;
    double root_count; /* represented by the samples */
} Samples;

void samples_add(Samples *samples, Bytes tuple, double weight);
void samples_clear(Samples *samples);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Samples, samples_clear)

typedef struct {
    double roots, descendants;
    double heavy_root_weight; /* a root of this weight must be found */
    bool full_scan;           /* scan every child table completely */
} SamplingResolution;

typedef struct {
    KeyRange range; /* the lower bound is inclusive */
    Bytes end;      /* for an integer key: the upper bound, or the maximum key if unbounded */
    double expected_root_count;
} SampleRange;

/* Adds the samples of `sample_range` to `samples`. Thread-safe. */
[[nodiscard]] bool weights_sample(const SizeEstimates *estimates, Connection *connection,
                                  const SampleRange *sample_range, SamplingResolution resolution,
                                  Samples *samples, GError **error);
