#include "export/feed/publish/publisher_state.h"
#include "tests/unit.h"

TEST(failure_while_publishing_ends_an_elected_term_but_is_retried_in_manual_mode) {
    static const struct {
        PublisherState state;
        PublisherEvent event;
        PublisherState manual_state, auto_state;
    } cases[] = {
        {PUBLISHER_PREPARING, PUBLISHER_EVENT_SUCCEEDED, PUBLISHER_PUBLISHING, PUBLISHER_PUBLISHING},
        {PUBLISHER_PREPARING, PUBLISHER_EVENT_FAILED, PUBLISHER_BACKING_OFF, PUBLISHER_BACKING_OFF},
        {PUBLISHER_PUBLISHING, PUBLISHER_EVENT_FAILED, PUBLISHER_BACKING_OFF, PUBLISHER_RESIGNED},
        {PUBLISHER_BACKING_OFF, PUBLISHER_EVENT_SUCCEEDED, PUBLISHER_PREPARING, PUBLISHER_STANDBY},
        {PUBLISHER_PUBLISHING, PUBLISHER_EVENT_SERVER_CHANGED, PUBLISHER_RESIGNED, PUBLISHER_RESIGNED},
        {PUBLISHER_BACKING_OFF, PUBLISHER_EVENT_STOP_REQUESTED, PUBLISHER_STOPPED, PUBLISHER_STOPPED},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        CU_ASSERT_EQUAL(publisher_state_get_next(cases[i].state, cases[i].event, FAILOVER_MANUAL),
                        cases[i].manual_state);
        CU_ASSERT_EQUAL(publisher_state_get_next(cases[i].state, cases[i].event, FAILOVER_AUTO),
                        cases[i].auto_state);
    }
}
