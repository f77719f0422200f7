#include "db/binlog/dml.h"

constexpr int MAX_NESTING_DEPTH = 64;
constexpr size_t MAX_REFERENCE_COUNT = 64;

/* Reserved words that may precede a parenthesis. No stored function can be called by these names. */
static const char RESERVED_WORDS[] =
    "VALUES IN AND OR XOR NOT ON WHERE HAVING SELECT DISTINCT UNION ALL EXISTS CASE WHEN THEN ELSE BETWEEN "
    "LIKE BY DIV MOD IF INTERVAL INDEX KEY PARTITION BINARY CHAR DECIMAL CONVERT LEFT RIGHT REPEAT REPLACE "
    "CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME UTC_TIMESTAMP";

/* Built into MariaDB and MySQL. A stored function of the same name is called only if the name is qualified,
 * quoted or followed by a space. */
static const char BUILT_IN_FUNCTIONS[] =
    "ABS AVG BIT_XOR CAST CEIL CHAR_LENGTH COALESCE CONCAT CONCAT_WS CONNECTION_ID CONV COUNT CRC32 CURDATE "
    "CURTIME DATE DATE_ADD DATE_FORMAT DATE_SUB FLOOR FROM_UNIXTIME GREATEST HEX IFNULL ISNULL JSON_OBJECT "
    "LAST_INSERT_ID LEAST LENGTH LOWER LPAD MAX MD5 MIN NAME_CONST NOW NULLIF RAND ROUND SHA1 SHA2 SUBSTRING "
    "SUM SYSDATE TIMESTAMP TIMESTAMPDIFF TRIM UNHEX UNIX_TIMESTAMP UPPER UUID";

/* The state within one pair of parentheses. */
typedef struct {
    bool is_table_list; /* a comma precedes a table */
    bool is_read_only;
} Nesting;

typedef struct {
    Bytes text, default_database;
    TableReferences *references;
    Nesting levels[MAX_NESTING_DEPTH];
    int depth;
    bool expects_table;
    Bytes previous_token;
} DmlScanner;

static bool read_reference(DmlScanner *scanner) {
    TableReference reference = {.may_be_written = !scanner->levels[scanner->depth].is_read_only};
    if (scanner->references->count == MAX_REFERENCE_COUNT ||
        !lexer_read_table_name(&scanner->text, scanner->default_database, &reference.table))
        return false;
    vector_append(scanner->references, reference);
    scanner->expects_table = false;
    scanner->previous_token = (Bytes){};
    return true;
}

static bool precedes_parenthesis(Bytes text) {
    return lexer_accept(&text, "(");
}

static bool may_call_stored_function(const DmlScanner *scanner, Bytes token) {
    bool is_name = lexer_is_word_character(token.data[0]) || token.data[0] == '`' || token.data[0] == '"';
    if (!is_name || !precedes_parenthesis(scanner->text))
        return false;
    if (lexer_is_keyword(scanner->previous_token, "."))
        return true;
    return !lexer_is_keyword(token, RESERVED_WORDS) &&
           (scanner->text.data[0] != '(' || !lexer_is_keyword(token, BUILT_IN_FUNCTIONS));
}

/* The server ends a number where a keyword starts, as in `1e0FROM` and `1.FROM`. */
static bool may_hide_keyword(const DmlScanner *scanner, Bytes token) {
    if (!g_ascii_isdigit(token.data[0]))
        return false;
    if (scanner->text.size > 1 && scanner->text.data[0] == '.' && !g_ascii_isdigit(scanner->text.data[1]))
        return true;
    for (size_t i = 0; i < token.size; i++)
        if (!g_ascii_isxdigit(token.data[i]) && token.data[i] != 'x')
            return true;
    return false;
}

static bool scan_keyword(DmlScanner *scanner, Bytes token) {
    Nesting *level = &scanner->levels[scanner->depth];
    if (lexer_is_keyword(scanner->previous_token, ". @"))
        return !may_call_stored_function(scanner, token);
    /* These two also modify a SELECT and an index hint, where no table follows. */
    if (lexer_is_keyword(token, "JOIN STRAIGHT_JOIN"))
        scanner->expects_table = level->is_table_list && !lexer_is_keyword(scanner->previous_token, "FOR");
    else if (lexer_is_keyword(token, "FROM USING TABLE"))
        scanner->expects_table = level->is_table_list = true;
    else if (lexer_is_keyword(token, "SELECT"))
        *level = (Nesting){.is_read_only = true};
    else if (lexer_is_keyword(token, "SET WHERE UPDATE") ||
             (lexer_is_keyword(token, "GROUP ORDER") && !lexer_is_keyword(scanner->previous_token, "FOR")))
        level->is_table_list = false;
    return scanner->expects_table || !may_call_stored_function(scanner, token);
}

static bool scan_token(DmlScanner *scanner, Bytes token) {
    const Nesting *level = &scanner->levels[scanner->depth];
    switch (token.data[0]) {
    case '(':
        if (scanner->depth + 1 == MAX_NESTING_DEPTH)
            return false;
        scanner->levels[++scanner->depth] = (Nesting){scanner->expects_table, level->is_read_only};
        return true;
    case ')':
        return scanner->depth-- > 0;
    case ',':
        scanner->expects_table = level->is_table_list;
        return true;
    case '\'':
        return true;
    default:
        if (g_ascii_isdigit(token.data[0]))
            return !may_hide_keyword(scanner, token) && !precedes_parenthesis(scanner->text);
        return !lexer_is_keyword(token, "WITH") && scan_keyword(scanner, token);
    }
}

static bool scan_statement(DmlScanner *scanner) {
    for (;;) {
        Bytes remaining = scanner->text, token = lexer_read_token(&remaining);
        if (!token.size)
            return !scanner->expects_table;
        if (scanner->expects_table && token.data[0] != '(') {
            scanner->expects_table = false;
            if (!lexer_is_keyword(token, "SELECT DUAL WITH VALUES TABLE")) {
                /* A parenthesis follows a table function. */
                if (!read_reference(scanner) || precedes_parenthesis(scanner->text))
                    return false;
                continue;
            }
        }
        scanner->text = remaining;
        if (!scan_token(scanner, token))
            return false;
        scanner->previous_token = token;
    }
}

bool dml_list_tables(const Event *event, TableReferences *references) {
    DmlScanner scanner = {
        .text = event->statement, .default_database = event->default_database, .references = references};
    if (lexer_is_ambiguous(scanner.text) || !lexer_skip_set_statement(&scanner.text))
        return false;
    Bytes verb = lexer_read_token(&scanner.text);
    if (!lexer_is_keyword(verb, "INSERT REPLACE UPDATE DELETE"))
        return false;
    while (lexer_accept(&scanner.text, "LOW_PRIORITY HIGH_PRIORITY DELAYED IGNORE INTO"))
        continue;
    if (lexer_is_keyword(verb, "UPDATE"))
        scanner.expects_table = scanner.levels[0].is_table_list = true;
    if (lexer_is_keyword(verb, "INSERT REPLACE") && !read_reference(&scanner))
        return false;
    return scan_statement(&scanner) && references->count;
}
