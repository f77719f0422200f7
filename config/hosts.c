#include "config/hosts.h"

#include "config/settings.h"

constexpr size_t MAX_HOST_COUNT = 64;

/* An IPv6 address may end in a zone, as in fe80::1%eth0. */
static bool is_ip_address(const char *text) {
    g_autofree char *address = g_strndup(text, strcspn(text, "%"));
    return g_hostname_is_ip_address(address);
}

/* An IPv6 address needs brackets only if a port follows it. */
static bool parse_address(Arena *arena, const char *text, SourceAddress *address) {
    if (is_ip_address(text)) {
        address->host = text;
        return true;
    }
    g_autoptr(GRegex) pattern = g_regex_new("^(?|\\[([\\w.:%-]+)]|([\\w.-]+))(?::(\\d+))?$", 0, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    if (!g_regex_match(pattern, text, 0, &match))
        return false;
    address->host = arena_adopt(arena, g_match_info_fetch(match, 1), g_free);
    g_autofree char *port = g_match_info_fetch(match, 2);
    return !port || !*port || g_ascii_string_to_signed(port, 10, 1, UINT16_MAX, &address->port, nullptr);
}

static bool has_earlier_duplicate(const SourceAddress *addresses, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (addresses[i].port == addresses[index].port &&
            g_ascii_strcasecmp(addresses[i].host, addresses[index].host) == 0)
            return true;
    return false;
}

bool parse_hosts(const Setting *setting, GError **error) {
    LocatedStrings hosts = {};
    Setting list_setting = *setting;
    list_setting.target = &hosts;
    if (!parse_located_strings(&list_setting, error))
        return false;
    if (!hosts.count)
        return config_yaml_fail(error, setting->yaml, setting->path,
                                "names no host; add one, or remove the key");
    if (hosts.count > MAX_HOST_COUNT)
        return config_yaml_fail(error, setting->yaml, setting->path, "has %zu hosts, but the limit is %zu",
                                hosts.count, MAX_HOST_COUNT);
    SourceAddress *addresses = arena_alloc(setting->reader->arena, SourceAddress, hosts.count);
    for (size_t i = 0; i < hosts.count; i++) {
        if (!parse_address(setting->reader->arena, hosts.items[i].text, &addresses[i]))
            return config_yaml_fail(error, setting->yaml, setting->path,
                                    "`%s` is not a host with an optional port from 1 to 65535, such as db1, "
                                    "db1:3307 or \"[::1]:3307\"",
                                    hosts.items[i].text);
        if (has_earlier_duplicate(addresses, i))
            return config_yaml_fail(error, setting->yaml, setting->path, "`%s` is repeated; keep one",
                                    hosts.items[i].text);
    }
    SourceConfig *source = setting->target;
    source->addresses = addresses;
    source->address_count = hosts.count;
    source->host = addresses[0].host;
    return true;
}
