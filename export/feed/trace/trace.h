/* Maps a changed row to the root keys that it affects. A Trace is immutable after trace_new. */
#pragma once

#include "export/feed/trace/model.h"

/* `definition` must outlive the result. */
Trace *trace_new(const BoundDefinition *definition, Connection *connection, GError **error);
void trace_free(Trace *trace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trace, trace_free)

/* Above this count a sweep needs less memory than the tuples, and little more time. */
constexpr unsigned MAX_TRACED_TUPLE_COUNT = 1'000'000;

/* The unresolved tuples of each stage of `trace`. */
typedef struct {
    const Trace *trace;
    ByteSet *stages;
} ChangedTuples;

void changed_tuples_init(ChangedTuples *changes, const Trace *trace);
void changed_tuples_clear(ChangedTuples *changes);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ChangedTuples, changed_tuples_clear)

/* Moves the tuples of `source` to `changes`, which has the same trace. Returns the tuple count of `changes`.
 */
size_t changed_tuples_merge(ChangedTuples *changes, ChangedTuples *source);

/* Returns the tables (Table) that changed_tuples_resolve_roots may read. The caller frees the array. */
GPtrArray *changed_tuples_list_tables(const ChangedTuples *changes);

/* Empties `changes` and adds the affected root keys to `keys`, as text. Ignores `where`, because a changed
 * row may no longer satisfy it. Above MAX_TRACED_TUPLE_COUNT it adds no key and sets `*limit_exceeded`;
 * the caller must then request a sweep. After a failure, `changes` still covers every affected root. */
[[nodiscard]] bool changed_tuples_resolve_roots(ChangedTuples *changes, Connection *connection, ByteSet *keys,
                                                bool *limit_exceeded, GError **error);
