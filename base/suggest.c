#include "base/suggest.h"

#include <stdint.h>
#include <string.h>

constexpr size_t MAX_COMPARED_LENGTH = 64;
constexpr unsigned MAX_LISTED_CHOICE_COUNT = 12;

static size_t compute_edit_distance(const char *a, const char *b) {
    size_t a_size = strnlen(a, MAX_COMPARED_LENGTH), b_size = strnlen(b, MAX_COMPARED_LENGTH);
    size_t row[MAX_COMPARED_LENGTH + 1];
    for (size_t j = 0; j <= b_size; j++)
        row[j] = j;
    for (size_t i = 0; i < a_size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_size; j++) {
            size_t substitution_cost = diagonal + (g_ascii_tolower(a[i]) != g_ascii_tolower(b[j]));
            diagonal = row[j + 1];
            row[j + 1] = MIN(substitution_cost, MIN(row[j], diagonal) + 1);
        }
    }
    return row[b_size];
}

char *suggest_name(const char *unknown_name, const GPtrArray *choices) {
    const char *closest_choice = nullptr;
    size_t min_distance = SIZE_MAX;
    for (guint i = 0; i < choices->len; i++) {
        const char *choice = choices->pdata[i];
        size_t distance = compute_edit_distance(unknown_name, choice);
        /* A prefix counts as close: for `album`, suggest `album_id` rather than `area`. */
        if (g_str_has_prefix(choice, unknown_name) || g_str_has_prefix(unknown_name, choice))
            distance = MIN(distance, 2);
        if (distance < min_distance) {
            min_distance = distance;
            closest_choice = choice;
        }
    }
    if (!closest_choice)
        return g_strdup("");
    GString *text = g_string_new(nullptr);
    g_string_printf(text, "; did you mean `%s`?", closest_choice);
    if (min_distance > 2 && choices->len > 1 && choices->len <= MAX_LISTED_CHOICE_COUNT) {
        for (guint i = 0; i < choices->len; i++)
            g_string_append_printf(text, i ? ", %s" : " (one of: %s", (const char *)choices->pdata[i]);
        g_string_append_c(text, ')');
    }
    return g_string_free(text, false);
}
