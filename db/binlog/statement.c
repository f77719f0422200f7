#include "db/binlog/statement.h"

#include "db/binlog/lexer.h"

static bool is_row_preserving(Bytes text) {
    if (lexer_accept(&text, "SET"))
        return lexer_accept(&text, "PASSWORD DEFAULT ROLE");
    if (lexer_accept(&text, "XA"))
        return lexer_accept(&text, "END PREPARE");
    if (lexer_accept(&text, "ANALYZE")) /* MariaDB's ANALYZE UPDATE runs the update */
        return lexer_accept(&text, "TABLE TABLES LOCAL NO_WRITE_TO_BINLOG");
    if (lexer_accept(&text, "CREATE ALTER DROP RENAME")) {
        lexer_accept_sequence(&text, "OR REPLACE");
        return lexer_accept(&text, "USER ROLE");
    }
    if (lexer_accept(&text, "COMMIT ROLLBACK SAVEPOINT RELEASE GRANT REVOKE OPTIMIZE FLUSH RESET"))
        return true;
    lexer_accept(&text, "BEGIN");
    return !lexer_read_token(&text).size;
}

/* `text` follows `XA`. The server rewrites these statements, so the XID has one format. */
static Event classify_xa_statement(Bytes text) {
    if (lexer_accept(&text, "START BEGIN"))
        return (Event){.kind = EVENT_NO_CHANGE, .starts_xa = true};
    EventKind kind = lexer_accept(&text, "ROLLBACK") ? EVENT_XA_ROLLBACK : EVENT_XA_COMMIT;
    lexer_accept(&text, "COMMIT");
    return (Event){.kind = kind, .xid = bytes_skip(text, text.size && text.data[0] == ' ')};
}

Event statement_classify(Bytes statement, Bytes default_database) {
    Bytes text = statement;
    Event event = {.kind = EVENT_STATEMENT, .statement = statement, .default_database = default_database};
    if (!lexer_skip_set_statement(&text))
        return event;
    if (is_row_preserving(text))
        return (Event){.kind = EVENT_NO_CHANGE};
    if (lexer_accept(&text, "XA"))
        return classify_xa_statement(text);
    if (lexer_accept(&text, "ALTER CREATE DROP RENAME TRUNCATE REPAIR"))
        event.kind = EVENT_DDL;
    return event;
}
