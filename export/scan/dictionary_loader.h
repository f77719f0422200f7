/* Loads a catalog's dictionaries on a pool, each large one in sections. */
#pragma once

#include "db/snapshot.h"
#include "export/document/bind/definition.h"
#include "sched/pool.h"

/* Returns one Dictionary per entry of `catalog->dictionaries`, or null for a null entry. The caller owns the
 * array. */
GPtrArray *dictionaries_load(const Catalog *catalog, Pool *pool, unsigned thread_count, Snapshot *snapshot,
                             GError **error);
