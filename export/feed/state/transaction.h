/* Private to this directory: transactions, and the named values (facts) of each scope.
 *
 * The functions of the private headers require an open transaction and report no errors: the first error
 * disables the later calls, and transaction_commit returns it. */
#pragma once

#include "export/feed/state/migrations.h"
#include "export/feed/state/state.h"

/* state_open with an explicit schema. */
State *state_open_with_migrations(const char *path, const Migrations *migrations, GError **error);

Database *state_get_database(State *state);

/* Opens another connection to the state's file, or reports the corruption that such a connection detected.
 * No transaction may be open on this thread. */
void state_connect(State *state, Database *connection);
void state_record_corruption(State *state, const GError *cause);

/* Holds the state's mutex. Declare it with g_auto, which rolls it back unless it was committed. */
typedef struct {
    State *state; /* null once it has ended */
} Transaction;

[[nodiscard]] Transaction transaction_begin_write(State *state);
[[nodiscard]] Transaction transaction_begin_read(State *state);

/* Ends the transaction. Its writes are durable if this returns true, and rolled back otherwise. */
[[nodiscard]] bool transaction_commit(Transaction *transaction, GError **error);

/* Does nothing if the transaction has ended. */
void transaction_roll_back(Transaction *transaction);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Transaction, transaction_roll_back)

/* The scope of the facts that belong to no dataset or dictionary. */
constexpr Scope GLOBAL_SCOPE = 0;

/* Creates the scope if it does not exist. */
Scope state_get_scope(State *state, const char *kind, const char *name);

/* The names are stored, and so are part of the format. */
constexpr char FACT_STARTED[] = "started";         /* the dataset's bootstrap is complete */
constexpr char FACT_DESTINATION[] = "destination"; /* where the digests' messages were sent */
constexpr char FACT_DEFINITION[] = "definition";   /* the fingerprint that the digests were built with */
constexpr char FACT_BINLOG[] = "binlog";           /* the position up to which changes are marked */
constexpr char FACT_READ_GTIDS[] = "read_gtids";   /* the transactions that the digests can reflect */
constexpr char FACT_TOPIC[] = "topic";           /* the digests reflect every message before this position */
constexpr char FACT_SETTLED[] = "settled";       /* aborted messages before this position were sent again */
constexpr char FACT_TERM[] = "term";             /* the ID of the last term under `failover: auto` */
constexpr char FACT_CONTROL[] = "control";       /* the position in the control topic */
constexpr char FACT_POLL[] = "poll";             /* the watermark, and the hashes of the rows read since */
constexpr char FACT_VERSION[] = "version";       /* the highest message version that may have been sent */
constexpr char FACT_COMMITS[] = "commits";       /* the number of write transactions */
constexpr char FACT_REBUILDING[] = "rebuilding"; /* this file replaces a lost one, and needs a bootstrap */
constexpr char FACT_GENERATION[] = "generation"; /* of the latest mark */
constexpr char FACT_RESTART_COUNT[] = "restarts";
constexpr char FACT_COMPLETED_RESTART_COUNT[] = "restarts_survived"; /* as of the last batch not restarted */
constexpr char FACT_SWEEP_REQUESTED[] = "sweep_requested"; /* the sequence number of the latest request */
constexpr char FACT_SWEEP_PENDING_SINCE[] = "sweep_owed_since";
constexpr char FACT_COMPARED_AT[] = "compared_at"; /* the end of the last sweep or export comparison */
constexpr char FACT_SWEEP_REASON[] = "sweep_reason";
constexpr char FACT_SWEEP_DONE[] = "sweep_done"; /* the latest request that precedes a completed sweep */

/* Returns 0 if `fact` is not set. */
int64_t state_get_integer(State *state, Scope scope, const char *fact);
void state_set_integer(State *state, Scope scope, const char *fact, int64_t value);
void state_add_integer(State *state, Scope scope, const char *fact, int64_t increment);

/* Stores and returns the greater of the current time and the fact's value plus one. */
int64_t state_advance_timestamp(State *state, Scope scope, const char *fact);

/* Appends to `value`; nothing if `fact` is not set. */
void state_get_bytes(State *state, Scope scope, const char *fact, Buffer *value);
void state_set_bytes(State *state, Scope scope, const char *fact, Bytes value);
bool state_value_equals(State *state, Scope scope, const char *fact, const char *text);
