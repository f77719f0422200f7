#include "base/http_client.h"
#include "export/storage/storage.h"

typedef struct {
    HttpClient *client;
    const char *token;
} HttpStorageSession;

static void *open_session(StorageOptions options) {
    HttpStorageSession *session = g_new(HttpStorageSession, 1);
    *session = (HttpStorageSession){.client = http_client_new(options.ca_path, options.cancel),
                                    .token = options.token};
    return session;
}

static void close_session(void *state) {
    HttpStorageSession *session = state;
    http_client_free(session->client);
    g_free(session);
}

static bool read_file(void *state, const char *url, uint64_t offset, FileConsumer consume, void *context,
                      GError **error) {
    const HttpStorageSession *session = state;
    return http_client_get_from(session->client, url, session->token, offset, consume, context, error);
}

const StorageDriver HTTP_STORAGE_DRIVER = {
    .open_session = open_session, .close_session = close_session, .read_file = read_file};
