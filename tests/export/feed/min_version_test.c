#include "export/feed/min_version.h"

#include "base/clock.h"
#include "tests/unit.h"

constexpr int64_t VERSION = 20'000 * DAY;

TEST(min_version_follows_the_last_version_whatever_the_clock) {
    VersionEvidence evidence = {.max_version = VERSION};
    CU_ASSERT_EQUAL(min_version_compute(evidence, VERSION + DAY), VERSION + 1);
    CU_ASSERT_EQUAL(min_version_compute(evidence, VERSION - DAY), VERSION + 1);
    CU_ASSERT_EQUAL(min_version_compute((VersionEvidence){}, VERSION), 1);
}

TEST(min_version_includes_the_batches_that_may_be_open) {
    VersionEvidence evidence = {.max_version = VERSION, .may_have_open_batch = true};
    CU_ASSERT_EQUAL(min_version_compute(evidence, VERSION + SECOND), VERSION + SECOND - MINUTE);
    CU_ASSERT_EQUAL(min_version_compute(evidence, VERSION - DAY), VERSION - MINUTE);
    CU_ASSERT_EQUAL(min_version_compute(evidence, VERSION + DAY), VERSION + 1);
}

TEST(min_version_excludes_the_messages_before_a_gap) {
    VersionEvidence evidence = {
        .max_version = VERSION, .gap_version = VERSION - SECOND, .may_have_open_batch = true};
    CU_ASSERT_EQUAL(min_version_compute(evidence, VERSION), VERSION - SECOND + 1);
}
