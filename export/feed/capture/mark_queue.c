#include "export/feed/capture/mark_queue.h"

#include "export/feed/state/marks.h"
#include "export/feed/state/positions.h"

constexpr uint32_t SLICE_KEY_COUNT = 8192;

typedef struct {
    const FeedDataset *dataset;
    ByteSet keys;
    uint32_t marked_count;
    char *position; /* may be null */
} QueueEntry;

static void free_entry(void *argument) {
    QueueEntry *entry = argument;
    byte_set_clear(&entry->keys);
    g_free(entry->position);
    g_free(entry);
}

void mark_queue_init(MarkQueue *queue, FeedContext *feed, size_t max_key_count) {
    *queue = (MarkQueue){.feed = feed, .max_key_count = max_key_count};
}

void mark_queue_clear(MarkQueue *queue) {
    g_queue_clear_full(&queue->entries, free_entry);
}

static bool mark_slice(MarkQueue *queue, GError **error) {
    State *state = queue->feed->state;
    QueueEntry *entry = g_queue_peek_head(&queue->entries);
    Scope scope = entry->dataset->scope;
    uint32_t key_count = MIN(entry->keys.count - entry->marked_count, SLICE_KEY_COUNT);
    int64_t generation;
    if (!state_mark_keys(state, scope, LANE_CHANGE, &entry->keys, entry->marked_count, key_count, &generation,
                         error))
        return false;
    notifier_notify(&queue->feed->keys_marked);
    entry->marked_count += key_count;
    queue->key_count -= key_count;
    if (entry->marked_count < entry->keys.count)
        return true;
    if (entry->position) {
        PositionUpdate update = {.scope = scope, .position = bytes_from_string(entry->position)};
        if (!state_save_positions(state, POSITION_BINLOG, &update, 1, error))
            return false;
    }
    free_entry(g_queue_pop_head(&queue->entries));
    return true;
}

bool mark_queue_add(MarkQueue *queue, const FeedDataset *dataset, ByteSet *keys, GError **error) {
    if (keys->count <= SLICE_KEY_COUNT || !queue->max_key_count)
        return feed_mark_keys(queue->feed, dataset, LANE_CHANGE, keys, nullptr, error);
    QueueEntry *entry = g_new(QueueEntry, 1);
    *entry = (QueueEntry){.dataset = dataset, .keys = *keys};
    *keys = (ByteSet){};
    g_queue_push_tail(&queue->entries, entry);
    queue->key_count += entry->keys.count;
    while (queue->key_count > queue->max_key_count)
        if (!mark_slice(queue, error))
            return false;
    return true;
}

bool mark_queue_defer_position(MarkQueue *queue, const FeedDataset *dataset, const char *position) {
    for (const GList *link = queue->entries.tail; link; link = link->prev) {
        QueueEntry *entry = link->data;
        if (entry->dataset != dataset)
            continue;
        g_free(entry->position);
        entry->position = g_strdup(position);
        return true;
    }
    return false;
}

bool mark_queue_mark_slice_if_due(MarkQueue *queue, GError **error) {
    if (!queue->entries.length || clock_get_monotonic() < queue->next_slice_time)
        return true;
    int64_t start_time = clock_get_monotonic();
    if (!mark_slice(queue, error))
        return false;
    int64_t end_time = clock_get_monotonic();
    queue->next_slice_time = end_time + (end_time - start_time);
    return true;
}
