#include <inttypes.h>

#include "config/config.h"
#include "tests/unit.h"

/* Returns each address as <host port>, or else the error message. */
static char *describe_hosts(const char *yaml) {
    g_autofree char *path = g_build_filename(unit_create_directory(), "rowfold.yaml", nullptr);
    g_autofree char *text = g_strconcat("datasets: {t: {table: t}}\nsource:\n  host: ", yaml, "\n", nullptr);
    g_autoptr(GError) error = nullptr;
    g_autoptr(Config) config =
        g_file_set_contents(path, text, -1, &error) ? config_load(path, &error) : nullptr;
    if (!config)
        return g_strdup(error->message);
    GString *description = g_string_new("");
    for (size_t i = 0; i < config->source.address_count; i++)
        g_string_append_printf(description, "<%s %" PRId64 ">", config->source.addresses[i].host,
                               config->source.addresses[i].port);
    return g_string_free(description, false);
}

static void assert_hosts(const char *yaml, const char *expected) {
    g_autofree char *actual = describe_hosts(yaml);
    ASSERT_BYTES(bytes_from_string(actual), expected);
}

static void assert_host_error(const char *yaml, const char *expected) {
    g_autofree char *actual = describe_hosts(yaml);
    bool is_expected = strstr(actual, "rowfold.yaml:3: source.host: ") && strstr(actual, expected);
    ASSERT_BYTES(bytes_from_string(is_expected ? expected : actual), expected);
}

TEST(hosts_have_optional_ports) {
    assert_hosts("db1", "<db1 0>");
    assert_hosts("[db_1.example:1, 10.0.0.1:65535, db-2]", "<db_1.example 1><10.0.0.1 65535><db-2 0>");
    assert_hosts("\n  - db1:3307\n  - db1:3308", "<db1 3307><db1 3308>");
}

TEST(a_scalar_is_split_at_commas) {
    assert_hosts("db1:3307, db2,db3,", "<db1 3307><db2 0><db3 0>");
    assert_hosts("'[::1]:3307,::2'", "<::1 3307><::2 0>");
}

TEST(ipv6_addresses_require_brackets_only_before_a_port) {
    assert_hosts("2001:db8::1", "<2001:db8::1 0>");
    assert_hosts("['[::1]', '[::1]:3307']", "<::1 0><::1 3307>");
    assert_hosts("fe80::1%eth0", "<fe80::1%eth0 0>");
    assert_hosts("'[fe80::1%eth0]:3307'", "<fe80::1%eth0 3307>");
}

TEST(invalid_ports_and_separators_are_rejected) {
    const char *const values[] = {"db1:0",     "db1:65536", "db1:-1",      "db1:abc",
                                  "'db1:'",    "db1:1:2",   "':3306'",     "'[::1'",
                                  "db1 db2",   "db1;db2",   "db1，db2",    "['db1,db2']",
                                  "[db1, '']", "db1\u200B", "mysql://db1", "user@db1"};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        assert_host_error(values[i], "is not a host with an optional port");
}

TEST(duplicate_hosts_are_rejected) {
    assert_host_error("[db1, db2, DB1]", "`DB1` is repeated");
    assert_host_error("db1:3307, db1:3307", "`db1:3307` is repeated");
}

TEST(an_empty_host_list_is_rejected) {
    assert_host_error("[]", "names no host");
    assert_host_error("','", "names no host");
}
