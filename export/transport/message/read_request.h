/* The parameters of feed_read. */
#pragma once

#include "base/jansson_util.h"
#include "export/transport/message/message.h"
#include "export/transport/message/ref_resolver.h"

typedef struct {
    const Config *config;
    const DatasetConfig *dataset;

    /* The start position, unless `group` has a committed one. A `position` that is null, or that belongs to
     * another transport or topic, selects the oldest retained message. */
    const json_t *position;
    bool from_end;

    const char *group; /* may be null; its readers share the messages and one committed position */
    bool stop_at_end;
    RefAccess refs;
    bool keep_ref_pointers;     /* pass a ref's pointer as the document, without resolving it */
    bool allow_missing_deletes; /* accept a position after which compaction may have removed deletes */
    CancelToken *cancel;

    /* Called in order for each key, with refs resolved. `message` is valid during the call. */
    bool (*consume)(void *context, const Message *message, GError **error);

    /* Must make all consumed messages durable; the group's position advances only afterwards. Called often,
     * and before any wait. `position` is where a later read would resume; it is null in a Kafka group. */
    bool (*flush)(void *context, const json_t *position, GError **error);
    void *context;
} FeedReadRequest;

/* The suffix of an error message about a position that cannot be read. */
#define LOST_POSITION_HINT                                                                                   \
    "load the newest run and resume from its position, under a new group name if you use one"
