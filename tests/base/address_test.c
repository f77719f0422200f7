#include "base/address.h"
#include "tests/unit.h"

TEST(loopback_addresses_and_localhost_are_loopback) {
    const char *const hosts[] = {"127.0.0.1",       "127.255.255.254", "::1",
                                 "0:0:0:0:0:0:0:1", "localhost",       "LOCALHOST"};
    for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++)
        CU_ASSERT(address_is_loopback(hosts[i]));
}

TEST(wildcard_addresses_and_similar_names_are_not_loopback) {
    const char *const hosts[] = {
        "", "0.0.0.0", "::", "::2", "126.255.255.255", "128.0.0.1", "127.0.0.1.example", "localhost.example"};
    for (size_t i = 0; i < G_N_ELEMENTS(hosts); i++)
        CU_ASSERT_FALSE(address_is_loopback(hosts[i]));
}
