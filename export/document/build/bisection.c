#include "export/document/build/bisection.h"

#include "export/document/build/builder.h"

bool bisection_build(const Bisection *bisection, uint32_t first_index, uint32_t key_count, GError **error) {
    g_autoptr(GError) build_error = nullptr;
    if (!bisection->build(bisection->context, first_index, key_count, &build_error, error))
        return false;
    if (!build_error)
        return true;
    if (!builder_is_row_error(build_error))
        return fail_with_cause(error, &build_error);
    if (key_count <= 1) {
        bisection->report_failure(bisection->context, first_index, build_error);
        return true;
    }
    uint32_t half_count = key_count / 2;
    if (!bisection_build(bisection, first_index, half_count, error))
        return false;
    return bisection_build(bisection, first_index + half_count, key_count - half_count, error);
}
