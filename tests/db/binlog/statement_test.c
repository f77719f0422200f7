#include "db/binlog/statement.h"

#include "db/binlog/ddl.h"
#include "tests/unit.h"

static void assert_kind(EventKind expected_kind, const char *const *statements) {
    for (; *statements; statements++)
        if (statement_classify(bytes_from_string(*statements), BYTES("")).kind != expected_kind)
            ASSERT_BYTES(bytes_from_string(*statements), "a statement of another kind");
        else
            CU_PASS();
}

#define ASSERT_KIND(expected_kind, ...)                                                                      \
    assert_kind(expected_kind, (const char *const[]){__VA_ARGS__, nullptr})

TEST(transaction_and_account_statements_change_no_rows) {
    ASSERT_KIND(EVENT_NO_CHANGE, "BEGIN", "commit", "ROLLBACK TO `s`", "SAVEPOINT s", "XA END X'78',X'',1",
                "RESET PERSIST", "CREATE OR REPLACE USER video", "DROP ROLE video", "RENAME USER a TO b",
                "SET PASSWORD FOR a = 'x'", "SET DEFAULT ROLE r", "GRANT ALL ON video TO a", "FLUSH TABLES",
                "ANALYZE TABLE video", "OPTIMIZE TABLE video", "# only a comment");
}

TEST(ddl_is_detected_after_comments_and_set_statement) {
    ASSERT_KIND(EVENT_DDL, "truncate video", "/* GRANT */ ALTER TABLE t", "-- GRANT\n#x\nDROP TABLE user",
                "/*!40000 ALTER TABLE t */", "/*M!100100 REPAIR TABLE t */", "RENAME TABLE a TO b",
                "SET STATEMENT a = ' FOR GRANT', b = (1 FOR GRANT) FOR CREATE TABLE t (n INT)");
}

TEST(other_statements_may_write) {
    ASSERT_KIND(EVENT_STATEMENT, "INSERT INTO t VALUES (1)", "/* COMMIT */ DELETE FROM t", "SELECT f()",
                "/*!50000 UPDATE t SET n = 1 */", "ANALYZE UPDATE t SET n = 1",
                "SET STATEMENT a = 1 FOR DELETE FROM t",
                "SET STATEMENT a = '\\' FOR GRANT ' FOR DELETE FROM t", "SET STATEMENT a = 1",
                "BEGIN NOT ATOMIC DELETE FROM t; END", "COMMITTED");
}

TEST(xa_statements_give_their_xid) {
    CU_ASSERT(statement_classify(BYTES("XA START X'78',X'',1"), BYTES("")).starts_xa);
    ASSERT_KIND(EVENT_XA_ROLLBACK, "XA ROLLBACK X'78',X'',1");
    Event commit = statement_classify(BYTES("XA COMMIT X'78',X'',1"), BYTES(""));
    CU_ASSERT(commit.kind == EVENT_XA_COMMIT);
    ASSERT_BYTES(commit.xid, "X'78',X'',1");
}

static bool may_change_table(const char *statement, const char *table) {
    Event event = statement_classify(bytes_from_string(statement), BYTES(""));
    return event.kind == EVENT_DDL &&
           ddl_may_name(&event, &(Table){.database = "shop", .name = table, .ignores_name_case = true});
}

TEST(ddl_matches_complete_identifiers_case_insensitively) {
    CU_ASSERT(may_change_table("TRUNCATE VIDEO", "video"));
    CU_ASSERT(may_change_table("RENAME TABLE a TO b, video_new TO shop.`video`", "video"));
    CU_ASSERT(may_change_table("TRUNCATE /*!50000video*/", "video"));
    CU_ASSERT(may_change_table("TRUNCATE `a``b`", "a`b"));
    CU_ASSERT(may_change_table("TRUNCATE caf\xe9", "café"));
    CU_ASSERT(!may_change_table("ALTER TABLE shop.video_tag ADD my_video INT, ADD x1video INT", "video"));
}

TEST(ddl_matches_non_ascii_letters_whose_lowercase_form_is_ascii) {
    CU_ASSERT(may_change_table("TRUNCATE VİDEO", "video"));
    CU_ASSERT(may_change_table("TRUNCATE K\xddKI", "kiki"));
    CU_ASSERT(may_change_table("TRUNCATE video", "VİDEO"));
    CU_ASSERT(!may_change_table("TRUNCATE VİDEOS", "video"));
    CU_ASSERT(!may_change_table("ALTER TABLE other COMMENT 'Магазин'", "kiosk"));
}

TEST(ddl_distinguishes_case_if_the_server_does) {
    Event event = statement_classify(BYTES("TRUNCATE Video"), BYTES(""));
    CU_ASSERT(ddl_may_name(&event, &(Table){.database = "shop", .name = "Video"}));
    CU_ASSERT(!ddl_may_name(&event, &(Table){.database = "shop", .name = "video"}));
}

TEST(dropping_a_database_changes_its_tables) {
    CU_ASSERT(may_change_table("DROP DATABASE IF EXISTS `shop`", "video"));
    CU_ASSERT(may_change_table("create or replace schema Shop", "video"));
    CU_ASSERT(!may_change_table("DROP DATABASE shop2", "video"));
    CU_ASSERT(!may_change_table("CREATE DATABASE IF NOT EXISTS shop", "video"));
}

TEST(create_table_select_may_change_any_table) {
    CU_ASSERT(may_change_table("CREATE TABLE copy AS SELECT renumber()", "video"));
    CU_ASSERT(may_change_table("create or replace temporary table copy (select renumber())", "video"));
    CU_ASSERT(!may_change_table("CREATE TABLE copy (`select` INT COMMENT 'SELECT')", "video"));
    CU_ASSERT(!may_change_table("CREATE VIEW copy AS SELECT 1", "video"));
}
