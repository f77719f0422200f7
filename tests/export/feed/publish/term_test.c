#include "export/feed/publish/term.h"
#include "tests/unit.h"

TEST(election_is_lost_only_to_overlapping_higher_term_on_other_server) {
    static const struct {
        const char *header;
        int64_t version;
        bool is_lost;
    } cases[] = {
        {"writable 50 b other host db", 101, true},
        {"writable 50 b other host db", 99, false},
        {"read-only 101 b other host db extra", 102, true},
        {"read-only 99 b other host db", 102, false},
        {"read-only 100 n other host db", 102, true},
        {"read-only 100 b other host db", 102, false},
        {"writable 101 b same host db", 102, false},
        {"writable x b other host db", 102, false},
        {"unknown 101 b other host db", 102, false},
        {"writable 101", 102, false},
        {"", 102, false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        TermElection election = {.own_term = {.start_time = 100, .publisher_id = "m", .server_id = "same"}};
        term_election_observe(
            &election, &(Message){.version = cases[i].version, .term = bytes_from_string(cases[i].header)});
        CU_ASSERT_EQUAL(election.is_lost, cases[i].is_lost);
    }
}

TEST(format_replaces_separators_in_names) {
    g_autofree char *header = term_format(&(Term){true, 7, "a", "b", "my host", "db,1:3306"});
    ASSERT_BYTES(bytes_from_string(header), "writable 7 a b my?host db?1:3306");
}
