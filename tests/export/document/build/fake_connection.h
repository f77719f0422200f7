/* A Connection that returns scripted results. tests/CMakeLists.txt redirects the builder's calls to it. */
#pragma once

#include "db/connection.h"

/* fake_connection_free fails the test if an expected query was not sent. */
typedef struct FakeConnection FakeConnection;

FakeConnection *fake_connection_new();
void fake_connection_free(FakeConnection *fake);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FakeConnection, fake_connection_free)

/* Expects a query that contains `sql_substring`, after the queries already expected. `types` has a letter per
 * column: i (integer), d (datetime) or t (text). `rows` separates rows with `;` and values with `,`, and
 * NULL is SQL's NULL. If `rows` is null, the query fails with ERROR_QUERY. */
void fake_connection_expect_query(FakeConnection *fake, const char *sql_substring, const char *types,
                                  const char *rows);
