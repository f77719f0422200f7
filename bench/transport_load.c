/* Sends generated documents through the feed's transport, with no database, and prints the start and end
 * times. Usage: transport_load CONFIG COUNT BYTES. Messages are sent to the first dataset, with sequential
 * keys from 0. */
#include <stdio.h>

#include "base/allocator.h"
#include "base/clock.h"
#include "export/transport/transport.h"
#include "sched/pool.h"

/* The same values as the publisher's. */
constexpr int SENDER_COUNT = 2;
constexpr int MAX_BATCH_KEY_COUNT = 8192;
constexpr size_t MAX_BATCH_SIZE = 8 * MIB;

constexpr size_t RANDOM_TEXT_SIZE = MIB;

/* Each document is a different slice of random letters, so that compression cannot exploit
 * repetition. */
typedef struct {
    Buffer letters, document;
    size_t text_size;
} DocumentGenerator;

static DocumentGenerator create_document_generator(size_t size) {
    DocumentGenerator generator = {.text_size = size - MIN(size, strlen("{\"text\":\"\"}"))};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    while (generator.letters.size < generator.text_size + RANDOM_TEXT_SIZE)
        buffer_append_char(&generator.letters, (char)g_rand_int_range(random, 'a', 'z' + 1));
    return generator;
}

static Bytes generate_document(DocumentGenerator *generator, size_t key) {
    Buffer *document = &generator->document;
    document->size = 0;
    buffer_append(document, BYTES("{\"text\":\""));
    buffer_append(document, (Bytes){generator->letters.data + key * generator->text_size % RANDOM_TEXT_SIZE,
                                    generator->text_size});
    buffer_append(document, BYTES("\"}"));
    return buffer_get_bytes(document);
}

static void document_generator_clear(DocumentGenerator *generator) {
    buffer_clear(&generator->letters);
    buffer_clear(&generator->document);
}

static bool send_batch(Transport *transport, const DatasetConfig *dataset, DocumentGenerator *generator,
                       size_t first_key, size_t message_count, GError **error) {
    g_autoptr(Delivery) delivery = delivery_new(transport, dataset, nullptr);
    int64_t version = clock_get_realtime();
    for (size_t i = 0; i < message_count; i++) {
        char key[24];
        g_snprintf(key, sizeof key, "%zu", first_key + i);
        if (!delivery_send(delivery,
                           &(Message){.key = bytes_from_string(key),
                                      .document = generate_document(generator, first_key + i),
                                      .version = version,
                                      .cause = CAUSE_CHANGE},
                           error))
            return false;
    }
    if (!delivery_finish(delivery, error))
        return false;
    for (size_t i = 0; i < message_count; i++)
        if (delivery_get_result(delivery, i).failure)
            return fail_with_code(error, ERROR_FAILED, "key %zu: %s", first_key + i,
                                  delivery_get_result(delivery, i).failure);
    return true;
}

typedef struct {
    Transport *transport;
    const DatasetConfig *dataset;
    DocumentGenerator generator;
    size_t message_count, batch_size;
    atomic_size_t *next_key;
} LoadSender;

static bool send_batches(void *argument, unsigned, GError **error) {
    LoadSender *sender = argument;
    for (;;) {
        size_t first_key = atomic_fetch_add(sender->next_key, sender->batch_size);
        if (first_key >= sender->message_count)
            return true;
        if (!send_batch(sender->transport, sender->dataset, &sender->generator, first_key,
                        MIN(sender->batch_size, sender->message_count - first_key), error))
            return false;
    }
}

static bool send_all_messages(const char *config_path, size_t message_count, size_t size, GError **error) {
    g_autoptr(Config) config = config_load(config_path, error);
    g_autoptr(Transport) transport = config ? transport_open(config, error) : nullptr;
    if (!transport)
        return false;
    atomic_size_t next_key = 0;
    LoadSender senders[SENDER_COUNT];
    for (size_t i = 0; i < SENDER_COUNT; i++)
        senders[i] = (LoadSender){.transport = transport,
                                  .dataset = config->datasets->pdata[0],
                                  .generator = create_document_generator(size),
                                  .message_count = message_count,
                                  .batch_size = CLAMP(MAX_BATCH_SIZE / size, 1, MAX_BATCH_KEY_COUNT),
                                  .next_key = &next_key};
    g_autoptr(Pool) pool = pool_new_interactive("sender", SENDER_COUNT);
    int64_t start_time = clock_get_monotonic();
    for (size_t i = 0; i < SENDER_COUNT; i++)
        pool_submit(pool, send_batches, &senders[i]);
    bool succeeded = pool_finish(pool, error);
    if (succeeded)
        printf("%f %f\n", clock_to_seconds(start_time), clock_to_seconds(clock_get_monotonic()));
    for (size_t i = 0; i < SENDER_COUNT; i++)
        document_generator_clear(&senders[i].generator);
    return succeeded;
}

int main(int argc, char **argv) {
    guint64 message_count, size;
    if (argc != 4 || !g_ascii_string_to_unsigned(argv[2], 10, 1, INT32_MAX, &message_count, nullptr) ||
        !g_ascii_string_to_unsigned(argv[3], 10, 1, INT32_MAX, &size, nullptr)) {
        fputs("usage: transport_load CONFIG COUNT BYTES\n", stderr);
        return 2;
    }
    allocator_tune();
    g_autoptr(GError) error = nullptr;
    if (send_all_messages(argv[1], message_count, size, &error))
        return 0;
    fprintf(stderr, "transport_load: %s\n", error_get_message(error));
    return 1;
}
