/* Private to this directory: the hash of the last document delivered for each key. A deleted key has none. */
#pragma once

#include "export/feed/state/transaction.h"

void digests_set(State *state, Scope scope, Bytes key, uint64_t hash);
void digests_remove(State *state, Scope scope, Bytes key);
bool digests_contain(State *state, Scope scope, Bytes key);

/* Like digests_set and digests_remove, for a delivered message, whose `stamp` `explain` reports. */
void digests_record_upsert(State *state, Scope scope, Bytes key, uint64_t hash, MessageStamp stamp);
void digests_record_delete(State *state, Scope scope, Bytes key, MessageStamp stamp);

/* Also removes the scope's large documents and records of deletes. */
void digests_remove_all(State *state, Scope scope);

/* Large documents are few, so they have a table of their own. */
void large_documents_set(State *state, Scope scope, const LargeDocument *document);
bool large_documents_exist(State *state, Scope scope);
void large_documents_remove(State *state, Scope scope, Bytes key);

/* Returns the ref's checksum, which the caller frees; null if the document was sent inline. */
char *large_documents_get_ref(State *state, Scope scope, Bytes key);

void large_documents_visit(State *state, Scope scope, LargeDocumentVisitor visit, void *context);
