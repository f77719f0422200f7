/* Proves that a write which is logged as SQL changed only the tables that it names. */
#pragma once

#include "db/binlog/dml.h"
#include "export/feed/capture/log_reader.h"

/* A zero-initialized StatementFilter is empty. */
typedef struct {
    GHashTable *tables; /* cached side effects */
} StatementFilter;

/* Appends the tables of the EVENT_STATEMENT `event`, the current event of `reader`, to `references`. Returns
 * null if it can have written no other table, except by cascade; otherwise a static or interned reason for a
 * sweep. `ignored_tables` are the patterns of feed.ignore_tables. */
const char *statement_filter_list_tables(StatementFilter *filter, const Event *event, LogReader *reader,
                                         const LocatedStrings *ignored_tables, TableReferences *references);

/* Call for every DDL event. */
void statement_filter_apply_ddl(StatementFilter *filter, const Event *event);

void statement_filter_clear(StatementFilter *filter);
