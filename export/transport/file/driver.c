#include "export/transport/file/driver.h"

#include "base/clock.h"
#include "export/transport/file/feed_files.h"
#include "export/transport/file/reader.h"
#include "export/transport/file/writer.h"
#include "export/transport/message/message_line.h"

/* Lines are written in chunks that fit in the CPU cache. */
constexpr size_t WRITE_SIZE = 256 * KIB;

typedef struct {
    const Config *config;
    GHashTable *writers; /* dataset name to FeedWriter */
} FileTransport;

typedef struct {
    FeedWriter *writer;
    Buffer lines;
    AppendRange appends;
} FileDelivery;

/* This transport has no options. */
static bool check_config(const Config *, GError **) {
    return true;
}

static void *open_transport(const Config *config, GError **) {
    FileTransport *transport = g_new(FileTransport, 1);
    transport->config = config;
    transport->writers =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)feed_writer_free);
    return transport;
}

static void close_transport(void *state) {
    FileTransport *transport = state;
    g_hash_table_unref(transport->writers);
    g_free(transport);
}

static void *new_delivery(void *state, const DatasetConfig *dataset, CancelToken *) {
    FileTransport *transport = state;
    FileDelivery *delivery = g_new0(FileDelivery, 1);
    delivery->writer = g_hash_table_lookup(transport->writers, dataset->name);
    if (!delivery->writer) {
        g_autofree char *directory = feed_files_get_directory(transport->config, dataset);
        delivery->writer = feed_writer_new(directory);
        g_hash_table_insert(transport->writers, g_strdup(dataset->name), delivery->writer);
    }
    return delivery;
}

static void free_delivery(void *state) {
    FileDelivery *delivery = state;
    buffer_clear(&delivery->lines);
    g_free(delivery);
}

static bool write_lines(FileDelivery *delivery, GError **error) {
    Bytes lines = buffer_get_bytes(&delivery->lines);
    if (!lines.size)
        return true;
    delivery->lines.size = 0;
    return feed_writer_append(delivery->writer, lines, clock_get_realtime(), &delivery->appends, error);
}

static bool send_message(void *state, const Message *message, GError **error) {
    FileDelivery *delivery = state;
    message_line_append(&delivery->lines, message);
    return delivery->lines.size < WRITE_SIZE || write_lines(delivery, error);
}

static bool finish_delivery(void *state, GError **error) {
    FileDelivery *delivery = state;
    if (!write_lines(delivery, error))
        return false;
    return feed_writer_sync(delivery->writer, delivery->appends, error);
}

/* A file accepts a message of any size, so none is rejected or sent as a ref. */
static DeliveryResult get_result(const void *, size_t) {
    return (DeliveryResult){};
}

static json_t *get_end_position(const Config *config, const DatasetConfig *dataset, CancelToken *,
                                GError **error) {
    g_autofree char *directory = feed_files_get_directory(config, dataset);
    FilePosition end;
    return feed_files_get_end(directory, &end, error) ? file_position_to_json(end) : nullptr;
}

/* Omits the directory, because it moves together with the state. */
static char *get_destination(const Config *, const DatasetConfig *) {
    return g_strdup("files");
}

const TransportDriver file_transport_driver = {
    .check = check_config,
    .open = open_transport,
    .close = close_transport,
    .new_delivery = new_delivery,
    .free_delivery = free_delivery,
    .send_message = send_message,
    .finish_delivery = finish_delivery,
    .get_result = get_result,
    .get_end_position = get_end_position,
    .get_destination = get_destination,
    .read = feed_read_files,
};
