#include "export/feed/election/candidacy.h"
#include "tests/unit.h"

TEST(standby_takes_over_only_from_an_idle_or_outranked_publisher) {
    static const struct {
        struct {
            const char *server_id;
            bool is_writable;
        } standby;
        PublisherObservation publisher;
        bool expected;
    } cases[] = {
        {{"a", true}, {.is_connected = false, .has_no_other_term = true}, false},
        {{"a", true}, {.is_connected = true, .has_no_other_term = true}, true},
        {{"a", true},
         {.is_connected = true, .idle_duration = 2, .server_id = "a", .is_writable = true},
         false},
        {{"a", true},
         {.is_connected = true, .idle_duration = 3, .server_id = "a", .is_writable = true},
         true},
        {{nullptr, false},
         {.is_connected = true, .idle_duration = 3, .server_id = "a", .is_writable = true},
         true},
        {{"b", true},
         {.is_connected = true, .idle_duration = 10, .server_id = "a", .is_writable = true},
         false},
        {{"b", true},
         {.is_connected = true, .idle_duration = 11, .server_id = "a", .is_writable = true},
         true},
        {{"b", true},
         {.is_connected = true, .has_resigned = true, .idle_duration = 2, .server_id = "a"},
         false},
        {{"b", true},
         {.is_connected = true, .has_resigned = true, .idle_duration = 3, .server_id = "a"},
         true},
        {{"b", true}, {.is_connected = true, .server_id = "a", .is_writable = false}, true},
        {{"b", false},
         {.is_connected = true, .idle_duration = 3, .server_id = "a", .is_writable = false},
         false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Candidate candidate = {.heartbeat_interval = 1,
                               .failover_timeout = 10,
                               .server_id = cases[i].standby.server_id,
                               .is_writable = cases[i].standby.is_writable};
        CU_ASSERT_EQUAL(candidacy_may_take_over(&candidate, &cases[i].publisher), cases[i].expected);
    }
}
