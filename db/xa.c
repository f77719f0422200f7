#include "db/xa.h"

#include <inttypes.h>

#include "db/result.h"

void xa_append_xid(Buffer *text, Bytes global_id, Bytes branch, uint64_t format_id) {
    buffer_append(text, BYTES("X'"));
    buffer_append_hex(text, global_id);
    buffer_append(text, BYTES("',X'"));
    buffer_append_hex(text, branch);
    buffer_printf(text, "',%" PRIu64, format_id);
}

static gboolean is_finished(void *xid, void *, void *prepared_xids) {
    return !g_hash_table_contains(prepared_xids, xid);
}

bool xa_remove_finished(Connection *connection, GHashTable *xids, GError **error) {
    enum { FORMAT_ID, GLOBAL_ID_SIZE, BRANCH_SIZE, DATA };
    g_autoptr(Result) rows = result_query(connection, "XA RECOVER", error);
    if (!rows)
        return false;
    g_autoptr(GHashTable) prepared_xids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    for (size_t i = 0; i < rows->row_count; i++) {
        Bytes data = result_get_bytes(rows, i, DATA);
        size_t global_id_size = MIN(result_get_unsigned(rows, i, GLOBAL_ID_SIZE), data.size);
        g_auto(Buffer) xid = {};
        xa_append_xid(&xid, (Bytes){data.data, global_id_size}, bytes_skip(data, global_id_size),
                      result_get_unsigned(rows, i, FORMAT_ID));
        g_hash_table_add(prepared_xids, g_strdup(buffer_get_string(&xid)));
    }
    g_hash_table_foreach_remove(xids, is_finished, prepared_xids);
    return true;
}
