#include "export/feed/explain.h"

#include "export/document/build/exclusion.h"
#include "export/document/build/fetch.h"
#include "export/feed/state/key_history.h"
#include "export/run/key_location.h"
#include "export/transport/message/message_line.h"

typedef struct {
    Buffer key;

    bool has_document; /* in the database, now */
    Digest digest;
    GError *build_error;
    Exclusion exclusion; /* valid if there is neither a document nor a build error */

    KeyHistory history; /* zero if the dataset has no feed on this host */
    Run *run;           /* the newest; may be null */
    KeyLocation location;
} KeyFacts;

static void clear_key_facts(KeyFacts *facts) {
    buffer_clear(&facts->key);
    g_clear_error(&facts->build_error);
    key_history_clear(&facts->history);
    g_clear_pointer(&facts->run, run_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(KeyFacts, clear_key_facts)

static bool read_database_facts(const ExplainSources *sources, KeyFacts *facts, GError **error) {
    Bytes key = buffer_get_bytes(&facts->key), document;
    g_auto(ByteSet) keys = {};
    byte_set_add(&keys, key);
    g_auto(Buffer) text = {};
    if (!fetch_documents(sources->definition, sources->connection, &keys, &text, &document,
                         &facts->build_error))
        return builder_is_row_error(facts->build_error) || fail_with_cause(error, &facts->build_error);
    facts->has_document = document.data != nullptr;
    if (!facts->has_document)
        return exclusion_find(sources->definition, sources->connection, key, &facts->exclusion, error);
    facts->digest = compute_digest(document);
    return true;
}

/* The state is read after the database, so a change in between cannot appear as lost. */
static bool read_key_facts(const ExplainSources *sources, KeyFacts *facts, GError **error) {
    const DatasetConfig *dataset = sources->definition->dataset;
    Bytes key = buffer_get_bytes(&facts->key);
    if (!read_database_facts(sources, facts, error))
        return false;
    if (sources->feed && dataset->topic) {
        const FeedDataset *feed_dataset = feed_find_dataset(sources->feed, dataset->name, error);
        if (!feed_dataset)
            return false;
        if (!state_read_key_history(sources->feed->state, feed_dataset->scope, key, &facts->history, error))
            return false;
    }
    if (!runs_find_newest(sources->config, dataset->name, &facts->run, error))
        return false;
    return !facts->run || key_location_find(facts->run, key, &facts->location, error);
}

static bool is_same_document(const KeyFacts *facts, bool exists, uint64_t hash) {
    return exists == facts->has_document && (!exists || hash == facts->digest.hash);
}

static bool is_run_current(const KeyFacts *facts) {
    return !facts->build_error && is_same_document(facts, facts->location.part, facts->location.digest.hash);
}

static char *describe_exclusion(const Exclusion *exclusion) {
    const Node *node = exclusion->node;
    if (exclusion->kind == EXCLUSION_NO_ROW)
        return g_strdup_printf("`%s` has no row with this key", node->table->name);
    if (exclusion->kind == EXCLUSION_WHERE)
        return g_strdup_printf("%s rejects the %srow of `%s`: %s", node->config->where.location,
                               node->parent ? "`required` " : "", node->table->name,
                               node->config->where.text);
    if (!node->parent)
        return g_strdup("a `required` field has no match");
    g_auto(Buffer) join = {};
    for (guint i = 0; i < node->match.sources->len; i++)
        buffer_printf(&join, "%s`%s`.`%s`", i ? ", " : "", node->parent->table->name,
                      columns_get(node->match.sources, i)->name);
    return g_strdup_printf("a `required` field has no match: `%s` has no row for %s", node->table->name,
                           buffer_get_string(&join));
}

static char *describe_difference(const KeyFacts *facts, const char *holder, bool holder_has_document) {
    const char *hint = !facts->history.is_bootstrapped     ? ""
                       : facts->history.is_sweep_requested ? "; a sweep is requested, and will repair it"
                                                           : "; the change is not captured yet, or was not "
                                                             "logged: resend the key";
    if (facts->has_document)
        return g_strdup_printf("%s has %s%s", holder,
                               holder_has_document ? "another document than the database"
                                                   : "no document, but the database has one",
                               hint);
    g_autofree char *exclusion = describe_exclusion(&facts->exclusion);
    return g_strdup_printf("%s still has a document, but %s%s", holder, exclusion, hint);
}

/* Returns the name of the state, and sets `*reason`, which the caller frees. */
static const char *choose_state(const KeyFacts *facts, char **reason) {
    const KeyHistory *history = &facts->history;
    if (facts->build_error || history->failure_reason) {
        *reason = g_strdup(facts->build_error ? facts->build_error->message : history->failure_reason);
        return "failed";
    }
    if (history->pending_since) {
        g_autofree char *mark_time = clock_format_time(history->pending_since);
        *reason = g_strdup_printf("the key was marked at %s, and is not delivered yet", mark_time);
        return "pending";
    }
    bool compares_feed = history->is_bootstrapped;
    const char *holder = compares_feed ? "the feed" : facts->run ? "the newest run" : "this host";
    bool holder_has_document = compares_feed ? history->is_published : facts->location.part != nullptr;
    if (!is_same_document(facts, holder_has_document,
                          compares_feed ? history->hash : facts->location.digest.hash)) {
        *reason = describe_difference(facts, holder, holder_has_document);
        return "stale";
    }
    if (facts->has_document) {
        *reason = g_strdup_printf("%s has the same document as the database", holder);
        return "current";
    }
    *reason = describe_exclusion(&facts->exclusion);
    return facts->exclusion.kind == EXCLUSION_NO_ROW ? "absent" : "excluded";
}

static json_t *render_exclusion(const KeyFacts *facts) {
    const Exclusion *exclusion = &facts->exclusion;
    if (!exclusion->node || exclusion->kind == EXCLUSION_NO_ROW)
        return json_null();
    bool is_where = exclusion->kind == EXCLUSION_WHERE;
    return json_pack("{ss so so}", "by", is_where ? "where" : "required", "table",
                     jansson_new_string(exclusion->node->table->name), "where",
                     jansson_new_string(is_where ? exclusion->node->config->where.text : nullptr));
}

static json_t *render_run(const KeyFacts *facts) {
    if (!facts->run)
        return json_null();
    const KeyLocation *location = &facts->location;
    return json_pack("{ss so so so sb}", "run", facts->run->name, "snapshot_time",
                     jansson_new_time(facts->run->manifest->snapshot_time), "part",
                     jansson_new_string(location->part ? location->part->name : nullptr), "line",
                     location->part ? json_integer((json_int_t)location->line_number) : json_null(),
                     "current", is_run_current(facts));
}

/* A version is the time of its batch, unless the clock was stepped back. */
static json_t *render_last_message(const KeyHistory *history) {
    if (!history->last_message.version)
        return json_null();
    Bytes cause = cause_get_name(history->last_message.cause);
    return json_pack("{ss so sI ss%}", "op", history->is_published ? "upsert" : "delete", "time",
                     jansson_new_time(history->last_message.version), "version",
                     (json_int_t)history->last_message.version, "cause", cause.data, cause.size);
}

json_t *explain_key(const ExplainSources *sources, Bytes key_text, GError **error) {
    g_auto(KeyFacts) facts = {};
    buffer_reserve(&facts.key, 1); /* an empty key has data too */
    if (!key_normalize(&sources->definition->key, key_text, &facts.key, error))
        return nullptr;
    if (!read_key_facts(sources, &facts, error))
        return nullptr;
    g_autofree char *reason = nullptr;
    const char *state = choose_state(&facts, &reason);
    const char *compared_with = facts.history.is_bootstrapped ? "feed" : facts.run ? "run" : nullptr;
    return json_pack("{ss ss% ss so ss? so so so}", "dataset", sources->definition->name, "key",
                     facts.key.data, facts.key.size, "state", state, "reason", jansson_new_string(reason),
                     "compared_with", compared_with, "excluded", render_exclusion(&facts), "run",
                     render_run(&facts), "last_message", render_last_message(&facts.history));
}
