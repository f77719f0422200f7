#include "db/binlog/ddl.h"

#include "db/binlog/lexer.h"
#include "db/identifier.h"

constexpr DdlEffect WORST_CASE = DDL_METADATA | DDL_LAYOUT | DDL_POSITIONS | DDL_VALUES;

static void skip_existence_condition(Bytes *text) {
    if (!lexer_accept_sequence(text, "IF EXISTS"))
        lexer_accept_sequence(text, "IF NOT EXISTS");
}

/* Advances `text` past the first of `keywords`. */
static bool skip_past_keyword(Bytes *text, const char *keywords) {
    for (Bytes token = lexer_read_token(text); token.size; token = lexer_read_token(text))
        if (lexer_is_keyword(token, keywords))
            return true;
    return false;
}

static bool contains_keyword(Bytes text, const char *keywords) {
    return skip_past_keyword(&text, keywords);
}

/* A session that logs statements logs the query of CREATE TABLE ... SELECT, and a function that the
 * query calls may write to any table. */
static bool is_create_table_select(Bytes text) {
    if (!lexer_accept(&text, "CREATE"))
        return false;
    lexer_accept_sequence(&text, "OR REPLACE");
    lexer_accept(&text, "TEMPORARY");
    return lexer_accept(&text, "TABLE") && contains_keyword(text, "SELECT");
}

static Bytes get_statement_body(const Event *event) {
    Bytes text = event->statement;
    lexer_skip_set_statement(&text);
    return text;
}

bool ddl_may_name(const Event *event, const Table *table) {
    Bytes text = get_statement_body(event);
    if (is_create_table_select(text))
        return true;
    bool is_drop = lexer_accept(&text, "DROP") || lexer_accept_sequence(&text, "CREATE OR REPLACE");
    if (is_drop && lexer_accept(&text, "DATABASE SCHEMA"))
        return lexer_may_contain_identifier(text, table->database, table->ignores_name_case);
    return lexer_may_contain_identifier(event->statement, table->name, table->ignores_name_case);
}

bool ddl_may_drop_trigger(const Event *event, const char *database) {
    Bytes text = get_statement_body(event);
    if (!lexer_accept_sequence(&text, "DROP TRIGGER"))
        return lexer_accept_sequence(&text, "CREATE OR REPLACE") && contains_keyword(text, "TRIGGER");
    skip_existence_condition(&text);
    TableName trigger;
    return !lexer_read_table_name(&text, event->default_database, &trigger) ||
           identifier_equals_ignoring_case(trigger.database, database);
}

typedef enum { TARGET_UNKNOWN, TARGET_OTHER_TABLE, TARGET_TABLE } Target;

static Target read_target(Bytes *text, const Event *event, const Table *table) {
    TableName name;
    if (!lexer_read_table_name(text, event->default_database, &name))
        return TARGET_UNKNOWN;
    return table_has_name(table, name.database, name.name) ? TARGET_TABLE : TARGET_OTHER_TABLE;
}

/* The names of DROP, RENAME, TRUNCATE or REPAIR. */
static DdlEffect get_name_list_effect(Bytes text, const Event *event, const Table *table) {
    skip_existence_condition(&text);
    do {
        if (read_target(&text, event, table) != TARGET_OTHER_TABLE)
            return WORST_CASE;
    } while (skip_past_keyword(&text, ", TO"));
    return 0;
}

/* Returns the text up to the next comma outside parentheses, and advances `text` past the comma. */
static Bytes read_clause(Bytes *text) {
    Bytes start = *text;
    int depth = 0;
    for (Bytes token = lexer_read_token(text); token.size; token = lexer_read_token(text)) {
        if (!depth && token.data[0] == ',')
            return (Bytes){start.data, (size_t)(token.data - start.data)};
        depth += (token.data[0] == '(') - (token.data[0] == ')');
    }
    return start;
}

static DdlEffect read_column_effect(Bytes *clause, const GPtrArray *used_columns) {
    char name[MAX_NAME_SIZE + 1];
    if (!used_columns || !lexer_read_name(clause, name))
        return WORST_CASE;
    for (guint i = 0; i < used_columns->len; i++)
        if (identifier_equals_ignoring_accents(columns_get(used_columns, i)->name, name))
            return WORST_CASE;
    return DDL_LAYOUT;
}

/* The server ends a number where a keyword starts, as in `DEFAULT 1.5FIRST`. */
static bool may_specify_position(Bytes clause) {
    for (Bytes token = lexer_read_token(&clause); token.size; token = lexer_read_token(&clause))
        if (lexer_is_keyword(token, "FIRST AFTER") ||
            (g_ascii_isdigit(token.data[0]) && !g_ascii_isdigit(token.data[token.size - 1])))
            return true;
    return false;
}

/* `clause` follows ADD. */
static DdlEffect get_addition_effect(Bytes clause, const GPtrArray *used_columns) {
    DdlEffect unique_effect = contains_keyword(clause, "UNIQUE") ? DDL_INDEXES | DDL_CONSTRAINTS : 0;
    if (lexer_accept(&clause, "INDEX KEY UNIQUE FULLTEXT SPATIAL FOREIGN CONSTRAINT CHECK"))
        return DDL_INDEXES | unique_effect;
    if (lexer_accept(&clause, "SYSTEM PERIOD VECTOR"))
        return WORST_CASE;
    lexer_accept(&clause, "COLUMN");
    skip_existence_condition(&clause);
    DdlEffect effect = unique_effect | (may_specify_position(clause) ? DDL_POSITIONS : 0);
    if (!lexer_accept(&clause, "("))
        return effect | read_column_effect(&clause, used_columns);
    while (clause.size) {
        Bytes definition = read_clause(&clause);
        effect |= DDL_INDEXES | read_column_effect(&definition, used_columns);
    }
    return effect;
}

/* `clause` follows DROP. */
static DdlEffect get_removal_effect(Bytes clause, const GPtrArray *used_columns) {
    if (lexer_accept(&clause, "INDEX KEY CHECK"))
        return DDL_INDEXES;
    if (lexer_accept(&clause, "FOREIGN CONSTRAINT"))
        return DDL_INDEXES | DDL_CONSTRAINTS;
    if (lexer_accept(&clause, "SYSTEM PERIOD"))
        return WORST_CASE;
    lexer_accept(&clause, "COLUMN");
    skip_existence_condition(&clause);
    return DDL_POSITIONS | DDL_INDEXES | read_column_effect(&clause, used_columns);
}

static bool is_harmless_table_option(Bytes *clause) {
    if (lexer_accept(clause, "FORCE"))
        return true;
    bool is_engine = lexer_accept(clause, "ENGINE");
    if (!is_engine && !lexer_accept(clause, "ALGORITHM LOCK COMMENT AUTO_INCREMENT ROW_FORMAT KEY_BLOCK_SIZE "
                                            "STATS_PERSISTENT STATS_AUTO_RECALC STATS_SAMPLE_PAGES"))
        return false;
    lexer_accept(clause, "=");
    Bytes value = lexer_read_token(clause);
    return !is_engine || lexer_is_keyword(value, "InnoDB");
}

static DdlEffect get_clause_effect(Bytes clause, const GPtrArray *used_columns) {
    /* A new primary key replaces NULLs, and the order of a node's rows depends on it. */
    if (contains_keyword(clause, "PRIMARY `PRIMARY` \"PRIMARY\" PARTITION PARTITIONING VERSIONING"))
        return WORST_CASE;
    if (lexer_accept(&clause, "ADD"))
        return get_addition_effect(clause, used_columns);
    if (lexer_accept(&clause, "DROP"))
        return get_removal_effect(clause, used_columns);
    /* A column's default or visibility, or an index's visibility. */
    if (lexer_accept(&clause, "ALTER") || lexer_accept_sequence(&clause, "RENAME INDEX") ||
        lexer_accept_sequence(&clause, "RENAME KEY") || lexer_accept_sequence(&clause, "DISABLE KEYS") ||
        lexer_accept_sequence(&clause, "ENABLE KEYS"))
        return DDL_INDEXES;
    bool is_renamed = lexer_accept(&clause, "CHANGE") || lexer_accept_sequence(&clause, "RENAME COLUMN");
    if (is_renamed || lexer_accept(&clause, "MODIFY")) {
        lexer_accept(&clause, "COLUMN");
        skip_existence_condition(&clause);
        DdlEffect effect =
            DDL_COLUMN_TYPE | DDL_POSITIONS | DDL_INDEXES | read_column_effect(&clause, used_columns);
        lexer_accept(&clause, "TO");
        return is_renamed ? effect | read_column_effect(&clause, used_columns) : effect;
    }
    for (Bytes remaining = clause; lexer_read_token(&remaining).size; remaining = clause)
        if (!is_harmless_table_option(&clause))
            return WORST_CASE;
    return 0;
}

/* RENAME TO, EXCHANGE PARTITION and CONVERT name a second table. */
static bool may_name_second_table(Bytes clauses) {
    if (contains_keyword(clauses, "TABLE"))
        return true;
    while (skip_past_keyword(&clauses, "RENAME"))
        if (!lexer_accept(&clauses, "COLUMN INDEX KEY"))
            return true;
    return false;
}

/* `text` follows ALTER TABLE. With IGNORE, a new constraint deletes the rows that violate it. */
static DdlEffect get_alter_table_effect(Bytes text, bool ignores_errors, const Event *event,
                                        const Table *table, const GPtrArray *used_columns) {
    skip_existence_condition(&text);
    Target target = read_target(&text, event, table);
    if (target == TARGET_OTHER_TABLE)
        return may_name_second_table(text) ? WORST_CASE : 0;
    if (target == TARGET_UNKNOWN || ignores_errors)
        return WORST_CASE;
    DdlEffect effect = DDL_METADATA;
    while (text.size)
        effect |= get_clause_effect(read_clause(&text), used_columns);
    return effect;
}

/* `text` follows CREATE INDEX or DROP INDEX. */
static DdlEffect get_index_effect(Bytes text, bool is_unique, const Event *event, const Table *table) {
    bool is_primary = contains_keyword(text, "`PRIMARY` \"PRIMARY\"");
    Target target = skip_past_keyword(&text, "ON") ? read_target(&text, event, table) : TARGET_UNKNOWN;
    if (target == TARGET_OTHER_TABLE)
        return 0;
    if (target == TARGET_UNKNOWN || is_primary)
        return WORST_CASE;
    return DDL_METADATA | DDL_INDEXES | (is_unique ? DDL_CONSTRAINTS : 0);
}

/* Skips the attributes that precede VIEW, TRIGGER or a routine's type, as the server logs them. */
static void skip_object_attributes(Bytes *text) {
    while (lexer_accept_sequence(text, "ALGORITHM =") || lexer_accept_sequence(text, "DEFINER =") ||
           lexer_accept(text, "@") || lexer_accept_sequence(text, "SQL SECURITY"))
        lexer_read_token(text);
}

DdlEffect ddl_get_effect(const Event *event, const Table *table, const GPtrArray *used_columns) {
    if (!ddl_may_name(event, table))
        return 0;
    Bytes text = get_statement_body(event);
    if (is_create_table_select(text))
        return WORST_CASE;
    Bytes verb = lexer_read_token(&text);
    bool replaces = lexer_accept_sequence(&text, "OR REPLACE");
    skip_object_attributes(&text);
    /* The rows that a stored program writes are logged when it runs. */
    if (!lexer_is_keyword(verb, "TRUNCATE") && lexer_accept(&text, "TRIGGER PROCEDURE EVENT TEMPORARY"))
        return 0;
    if (lexer_is_ambiguous(event->statement))
        return WORST_CASE;
    if (lexer_is_keyword(verb, "TRUNCATE")) {
        lexer_accept(&text, "TABLE");
        return get_name_list_effect(text, event, table) & ~(DDL_LAYOUT | DDL_POSITIONS);
    }
    lexer_accept(&text, "ONLINE");
    bool ignores_errors = lexer_accept(&text, "IGNORE");
    bool is_unique = lexer_accept(&text, "UNIQUE");
    lexer_accept(&text, "FULLTEXT SPATIAL");
    if (lexer_accept(&text, "INDEX"))
        return get_index_effect(text, is_unique, event, table);
    bool is_view = lexer_accept(&text, "VIEW");
    if (!is_view && !lexer_accept(&text, "TABLE TABLES"))
        return WORST_CASE;
    if (lexer_is_keyword(verb, "DROP RENAME REPAIR"))
        return get_name_list_effect(text, event, table);
    if (!is_view && lexer_is_keyword(verb, "ALTER"))
        return get_alter_table_effect(text, ignores_errors, event, table, used_columns);
    skip_existence_condition(&text);
    Target target = read_target(&text, event, table);
    if (target == TARGET_OTHER_TABLE)
        return 0;
    /* A new table is empty, and the removal of its predecessor was logged. */
    return target == TARGET_TABLE && !is_view && !replaces ? DDL_METADATA | DDL_LAYOUT | DDL_POSITIONS
                                                           : WORST_CASE;
}
