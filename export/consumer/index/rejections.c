#include "export/consumer/index/rejections.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lock.h"
#include "base/log.h"
#include "base/retry.h"

#define LIST_MEMBER "rejected"
#define UNLISTED_COUNT_MEMBER "rejected_in_load"
constexpr int64_t FIRST_RETRY_DELAY = 2 * SECOND;
constexpr int64_t MAX_RETRY_DELAY = 10 * MINUTE;
constexpr size_t MAX_REASON_SIZE = 400;

typedef struct {
    char *reason;
    int64_t version, attempt_count;
    bool has_document;
} Rejection;

struct Rejections {
    char *directory;
    atomic_bool has_entries;
    pthread_mutex_t mutex; /* guards the members below */
    GTree *entries;        /* GBytes key to Rejection */
    uint64_t unlisted_count;
    bool has_unstored_change;
    unsigned retry_count;
    int64_t start_time, retry_time; /* `retry_time` is monotonic */
};

static void free_rejection(void *argument) {
    Rejection *rejection = argument;
    g_free(rejection->reason);
    g_free(rejection);
}

static int compare_keys(const void *a, const void *b, void *) {
    return g_bytes_compare(a, b);
}

static Bytes get_node_key(GTreeNode *node) {
    GBytes *key = g_tree_node_key(node);
    return (Bytes){g_bytes_get_size(key) ? g_bytes_get_data(key, nullptr) : "", g_bytes_get_size(key)};
}

/* The file of a delete is empty. */
static char *get_document_path(const Rejections *rejections, Bytes key, int64_t version) {
    return g_strdup_printf("%s/%s-%" PRId64, rejections->directory, sha256_hash_bytes(key).text, version);
}

static size_t count_entries(const Rejections *rejections) {
    return (size_t)g_tree_nnodes(rejections->entries);
}

static void insert_entry(Rejections *rejections, Bytes key, Rejection rejection) {
    g_tree_insert(rejections->entries, g_bytes_new(key.data, key.size),
                  g_memdup2(&rejection, sizeof rejection));
    rejections->has_entries = true;
}

Rejections *rejections_new(const char *directory, const json_t *record) {
    Rejections *rejections = g_new(Rejections, 1);
    *rejections = (Rejections){
        .directory = g_strdup(directory),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .entries = g_tree_new_full(compare_keys, nullptr, (GDestroyNotify)g_bytes_unref, free_rejection),
        .unlisted_count = (uint64_t)json_integer_value(json_object_get(record, UNLISTED_COUNT_MEMBER)),
        .start_time = clock_get_realtime()};
    const json_t *list = json_object_get(record, LIST_MEMBER);
    for (size_t i = 0; i < json_array_size(list); i++) {
        Bytes key;
        const char *reason;
        json_int_t version;
        if (json_unpack(json_array_get(list, i), "{ss% sI ss}", "key", &key.data, &key.size, "version",
                        &version, "reason", &reason) != 0) {
            rejections->unlisted_count++;
            continue;
        }
        g_autofree char *path = get_document_path(rejections, key, version);
        insert_entry(rejections, key,
                     (Rejection){.reason = g_strdup(reason),
                                 .version = version,
                                 .attempt_count = 1,
                                 .has_document = access(path, R_OK) == 0});
    }
    return rejections;
}

void rejections_free(Rejections *rejections) {
    g_tree_unref(rejections->entries);
    g_free(rejections->directory);
    g_free(rejections);
}

static json_t *describe_entry(GTreeNode *node) {
    const Rejection *rejection = g_tree_node_value(node);
    Bytes key = get_node_key(node);
    return json_pack("{so* ss}", "key", json_stringn(key.data, key.size), "reason", rejection->reason);
}

bool rejections_store(Rejections *rejections, json_t *record) {
    SCOPED_LOCK(&rejections->mutex);
    if (!rejections->has_unstored_change)
        return false;
    rejections->has_unstored_change = false;
    json_t *list = json_array();
    for (GTreeNode *node = g_tree_node_first(rejections->entries); node; node = g_tree_node_next(node)) {
        const Rejection *rejection = g_tree_node_value(node);
        json_t *entry = describe_entry(node);
        json_object_set_new(entry, "version", json_integer(rejection->version));
        json_array_append_new(list, entry);
    }
    json_object_set_new(record, LIST_MEMBER, list);
    json_object_set_new(record, UNLISTED_COUNT_MEMBER, json_integer((json_int_t)rejections->unlisted_count));
    return true;
}

json_t *rejections_list(Rejections *rejections, size_t max_count) {
    SCOPED_LOCK(&rejections->mutex);
    json_t *list = json_array();
    for (GTreeNode *node = g_tree_node_first(rejections->entries); node && json_array_size(list) < max_count;
         node = g_tree_node_next(node)) {
        const Rejection *rejection = g_tree_node_value(node);
        json_t *entry = describe_entry(node);
        json_object_set_new(entry, "attempts", json_integer(rejection->attempt_count));
        json_array_append_new(list, entry);
    }
    return list;
}

static Rejection *find_entry(const Rejections *rejections, Bytes key) {
    g_autoptr(GBytes) lookup_key = g_bytes_new_static(key.data ? key.data : "", key.size);
    return g_tree_lookup(rejections->entries, lookup_key);
}

static void remove_entry(Rejections *rejections, Bytes key, const Rejection *rejection) {
    g_autofree char *path = get_document_path(rejections, key, rejection->version);
    unlink(path);
    g_autoptr(GBytes) lookup_key = g_bytes_new_static(key.data ? key.data : "", key.size);
    g_tree_remove(rejections->entries, lookup_key);
    rejections->has_entries = count_entries(rejections) > 0;
    rejections->has_unstored_change = true;
}

static bool save_document(const Rejections *rejections, const Message *message) {
    g_autofree char *path = get_document_path(rejections, message->key, message->version);
    g_autoptr(GError) save_error = nullptr;
    if (directory_create(rejections->directory, &save_error) &&
        file_replace(path, message->document.data ? message->document : BYTES(""), &save_error))
        return true;
    log_warning("cannot save a rejected document for a retry: %s", save_error->message);
    return false;
}

bool rejections_add(Rejections *rejections, const Message *message, const char *reason) {
    SCOPED_LOCK(&rejections->mutex);
    Rejection *listed = find_entry(rejections, message->key);
    if (listed && listed->version >= message->version) {
        listed->attempt_count++;
        if (!listed->has_document && listed->version == message->version)
            listed->has_document = save_document(rejections, message);
        return false;
    }
    if (!count_entries(rejections) && !rejections->unlisted_count) {
        rejections->start_time = clock_get_realtime();
        rejections->retry_count = 0;
        rejections->retry_time = clock_get_monotonic() + FIRST_RETRY_DELAY;
    }
    if (listed)
        remove_entry(rejections, message->key, listed);
    rejections->has_unstored_change = true;
    if (count_entries(rejections) >= MAX_LISTED_REJECTION_COUNT) {
        rejections->unlisted_count++;
        return true;
    }
    insert_entry(rejections, message->key,
                 (Rejection){.reason = g_utf8_make_valid(reason, (gssize)strnlen(reason, MAX_REASON_SIZE)),
                             .version = message->version,
                             .attempt_count = 1,
                             .has_document = save_document(rejections, message)});
    return true;
}

void rejections_remove(Rejections *rejections, Bytes key, int64_t version) {
    if (!rejections->has_entries)
        return;
    SCOPED_LOCK(&rejections->mutex);
    const Rejection *listed = find_entry(rejections, key);
    if (listed && listed->version <= version)
        remove_entry(rejections, key, listed);
}

RejectionSummary rejections_get_summary(Rejections *rejections) {
    SCOPED_LOCK(&rejections->mutex);
    RejectionSummary summary = {.count = count_entries(rejections) + rejections->unlisted_count,
                                .unretryable_count = rejections->unlisted_count,
                                .start_time = rejections->start_time};
    for (GTreeNode *node = g_tree_node_first(rejections->entries); node; node = g_tree_node_next(node))
        summary.unretryable_count += !((const Rejection *)g_tree_node_value(node))->has_document;
    return summary;
}

/* Returns the keys to retry now, as GBytes, and schedules the next retry. */
static GPtrArray *take_due_keys(Rejections *rejections) {
    GPtrArray *keys = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    SCOPED_LOCK(&rejections->mutex);
    if (clock_get_monotonic() < rejections->retry_time)
        return keys;
    rejections->retry_count++;
    rejections->retry_time = clock_get_monotonic() +
                             retry_compute_delay(FIRST_RETRY_DELAY, MAX_RETRY_DELAY, rejections->retry_count);
    for (GTreeNode *node = g_tree_node_first(rejections->entries); node; node = g_tree_node_next(node))
        g_ptr_array_add(keys, g_bytes_ref(g_tree_node_key(node)));
    return keys;
}

/* Sets `*message` to the listed message of `key`, whose document is in `*content`. Returns false if there is
 * none. */
static bool read_message(Rejections *rejections, GBytes *key, char **content, Message *message) {
    SCOPED_LOCK(&rejections->mutex);
    GTreeNode *node = g_tree_lookup_node(rejections->entries, key);
    if (!node)
        return false;
    Rejection *rejection = g_tree_node_value(node);
    *message = (Message){.key = get_node_key(node), .version = rejection->version};
    g_autofree char *path = get_document_path(rejections, message->key, message->version);
    gsize size = 0;
    rejection->has_document = g_file_get_contents(path, content, &size, nullptr);
    message->document = (Bytes){size ? *content : nullptr, size};
    return rejection->has_document;
}

bool rejections_retry_if_due(Rejections *rejections,
                             bool (*retry)(void *context, const Message *message, GError **error),
                             void *context, GError **error) {
    if (!rejections->has_entries)
        return true;
    g_autoptr(GPtrArray) keys = take_due_keys(rejections);
    for (guint i = 0; i < keys->len; i++) {
        g_autofree char *content = nullptr;
        Message message;
        if (read_message(rejections, keys->pdata[i], &content, &message) && !retry(context, &message, error))
            return false;
    }
    return true;
}
