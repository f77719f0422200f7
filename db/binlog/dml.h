/* The tables that a logged INSERT, REPLACE, UPDATE or DELETE names. */
#pragma once

#include "base/vector.h"
#include "db/binlog/event.h"
#include "db/binlog/lexer.h"

typedef struct {
    TableName table;
    bool may_be_written;
} TableReference;

typedef VECTOR(TableReference) TableReferences;

/* Appends every table and view of the EVENT_STATEMENT `event` to `references`. Returns false if the list may
 * be incomplete, or if the statement may call a stored function. */
bool dml_list_tables(const Event *event, TableReferences *references);
