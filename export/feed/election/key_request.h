/* The records in which a standby asks the publisher to publish keys, and in which it gets the results. */
#pragma once

#include "export/feed/context/context.h"
#include "export/feed/election/control_record.h"
#include "export/feed/state/batches.h"

/* With these limits a request and its reply each fit in one record. The size is the keys' total, in bytes, at
 * which no further key is added. */
constexpr uint32_t MAX_REQUEST_KEY_COUNT = 1024;
constexpr size_t MAX_REQUEST_KEY_SIZE = 256 * KIB;

typedef struct {
    ControlId id;
    const FeedDataset *dataset;
    Lane lane;
    ByteSet keys;
} KeyRequest;

/* Appends the record that addresses `request` to the publisher of `term_id`. */
void key_request_append(Buffer *payload, const KeyRequest *request, const char *term_id);

/* Returns false if `record` is malformed, or names a topic that `feed` lacks. `request` must be
 * zero-initialized; the caller clears its keys in either case. */
bool key_request_parse(ControlRecord record, const FeedContext *feed, KeyRequest *request);

/* Returns the header of the reply, with the result of each key's last batch. The caller owns it. */
json_t *key_request_create_reply(const KeyRequest *request, FeedContext *feed, GError **error);

/* The result of the key at `key_index` of the request. Its reason belongs to `reply`. */
KeyResult key_request_get_result(const json_t *reply, uint32_t key_index);
