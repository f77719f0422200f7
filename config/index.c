#include "config/index.h"

#include "base/http_client.h"

constexpr size_t MAX_ALIAS_LENGTH = 200;

bool index_config_check_alias(const char *alias, const char *option_name, GError **error) {
    size_t length = strlen(alias);
    if (g_ascii_isalnum(*alias) && strspn(alias, G_CSET_a_2_z G_CSET_DIGITS "-_.") == length &&
        length <= MAX_ALIAS_LENGTH)
        return true;
    return fail_with_code(
        error, ERROR_USAGE,
        "`%s` cannot be an alias; set %s to at most %zu lower-case letters, digits, `-`, `_` "
        "and `.`, starting with a letter or digit",
        alias, option_name, MAX_ALIAS_LENGTH);
}

char *index_config_parse_url(const char *url, const char *option_name, char **user, char **password,
                             GError **error) {
    g_autofree char *stripped_url = http_split_credentials(url, user, password);
    /* A remaining `@` ends a password that contains `/`. */
    if (!stripped_url || strchr(stripped_url, '@')) {
        error_set(error, ERROR_USAGE,
                  "%s must have the form http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH], with any special "
                  "character in the password percent-encoded",
                  option_name);
        return nullptr;
    }
    if (g_str_has_suffix(stripped_url, "/"))
        *strrchr(stripped_url, '/') = '\0';
    return g_steal_pointer(&stripped_url);
}

/* `dataset_names` maps the URL of each alias to its dataset. */
static bool resolve_dataset(Arena *arena, DatasetConfig *dataset, GHashTable *dataset_names, GError **error) {
    IndexConfig *index = &dataset->index;
    if (!index->url && (index->alias || index->mapping || index->max_rejected || index->tls_ca))
        return fail_with_code(error, ERROR_USAGE, "`index` needs a `url`");
    if (!index->alias)
        index->alias = arena_adopt(arena, g_ascii_strdown(dataset->name, -1), g_free);
    if (!index->url)
        return true;
    g_autofree char *user = nullptr, *password = nullptr;
    g_autofree char *url = index_config_parse_url(index->url, "`index.url`", &user, &password, error);
    if (!url || !index_config_check_alias(index->alias, "`index.alias`", error))
        return false;
    const char *alias_url = arena_printf(arena, "%s/%s", url, index->alias);
    const char *other_name = g_hash_table_lookup(dataset_names, alias_url);
    if (other_name)
        return fail_with_code(error, ERROR_USAGE,
                              "`%s` has the alias `%s` too; set a distinct `index.alias` for each",
                              other_name, index->alias);
    g_hash_table_insert(dataset_names, (void *)alias_url, (void *)dataset->name);
    return true;
}

bool index_config_resolve(Config *config, GError **error) {
    g_autoptr(GHashTable) dataset_names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < config->datasets->len; i++) {
        DatasetConfig *dataset = config->datasets->pdata[i];
        if (!resolve_dataset(config->arena, dataset, dataset_names, error))
            return fail_with_prefix(error, "%s: ", dataset->node.table.location);
    }
    return true;
}
