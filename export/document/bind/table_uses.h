/* The tables that bound definitions read, for db/lock_probe.h and db/lock_guard.h. */
#pragma once

#include "db/lock_guard.h"
#include "export/document/bind/bound_types.h"

/* Append to `uses`. The definition or catalog must outlive the entries. */
void table_uses_add_definition(TableUses *uses, const BoundDefinition *definition);
void table_uses_add_catalog(TableUses *uses, const Catalog *catalog);

/* Guards `connection`, which is about to read the tables of `definition`, until the result is freed. Use it
 * around every transaction or query that can take longer than 0.1 s. It sends no query before that time. */
LockGuard *definition_guard_locks(const BoundDefinition *definition, Connection *connection);
