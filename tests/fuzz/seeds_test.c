#include "base/file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit.h"

TEST(every_fuzz_target_passes_on_its_seeds) {
    for (const FuzzTarget *target = fuzz_targets; target->name; target++) {
        g_autofree char *directory = g_build_filename(FUZZ_SEEDS, target->name, nullptr);
        g_autoptr(GPtrArray) names = directory_list(directory, nullptr);
        REQUIRE(names && names->len);
        for (guint i = 0; i < names->len; i++) {
            g_autofree char *path = g_build_filename(directory, names->pdata[i], nullptr), *seed = nullptr;
            size_t size;
            REQUIRE(g_file_get_contents(path, &seed, &size, nullptr));
            target->run((Bytes){seed, size});
        }
    }
}
