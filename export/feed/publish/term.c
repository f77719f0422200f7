#include "export/feed/publish/term.h"

#include <inttypes.h>

constexpr char WRITABLE_ROLE[] = "writable";
constexpr char READ_ONLY_ROLE[] = "read-only";
constexpr char FIELD_CHARACTERS[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.:";

typedef enum {
    FIELD_ROLE,
    FIELD_START_TIME,
    FIELD_PUBLISHER_ID,
    FIELD_SERVER_ID,
    FIELD_HOST_NAME,
    FIELD_SERVER_NAME,
    FIELD_COUNT,
} TermField;

char *term_format(const Term *term) {
    Term escaped = *term;
    return g_strdup_printf("%s %" PRId64 " %s %s %s %s", term->is_writable ? WRITABLE_ROLE : READ_ONLY_ROLE,
                           term->start_time, term->publisher_id, term->server_id,
                           g_strcanon(escaped.host_name, FIELD_CHARACTERS, '?'),
                           g_strcanon(escaped.server_name, FIELD_CHARACTERS, '?'));
}

static void copy_field(char *destination, size_t size, const char *field) {
    g_strlcpy(destination, field, size);
    g_strcanon(destination, FIELD_CHARACTERS, '?');
}

bool term_parse(Bytes text, Term *term) {
    if (!text.size)
        return false;
    g_autofree char *string = g_strndup(text.data, text.size);
    g_auto(GStrv) fields = g_strsplit(string, " ", FIELD_COUNT + 1);
    if (g_strv_length(fields) < FIELD_COUNT)
        return false;
    term->is_writable = g_str_equal(fields[FIELD_ROLE], WRITABLE_ROLE);
    if (!term->is_writable && !g_str_equal(fields[FIELD_ROLE], READ_ONLY_ROLE))
        return false;
    copy_field(term->publisher_id, sizeof term->publisher_id, fields[FIELD_PUBLISHER_ID]);
    copy_field(term->server_id, sizeof term->server_id, fields[FIELD_SERVER_ID]);
    copy_field(term->host_name, sizeof term->host_name, fields[FIELD_HOST_NAME]);
    copy_field(term->server_name, sizeof term->server_name, fields[FIELD_SERVER_NAME]);
    return g_ascii_string_to_signed(fields[FIELD_START_TIME], 10, 0, INT64_MAX, &term->start_time, nullptr);
}

bool term_outranks(const Term *term, const Term *other) {
    if (term->is_writable != other->is_writable)
        return term->is_writable;
    if (term->start_time != other->start_time)
        return term->start_time > other->start_time;
    int order = strcmp(term->publisher_id, other->publisher_id);
    return (order ? order : strcmp(term->server_id, other->server_id)) > 0;
}

void term_election_observe(TermElection *election, const Message *message) {
    const Term *own_term = &election->own_term;
    Term term;
    /* A lower version may be a late message of a term that has ended. A concurrent publisher whose clock lags
     * raises its versions once it reads one of this term's messages. */
    if (message->version < own_term->start_time || !term_parse(message->term, &term))
        return;
    /* On one server, the lease provides mutual exclusion. */
    if (g_str_equal(term.server_id, own_term->server_id) || !term_outranks(&term, own_term))
        return;
    election->is_lost = true;
    election->winner = term;
}
