#include "export/document/build/builder.h"

#include "base/clock.h"
#include "export/document/build/window_reader.h"

/* The target size fits in the CPU cache. A window over OVERFLOW_FACTOR times that is retried with fewer
 * roots. */
constexpr size_t TARGET_WINDOW_SIZE = 2 * MIB;
constexpr size_t OVERFLOW_FACTOR = 4;
constexpr uint32_t INITIAL_ROOT_COUNT = 64;
constexpr uint32_t MAX_ROOT_COUNT = 8'192;

/* A window costs one round trip per node, so its size scales with the round-trip time. */
constexpr int64_t BASE_ROUND_TRIP_TIME = MILLISECOND / 3;
constexpr int64_t MAX_WINDOW_SCALE = 6;

struct Builder {
    const BoundDefinition *definition;
    WindowReader reader;
    Buffer key, tuple;
    uint32_t requested_root_count;
    uint64_t row_limit;

    const ByteSet *keys; /* null for a range */
    uint32_t next_key_index;
    VECTOR(uint32_t) key_indexes; /* the index in `keys` of each root link */
    KeyRange range;
    Buffer last_root_key;
    bool is_done;

    /* The state of the current window. */
    uint32_t root_count, next_row_index;
    bool has_overflowed;
};

Builder *builder_new(const BoundDefinition *definition) {
    Builder *builder = g_new(Builder, 1);
    *builder =
        (Builder){.definition = definition, .requested_root_count = INITIAL_ROOT_COUNT, .is_done = true};
    window_reader_init(&builder->reader, definition);
    return builder;
}

void builder_free(Builder *builder) {
    window_reader_clear(&builder->reader);
    buffer_clear(&builder->key);
    buffer_clear(&builder->tuple);
    buffer_clear(&builder->last_root_key);
    vector_clear(&builder->key_indexes);
    g_free(builder);
}

const BoundDefinition *builder_get_definition(const Builder *builder) {
    return builder->definition;
}

void builder_limit_rows(Builder *builder, uint64_t row_count) {
    builder->row_limit = row_count;
    builder->requested_root_count = row_count ? 1 : builder->requested_root_count;
}

void builder_use_spools(Builder *builder, Spool *const *spools_by_node) {
    builder->reader.spools = spools_by_node;
}

void builder_use_row_cache(Builder *builder, RowCache *cache) {
    builder->reader.row_cache = cache;
}

void builder_set_root_visitor(Builder *builder, RowVisitor visit, void *context) {
    builder->reader.visit_root = visit;
    builder->reader.visitor_context = context;
}

void builder_select_range(Builder *builder, KeyRange range) {
    builder->keys = nullptr;
    builder->range = range;
    builder->is_done = false;
}

void builder_select_keys(Builder *builder, const ByteSet *keys) {
    builder->keys = keys;
    builder->next_key_index = 0;
    builder->is_done = !keys->count;
}

bool builder_is_done(const Builder *builder) {
    return builder->is_done;
}

uint64_t builder_get_fetched_row_count(const Builder *builder) {
    return builder->reader.read_row_count;
}

static bool read_roots_by_key(Builder *builder, Level *root, GError **error) {
    builder->root_count = MIN(builder->requested_root_count, builder->keys->count - builder->next_key_index);
    builder->key_indexes.count = 0;
    for (uint32_t key_index = builder->next_key_index;
         key_index < builder->next_key_index + builder->root_count; key_index++) {
        Bytes text = byte_set_get(builder->keys, key_index);
        builder->tuple.size = builder->key.size = 0;
        /* A key stored before its column changed type may not parse, and then matches no row. */
        bool is_parsed = key_parse(&builder->definition->key, text, &builder->tuple, nullptr);
        if (is_parsed)
            key_append_text(&builder->definition->key, buffer_get_bytes(&builder->tuple), &builder->key);
        if (is_parsed && !bytes_equal(buffer_get_bytes(&builder->key), text))
            continue;
        if (!key_check_text(text, error))
            return false;
        if (is_parsed) {
            byte_set_add(&root->links, buffer_get_bytes(&builder->tuple));
            vector_append(&builder->key_indexes, key_index);
        }
    }
    return window_reader_read_level(&builder->reader, root, error);
}

/* Fails if a root that was read by range has a key that cannot be published. */
static bool check_root_keys(Builder *builder, const Level *root, GError **error) {
    const BoundDefinition *definition = builder->definition;
    if (!definition->dataset || !key_has_text_column(&definition->key))
        return true;
    for (uint32_t i = 0; i < root->links.count; i++) {
        builder->key.size = 0;
        key_append_text(&definition->key, byte_set_get(&root->links, i), &builder->key);
        if (!key_check_text(buffer_get_bytes(&builder->key), error))
            return fail_with_prefix(error, "reading `%s`: ", root->node->table->name);
    }
    return true;
}

static bool must_discard_window(const WindowReader *reader) {
    return reader->needs_retry || window_reader_has_overflowed(reader);
}

static bool read_window(Builder *builder, bool *is_last_window, GError **error) {
    WindowReader *reader = &builder->reader;
    Window *window = &reader->window;
    Level *root = &window->levels[0];
    size_t node_count = builder->definition->nodes->len;
    uint64_t initial_row_count = reader->read_row_count;
    window_reset(window, reader->max_size / 2);
    reader->dropped_row_count = 0;
    reader->needs_retry = false;
    reader->has_one_root = builder->requested_root_count == 1;
    if (builder->keys) {
        if (!read_roots_by_key(builder, root, error))
            return false;
        *is_last_window = builder->next_key_index + builder->root_count == builder->keys->count;
    } else {
        if (!window_reader_read_roots(reader, builder->range, builder->requested_root_count, error))
            return false;
        if (!check_root_keys(builder, root, error))
            return false;
        builder->root_count = root->links.count;
        *is_last_window = builder->root_count < builder->requested_root_count &&
                          builder->root_count == reader->read_row_count - initial_row_count;
    }
    reader->has_one_root = root->links.count <= 1;
    for (size_t i = 1; i < node_count && !must_discard_window(reader); i++)
        if (!window_reader_read_level(reader, &window->levels[i], error))
            return false;
    for (size_t i = node_count - 1; i > 0 && !must_discard_window(reader); i--) {
        window_close_groups(window, &window->levels[i]);
        window_reader_check_limit(reader, &window->levels[i]);
    }
    return true;
}

/* Sets the next window's root count from the current window's size. Growth is limited to a factor of 8, in
 * case the current roots are unusually small. */
static void adjust_root_count(Builder *builder, uint64_t read_row_count, size_t window_scale) {
    const WindowReader *reader = &builder->reader;
    double kept_row_count = (double)MAX(read_row_count - reader->dropped_row_count, 1);
    double estimated_size =
        (double)MAX(reader->window.memory_size, 1) * (double)MAX(read_row_count, 1) / kept_row_count;
    double factor = (double)(window_scale * TARGET_WINDOW_SIZE) / estimated_size;
    if (builder->row_limit)
        factor = MIN(factor, (double)builder->row_limit / kept_row_count);
    double max_root_count = MIN(8.0 * builder->requested_root_count, (double)(window_scale * MAX_ROOT_COUNT));
    if (builder->root_count)
        builder->requested_root_count = (uint32_t)CLAMP(builder->root_count * factor, 1, max_root_count);
}

bool builder_fetch_window(Builder *builder, Connection *connection, const GPtrArray *dictionaries,
                          GError **error) {
    g_assert(!builder->is_done);
    WindowReader *reader = &builder->reader;
    const Level *root = &reader->window.levels[0];
    size_t window_scale =
        (size_t)CLAMP(connection_get_round_trip_time(connection) / BASE_ROUND_TRIP_TIME, 1, MAX_WINDOW_SCALE);
    reader->connection = connection;
    reader->window.dictionaries = dictionaries;
    reader->max_size = OVERFLOW_FACTOR * window_scale * TARGET_WINDOW_SIZE;
    reader->roots_are_range = !builder->keys;
    reader->read_row_count = builder->next_row_index = 0;
    bool is_last_window;
    do {
        uint64_t initial_row_count = reader->read_row_count;
        if (!read_window(builder, &is_last_window, error)) {
            window_reset(&reader->window, 0);
            return false;
        }
        adjust_root_count(builder, reader->read_row_count - initial_row_count, window_scale);
    } while (reader->needs_retry || (window_reader_has_overflowed(reader) && !reader->has_one_root));

    builder->has_overflowed = window_reader_has_overflowed(reader);
    builder->is_done = is_last_window;
    if (builder->keys) {
        builder->next_key_index += builder->root_count;
    } else if (builder->root_count) {
        builder->last_root_key.size = 0;
        buffer_append(&builder->last_root_key, byte_set_get(&root->links, builder->root_count - 1));
        builder->range.low = buffer_get_bytes(&builder->last_root_key);
        builder->range.excludes_low = true;
    }
    return true;
}

bool builder_next_document(Builder *builder, Buffer *out, BuiltDocument *built) {
    const Window *window = &builder->reader.window;
    const Level *root = &window->levels[0];
    while (builder->next_row_index < level_get_row_count(root) && !builder->has_overflowed &&
           !window_row_is_kept(window, root, builder->next_row_index))
        builder->next_row_index++;
    if (builder->next_row_index >= level_get_row_count(root))
        return false;
    const RenderedRow *row = level_get_row(root, builder->next_row_index++);
    built->tuple = byte_set_get(&root->links, row->link_index);
    built->key_index = builder->keys ? builder->key_indexes.items[row->link_index] : 0;
    builder->key.size = 0;
    key_append_text(&builder->definition->key, built->tuple, &builder->key);
    built->key = buffer_get_bytes(&builder->key);

    size_t start_offset = out->size;
    built->is_oversize =
        builder->has_overflowed ||
        !window_splice(window, root, row->value, out, start_offset + builder->definition->max_size);
    if (built->is_oversize)
        out->size = start_offset;
    built->json = bytes_skip(buffer_get_bytes(out), start_offset);
    return true;
}

bool builder_fail_oversize(const Builder *builder, const BuiltDocument *built, GError **error) {
    return fail_with_code(error, ERROR_DOCUMENT,
                          "the document with key %.*s in `%s` is larger than max_document (%zu bytes); "
                          "increase max_document, or set a `limit` on its largest list",
                          BYTES_PRINTF_ARGS(built->key), builder->definition->name,
                          builder->definition->max_size);
}
