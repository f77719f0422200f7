/* CUnit tests that register themselves. Each file is a suite. */
#pragma once

#include <CUnit/CUnit.h>

#include "base/buffer.h"

void unit_register(const char *file, const char *name, CU_TestFunc test);

#define TEST(name)                                                                                           \
    static void name(void);                                                                                  \
    __attribute__((constructor)) static void register_##name(void) {                                         \
        unit_register(__FILE__, #name, name);                                                                \
    }                                                                                                        \
    static void name(void)

/* Prints `actual` and `expected` if they differ. */
void unit_assert_bytes(Bytes actual, const char *expected, const char *file, unsigned line);
#define ASSERT_BYTES(actual, expected) unit_assert_bytes(actual, expected, __FILE__, __LINE__)

/* Ends the test if `condition` is false. Unlike CUnit's fatal assertions, it lets cleanup attributes run. */
#define REQUIRE(condition)                                                                                   \
    do {                                                                                                     \
        bool is_satisfied = (condition);                                                                     \
        CU_assertImplementation(is_satisfied, __LINE__, #condition, __FILE__, "", CU_FALSE);                 \
        if (!is_satisfied)                                                                                   \
            return;                                                                                          \
    } while (0)

/* Creates an empty directory, removed when the tests end. */
const char *unit_create_directory(void);
