#include "export/consumer/index/mapping.h"

#include "tests/unit.h"

#define DEFAULT_MAPPINGS                                                                                     \
    "{'properties':{'a':{'type':'text','fields':{}},'m':{'type':'object','enabled':false},"                  \
    "'o':{'type':'object','properties':{'x':{'type':'long'},'y':{'type':'long'}}}}}"

/* `text` has single quotes in place of double quotes. */
static json_t *parse_json(const char *text) {
    g_autofree char *json_text = g_strdelimit(g_strdup(text), "'", '"');
    return json_loads(json_text, 0, nullptr);
}

/* Compares the top-level field `name` after `mappings` is laid over DEFAULT_MAPPINGS. */
static void assert_field(const char *mappings, const char *name, const char *expected) {
    g_autoptr(json_t) default_mappings = parse_json(DEFAULT_MAPPINGS);
    g_autoptr(json_t) overlay = json_pack("{so}", "mappings", parse_json(mappings));
    g_autoptr(json_t) body = index_mapping_apply_overlay(default_mappings, overlay);
    const json_t *field =
        json_object_get(json_object_get(json_object_get(body, "mappings"), "properties"), name);
    g_autofree char *actual = field ? json_dumps(field, JSON_COMPACT | JSON_SORT_KEYS) : g_strdup("absent");
    ASSERT_BYTES(bytes_from_string(g_strdelimit(actual, "\"", '\'')), expected);
}

TEST(overlay_replaces_a_field_of_another_type) {
    assert_field("{'properties':{'a':{'type':'keyword'}}}", "a", "{'type':'keyword'}");
    assert_field("{'properties':{'a':{'enabled':false}}}", "a", "{'enabled':false}");
    assert_field("{'properties':{'o':{'type':'flat_object'}}}", "o", "{'type':'flat_object'}");
    assert_field("{'properties':{'m':{'type':'object'}}}", "m", "{'type':'object'}");
}

TEST(overlay_extends_a_field_of_the_same_type) {
    assert_field("{'properties':{'a':{'analyzer':'english'}}}", "a",
                 "{'analyzer':'english','fields':{},'type':'text'}");
    assert_field("{'properties':{'o':{'type':'nested'}}}", "o",
                 "{'properties':{'x':{'type':'long'},'y':{'type':'long'}},'type':'nested'}");
    assert_field("{'properties':{'o.x':{'type':'keyword'}}}", "o",
                 "{'properties':{'x':{'type':'keyword'},'y':{'type':'long'}},'type':'object'}");
}

TEST(dynamic_false_omits_the_fields_that_the_overlay_does_not_name) {
    const char *mappings = "{'dynamic':false,'properties':{'o':{'properties':{'x':{}}}}}";
    assert_field(mappings, "a", "absent");
    assert_field(mappings, "o", "{'properties':{'x':{'type':'long'}},'type':'object'}");
}

TEST(field_limit_is_raised_unless_the_overlay_sets_it) {
    json_t *properties = json_object();
    for (int i = 0; i < 1'200; i++) {
        g_autofree char *name = g_strdup_printf("field%d", i);
        json_object_set_new(properties, name, json_pack("{ss}", "type", "long"));
    }
    g_autoptr(json_t) default_mappings = json_pack("{so}", "properties", properties);
    const char *const cases[][2] = {
        {"{'settings':{}}", "{'index.mapping.total_fields.limit':2200}"},
        {"{'settings':{'index':{'mapping.total_fields':{'limit':5}}}}",
         "{'index':{'mapping.total_fields':{'limit':5}}}"},
        {"{'settings':{'mapping.total_fields.limit':5}}", "{'mapping.total_fields.limit':5}"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) overlay = parse_json(cases[i][0]);
        g_autoptr(json_t) body = index_mapping_apply_overlay(default_mappings, overlay);
        g_autofree char *actual = json_dumps(json_object_get(body, "settings"), JSON_COMPACT);
        ASSERT_BYTES(bytes_from_string(g_strdelimit(actual, "\"", '\'')), cases[i][1]);
    }
}
