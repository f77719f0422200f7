/* What a DDL statement may have done to one table. Any syntax that is not recognized counts as the worst
 * case. */
#pragma once

#include "db/binlog/event.h"

/* A set of flags; 0 if the table is unaffected. */
typedef unsigned DdlEffect;

constexpr DdlEffect DDL_METADATA = 1;     /* set with every other flag */
constexpr DdlEffect DDL_INDEXES = 2;      /* an index other than the primary key was added or dropped */
constexpr DdlEffect DDL_CONSTRAINTS = 4;  /* a unique index was added, or a foreign key dropped */
constexpr DdlEffect DDL_LAYOUT = 8;       /* the column list changed, and with it the logged rows */
constexpr DdlEffect DDL_COLUMN_TYPE = 16; /* an existing column was redefined */
constexpr DdlEffect DDL_VALUES = 32;      /* rows, or values in `used_columns`, changed with no row event */
constexpr DdlEffect DDL_POSITIONS = 64;   /* set with DDL_LAYOUT, unless columns were only appended */

/* `used_columns` are columns of `table`; null stands for all of them, including added ones. */
DdlEffect ddl_get_effect(const Event *event, const Table *table, const GPtrArray *used_columns);

/* False only if the statement neither contains the name of `table` nor can affect it without naming it. Uses
 * only the names in `table`. */
bool ddl_may_name(const Event *event, const Table *table);

/* Whether the statement may have dropped a trigger of a table in `database`. */
bool ddl_may_drop_trigger(const Event *event, const char *database);
