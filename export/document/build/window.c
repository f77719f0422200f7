#include "export/document/build/window.h"

#include <stdlib.h>

/* An encoded sort term is a rank byte (NULL, negative, non-negative), then a big-endian 64-bit value. */
constexpr size_t SORT_TERM_SIZE = 9;

void window_init(Window *window, const BoundDefinition *definition) {
    *window = (Window){.definition = definition, .levels = g_new0(Level, definition->nodes->len)};
    for (guint i = 0; i < definition->nodes->len; i++)
        window->levels[i].node = definition->nodes->pdata[i];
    if (definition->hmac_key)
        window->hmac_encoder = hmac_encoder_new(definition->hmac_key);
}

void window_reset(Window *window, size_t max_retained_size) {
    for (guint i = 0; i < window->definition->nodes->len; i++) {
        Level *level = &window->levels[i];
        buffer_reset(&level->text, max_retained_size);
        buffer_reset(&level->sort_keys, max_retained_size);
        vector_reset(&level->placeholders, max_retained_size);
        vector_reset(&level->rows, max_retained_size);
        vector_reset(&level->groups, max_retained_size);
        vector_reset(&level->names, max_retained_size);
        vector_reset(&level->members, max_retained_size);
        vector_reset(&level->member_lists, max_retained_size);
        (max_retained_size ? byte_set_reset : byte_set_clear)(&level->links);
        (max_retained_size ? byte_set_reset : byte_set_clear)(&level->seen_names);
    }
    buffer_reset(&window->scratch, max_retained_size);
    vector_reset(&window->sorted_row_indexes, max_retained_size);
    window->text_size = window->memory_size = 0;
}

void window_clear(Window *window) {
    window_reset(window, 0);
    g_free(window->levels);
    g_clear_pointer(&window->hmac_encoder, hmac_encoder_free);
}

/* Returns false if `child` is required and known to be missing. */
static inline bool render_child(Window *window, Level *level, const Node *child, const Row *row) {
    Bytes tuple = tuple_from_row(row, child->link, &window->scratch);
    bool is_missing = !tuple.data;
    const Dictionary *dictionary = window_get_dictionary(window, child);
    /* A large dictionary is searched later, in batches for the window, so that the cache misses overlap. */
    if (dictionary && !is_missing && !(child->cached_miss_is_final && dictionary_is_large(dictionary))) {
        Bytes entry = dictionary_find(dictionary, tuple);
        if (entry.data) {
            buffer_append_short(&level->text, entry);
            return true;
        }
        is_missing = child->cached_miss_is_final;
    }
    if (is_missing) {
        buffer_append_short(&level->text, child->empty_value);
        return !child->required;
    }
    ByteSet *links = &window->levels[child->index].links;
    uint32_t link_index = child->joins_on_root_key && window->definition->key_is_unique
                              ? byte_set_append(links, tuple)
                              : byte_set_add(links, tuple);
    vector_append(&level->placeholders, (Placeholder){.offset = (uint32_t)level->text.size,
                                                      .node_index = (uint32_t)child->index,
                                                      .link_index = link_index});
    return true;
}

static inline bool render_fragment(Window *window, Level *level, const RenderProgram *program, const Row *row,
                                   Fragment *fragment) {
    Buffer *text = &level->text;
    fragment->start = (uint32_t)text->size;
    fragment->first_placeholder = (uint32_t)level->placeholders.count;
    for (const RenderStep *step = program->steps, *end = step + program->step_count; step < end; step++) {
        buffer_append_short(text, step->prefix);
        if (step->encode)
            value_append(text, step->encode, row_get_value(row, step->column));
        else if (!step->child)
            hmac_encoder_append(window->hmac_encoder, text,
                                node_get_select_item(level->node, step->column)->type,
                                row_get_value(row, step->column));
        else if (!render_child(window, level, step->child, row))
            return false;
    }
    buffer_append_short(text, program->suffix);
    fragment->end = (uint32_t)text->size;
    fragment->placeholder_end = (uint32_t)level->placeholders.count;
    return true;
}

/* Packs the digits of a date or datetime into 64 bits, in a mixed radix that preserves their order. */
static uint64_t pack_datetime(Bytes text) {
    static const uint8_t radix[] = {10, 10, 10, 10, 0, 2,  10, 0,  4,  10, 0,  3,  10,
                                    0,  6,  10, 0,  6, 10, 0,  10, 10, 10, 10, 10, 10};
    uint64_t packed = 0;
    for (size_t i = 0; i < MIN(text.size, sizeof radix); i++)
        if (radix[i])
            packed = packed * radix[i] + (uint64_t)(text.data[i] - '0');
    return packed;
}

static void add_sort_key(Level *level, const Row *row) {
    const Node *node = level->node;
    for (guint i = 0; i < node->client_order.count; i++) {
        SortTerm term = node->client_order.items[i];
        Bytes text = row_get_value(row, term.column);
        Int128 value = !text.data ? 0
                       : type_is_integral(node_get_select_item(node, term.column)->type)
                           ? tuple_parse_integer(text)
                           : pack_datetime(text);
        uint8_t rank = !text.data ? 0 : value < 0 ? 1 : 2;
        uint64_t bits = GUINT64_TO_BE(term.descending ? ~(uint64_t)value : (uint64_t)value);
        uint8_t *key = buffer_extend(&level->sort_keys, SORT_TERM_SIZE);
        key[0] = term.descending ? 2 - rank : rank;
        memcpy(key + 1, &bits, sizeof bits);
    }
}

void window_add_row(Window *window, Level *level, const Row *row, uint32_t link_index) {
    const Node *node = level->node;
    /* With a limit, rows arrive sorted, so excess rows can be dropped unless earlier ones may lack a required
     * child. */
    if (node->limit && !node->has_required_child &&
        level_get_group(level, link_index)->row_count++ >= node->limit)
        return;
    size_t initial_text_size = level->text.size, initial_placeholder_count = level->placeholders.count;
    Fragment name, value;
    if ((node->name.step_count && !render_fragment(window, level, &node->name, row, &name)) ||
        !render_fragment(window, level, &node->value, row, &value)) {
        level->text.size = initial_text_size;
        level->placeholders.count = initial_placeholder_count;
        return;
    }
    vector_append(&level->rows, (RenderedRow){.value = value, .link_index = link_index, .next = NO_ROW});
    if (node->name.step_count)
        vector_append(&level->names, name);
    add_sort_key(level, row);
    window->text_size += level->text.size - initial_text_size;
    /* A placeholder also costs a link and a group in the child level. */
    window->memory_size += level->text.size - initial_text_size +
                           5 * sizeof(Placeholder) * (level->placeholders.count - initial_placeholder_count) +
                           sizeof(RenderedRow);
}

void window_add_entries(Window *window, Level *level, const Dictionary *dictionary) {
    for (uint32_t first = 0; first < level->links.count; first += DICTIONARY_BATCH_SIZE) {
        Bytes entries[DICTIONARY_BATCH_SIZE];
        uint32_t count = MIN(DICTIONARY_BATCH_SIZE, level->links.count - first);
        dictionary_find_batch(dictionary, &level->links, first, count, entries);
        for (uint32_t i = 0; i < count; i++) {
            if (!entries[i].data)
                continue;
            uint32_t start = (uint32_t)level->text.size;
            buffer_append_short(&level->text, entries[i]);
            Fragment value = {.start = start, .end = (uint32_t)level->text.size};
            vector_append(&level->rows,
                          (RenderedRow){.value = value, .link_index = first + i, .next = NO_ROW});
            window->text_size += entries[i].size;
            window->memory_size += entries[i].size + sizeof(RenderedRow);
        }
    }
}

void window_open_groups(Level *level) {
    for (uint32_t i = 0; i < level->links.count; i++)
        vector_append(&level->groups, (RowGroup){.first_row_index = NO_ROW, .last_row_index = NO_ROW});
}

bool window_row_is_kept(const Window *window, const Level *level, uint32_t row_index) {
    if (!level->node->has_required_child)
        return true;
    Fragment value = level_get_row(level, row_index)->value;
    uint32_t first = level->node->name.step_count ? level->names.items[row_index].first_placeholder
                                                  : value.first_placeholder;
    for (uint32_t i = first; i < value.placeholder_end; i++) {
        Placeholder placeholder = level->placeholders.items[i];
        const Level *child_level = &window->levels[placeholder.node_index];
        if (child_level->node->required &&
            level_get_group(child_level, placeholder.link_index)->first_row_index == NO_ROW)
            return false;
    }
    return true;
}

static int compare_rows(const void *left, const void *right, void *context) {
    const Level *level = context;
    size_t size = SORT_TERM_SIZE * level->node->client_order.count;
    return memcmp(level->sort_keys.data + size * *(const uint32_t *)left,
                  level->sort_keys.data + size * *(const uint32_t *)right, size);
}

static void sort_group(Window *window, Level *level, RowGroup *group) {
    window->sorted_row_indexes.count = 0;
    for (uint32_t row_index = group->first_row_index; row_index != NO_ROW;
         row_index = level_get_row(level, row_index)->next)
        vector_append(&window->sorted_row_indexes, row_index);
    uint32_t *row_indexes = window->sorted_row_indexes.items;
    size_t count = window->sorted_row_indexes.count;
    qsort_r(row_indexes, count, sizeof *row_indexes, compare_rows, level);
    group->first_row_index = NO_ROW;
    while (count--) {
        level_get_row(level, row_indexes[count])->next = group->first_row_index;
        group->first_row_index = row_indexes[count];
    }
}

void window_close_groups(Window *window, Level *level) {
    bool is_client_sorted = level->node->client_order.count > 0;
    for (uint32_t row_index = 0; row_index < level_get_row_count(level); row_index++) {
        if (!window_row_is_kept(window, level, row_index))
            continue;
        RowGroup *group = level_get_group(level, level_get_row(level, row_index)->link_index);
        if (group->last_row_index == NO_ROW) {
            group->first_row_index = row_index;
        } else {
            level_get_row(level, group->last_row_index)->next = row_index;
            group->is_unsorted |=
                is_client_sorted && compare_rows(&group->last_row_index, &row_index, level) > 0;
        }
        group->last_row_index = row_index;
    }
    for (uint32_t link_index = 0; is_client_sorted && link_index < level->links.count; link_index++)
        if (level_get_group(level, link_index)->is_unsorted)
            sort_group(window, level, level_get_group(level, link_index));
}
