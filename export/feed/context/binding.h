/* One dataset bound to the current schema. Each thread of the feed has its own bindings, so a dataset that no
 * longer matches its tables blocks no other dataset. A zero-initialized Binding is unbound. Not thread-safe.
 */
#pragma once

#include "export/document/build/builder.h"
#include "export/feed/context/context.h"
#include "export/feed/trace/trace.h"

typedef struct {
    Catalog *catalog;
    const BoundDefinition *definition;
    Trace *trace;
    Builder *builder;        /* created by binding_get_builder */
    unsigned schema_version; /* the dataset's version in the SchemaCache at `bind_time` */
    int64_t bind_time;       /* monotonic */
    bool is_stale;           /* if true, the next refresh binds again */
} Binding;

/* Binds and traces `dataset`, unless the binding is current. Fails with ERROR_UNAVAILABLE, instead of
 * waiting, if one of its tables is locked. */
[[nodiscard]] bool binding_refresh_traced(Binding *binding, FeedContext *feed, const FeedDataset *dataset,
                                          Connection *connection, GError **error);

/* Requires a bound `binding`, which owns the result. */
Builder *binding_get_builder(Binding *binding);

void binding_clear(Binding *binding);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Binding, binding_clear)

/* Opens `*connection` unless it is open, usable, and to the pinned server if there is one. Its queries wait
 * at most one second for a table lock. */
[[nodiscard]] bool binding_connect(Connection **connection, FeedContext *feed, CancelToken *cancel,
                                   GError **error);

/* A connection, and a binding for each dataset of the configuration. */
typedef struct {
    FeedContext *feed;
    CancelToken *cancel;
    int64_t max_age;
    Connection *connection;
    int64_t connect_time; /* monotonic */
    Binding *bindings;    /* by index in Config.datasets */
} BindingCache;

/* A binding expires after `max_age` microseconds; with 0, only when the schema version changes. */
BindingCache *binding_cache_new(FeedContext *feed, int64_t max_age, CancelToken *cancel);
void binding_cache_free(BindingCache *cache);

/* Connects, and binds `dataset` unless its binding is current. A failure keeps the previous binding. Fails
 * for a locked table as binding_refresh_traced does. */
[[nodiscard]] bool binding_cache_refresh(BindingCache *cache, const DatasetConfig *dataset, GError **error);

/* Whether binding_cache_refresh would keep the binding of `dataset`. Sends no query. */
bool binding_cache_is_current(BindingCache *cache, const DatasetConfig *dataset);

/* The result may be unbound or stale. */
Binding *binding_cache_get(BindingCache *cache, const DatasetConfig *dataset);
