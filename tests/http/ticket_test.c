#include "http/ticket.h"
#include "tests/unit.h"

TEST(ticket_is_valid_for_one_file_until_it_expires_or_a_token_changes) {
    Config config = {.http = {.token = "write", .read_token = "read"}};
    Request request = {.context = &(ServiceContext){.config = &config},
                       .segments = {BYTES("tickets"), BYTES("item"), BYTES("run"), BYTES("part")},
                       .segment_count = 4};
    g_autofree char *ticket = ticket_create(&request, HOUR);
    g_autofree char *query = g_strconcat("ticket=", ticket, nullptr);
    request.segments[0] = BYTES("runs");
    request.query = query;
    CU_ASSERT(ticket_is_valid(&request, HOUR + TICKET_LIFETIME - 1));
    CU_ASSERT(!ticket_is_valid(&request, HOUR + TICKET_LIFETIME));

    Request other_file = request;
    other_file.segments[2] = BYTES("runp");
    other_file.segments[3] = BYTES("art");
    CU_ASSERT(!ticket_is_valid(&other_file, HOUR));

    g_autofree char *later_expiry_query = g_strconcat("ticket=9", ticket, nullptr);
    const char *invalid_queries[] = {"", "ticket=", "ticket=99999999999999999999999", later_expiry_query};
    for (size_t i = 0; i < G_N_ELEMENTS(invalid_queries); i++) {
        Request invalid_request = request;
        invalid_request.query = invalid_queries[i];
        CU_ASSERT(!ticket_is_valid(&invalid_request, HOUR));
    }

    config.http.read_token = "rotated";
    CU_ASSERT(!ticket_is_valid(&request, HOUR));
}
