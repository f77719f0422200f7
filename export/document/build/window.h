/* The rows of a batch of roots, with one level per node. Each row is rendered once, as text with
 * placeholders for its children, which splice.c replaces. A link is a tuple of join values that a parent
 * row references. Private to the builder. */
#pragma once

#include "cache/dictionary.h"
#include "export/document/bind/limit_query.h"
#include "export/document/value/hmac.h"

constexpr uint32_t NO_ROW = UINT32_MAX;

/* The rows of node `node_index` that match link `link_index` are inserted at text offset `offset`. */
typedef struct {
    uint32_t offset, node_index, link_index;
} Placeholder;

/* Half-open ranges of a level's `text` and `placeholders`. */
typedef struct {
    uint32_t start, end, first_placeholder, placeholder_end;
} Fragment;

typedef struct {
    Fragment value;
    uint32_t link_index; /* the link that the row matched */
    uint32_t next;       /* the next row with the same link, or NO_ROW */
} RenderedRow;

/* The rows that match one tuple, in order. */
typedef struct {
    uint32_t first_row_index, last_row_index, row_count;
    bool is_unsorted;
} RowGroup;

/* A row of a keyed or grouped node. `next` is the next member with the same name, or NO_ROW. */
typedef struct {
    uint32_t row_index, next;
} ObjectMember;

/* The indexes of the first and last ObjectMember with one name. */
typedef struct {
    uint32_t first, last;
} ObjectMemberList;

/* How many rows beyond `limit` the links of a level have. */
typedef enum {
    EXCESS_ROWS_UNKNOWN,
    EXCESS_ROWS_FEW,  /* in every read so far */
    EXCESS_ROWS_MANY, /* in some read, index seeks were or would have been cheaper */
} ExcessRows;

typedef struct {
    const Node *node;
    ByteSet links; /* the tuples that the parent's rows reference; at the root, the keys */
    Buffer text;
    VECTOR(Placeholder) placeholders;
    VECTOR(RenderedRow) rows;
    VECTOR(RowGroup) groups; /* one per link */
    VECTOR(Fragment) names;  /* one per row, if the node is keyed or grouped */
    Buffer sort_keys;        /* if the client sorts */
    bool ranges_overfetch;   /* a range query returned mostly rows without a parent */
    bool has_unmatched_rows; /* a range query returned a row that equals no link byte for byte */
    bool is_cacheable;
    LimitPlan limit_plan;
    ExcessRows excess_rows;

    ByteSet seen_names; /* scratch for splicing a keyed or grouped node */
    VECTOR(ObjectMember) members;
    VECTOR(ObjectMemberList) member_lists; /* indexed like `seen_names` */
} Level;

typedef struct {
    const BoundDefinition *definition;
    const GPtrArray *dictionaries;
    Level *levels;                 /* by node index */
    size_t text_size, memory_size; /* of the rows, in bytes; `memory_size` includes metadata */
    Buffer scratch;
    HmacEncoder *hmac_encoder;           /* null unless the definition has an `hmac_key` */
    VECTOR(uint32_t) sorted_row_indexes; /* scratch for sorting a group */
} Window;

void window_init(Window *window, const BoundDefinition *definition);
void window_clear(Window *window);
/* Empties the window, and frees each buffer larger than `max_retained_size` bytes. */
void window_reset(Window *window, size_t max_retained_size);

/* Renders `row`, which matched link `link_index`, and adds its children's links to their levels. */
void window_add_row(Window *window, Level *level, const Row *row, uint32_t link_index);

/* Returns the cached dictionary of a lookup node, or null. */
static inline const Dictionary *window_get_dictionary(const Window *window, const Node *node) {
    return node->cached_hit_is_final && window->dictionaries
               ? window->dictionaries->pdata[node->dictionary_index]
               : nullptr;
}

/* Adds a rendered row for each of the level's links that has an entry in `dictionary`. */
void window_add_entries(Window *window, Level *level, const Dictionary *dictionary);

/* Creates an empty group for each link. Call before adding the level's rows. */
void window_open_groups(Level *level);

/* Groups and sorts the level's rows, omitting those that lack a required child. The child levels must be
 * closed first. */
void window_close_groups(Window *window, Level *level);

/* Whether the row has all its required children. The child levels must be closed. */
bool window_row_is_kept(const Window *window, const Level *level, uint32_t row_index);

/* Appends `fragment` with all its descendants. Returns false as soon as `out` exceeds `max_size` bytes. */
bool window_splice(const Window *window, const Level *level, Fragment fragment, Buffer *out, size_t max_size);

static inline RenderedRow *level_get_row(const Level *level, uint32_t row_index) {
    return &level->rows.items[row_index];
}

static inline uint32_t level_get_row_count(const Level *level) {
    return (uint32_t)level->rows.count;
}

static inline RowGroup *level_get_group(const Level *level, uint32_t link_index) {
    return &level->groups.items[link_index];
}
