#include "db/binlog/dml.h"

#include "db/binlog/statement.h"
#include "tests/unit.h"

/* `expected` lists the tables, with `<` before one that is only read; "?" if they are unknown. */
static void assert_tables(const char *statement, const char *expected) {
    Event event = statement_classify(bytes_from_string(statement), BYTES("d"));
    AUTO_VECTOR(TableReference) references = {};
    g_auto(Buffer) text = {};
    bool is_complete = dml_list_tables(&event, &references);
    for (size_t i = 0; is_complete && i < references.count; i++)
        buffer_printf(&text, "%s%s%s.%s", i ? " " : "", references.items[i].may_be_written ? "" : "<",
                      references.items[i].table.database, references.items[i].table.name);
    g_autofree char *actual_line =
        g_strconcat(statement, ": ", is_complete ? buffer_get_string(&text) : "?", nullptr);
    g_autofree char *expected_line = g_strconcat(statement, ": ", expected, nullptr);
    ASSERT_BYTES(bytes_from_string(actual_line), expected_line);
}

TEST(heartbeats_name_one_table) {
    assert_tables(
        "INSERT INTO mysql.rds_heartbeat2(id, value) values (1,1515) ON DUPLICATE KEY UPDATE value = 1",
        "mysql.rds_heartbeat2");
    assert_tables("UPDATE `p`.`heartbeat` SET ts='2027-01-01', file='a,b', position=4 WHERE server_id='1'",
                  "p.heartbeat");
    assert_tables("REPLACE INTO \"h\" (ts, id) VALUES (NOW(6), @@server_id), (1.5, 0x1F)", "d.h");
    assert_tables("SET STATEMENT a = 1 FOR DELETE LOW_PRIORITY FROM h ORDER BY a, b LIMIT 1", "d.h");
}

TEST(every_table_of_a_multi_table_statement_may_be_written) {
    assert_tables("UPDATE a, o.b x SET x.n = 1, a.n = 2", "d.a o.b");
    assert_tables("UPDATE a LEFT JOIN (b, c) ON a.set = b.where, e STRAIGHT_JOIN f SET n = 1",
                  "d.a d.b d.c d.e d.f");
    assert_tables("UPDATE a USE INDEX FOR ORDER BY (i), b SET n = 1", "d.a d.b");
    assert_tables("UPDATE a /*!50000 , b */ SET n = 1", "d.a d.b");
    assert_tables("DELETE x FROM a JOIN b x WHERE 1", "d.a d.b");
    assert_tables("DELETE FROM b USING a, b", "d.b d.a d.b");
}

TEST(tables_of_a_query_are_only_read) {
    assert_tables("REPLACE INTO c SELECT COUNT(*), CRC32(x) FROM a FORCE INDEX (`PRIMARY`), b WHERE 1",
                  "d.c <d.a <d.b");
    assert_tables("UPDATE (SELECT 1 FROM a) x, b SET n = (SELECT n FROM c)", "<d.a d.b <d.c");
    assert_tables("INSERT INTO c SELECT 1 FROM DUAL UNION SELECT a, b FROM e", "d.c <d.e");
}

TEST(a_possible_stored_function_makes_the_tables_unknown) {
    assert_tables("SELECT `d`.`f`()", "?");
    assert_tables("INSERT INTO h VALUES (f(1))", "?");
    assert_tables("INSERT INTO h VALUES (d.now())", "?");
    assert_tables("INSERT INTO h VALUES (d.if(1))", "?");
    assert_tables("INSERT INTO h VALUES (`now`())", "?");
    assert_tables("INSERT INTO h VALUES (now ())", "?");
    assert_tables("INSERT INTO h VALUES (1f())", "?");
    assert_tables("INSERT INTO h VALUES (é())", "?");
    assert_tables("UPDATE h SET n = f/**/()", "?");
}

TEST(ambiguous_syntax_makes_the_tables_unknown) {
    assert_tables("UPDATE h SET a = '\\', b = f(), c = ''", "?");
    assert_tables("UPDATE h SET a = '\\'', b = f(), c = '\\''", "?");
    assert_tables("UPDATE `h``x` SET a = 1", "?");
    assert_tables("UPDATE h\xa0JOIN v SET a = 1", "?");
    assert_tables("UPDATE /*M! h SET */ v SET a = 1", "?");
    assert_tables("INSERT INTO h SELECT 1e0FROM v", "?");
    assert_tables("INSERT INTO h SELECT 1.FROM v", "?");
    assert_tables("WITH h AS (SELECT 1) UPDATE v, h SET a = 1", "?");
}
