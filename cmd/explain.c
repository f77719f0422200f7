#include "export/feed/explain.h"
#include "cmd/command.h"
#include "export/feed/state/checkpoints.h"

static gboolean prints_json;

static const char *get_string_member(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

static void append_run(Buffer *text, const json_t *run) {
    if (json_is_null(run)) {
        buffer_printf(text, "none");
        return;
    }
    const char *part = get_string_member(run, "part");
    buffer_printf(text, "%s", get_string_member(run, "run"));
    if (part)
        buffer_printf(text, "/%s, line %" JSON_INTEGER_FORMAT, part,
                      json_integer_value(json_object_get(run, "line")));
    else
        buffer_printf(text, " has no document with this key");
    buffer_printf(text, " (%s the database)",
                  json_is_true(json_object_get(run, "current")) ? "the same as" : "differs from");
}

static void append_last_message(Buffer *text, const json_t *message) {
    if (json_is_null(message)) {
        buffer_printf(text, "none on record");
        return;
    }
    buffer_printf(text, "%s at %s, version %" JSON_INTEGER_FORMAT ", cause %s",
                  get_string_member(message, "op"), get_string_member(message, "time"),
                  json_integer_value(json_object_get(message, "version")),
                  get_string_member(message, "cause"));
}

static bool print_explanation(const json_t *explanation, GError **error) {
    if (prints_json) {
        g_autofree char *json = json_dumps(explanation, JSON_COMPACT);
        return command_print_line(bytes_from_string(json), error);
    }
    g_auto(Buffer) text = {};
    buffer_printf(&text, "state:        %s\nreason:       %s\nnewest run:   ",
                  get_string_member(explanation, "state"), get_string_member(explanation, "reason"));
    append_run(&text, json_object_get(explanation, "run"));
    buffer_printf(&text, "\nlast message: ");
    append_last_message(&text, json_object_get(explanation, "last_message"));
    return command_print_line(buffer_get_bytes(&text), error);
}

static bool run_explain_command(const Invocation *invocation, GError **error) {
    const Config *config = invocation->config;
    const DatasetConfig *dataset = config_find_dataset(config, invocation->arguments[0], error);
    if (!dataset)
        return false;
    g_autoptr(FeedContext) feed = nullptr;
    if (!config->feed.standby && feed_has_state(config)) {
        feed = feed_context_open(config, error);
        if (!feed)
            return false;
    }
    if (feed && config->feed.failover == FAILOVER_AUTO) {
        g_auto(Buffer) term_id = {};
        if (!state_read_election_value(feed->state, ELECTION_TERM, &term_id, error))
            return false;
        if (!term_id.size) /* only the publisher's state has the pending and failed keys */
            g_clear_pointer(&feed, feed_context_close);
    }
    g_autoptr(Connection) connection = nullptr;
    g_autoptr(Catalog) catalog = command_connect_and_bind(invocation, dataset, &connection, error);
    if (!catalog)
        return false;
    ExplainSources sources = {
        .config = config, .definition = catalog->datasets->pdata[0], .connection = connection, .feed = feed};
    g_autoptr(json_t) explanation = explain_key(&sources, bytes_from_string(invocation->arguments[1]), error);
    return explanation && print_explanation(explanation, error);
}

const Command explain_command = {
    .name = "explain",
    .usage = "DATASET KEY",
    .summary = "Tell whether consumers have the current document of a key, and why not",
    .examples = "  rowfold explain video 42\n  rowfold explain video 42 --json",
    .options =
        (const GOptionEntry[]){
            {"json", 0, 0, G_OPTION_ARG_NONE, &prints_json, "Print a JSON object", nullptr},
            {},
        },
    .min_argument_count = 2,
    .max_argument_count = 2,
    .run = run_explain_command,
};
