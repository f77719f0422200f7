#include <inttypes.h>

#include "base/bounded_read.h"
#include "base/log.h"
#include "cmd/command.h"
#include "export/document/value/key_list.h"
#include "export/feed/resend.h"

#define USAGE "DATASET (KEY... | - | --where SQL | --failed | --all)"
constexpr int64_t DELIVERY_POLL_INTERVAL = 200 * MILLISECOND;
constexpr int64_t PROGRESS_LOG_INTERVAL = 10 * SECOND;

static char *where_condition;
static gboolean select_failed, select_all;

static bool read_keys(const Invocation *invocation, const Key *key, KeyList *list, GError **error) {
    if (invocation->argument_count == 2 && g_str_equal(invocation->arguments[1], "-")) {
        g_auto(Buffer) text = {};
        if (!file_read_bounded(nullptr, MAX_KEY_LIST_SIZE, &text, error))
            return false;
        if (!key_list_parse(key, buffer_get_bytes(&text), list, error))
            return false;
    } else if (!key_list_parse_arguments(key, invocation->arguments + 1, invocation->argument_count - 1, list,
                                         error)) {
        return false;
    }
    return key_list_check(list, error);
}

/* Waits until `barrier` is reached. Starts a publisher in this process if no other process runs one. */
static bool wait_for_delivery(FeedContext *feed, DeliveryBarrier barrier, CancelToken *cancel,
                              GError **error) {
    g_autoptr(Publisher) publisher = nullptr;
    int64_t next_log_time = clock_get_monotonic() + PROGRESS_LOG_INTERVAL;
    while (true) {
        if (publisher && feed->config->feed.failover == FAILOVER_AUTO &&
            publisher_get_restart_reason(publisher))
            g_clear_pointer(&publisher, publisher_stop);
        if (!publisher) {
            /* A service that is paused during the wait releases the publisher's lock. */
            if (!command_check_may_publish(feed->config, error))
                break;
            g_autoptr(GError) start_error = nullptr;
            publisher = publisher_start(feed, true, cancel, &start_error);
            if (!publisher && !error_has_code(start_error, ERROR_BUSY))
                return fail_with_cause(error, &start_error);
        }
        bool is_delivered = false;
        if (!publisher_wait_for_delivery(feed, publisher, barrier, DELIVERY_POLL_INTERVAL, &is_delivered,
                                         error))
            break;
        if (is_delivered)
            return true;
        if (!cancel_check(cancel, error))
            break;
        if (clock_get_monotonic() > next_log_time) {
            log_info("the keys are safely queued; waiting for their delivery");
            next_log_time += PROGRESS_LOG_INTERVAL;
        }
    }
    return fail_with_prefix(error, "the keys remain queued: ");
}

static bool resend_and_report_listed_keys(const Invocation *invocation, FeedContext *feed,
                                          const FeedDataset *dataset, const BoundDefinition *definition,
                                          GError **error) {
    g_auto(KeyList) list = {};
    bool has_keys = select_failed ? resend_list_failed_keys(feed, dataset, LANE_COUNT, &list.keys, error)
                                  : read_keys(invocation, &definition->key, &list, error);
    if (!has_keys)
        return false;
    DeliveryBarrier barrier;
    if (!resend_keys(feed, dataset, &list.keys, &barrier, error))
        return false;
    if (!wait_for_delivery(feed, barrier, invocation->cancel, error))
        return false;
    g_auto(Buffer) report = {};
    uint64_t failure_count;
    if (!resend_append_report(feed, dataset, &list, &report, &failure_count, error))
        return false;
    if (!command_print_line(buffer_get_bytes(&report), error))
        return false;
    return failure_count == 0 || resend_check_delivered(feed, dataset, &list.keys, error);
}

static bool resend_and_report_matching_keys(const Invocation *invocation, FeedContext *feed,
                                            const FeedDataset *dataset, const BoundDefinition *definition,
                                            Connection *connection, GError **error) {
    DeliveryBarrier barrier;
    uint64_t key_count = 0;
    g_auto(ByteSet) failed_keys = {};
    if (!resend_matching_keys(feed, dataset, definition, connection, where_condition, &key_count, &barrier,
                              error))
        return false;
    if (!wait_for_delivery(feed, barrier, invocation->cancel, error))
        return false;
    if (!resend_list_failed_keys(feed, dataset, LANE_BULK_RESEND, &failed_keys, error))
        return false;
    g_autofree char *report =
        g_strdup_printf("{\"sent\":%" PRIu64 "}", key_count - MIN(key_count, failed_keys.count));
    if (!command_print_line(bytes_from_string(report), error))
        return false;
    return resend_check_delivered(feed, dataset, &failed_keys, error);
}

static bool run_resend_command(const Invocation *invocation, GError **error) {
    if ((invocation->argument_count > 1) + (where_condition != nullptr) + select_failed + select_all != 1)
        return fail_with_code(error, ERROR_USAGE, "usage: rowfold resend " USAGE);
    if (!command_check_may_publish(invocation->config, error))
        return false;
    g_autoptr(FeedContext) feed = feed_context_open(invocation->config, error);
    if (!feed)
        return false;
    const FeedDataset *dataset = feed_find_dataset(feed, invocation->arguments[0], error);
    if (!dataset)
        return false;
    g_autoptr(Connection) connection = nullptr;
    g_autoptr(Catalog) catalog = command_connect_and_bind(invocation, dataset->config, &connection, error);
    if (!catalog)
        return false;
    const BoundDefinition *definition = catalog->datasets->pdata[0];
    return where_condition || select_all
               ? resend_and_report_matching_keys(invocation, feed, dataset, definition, connection, error)
               : resend_and_report_listed_keys(invocation, feed, dataset, definition, error);
}

const Command resend_command = {
    .name = "resend",
    .usage = USAGE,
    .summary = "Publish documents again; a delete for each key that does not exist",
    .examples = "  rowfold resend video 42 43\n  rowfold resend video - < ids.txt\n  rowfold resend video "
                "--where 'album_id = 7'",
    .options =
        (const GOptionEntry[]){
            {"where", 0, 0, G_OPTION_ARG_FILENAME, &where_condition, "The documents whose root row matches",
             "SQL"},
            {"failed", 0, 0, G_OPTION_ARG_NONE, &select_failed, "The keys on the failed list", nullptr},
            {"all", 0, 0, G_OPTION_ARG_NONE, &select_all, "Every document", nullptr},
            {},
        },
    .min_argument_count = 1,
    .max_argument_count = UNLIMITED_ARGUMENTS,
    .run = run_resend_command,
};
