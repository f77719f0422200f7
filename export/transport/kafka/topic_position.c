#include "export/transport/kafka/topic_position.h"

typedef struct {
    char text[24];
} PartitionName;

static PartitionName format_partition(size_t partition) {
    PartitionName name;
    g_snprintf(name.text, sizeof name.text, "%zu", partition);
    return name;
}

json_t *topic_position_parse(const Buffer *text) {
    return text->size ? json_loadb(text->data, text->size, 0, nullptr) : nullptr;
}

size_t topic_position_count_partitions(const json_t *position) {
    return json_object_size(json_object_get(position, "offsets"));
}

int64_t topic_position_get_offset(const json_t *position, size_t partition) {
    PartitionName name = format_partition(partition);
    return json_integer_value(json_object_get(json_object_get(position, "offsets"), name.text));
}

bool topic_position_exceeds(const json_t *position, const json_t *other) {
    for (size_t i = 0; i < topic_position_count_partitions(position); i++)
        if (topic_position_get_offset(position, i) > topic_position_get_offset(other, i))
            return true;
    return false;
}

json_t *topic_position_merge(const json_t *first, const json_t *second, bool keeps_later) {
    json_t *offsets = json_object();
    size_t partition_count =
        MAX(topic_position_count_partitions(first), topic_position_count_partitions(second));
    for (size_t i = 0; i < partition_count; i++) {
        int64_t first_offset = topic_position_get_offset(first ? first : second, i);
        int64_t second_offset = topic_position_get_offset(second ? second : first, i);
        PartitionName name = format_partition(i);
        json_object_set_new(
            offsets, name.text,
            json_integer(keeps_later ? MAX(first_offset, second_offset) : MIN(first_offset, second_offset)));
    }
    return json_pack("{so}", "offsets", offsets);
}
