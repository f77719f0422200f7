#include "config/config.h"
#include "tests/unit.h"

/* Returns the normalized URL and its path, or else the error message. */
static char *describe_url(const char *text) {
    g_autoptr(Arena) arena = arena_new();
    g_autoptr(GError) error = nullptr;
    StorageUrl url;
    if (!storage_url_parse(arena, text, "/base", &url, &error))
        return g_strdup(error_has_code(error, ERROR_USAGE) ? error->message : "another error code");
    return g_strdup_printf("<%s> <%s>", url.text, url.path);
}

static void assert_contains(const char *actual, const char *expected) {
    ASSERT_BYTES(bytes_from_string(strstr(actual, expected) ? expected : actual), expected);
}

static void assert_url(const char *text, const char *expected) {
    g_autofree char *actual = describe_url(text);
    assert_contains(actual, expected);
    CU_ASSERT_PTR_NULL(strstr(actual, "hunter2"));
}

TEST(urls_are_normalized) {
    assert_url("lake/", "</base/lake> </base/lake>");
    assert_url("/", "</> <>");
    assert_url("S3://bucket", "<s3://bucket> <>");
    assert_url("s3://my.bucket//a b/c:%41/", "<s3://my.bucket/a b/c:%41> </a b/c:%41>");
    assert_url("webhdfs://nn1,nn2:50070/w", "<webhdfs://nn1:9870,nn2:50070/w> </w>");
    assert_url("swebhdfs://[::1]/", "<swebhdfs://[::1]:9871> <>");
}

TEST(invalid_urls_are_rejected_without_their_credentials) {
    assert_url("", "is empty");
    assert_url("hdfs://user:hunter2@nn/w", "`hdfs:` is an unknown scheme");
    assert_url("nn1:9870/warehouse", "has a port but no scheme");
    assert_url("nn1:9870,nn2:9870/warehouse", "has a port but no scheme");
    assert_url("./nn1:9870", "</base/nn1:9870>");
    assert_url("s3:/bucket", "unknown scheme");
    assert_url("s3://key:hunter2/x@bucket", "must not contain");
    assert_url("webhdfs://nn/w?delegation=hunter2", "must not contain");
    assert_url("s3:///prefix", "no bucket");
    assert_url("s3://host:9000/bucket", "AWS_ENDPOINT_URL");
    assert_url("s3://bucket/a/../b", "no `..` segment");
    assert_url("s3://bucket/\xff", "UTF-8");
    assert_url("webhdfs://nn:65536/w", "port from 1 to 65535");
    assert_url("webhdfs://nn1,/w", "must be HOST");
    assert_url("webhdfs://nn/a:b", "cannot contain `:`");
}

static void assert_destinations(const char *yaml, const char *expected) {
    g_autofree char *path = g_build_filename(unit_create_directory(), "rowfold.yaml", nullptr);
    g_autofree char *text = g_strconcat(
        "source: {host: db}\ndatasets: {a: {table: t}, b: {table: t}}\ndestinations: ", yaml, nullptr);
    g_autoptr(GError) error = nullptr;
    g_autoptr(Config) config =
        g_file_set_contents(path, text, -1, &error) ? config_load(path, &error) : nullptr;
    assert_contains(config ? "<valid>" : error->message, expected);
}

TEST(destinations_are_validated) {
    assert_destinations("{x: {url: /l, datasets: a}, y: {url: /l, datasets: b, keep: 2, changes: 1m}}",
                        "<valid>");
    assert_destinations("{x: {url: /l, datasets: a}, y: {url: /l/}}", "deliver the same dataset");
    assert_destinations("{x: {format: parquet}}", "`x` needs a `url`");
    assert_destinations("{x: {url: 'gs://b'}}",
                        "rowfold.yaml:3: destinations.x.url: `gs:` is an unknown scheme");
    assert_destinations("{x: {url: /l, datasets: [c]}}", "no dataset `c`");
    assert_destinations("{x: {url: /l, datasets: []}}", "the list is empty");
    assert_destinations("{x: {url: /l, compression: snappy}}", "needs `format: parquet`");
    assert_destinations("/l", "expected a map");
}
