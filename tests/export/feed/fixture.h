/* A FeedContext with the datasets `first` and `second` in a temporary directory. It requires no database. */
#pragma once

#include "export/feed/context/context.h"
#include "export/feed/state/marks.h"
#include "export/feed/state/reports.h"
#include "tests/unit.h"

typedef struct {
    Config *config;
    FeedContext *feed;
    State *state;
    Scope scope; /* of `first` */
} FeedFixture;

static inline FeedFixture fixture_open() {
    const char *directory = unit_create_directory();
    g_autofree char *path = g_build_filename(directory, "rowfold.yaml", nullptr);
    g_autofree char *text = g_strdup_printf(
        "source: {database: d}\ndata_dir: %s\ndatasets: {first: {table: t}, second: {table: t}}\n",
        directory);
    g_autoptr(GError) error = nullptr;
    g_file_set_contents(path, text, -1, &error);
    g_assert_no_error(error);
    Config *config = config_load(path, &error);
    g_assert_no_error(error);
    FeedContext *feed = feed_context_open(config, &error);
    g_assert_no_error(error);
    return (FeedFixture){.config = config, .feed = feed, .state = feed->state, .scope = feed->scopes[0]};
}

static inline void fixture_close(FeedFixture *fixture) {
    feed_context_close(fixture->feed);
    config_unref(fixture->config);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FeedFixture, fixture_close)

/* `key_list` is separated by spaces. */
static inline ByteSet parse_keys(const char *key_list) {
    ByteSet keys = {};
    g_auto(GStrv) key_texts = g_strsplit(key_list, " ", 0);
    for (size_t i = 0; key_texts[i]; i++)
        byte_set_add(&keys, bytes_from_string(key_texts[i]));
    return keys;
}

/* Returns the generation. */
static inline int64_t mark_keys(State *state, Scope scope, Lane lane, const char *key_list) {
    g_auto(ByteSet) keys = parse_keys(key_list);
    int64_t generation = 0;
    CU_ASSERT(state_mark_keys(state, scope, lane, &keys, 0, keys.count, &generation, nullptr));
    return generation;
}

static inline DatasetBacklog read_backlog(State *state, Scope scope) {
    DatasetBacklog backlog = {};
    CU_ASSERT(state_read_backlog(state, scope, &backlog, nullptr));
    return backlog;
}
