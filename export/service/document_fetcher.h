/* Fetches single documents on dedicated connections, so that it neither waits for an export nor reads an
 * export's old snapshot. Thread-safe. */
#pragma once

#include "base/jansson_util.h"
#include "export/document/value/key_list.h"
#include "export/feed/context/context.h"

typedef struct DocumentFetcher DocumentFetcher;

DocumentFetcher *document_fetcher_new(FeedContext *feed, CancelToken *cancel);
void document_fetcher_free(DocumentFetcher *fetcher);

/* Call periodically. Closes the idle connections after 10 s without a request, or at the connection limit. */
void document_fetcher_close_idle_connections(DocumentFetcher *fetcher);

/* Appends the current document for `key` to `document`. Fails with ERROR_NOT_FOUND if there is none. */
[[nodiscard]] bool document_fetcher_fetch(DocumentFetcher *fetcher, const DatasetConfig *dataset, Bytes key,
                                          Buffer *document, GError **error);

/* Like explain_key. Compares with the feed's state if `has_publisher_state`, else with the newest run. */
json_t *document_fetcher_explain(DocumentFetcher *fetcher, const DatasetConfig *dataset, Bytes key,
                                 bool has_publisher_state, GError **error);

/* Like key_list_parse. Succeeds during a database outage if `dataset` has a cached binding. */
[[nodiscard]] bool document_fetcher_parse_keys(DocumentFetcher *fetcher, const DatasetConfig *dataset,
                                               Bytes text, KeyList *list, GError **error);
