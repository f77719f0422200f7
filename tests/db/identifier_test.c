#include "db/identifier.h"

#include "tests/unit.h"

TEST(identifiers_are_lowercased_one_character_at_a_time) {
    g_autofree char *name = identifier_to_lowercase("ÄЖİΣßⅧⒶ\xff");
    CU_ASSERT_STRING_EQUAL(name, "äжiσßⅷⓐ\uFFFD");
    CU_ASSERT(identifier_equals_ignoring_case("Магазин", "мАГАЗИН"));
    CU_ASSERT(!identifier_equals_ignoring_case("maße", "masse"));
    CU_ASSERT(!identifier_equals_ignoring_case("Ärzte", "Arzte"));
    CU_ASSERT(!identifier_equals_ignoring_case("item", "items"));
}

TEST(routine_names_ignore_accents) {
    CU_ASSERT(identifier_equals_ignoring_accents("größe", "GROSE"));
    CU_ASSERT(identifier_equals_ignoring_accents("οδός", "ΟΔΟΣ"));
    CU_ASSERT(identifier_equals_ignoring_accents("i\u0307l", "İL"));
    CU_ASSERT(!identifier_equals_ignoring_accents("가", "고"));
    CU_ASSERT(!identifier_equals_ignoring_accents("rate", "rates"));
}
