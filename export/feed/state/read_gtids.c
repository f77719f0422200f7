#include "export/feed/state/read_gtids.h"

#include "db/gtid_set.h"

void read_gtids_add(State *state, Scope scope, const char *gtid_set) {
    if (!gtid_set)
        return;
    g_auto(Buffer) stored_set = {};
    state_get_bytes(state, scope, FACT_READ_GTIDS, &stored_set);
    /* A malformed stored set is kept, because no server contains it. */
    g_autofree char *merged_set = gtid_set_merge(buffer_get_string(&stored_set), gtid_set);
    if (merged_set && !g_str_equal(merged_set, buffer_get_string(&stored_set)))
        state_set_bytes(state, scope, FACT_READ_GTIDS, bytes_from_string(merged_set));
}
