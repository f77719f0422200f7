#include "config/option_file.h"
#include "tests/unit.h"

/* Each expected value is the output of my_print_defaults. */
TEST(quotes_and_comments_are_parsed_like_mysql_client) {
    const struct {
        const char *input, *expected;
    } cases[] = {
        {"plain # note", "plain"},
        {"\"a#b\"\r", "a#b"},
        {"'secret' # don't share", "secret"},
        {"\"new\" # was \"old\"", "new"},
        {"\"a\\\"#b\" # note", "a\"#b"},
        {"'a'b", "'a'b"},
        {"it's#1", "it's#1"},
        {"a\\sb\\q", "a b\\q"},
        {"''", ""},
    };
    g_autofree char *path = g_build_filename(unit_create_directory(), "my.cnf", nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Arena) arena = arena_new();
        const char *text = arena_printf(arena, "[client] # note\npassword = %s\n", cases[i].input);
        SourceConfig source = {};
        REQUIRE(g_file_set_contents(path, text, -1, nullptr) &&
                option_file_read(arena, path, &source, nullptr));
        REQUIRE(source.password);
        ASSERT_BYTES(bytes_from_string(source.password), cases[i].expected);
    }
}

TEST(tls_options_fill_only_unset_members) {
    const struct {
        const char *options, *configured_cert, *expected_cert, *expected_key;
        TlsMode expected_mode;
    } cases[] = {
        {"ssl-mode=VERIFY_CA\nssl-ca=ca.pem", nullptr, nullptr, nullptr, TLS_VERIFY_CA},
        {"ssl_mode=verify_ca\nssl-ca=ca.pem\nssl", nullptr, nullptr, nullptr, TLS_VERIFY_CA},
        {"ssl-mode=VERIFY_CA", nullptr, nullptr, nullptr, TLS_VERIFY},
        {"ssl-mode=VERIFY_IDENTITY\nssl-ca=ca.pem", nullptr, nullptr, nullptr, TLS_VERIFY},
        {"ssl-cert=a.pem\nssl_key=a.key", nullptr, "a.pem", "a.key", TLS_BY_ADDRESS},
        {"ssl-cert=a.pem\nssl-key=a.key", "b.pem", "b.pem", nullptr, TLS_BY_ADDRESS},
    };
    g_autofree char *path = g_build_filename(unit_create_directory(), "my.cnf", nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Arena) arena = arena_new();
        SourceConfig source = {.tls_cert = cases[i].configured_cert};
        REQUIRE(
            g_file_set_contents(path, arena_printf(arena, "[client]\n%s\n", cases[i].options), -1, nullptr));
        REQUIRE(option_file_read(arena, path, &source, nullptr));
        REQUIRE(source.tls == cases[i].expected_mode);
        REQUIRE(g_strcmp0(source.tls_cert, cases[i].expected_cert) == 0);
        REQUIRE(g_strcmp0(source.tls_key, cases[i].expected_key) == 0);
    }
}
