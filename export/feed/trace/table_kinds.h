/* Handles tables whose row events differ from their visible changes: a system-versioned table logs a
 * delete as an update, and engines such as MERGE and FEDERATED expose rows that are written elsewhere.
 * Column-level grants hide columns that the rows in the log have. */
#pragma once

#include "export/feed/trace/model.h"

/* Extends the watches of `trace`, or sets its `untraceable_reason`. Call after all watches are added. */
[[nodiscard]] bool table_kinds_apply(Trace *trace, Connection *connection, GError **error);
