/* Transactions of the publisher: selecting, versioning and completing a batch of pending keys. */
#pragma once

#include "export/document/value/digest.h"
#include "export/feed/state/state.h"

/* A consistent read-only view of the pending keys, valid during the callback of state_read_pending. */
typedef struct PendingView PendingView;

[[nodiscard]] bool state_read_pending(State *state, void (*read)(void *context, const PendingView *view),
                                      void *context, GError **error);

/* Visits the keys greater than `after_key` (null data: all keys) in ascending order. */
void pending_view_visit_keys(const PendingView *view, Scope scope, Lane lane, Bytes after_key,
                             PendingVisitor visit, void *context);
void pending_view_visit_large_documents(const PendingView *view, Scope scope, LargeDocumentVisitor visit,
                                        void *context);
int64_t pending_view_get_merge_count(const PendingView *view, Scope scope);
int64_t pending_view_get_restart_count(const PendingView *view, Scope scope);

/* Stores a message version greater than all earlier ones of `scope`, before any message carries it. */
[[nodiscard]] bool state_reserve_version(State *state, Scope scope, int64_t *version, GError **error);

/* Sets `*is_published` to whether consumers have a document for `key`. */
[[nodiscard]] bool state_read_is_published(State *state, Scope scope, Bytes key, bool *is_published,
                                           GError **error);

/* KEY_DISCARDED is an unrepresentable key with no row and no published document, which needs no message. */
typedef enum { KEY_UNPROCESSED, KEY_SENT, KEY_DELETED, KEY_FAILED, KEY_DISCARDED } KeyStatus;

typedef struct {
    KeyStatus status;
    size_t message_index; /* in the delivery */
    Digest digest;
    const char *reason; /* for KEY_FAILED */
    const char *ref;    /* the checksum, if the document was sent as a ref */
    bool was_large;     /* the key's previous document was a LargeDocument */
} KeyResult;

typedef struct {
    Scope scope;
    Lane lane;
    int64_t restart_count; /* when the keys were selected */
    MessageStamp stamp;
    const ByteSet *keys;
    const int64_t *generations; /* by key index, when the keys were selected */
    const KeyResult *results;   /* by key index; none is KEY_UNPROCESSED */
    const char *read_gtid_set;  /* includes every transaction that the documents can reflect */

    bool is_forwarded; /* another host delivered the batch, and state_store_messages has stored its digests */

    /* Called before the commit with the checksum of each ref that the batch replaces. */
    void (*on_ref_superseded)(void *context, const char *checksum);
    void *context;
} DeliveredBatch;

/* Stores the digests and failures, and clears each key that was neither marked again nor restarted. */
[[nodiscard]] bool state_complete_batch(State *state, const DeliveredBatch *batch, GError **error);

/* For messages that were read from the topic. Stores the digests and refs of `key_count` keys of `messages`
 * from `first_index`, which are KEY_SENT or KEY_DELETED. `stamps` is by key index. Changes no pending or
 * failed key. */
[[nodiscard]] bool state_store_messages(State *state, const DeliveredBatch *messages,
                                        const MessageStamp *stamps, uint32_t first_index, uint32_t key_count,
                                        GError **error);
