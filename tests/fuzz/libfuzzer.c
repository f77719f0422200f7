/* libFuzzer's entry points. It ignores arguments that start with `--`, so --target=NAME selects the
 * target. */
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

/* NOLINTBEGIN(misc-use-internal-linkage): called by libFuzzer */
int LLVMFuzzerInitialize(int *argument_count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
/* NOLINTEND(misc-use-internal-linkage) */

static const FuzzTarget *selected_target;

int LLVMFuzzerInitialize(int *, char ***arguments) {
    for (selected_target = fuzz_targets; selected_target->name; selected_target++) {
        g_autofree char *option = g_strconcat("--target=", selected_target->name, nullptr);
        if (g_strv_contains((const char *const *)*arguments, option))
            return 0;
    }
    fputs("expected --target=NAME, where NAME is a directory in tests/fuzz/seeds\n", stderr);
    exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    selected_target->run((Bytes){(const char *)data, size});
    return 0;
}
