#include "db/binlog/ddl.h"

#include "db/binlog/statement.h"
#include "tests/unit.h"

/* The effect on `shop`.`video`, whose column `title` is used. */
static DdlEffect get_effect(const char *statement) {
    Event event = statement_classify(bytes_from_string(statement), BYTES("shop"));
    g_autoptr(GPtrArray) used_columns = g_ptr_array_new();
    Column title = {.name = "title"};
    g_ptr_array_add(used_columns, &title);
    CU_ASSERT(event.kind == EVENT_DDL);
    return ddl_get_effect(&event, &(Table){.database = "shop", .name = "video"}, used_columns);
}

static void assert_effect(DdlEffect mask, DdlEffect expected, const char *const *statements) {
    for (; *statements; statements++)
        if ((get_effect(*statements) & mask) != expected)
            ASSERT_BYTES(bytes_from_string(*statements), "a statement with another effect");
}

#define ASSERT_EFFECT(mask, expected, ...)                                                                   \
    assert_effect(mask, expected, (const char *const[]){__VA_ARGS__, nullptr})

TEST(ddl_on_other_objects_has_no_effect) {
    ASSERT_EFFECT(
        ~0U, 0, "TRUNCATE other.video", "TRUNCATE TABLE video.other", "CREATE TABLE x LIKE video",
        "ALTER TABLE audit ADD video INT", "ALTER TABLE audit RENAME COLUMN a TO video",
        "CREATE TABLE x (n INT, FOREIGN KEY (n) REFERENCES video (id))", "CREATE INDEX video ON audit (n)",
        "DROP TABLE IF EXISTS a, other.video /* generated */", "RENAME TABLE other.video TO other.old",
        "DROP /*!40005 TEMPORARY */ TABLE video",
        "CREATE DEFINER=`root`@`%` TRIGGER t AFTER INSERT ON video FOR EACH ROW DO 'it\\'s'",
        "CREATE ALGORITHM=UNDEFINED DEFINER=`a`@`b` SQL SECURITY DEFINER VIEW v AS SELECT * FROM video");
}

TEST(indexes_and_options_change_neither_values_nor_layout) {
    ASSERT_EFFECT(DDL_METADATA | DDL_LAYOUT | DDL_VALUES, DDL_METADATA,
                  "CREATE UNIQUE INDEX i ON video (title)", "DROP INDEX i ON shop.video",
                  "ALTER TABLE video ADD KEY (title, id), DROP INDEX i, ALGORITHM=INPLACE, LOCK=NONE",
                  "ALTER TABLE `video` COMMENT 'a, DROP title' ENGINE=InnoDB",
                  "ALTER TABLE video ALTER COLUMN title SET DEFAULT 'x'",
                  "/*!40000 ALTER TABLE `video` DISABLE KEYS */");
}

TEST(unused_columns_change_only_the_layout) {
    ASSERT_EFFECT(DDL_LAYOUT | DDL_VALUES, DDL_LAYOUT,
                  "ALTER TABLE video ADD extra DECIMAL(5, 2) AFTER title",
                  "ALTER TABLE video ADD (a INT, b ENUM('x', 'y'))", "ALTER TABLE video DROP COLUMN note",
                  "ALTER TABLE video CHANGE a b INT, MODIFY c INT, RENAME COLUMN d TO e",
                  "CREATE TABLE IF NOT EXISTS video (id INT)");
}

TEST(only_appended_columns_keep_the_positions) {
    ASSERT_EFFECT(DDL_POSITIONS, 0, "ALTER TABLE video ADD a DECIMAL(5, 2) DEFAULT 1.5 COMMENT 'first'",
                  "ALTER TABLE video ADD (a INT, b INT), ADD KEY (a), ALGORITHM = INSTANT", "TRUNCATE video");
    ASSERT_EFFECT(DDL_POSITIONS, DDL_POSITIONS, "ALTER TABLE video ADD a INT, ADD b INT AFTER id",
                  "ALTER TABLE video ADD a INT FIRST", "ALTER TABLE video ADD a FLOAT DEFAULT 1.5FIRST",
                  "ALTER TABLE video DROP a, ADD a INT", "ALTER TABLE video RENAME COLUMN a TO b",
                  "ALTER TABLE video MODIFY a INT", "CREATE TABLE video (id INT)", "RENAME TABLE a TO video");
}

TEST(used_columns_and_unknown_syntax_change_values) {
    ASSERT_EFFECT(DDL_VALUES, DDL_VALUES, "TRUNCATE video", "DROP TABLE a, video", "REPAIR TABLE video",
                  "RENAME TABLE a TO b, c TO video", "CREATE OR REPLACE TABLE video (id INT)",
                  "ALTER TABLE video ADD a INT, MODIFY TÍTLE INT", "ALTER TABLE video DROP `Title`",
                  "ALTER TABLE video CHANGE a title INT", "ALTER TABLE video RENAME COLUMN a TO title",
                  "ALTER TABLE video ADD (a INT, title INT)", "ALTER IGNORE TABLE video ADD UNIQUE (a)",
                  "ALTER TABLE video ADD CONSTRAINT c PRIMARY KEY (a)", "DROP INDEX `PRIMARY` ON video",
                  "ALTER TABLE video DROP PARTITION p", "ALTER TABLE video TRUNCATE PARTITION p",
                  "ALTER TABLE a EXCHANGE PARTITION p WITH TABLE video", "ALTER TABLE other.a RENAME video",
                  "ALTER TABLE video CONVERT TO CHARACTER SET latin1", "ALTER TABLE video DISCARD TABLESPACE",
                  "ALTER TABLE video COMMENT 'x' ENGINE = BLACKHOLE",
                  "ALTER TABLE video DROP SYSTEM VERSIONING",
                  "ALTER TABLE video COMMENT '\\', DROP title, COMMENT ''", "DROP DATABASE shop",
                  "ALTER ALGORITHM=MERGE VIEW video AS SELECT 1", "CREATE TABLE x SELECT f()");
}

static bool may_drop_trigger(const char *statement) {
    Event event = statement_classify(bytes_from_string(statement), BYTES("shop"));
    return ddl_may_drop_trigger(&event, "shop");
}

TEST(a_dropped_trigger_may_belong_to_any_table_of_its_database) {
    CU_ASSERT(may_drop_trigger("DROP TRIGGER IF EXISTS t"));
    CU_ASSERT(may_drop_trigger("CREATE OR REPLACE DEFINER=`a`@`b` TRIGGER t AFTER INSERT ON other"));
    CU_ASSERT(!may_drop_trigger("DROP TRIGGER other.t"));
    CU_ASSERT(!may_drop_trigger("DROP TABLE t"));
}
