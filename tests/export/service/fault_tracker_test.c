#include "export/service/fault_tracker.h"

#include "base/clock.h"
#include "tests/unit.h"

constexpr int64_t GRACE_PERIOD = 5 * SECOND;

/* Samples one fault at `time_seconds`. The strings of the result are not valid. */
static ServiceFault sample_fault(FaultTracker *tracker, const char *dataset_name, FaultSeverity severity,
                                 int64_t time_seconds) {
    g_autoptr(ServiceStatus) status = service_status_new();
    status->time = time_seconds * SECOND;
    ServiceFault fault = {.kind = FAULT_BIND_FAILING, .severity = severity, .dataset_name = dataset_name};
    service_status_add_fault(status, fault, nullptr, "summary");
    fault_tracker_update(tracker, status, GRACE_PERIOD, status->time);
    return status->faults.items[0];
}

static bool is_critical_at(FaultTracker *tracker, const char *dataset_name, int64_t time_seconds) {
    return sample_fault(tracker, dataset_name, SEVERITY_CRITICAL_IF_SUSTAINED, time_seconds).severity ==
           SEVERITY_CRITICAL;
}

TEST(fault_becomes_critical_after_uninterrupted_grace_period) {
    FaultTracker *tracker = fault_tracker_new();
    CU_ASSERT_FALSE(is_critical_at(tracker, "video", 10));
    CU_ASSERT_FALSE(is_critical_at(tracker, "video", 14));
    CU_ASSERT_TRUE(is_critical_at(tracker, "video", 15));
    CU_ASSERT_TRUE(is_critical_at(tracker, "video", 16));
    CU_ASSERT_FALSE(is_critical_at(tracker, "album", 17));
    CU_ASSERT_FALSE(is_critical_at(tracker, "video", 18));
    fault_tracker_free(tracker);
}

TEST(time_as_warning_does_not_count_toward_grace_period) {
    FaultTracker *tracker = fault_tracker_new();
    sample_fault(tracker, "video", SEVERITY_WARNING, 10);
    CU_ASSERT_EQUAL(sample_fault(tracker, "video", SEVERITY_WARNING, 100).severity, SEVERITY_WARNING);
    CU_ASSERT_FALSE(is_critical_at(tracker, "video", 101));
    CU_ASSERT_TRUE(is_critical_at(tracker, "video", 106));
    CU_ASSERT_EQUAL(sample_fault(tracker, "video", SEVERITY_WARNING, 107).start_time, 10 * SECOND);
    fault_tracker_free(tracker);
}
