/* A set of transactions, by their global transaction identifiers, in either server's notation:
 *
 *     MySQL     3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:11:tag:1-2,...
 *     MariaDB   0-1-100,0-2-105     (domain, server_id, and the last sequence number of that pair)
 */
#pragma once

#include "base/buffer.h"

/* Whether every transaction in `subset` is in `set`. False if either is malformed. */
bool gtid_set_contains(const char *set, const char *subset);

/* Returns the union in canonical notation, which the caller frees, or null if either set is malformed.
 * Also accepts the notation of MySQL's gtid_owned, which has `#THREAD` after each number. */
char *gtid_set_merge(const char *set, const char *other_set);

/* Appends a MySQL set in the encoding of COM_BINLOG_DUMP_GTID. False if it is malformed or MariaDB's. */
bool gtid_set_encode(const char *set, Buffer *output);
