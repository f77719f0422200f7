#include "export/document/build/bisection.h"
#include "tests/unit.h"

/* `keys` has a letter per key: `.` builds, `q`, `d` and `u` fail the build with ERROR_QUERY, ERROR_DOCUMENT
 * and ERROR_UNAVAILABLE, and `f` fails the callback. `outcomes` marks each key as built (+) or reported (!).
 */
typedef struct {
    const char *keys;
    char outcomes[16];
    unsigned build_count;
} BisectionScript;

static bool build_keys(void *context, uint32_t first_index, uint32_t key_count, GError **build_error,
                       GError **error) {
    BisectionScript *script = context;
    script->build_count++;
    for (uint32_t i = first_index; i < first_index + key_count; i++) {
        char letter = script->keys[i];
        if (letter == 'f')
            return fail_with_code(error, ERROR_FAILED, "callback failed");
        if (letter != '.') {
            error_set(build_error,
                      letter == 'q'   ? ERROR_QUERY
                      : letter == 'd' ? ERROR_DOCUMENT
                                      : ERROR_UNAVAILABLE,
                      "build failed");
            return true;
        }
    }
    memset(script->outcomes + first_index, '+', key_count);
    return true;
}

static void record_failure(void *context, uint32_t key_index, const GError *) {
    BisectionScript *script = context;
    script->outcomes[key_index] = '!';
}

static bool run_bisection(BisectionScript *script, GError **error) {
    Bisection bisection = {.build = build_keys, .report_failure = record_failure, .context = script};
    return bisection_build(&bisection, 0, (uint32_t)strlen(script->keys), error);
}

TEST(valid_keys_are_built_in_one_call) {
    BisectionScript script = {.keys = "....."};
    CU_ASSERT(run_bisection(&script, nullptr));
    CU_ASSERT_STRING_EQUAL(script.outcomes, "+++++");
    CU_ASSERT_EQUAL(script.build_count, 1);
}

TEST(failing_keys_are_reported_and_the_others_are_built) {
    BisectionScript script = {.keys = "q..dq.d"};
    CU_ASSERT(run_bisection(&script, nullptr));
    CU_ASSERT_STRING_EQUAL(script.outcomes, "!++!!+!");
}

TEST(one_failing_key_costs_two_builds_per_level) {
    BisectionScript script = {.keys = ".....q.."};
    CU_ASSERT(run_bisection(&script, nullptr));
    CU_ASSERT_EQUAL(script.build_count, 1 + 2 * 3);
}

TEST(a_connection_error_is_propagated_without_bisecting) {
    BisectionScript script = {.keys = "..u."};
    g_autoptr(GError) error = nullptr;
    CU_ASSERT_FALSE(run_bisection(&script, &error));
    CU_ASSERT(error_has_code(error, ERROR_UNAVAILABLE));
    CU_ASSERT_EQUAL(script.build_count, 1);
}

TEST(a_callback_failure_stops_the_bisection) {
    BisectionScript script = {.keys = "qf.."};
    g_autoptr(GError) error = nullptr;
    CU_ASSERT_FALSE(run_bisection(&script, &error));
    CU_ASSERT(error_has_code(error, ERROR_FAILED));
    CU_ASSERT_STRING_EQUAL(script.outcomes, "!");
}
