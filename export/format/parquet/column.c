#include "export/format/parquet/column.h"

#include "export/format/parquet/rle.h"

/* The open pages of all columns together take about PAGE_MEMORY_SIZE. */
constexpr size_t PAGE_MEMORY_SIZE = 12 * MIB;
constexpr size_t MIN_PAGE_SIZE = KIB;
constexpr size_t MAX_PAGE_SIZE = 256 * KIB;
/* A page ends between rows, unless it grows to this multiple of the page size. */
constexpr size_t MAX_PAGE_GROWTH = 2;
constexpr size_t MAX_RETAINED_SCRATCH_SIZE = 4 * MIB;

/* A column continues with plain values once its dictionary page, or all dictionaries, would exceed these. */
constexpr size_t MAX_DICTIONARY_PAGE_SIZE = MIB;
constexpr size_t MAX_DICTIONARY_MEMORY_SIZE = 16 * MIB;
/* A ByteSet's mean overhead for an entry. */
constexpr size_t DICTIONARY_ENTRY_OVERHEAD = 56;

ParquetEncoder parquet_encoder_create(BlockCodec codec, size_t column_count) {
    return (ParquetEncoder){.compressor = block_compressor_new(codec),
                            .page_size =
                                CLAMP(PAGE_MEMORY_SIZE / column_count, MIN_PAGE_SIZE, MAX_PAGE_SIZE)};
}

void parquet_encoder_clear(ParquetEncoder *encoder) {
    block_compressor_free(encoder->compressor);
    buffer_clear(&encoder->body);
    buffer_clear(&encoder->header);
    buffer_clear(&encoder->compressed_body);
    vector_clear(&encoder->unpacked_levels);
}

ParquetColumn parquet_column_create(const ParquetField *field, ParquetEncoder *encoder) {
    return (ParquetColumn){.field = field,
                           .encoder = encoder,
                           .uses_dictionary = field->physical_type != PARQUET_BOOLEAN,
                           .chunk.field = field};
}

static void clear_dictionary(ParquetColumn *column) {
    byte_set_clear(&column->dictionary);
    column->encoder->dictionary_memory_size -= column->dictionary_memory_size;
    column->dictionary_memory_size = 0;
}

void parquet_column_clear(ParquetColumn *column) {
    column->encoder->compressed_size -= column->chunk.compressed_size;
    column->encoder->uncompressed_size -= column->chunk.uncompressed_size;
    clear_dictionary(column);
    for (size_t i = 0; i < column->pages.count; i++)
        g_free((void *)column->pages.items[i].data);
    vector_clear(&column->pages);
    vector_clear(&column->levels);
    vector_clear(&column->dictionary_indexes);
    buffer_clear(&column->values);
}

static inline size_t get_length_size(const ParquetColumn *column) {
    return column->field->value_size ? 0 : sizeof(uint32_t);
}

static inline void store_length(char *target, size_t length) {
    memcpy(target, &(uint32_t){GUINT32_TO_LE((uint32_t)length)}, sizeof(uint32_t));
}

static inline void append_plain_value(ParquetColumn *column, Bytes value) {
    size_t length_size = get_length_size(column);
    char *target = buffer_extend(&column->values, length_size + value.size);
    if (length_size)
        store_length(target, value.size);
    bytes_copy(target + length_size, value);
    column->page_size += length_size + value.size;
}

/* Compresses and empties `body`. Returns the page with its header; the caller frees the data. */
static Bytes compress_page(ParquetColumn *column, ParquetPageKind kind, size_t value_count, Buffer *body) {
    ParquetEncoder *encoder = column->encoder;
    block_compressor_compress(encoder->compressor, buffer_get_bytes(body), &encoder->compressed_body);
    ParquetPageHeader header = {.kind = kind,
                                .value_count = value_count,
                                .uncompressed_size = body->size,
                                .compressed_size = encoder->compressed_body.size};
    buffer_reset(body, 2 * MAX_PAGE_GROWTH * encoder->page_size);
    encoder->header.size = 0;
    parquet_append_page_header(&encoder->header, &header);
    size_t size = encoder->header.size + header.compressed_size;
    char *page = g_malloc(size);
    memcpy(mempcpy(page, encoder->header.data, encoder->header.size), encoder->compressed_body.data,
           header.compressed_size);
    buffer_reset(&encoder->compressed_body, MAX_RETAINED_SCRATCH_SIZE);

    column->chunk.page_counts[kind]++;
    column->chunk.compressed_size += size;
    column->chunk.uncompressed_size += encoder->header.size + header.uncompressed_size;
    encoder->compressed_size += size;
    encoder->uncompressed_size += encoder->header.size + header.uncompressed_size;
    return (Bytes){page, size};
}

/* Appends `unpacked_levels` to the body, after their size. */
static void append_unpacked_levels(ParquetEncoder *encoder, uint8_t max_level) {
    buffer_extend(&encoder->body, sizeof(uint32_t));
    size_t start_offset = encoder->body.size;
    rle_append(&encoder->body, encoder->unpacked_levels.items, encoder->unpacked_levels.count,
               g_bit_storage(max_level));
    store_length(encoder->body.data + start_offset - sizeof(uint32_t), encoder->body.size - start_offset);
}

static void append_levels(const ParquetColumn *column) {
    ParquetEncoder *encoder = column->encoder;
    const ParquetLevels *levels = column->levels.items;
    size_t level_count = column->levels.count;
    encoder->unpacked_levels.count = 0;
    uint32_t *unpacked_levels = vector_extend(&encoder->unpacked_levels, level_count);
    if (column->field->repetition_level) {
        for (size_t i = 0; i < level_count; i++)
            unpacked_levels[i] = levels[i].repetition;
        append_unpacked_levels(encoder, column->field->repetition_level);
    }
    if (column->field->definition_level) {
        for (size_t i = 0; i < level_count; i++)
            unpacked_levels[i] = levels[i].definition;
        append_unpacked_levels(encoder, column->field->definition_level);
    }
}

static unsigned get_index_bit_width(const ParquetColumn *column) {
    return g_bit_storage(MAX(column->dictionary.count, 1) - 1);
}

/* Replaces a byte for each boolean with a bit. */
static void pack_booleans(Buffer *values) {
    for (size_t i = 0; i < values->size; i++)
        values->data[i / 8] = (char)((i % 8 ? values->data[i / 8] : 0) | values->data[i] << i % 8);
    values->size = (values->size + 7) / 8;
}

static Bytes encode_plain_page(ParquetColumn *column, Bytes levels) {
    Buffer *values = &column->values;
    parquet_statistics_add(&column->chunk.statistics, column->field, buffer_get_bytes(values));
    if (column->field->physical_type == PARQUET_BOOLEAN)
        pack_booleans(values);
    /* In place, because one value can be as large as a document. */
    if (levels.size) {
        buffer_extend(values, levels.size);
        memmove(values->data + levels.size, values->data, values->size - levels.size);
        memcpy(values->data, levels.data, levels.size);
    }
    return compress_page(column, PAGE_PLAIN_VALUES, column->levels.count, values);
}

/* Whether the open page is at least an eighth smaller with the dictionary than with plain values. */
static bool is_dictionary_effective(const ParquetColumn *column) {
    const ByteSet *dictionary = &column->dictionary;
    size_t index_count = column->dictionary_indexes.count, plain_size = index_count * get_length_size(column);
    for (size_t i = 0; i < index_count; i++)
        plain_size += byte_set_get(dictionary, column->dictionary_indexes.items[i]).size;
    size_t encoded_size = dictionary->text.size + dictionary->count * get_length_size(column) +
                          index_count * get_index_bit_width(column) / 8;
    return encoded_size < plain_size - plain_size / 8;
}

/* Converts the open page, which is the chunk's first, to plain values. */
static void discard_dictionary(ParquetColumn *column) {
    for (size_t i = 0; i < column->dictionary_indexes.count; i++)
        append_plain_value(column, byte_set_get(&column->dictionary, column->dictionary_indexes.items[i]));
    vector_clear(&column->dictionary_indexes);
    clear_dictionary(column);
    column->uses_dictionary = false;
}

/* A chunk keeps its dictionary if that is effective for the first page. A page of nulls does not decide,
 * unless `is_last_indexed_page`. */
[[gnu::noinline]] static void end_page(ParquetColumn *column, bool is_last_indexed_page) {
    bool is_deciding = column->uses_dictionary && !column->pages.count &&
                       (column->dictionary_indexes.count || is_last_indexed_page);
    if (is_deciding && !is_dictionary_effective(column))
        discard_dictionary(column);
    if (!column->levels.count)
        return;
    Buffer *body = &column->encoder->body;
    body->size = 0;
    append_levels(column);
    if (column->uses_dictionary) {
        unsigned bit_width = get_index_bit_width(column);
        buffer_append_char(body, (char)bit_width);
        vector_reserve(&column->dictionary_indexes, 0);
        rle_append(body, column->dictionary_indexes.items, column->dictionary_indexes.count, bit_width);
        vector_append(&column->pages,
                      compress_page(column, PAGE_DICTIONARY_INDEXES, column->levels.count, body));
    } else {
        vector_append(&column->pages, encode_plain_page(column, buffer_get_bytes(body)));
    }
    column->chunk.value_count += column->levels.count;
    column->levels.count = column->dictionary_indexes.count = column->page_size = 0;
}

static inline void end_page_if_full(ParquetColumn *column, uint8_t next_repetition_level) {
    size_t page_size = column->encoder->page_size;
    if (G_UNLIKELY(column->page_size >= page_size) &&
        (!next_repetition_level || column->page_size >= MAX_PAGE_GROWTH * page_size))
        end_page(column, false);
}

static inline void add_levels(ParquetColumn *column, ParquetLevels levels) {
    vector_append(&column->levels, levels);
    column->page_size += sizeof levels;
}

void parquet_column_add_null(ParquetColumn *column, ParquetLevels levels) {
    end_page_if_full(column, levels.repetition);
    add_levels(column, levels);
    column->chunk.null_count++;
}

/* Returns false if `value` is new and the dictionary is full. */
static inline bool add_dictionary_index(ParquetColumn *column, Bytes value) {
    ByteSet *dictionary = &column->dictionary;
    uint32_t entry_count = dictionary->count;
    bool is_full =
        dictionary->text.size + entry_count * sizeof(uint32_t) + value.size > MAX_DICTIONARY_PAGE_SIZE ||
        column->encoder->dictionary_memory_size > MAX_DICTIONARY_MEMORY_SIZE;
    uint32_t index = is_full ? byte_set_find(dictionary, value) : byte_set_add(dictionary, value);
    if (index == BYTE_SET_ABSENT)
        return false;
    if (index == entry_count) {
        column->dictionary_memory_size += value.size + DICTIONARY_ENTRY_OVERHEAD;
        column->encoder->dictionary_memory_size += value.size + DICTIONARY_ENTRY_OVERHEAD;
    }
    vector_append(&column->dictionary_indexes, index);
    column->page_size += sizeof index;
    return true;
}

void parquet_column_add_value(ParquetColumn *column, uint8_t repetition_level, Bytes value) {
    end_page_if_full(column, repetition_level);
    if (column->uses_dictionary && !add_dictionary_index(column, value)) {
        end_page(column, true);
        column->uses_dictionary = false;
    }
    if (!column->uses_dictionary)
        append_plain_value(column, value);
    add_levels(column, (ParquetLevels){repetition_level, column->field->definition_level});
    /* Otherwise every column could hold a large value that the encoder's totals omit. */
    if (G_UNLIKELY(value.size > column->encoder->page_size) && !column->uses_dictionary)
        end_page(column, false);
}

static bool write_dictionary_page(ParquetColumn *column, FileConsumer write, void *context, GError **error) {
    for (uint32_t i = 0; i < column->dictionary.count; i++)
        append_plain_value(column, byte_set_get(&column->dictionary, i));
    parquet_statistics_add(&column->chunk.statistics, column->field, buffer_get_bytes(&column->values));
    Bytes page = compress_page(column, PAGE_DICTIONARY, column->dictionary.count, &column->values);
    column->chunk.dictionary_page_size = page.size;
    bool is_written = write(context, page, error);
    g_free((void *)page.data);
    return is_written;
}

bool parquet_column_write_chunk(ParquetColumn *column, FileConsumer write, void *context, ParquetChunk *chunk,
                                GError **error) {
    end_page(column, true);
    if (column->chunk.page_counts[PAGE_DICTIONARY_INDEXES] &&
        !write_dictionary_page(column, write, context, error))
        return false;
    for (size_t i = 0; i < column->pages.count; i++)
        if (!write(context, column->pages.items[i], error))
            return false;
    parquet_statistics_finish(&column->chunk.statistics, column->field);
    *chunk = column->chunk;
    parquet_column_clear(column);
    *column = parquet_column_create(column->field, column->encoder);
    return true;
}
