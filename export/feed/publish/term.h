/* A term is the lifetime of one publisher, on one server. Its rank determines which of two publishers
 * continues. */
#pragma once

#include "export/transport/message/message.h"

constexpr size_t TERM_ID_LENGTH = 16;
constexpr size_t MAX_TERM_NAME_LENGTH = 100;

/* The `start_time` of a term that has not started, and so overlaps no other term. */
constexpr int64_t TERM_NOT_STARTED = INT64_MAX;

typedef struct {
    bool is_writable;   /* the server's role */
    int64_t start_time; /* exceeds the version of every message that the publisher had read or sent */
    char publisher_id[TERM_ID_LENGTH + 1]; /* random; the same for all terms of a data_dir */
    char server_id[TERM_ID_LENGTH + 1];
    char host_name[MAX_TERM_NAME_LENGTH + 1], server_name[MAX_TERM_NAME_LENGTH + 1]; /* for messages */
} Term;

/* The value of the Kafka header `term`. The caller frees it. */
char *term_format(const Term *term);

/* Returns false if `text` is absent or malformed. Ignores additional fields. */
bool term_parse(Bytes text, Term *term);

/* A total order: a writable server first, then the later start, then the greater IDs. */
bool term_outranks(const Term *term, const Term *other);

typedef struct {
    Term own_term;
    bool is_lost;
    Term winner; /* if `is_lost` */
} TermElection;

/* Sets `is_lost` if `message` is from a term on another server that outranks and overlaps `own_term`. */
void term_election_observe(TermElection *election, const Message *message);
