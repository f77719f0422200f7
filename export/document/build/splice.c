/* Replaces a rendered row's placeholders with its children. */
#include "export/document/build/window.h"

#include "export/document/value/raw_json.h"

typedef struct {
    const Window *window;
    Buffer *out;
    size_t max_size;
} Splicer;

static bool splice_fragment(const Splicer *splicer, const Level *level, Fragment fragment);

static uint32_t get_row_limit(const Level *level) {
    return level->node->limit ? level->node->limit : UINT32_MAX;
}

static bool splice_array(const Splicer *splicer, const Level *level, uint32_t row_index) {
    for (uint32_t row_count = 0; row_index != NO_ROW && row_count < get_row_limit(level);
         row_index = level_get_row(level, row_index)->next) {
        buffer_append_char(splicer->out, row_count++ ? ',' : '[');
        if (!splice_fragment(splicer, level, level_get_row(level, row_index)->value))
            return false;
    }
    buffer_append_char(splicer->out, ']');
    return true;
}

/* Adds the row's name to `names` and sets `*name_index`, which is BYTE_SET_ABSENT for a null name. Uses the
 * end of the output as scratch space. */
static bool intern_name(const Splicer *splicer, const Level *level, uint32_t row_index, ByteSet *names,
                        uint32_t *name_index) {
    size_t start_offset = splicer->out->size;
    if (!splice_fragment(splicer, level, level->names.items[row_index]))
        return false;
    Bytes name = bytes_skip(buffer_get_bytes(splicer->out), start_offset);
    g_auto(Buffer) quoted = {};
    if (name.data[0] != '"' && name.data[0] != 'n') {
        raw_json_append_string(&quoted, name);
        name = buffer_get_bytes(&quoted);
    }
    *name_index = name.data[0] == 'n' ? BYTE_SET_ABSENT : byte_set_add(names, name);
    splicer->out->size = start_offset;
    return true;
}

static bool splice_object(const Splicer *splicer, Level *level, uint32_t row_index) {
    /* A node is never its own descendant, so its scratch space is not in use here. */
    ByteSet *names = &level->seen_names;

    byte_set_reset(names);
    level->members.count = level->member_lists.count = 0;
    bool is_grouped = level->node->shape == SHAPE_GROUPED;
    for (uint32_t row_count = 0, name_index; row_index != NO_ROW && row_count < get_row_limit(level);
         row_index = level_get_row(level, row_index)->next, row_count++) {
        if (!intern_name(splicer, level, row_index, names, &name_index))
            return false;
        uint32_t member_index = (uint32_t)level->members.count;
        if (name_index == level->member_lists.count)
            vector_append(&level->member_lists, (ObjectMemberList){member_index, member_index});
        else if (name_index != BYTE_SET_ABSENT && is_grouped)
            level->members.items[level->member_lists.items[name_index].last].next = member_index;
        else
            continue;
        level->member_lists.items[name_index].last = member_index;
        vector_append(&level->members, (ObjectMember){row_index, NO_ROW});
    }

    Buffer *out = splicer->out;
    buffer_append_char(out, '{');
    for (uint32_t name_index = 0; name_index < names->count; name_index++) {
        buffer_append(out, name_index ? BYTES(",") : BYTES(""));
        buffer_append(out, byte_set_get(names, name_index));
        buffer_append(out, is_grouped ? BYTES(":[") : BYTES(":"));
        for (uint32_t i = level->member_lists.items[name_index].first; i != NO_ROW;) {
            ObjectMember member = level->members.items[i];
            if (!splice_fragment(splicer, level, level_get_row(level, member.row_index)->value))
                return false;
            i = member.next;
            if (is_grouped)
                buffer_append_char(out, i == NO_ROW ? ']' : ',');
        }
    }
    buffer_append_char(out, '}');
    return true;
}

static bool splice_placeholder(const Splicer *splicer, Placeholder placeholder) {
    Level *level = &splicer->window->levels[placeholder.node_index];
    uint32_t row_index = level_get_group(level, placeholder.link_index)->first_row_index;
    if (row_index == NO_ROW) {
        buffer_append_short(splicer->out, level->node->empty_value);
        return true;
    }
    switch (level->node->shape) {
    case SHAPE_ARRAY:
        return splice_array(splicer, level, row_index);
    case SHAPE_KEYED:
    case SHAPE_GROUPED:
        return splice_object(splicer, level, row_index);
    default:
        return splice_fragment(splicer, level, level_get_row(level, row_index)->value);
    }
}

static bool splice_fragment(const Splicer *splicer, const Level *level, Fragment fragment) {
    for (uint32_t i = fragment.first_placeholder; i < fragment.placeholder_end; i++) {
        Placeholder placeholder = level->placeholders.items[i];
        buffer_append_short(splicer->out,
                            (Bytes){level->text.data + fragment.start, placeholder.offset - fragment.start});
        fragment.start = placeholder.offset;
        if (!splice_placeholder(splicer, placeholder))
            return false;
    }
    buffer_append_short(splicer->out,
                        (Bytes){level->text.data + fragment.start, fragment.end - fragment.start});
    return splicer->out->size <= splicer->max_size;
}

bool window_splice(const Window *window, const Level *level, Fragment fragment, Buffer *out,
                   size_t max_size) {
    return splice_fragment(&(Splicer){.window = window, .out = out, .max_size = max_size}, level, fragment);
}
