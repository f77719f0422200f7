/* A publisher's control of one topic. Its thread fences the topic's earlier writers, finds their highest
 * version, enables the writer, marks the keys of their last messages, and then keeps the topic's checkpoint
 * current. No topic waits for another. Thread-safe. */
#pragma once

#include "export/feed/election/heartbeat.h"

typedef struct TopicTerm TopicTerm;

/* `last_heartbeat` is the control topic's last before this term, or null. `control_writer` must be enabled.
 */
TopicTerm *topic_term_new(FeedContext *feed, const FeedDataset *dataset, FencedWriter *control_writer,
                          const json_t *last_heartbeat);

/* The thread runs until `cancel` is requested, or topic_term_finish. */
void topic_term_start(TopicTerm *term, CancelToken *cancel);

/* Makes the thread update the checkpoint once more, and end. Does not wait. */
void topic_term_finish(TopicTerm *term);

/* Joins the thread, if it was started. */
void topic_term_free(TopicTerm *term);

FencedWriter *topic_term_get_writer(TopicTerm *term);

/* The result of checkpoint_to_json, which the caller owns. */
json_t *topic_term_get_checkpoint(TopicTerm *term);

typedef enum {
    TOPIC_TERM_FENCING,
    TOPIC_TERM_MARKING, /* the writer was enabled */
    TOPIC_TERM_CURRENT,
    TOPIC_TERM_FINISHED,
    TOPIC_TERM_POSITION_LOST, /* the thread has ended, and the dataset needs a bootstrap */
} TopicTermPhase;

TopicTermPhase topic_term_get_phase(TopicTerm *term);

/* Returns a copy of the thread's last error; null after a success. */
GError *topic_term_get_error(TopicTerm *term);
