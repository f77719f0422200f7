#include "export/setup/check/secret_patterns.h"

#include <stdio.h>

#include "tests/unit.h"

#define RANDOM_TEXT "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6"

static void assert_classified(bool (*predicate)(const char *), bool expected, const char *const *texts) {
    for (; *texts; texts++) {
        if (predicate(*texts) != expected)
            printf("misclassified: %s\n", *texts);
        CU_ASSERT_EQUAL(predicate(*texts), expected);
    }
}

#define ASSERT_CLASSIFIED(predicate, expected, ...)                                                          \
    assert_classified(predicate, expected, (const char *const[]){__VA_ARGS__, nullptr})

static bool is_secret_text(const char *text) {
    return secrets_is_secret_value(bytes_from_string(text));
}

static bool is_random_text(const char *text) {
    return secrets_is_random_value(bytes_from_string(text));
}

TEST(secret_entry_names_exclude_metadata_and_ordinary_attributes) {
    ASSERT_CLASSIFIED(secrets_is_secret_entry_name, true, "config_mail_smtp_password", "mailserver_pass",
                      "smtp.pass", "payment/stripe/api_key", "clientSecret", "session_tokens", "nonce_salt",
                      "密码");
    ASSERT_CLASSIFIED(secrets_is_secret_entry_name, false, "password_min_length", "default_password_nag",
                      "salt", "pin_layout", "passengers", "secretary", "tokenizer", "shipping",
                      "_thumbnail_id", "");
}

TEST(hashes_tokens_and_structured_credentials_are_secret_values) {
    ASSERT_CLASSIFIED(
        is_secret_text, true, ("$2y$10$" RANDOM_TEXT), ("$wp$2y$10$" RANDOM_TEXT), ("$P$" RANDOM_TEXT),
        ("$argon2id$v=19$m=65536$" RANDOM_TEXT), ("pbkdf2_sha256$600000$" RANDOM_TEXT),
        ("{SSHA}" RANDOM_TEXT), ("{SHA512-CRYPT}$6$" RANDOM_TEXT), "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.",
        ("sk_test_" RANDOM_TEXT), "-----BEGIN RSA PRIVATE KEY-----\n", "smtp://user:word@mail.invalid",
        "{\"host\": \"a\", \"smtp\": {\"pass\": \"b\"}}", "a:1:{s:7:\"api_key\";s:1:\"b\";}");
}

TEST(prices_checksums_and_prose_are_not_secret_values) {
    ASSERT_CLASSIFIED(is_secret_text, false, "", "$5", "$1$2", "d41d8cd98f00b204e9800998ecf8427e", "\xff\xfe",
                      ("A bcrypt hash looks like $2y$10$" RANDOM_TEXT), "https://example.invalid:8080/@name",
                      "-----BEGIN PUBLIC KEY-----", "{\"password\": \"\", \"salt\": \"1 g\"}",
                      "{\"title\": \"password\"}");
}

TEST(random_values_exclude_paths_uuids_and_product_codes) {
    ASSERT_CLASSIFIED(is_random_text, true, RANDOM_TEXT, ("key_" RANDOM_TEXT "=="),
                      "d41d8cd98f00b204e9800998ecf8427e");
    ASSERT_CLASSIFIED(is_random_text, false, ("images/" RANDOM_TEXT), "123e4567-e89b-12d3-a456-426614174000",
                      "SKU-12A4", "0123456789012345678901234", "InternationalShipping2024");
}
