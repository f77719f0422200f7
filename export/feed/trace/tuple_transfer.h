/* Keeps unresolved tuples beyond their batch, and beyond the trace that they were collected with. */
#pragma once

#include "export/feed/trace/trace.h"

/* The memory of the tuples in bytes; 0 if there is none. */
size_t changed_tuples_get_size(const ChangedTuples *changes);

/* Replaces the trace of `changes` with `trace`, a later one of the same dataset. Returns false if it had to
 * discard tuples, because their stage has other columns in `trace`. */
bool changed_tuples_set_trace(ChangedTuples *changes, const Trace *trace);
