/* Reads the control topic: keeps the latest heartbeat, and stores the mirrored refs. Owned by one thread at a
 * time. */
#pragma once

#include "export/feed/context/context.h"
#include "export/feed/election/control_record.h"

/* The time between calls of control_reader_poll, in microseconds. */
constexpr int64_t CONTROL_POLL_INTERVAL = 200 * MILLISECOND;

typedef struct ControlReader ControlReader;
ControlReader *control_reader_new(FeedContext *feed, GError **error);
void control_reader_free(ControlReader *reader);

/* Receives each record that is neither a heartbeat nor a ref; again if a poll fails. */
typedef struct {
    bool (*handle)(void *context, ControlRecord record, GError **error); /* may be null */
    void *context;
} ControlHandler;

/* Reads to the end of the topic, which it creates if necessary. */
[[nodiscard]] bool control_reader_poll(ControlReader *reader, ControlHandler handler, CancelToken *cancel,
                                       GError **error);

/* The latest heartbeat, or null. Valid until the next poll. */
json_t *control_reader_get_heartbeat(const ControlReader *reader);
