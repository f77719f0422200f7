/* Delivers one dataset's feed to one destination, at least once: a checkpoint is stored only after the files
 * with the messages before it. Hosts that share a Kafka topic share the checkpoint at the destination. Not
 * thread-safe. */
#pragma once

#include "base/cancel.h"
#include "export/run/change_checkpoint.h"

typedef struct ChangeStream ChangeStream;

/* Sends no request. The arguments must outlive the result. */
ChangeStream *change_stream_new(const Config *config, const DestinationConfig *destination,
                                const DatasetConfig *dataset, CancelToken *cancel);
void change_stream_free(ChangeStream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ChangeStream, change_stream_free)

/* Delivers the next messages, up to about 64 MiB. Sets `*is_at_end` if no more remained. Messages that can no
 * longer be delivered are no error: they are logged, and recorded as the checkpoint's gap. */
[[nodiscard]] bool change_stream_deliver(ChangeStream *stream, bool *is_at_end, GError **error);

/* For a host that does not publish: copies the shared checkpoint, from which its runs get `min_version`. */
[[nodiscard]] bool change_stream_follow(ChangeStream *stream, GError **error);

/* The last checkpoint that was read or stored. Valid until the next call on `stream`. */
const ChangeCheckpoint *change_stream_get_checkpoint(const ChangeStream *stream);

/* The number of rows that `stream` has delivered. */
uint64_t change_stream_get_row_count(const ChangeStream *stream);

/* Whether the checkpoint has a gap, and no run has been made since. */
bool change_stream_needs_run(const ChangeStream *stream);

/* Delivers every dataset's feed to each destination that receives it, up to its end. Continues after a
 * failure, and reports the first. */
[[nodiscard]] bool change_streams_deliver_all(const Config *config, CancelToken *cancel, GError **error);
