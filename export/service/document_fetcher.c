#include "export/service/document_fetcher.h"

#include "base/lock.h"
#include "db/connection_limit.h"
#include "export/document/build/fetch.h"
#include "export/feed/context/binding.h"
#include "export/feed/explain.h"

/* Only the binary log reports DDL, so a cached binding also expires after this time. */
constexpr int64_t BINDING_TIMEOUT = 10 * SECOND;
/* Parsing keys needs a binding, which needs unlocked tables. A fetch does not wait, as it has few threads. */
constexpr int64_t PARSE_LOCK_TIMEOUT = SECOND;
constexpr unsigned MAX_IDLE_SESSION_COUNT = 4;
constexpr int64_t IDLE_CONNECTION_TIMEOUT = 10 * SECOND;

struct DocumentFetcher {
    FeedContext *feed;
    CancelToken *cancel;
    pthread_mutex_t mutex;    /* guards the members below */
    GPtrArray *idle_sessions; /* BindingCache */
    int64_t last_use_time;    /* monotonic */
};

static void free_session(void *session) {
    binding_cache_free(session);
}

DocumentFetcher *document_fetcher_new(FeedContext *feed, CancelToken *cancel) {
    DocumentFetcher *fetcher = g_new(DocumentFetcher, 1);
    *fetcher = (DocumentFetcher){.feed = feed,
                                 .cancel = cancel,
                                 .mutex = PTHREAD_MUTEX_INITIALIZER,
                                 .idle_sessions = g_ptr_array_new_with_free_func(free_session)};
    return fetcher;
}

void document_fetcher_free(DocumentFetcher *fetcher) {
    g_ptr_array_unref(fetcher->idle_sessions);
    g_free(fetcher);
}

void document_fetcher_close_idle_connections(DocumentFetcher *fetcher) {
    SCOPED_LOCK(&fetcher->mutex);
    if (!connection_limit_is_reached() &&
        clock_get_monotonic() - fetcher->last_use_time < IDLE_CONNECTION_TIMEOUT)
        return;
    for (guint i = 0; i < fetcher->idle_sessions->len; i++) {
        BindingCache *session = fetcher->idle_sessions->pdata[i];
        g_clear_pointer(&session->connection, connection_close);
    }
}

static BindingCache *acquire_session(DocumentFetcher *fetcher) {
    SCOPED_LOCK(&fetcher->mutex);
    if (fetcher->idle_sessions->len)
        return g_ptr_array_steal_index(fetcher->idle_sessions, fetcher->idle_sessions->len - 1);
    return binding_cache_new(fetcher->feed, BINDING_TIMEOUT, fetcher->cancel);
}

static void release_session(DocumentFetcher *fetcher, BindingCache *session) {
    SCOPED_LOCK(&fetcher->mutex);
    fetcher->last_use_time = clock_get_monotonic();
    g_ptr_array_add(fetcher->idle_sessions, session);
    if (fetcher->idle_sessions->len > MAX_IDLE_SESSION_COUNT)
        g_ptr_array_remove_index(fetcher->idle_sessions, 0);
}

/* Connects `session`, and binds `dataset` unless it has a current binding and `force_bind` is false. */
static bool prepare_session(BindingCache *session, const DatasetConfig *dataset, bool force_bind,
                            GError **error) {
    if (force_bind)
        binding_cache_get(session, dataset)->is_stale = true;
    g_autoptr(GError) bind_error = nullptr;
    if (binding_cache_refresh(session, dataset, &bind_error))
        return true;
    /* A definition that does not match the schema is a server error, not a client error. */
    if (error_has_code(bind_error, ERROR_USAGE))
        return fail_with_code(error, ERROR_FAILED, "%s", error_get_message(bind_error));
    return fail_with_cause(error, &bind_error);
}

/* Reads from the database. It may be called again after a failure. */
typedef bool (*SessionOperation)(void *context, const BoundDefinition *definition, Connection *connection,
                                 GError **error);

static bool attempt_operation(BindingCache *session, const DatasetConfig *dataset, bool force_bind,
                              SessionOperation operation, void *context, GError **error) {
    if (!prepare_session(session, dataset, force_bind, error))
        return false;
    return operation(context, binding_cache_get(session, dataset)->definition, session->connection, error);
}

static bool run_in_session(DocumentFetcher *fetcher, const DatasetConfig *dataset, SessionOperation operation,
                           void *context, GError **error) {
    BindingCache *session = acquire_session(fetcher);
    bool was_connected = session->connection != nullptr;
    g_autoptr(GError) attempt_error = nullptr;
    bool succeeded = attempt_operation(session, dataset, false, operation, context, &attempt_error);
    /* A reused session may have a closed connection or a stale binding, so the operation is retried once. */
    if (was_connected &&
        (error_is_retryable(attempt_error) || error_has_code(attempt_error, ERROR_SCHEMA_CHANGED))) {
        g_clear_error(&attempt_error);
        succeeded = attempt_operation(session, dataset, true, operation, context, &attempt_error);
    }
    release_session(fetcher, session);
    if (!succeeded)
        return fail_with_cause(error, &attempt_error);
    return true;
}

typedef struct {
    Bytes key;
    Buffer *document;
} FetchRequest;

static bool fetch_document(void *context, const BoundDefinition *definition, Connection *connection,
                           GError **error) {
    const FetchRequest *request = context;
    g_auto(Buffer) key = {};
    if (!key_normalize(&definition->key, request->key, &key, error))
        return false;
    g_auto(ByteSet) keys = {};
    byte_set_add(&keys, buffer_get_bytes(&key));
    Bytes fetched_document;
    if (!fetch_documents(definition, connection, &keys, request->document, &fetched_document, error))
        return false;
    if (!fetched_document.data)
        return fail_with_code(error, ERROR_NOT_FOUND, "`%s` has no document with the key `%.*s`",
                              definition->name, BYTES_PRINTF_ARGS(request->key));
    return true;
}

bool document_fetcher_fetch(DocumentFetcher *fetcher, const DatasetConfig *dataset, Bytes key,
                            Buffer *document, GError **error) {
    g_assert(dataset && document);
    return run_in_session(fetcher, dataset, fetch_document, &(FetchRequest){key, document}, error);
}

typedef struct {
    ExplainSources sources;
    Bytes key;
    json_t *explanation;
} ExplainRequest;

static bool explain_document(void *context, const BoundDefinition *definition, Connection *connection,
                             GError **error) {
    ExplainRequest *request = context;
    request->sources.definition = definition;
    request->sources.connection = connection;
    request->explanation = explain_key(&request->sources, request->key, error);
    return request->explanation != nullptr;
}

json_t *document_fetcher_explain(DocumentFetcher *fetcher, const DatasetConfig *dataset, Bytes key,
                                 bool has_publisher_state, GError **error) {
    g_assert(dataset);
    ExplainRequest request = {
        .sources = {.config = fetcher->feed->config, .feed = has_publisher_state ? fetcher->feed : nullptr},
        .key = key};
    return run_in_session(fetcher, dataset, explain_document, &request, error) ? request.explanation
                                                                               : nullptr;
}

bool document_fetcher_parse_keys(DocumentFetcher *fetcher, const DatasetConfig *dataset, Bytes text,
                                 KeyList *list, GError **error) {
    g_assert(dataset && list);
    BindingCache *session = acquire_session(fetcher);
    g_autoptr(GError) bind_error = nullptr;
    /* If both attempts fail, an expired binding is still used. */
    if (!binding_cache_is_current(session, dataset) && !prepare_session(session, dataset, false, nullptr)) {
        if (session->connection && !binding_cache_get(session, dataset)->definition)
            (void)table_locks_check_dataset(&fetcher->feed->table_locks, dataset, session->connection,
                                            clock_get_monotonic() + PARSE_LOCK_TIMEOUT,
                                            nullptr); /* reported below */
        prepare_session(session, dataset, true, &bind_error);
    }
    const BoundDefinition *definition = binding_cache_get(session, dataset)->definition;
    bool succeeded = definition ? key_list_parse(&definition->key, text, list, error)
                                : fail_with_cause(error, &bind_error);
    release_session(fetcher, session);
    return succeeded;
}
