#include "export/transport/message/ref_resolver.h"

#include "base/bounded_read.h"
#include "base/http_client.h"
#include "base/jansson_util.h"
#include "export/transport/message/refs.h"

struct RefResolver {
    const Config *config;
    const char *token;
    GPtrArray *trusted_origins;
    HttpClient *http;
};

typedef struct {
    const char *url, *sha256;
    json_int_t size;
} RefPointer;

RefResolver *ref_resolver_new(const Config *config, RefAccess access, CancelToken *cancel, GError **error) {
    g_autoptr(GPtrArray) origins = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *public_url = refs_get_public_url(config);
    char *origin = http_get_origin(public_url);
    if (origin)
        g_ptr_array_add(origins, origin);
    for (const char *const *url = access.trusted_urls; url && *url; url++) {
        origin = http_get_origin(*url);
        if (!origin) {
            error_set(error, ERROR_USAGE, "`%s` is not a valid URL; expected one such as https://HOST:8460",
                      *url);
            return nullptr;
        }
        g_ptr_array_add(origins, origin);
    }
    RefResolver *resolver = g_new(RefResolver, 1);
    *resolver = (RefResolver){.config = config,
                              .token = access.token && *access.token ? access.token : nullptr,
                              .trusted_origins = g_steal_pointer(&origins),
                              .http = http_client_new(access.ca, cancel)};
    return resolver;
}

void ref_resolver_free(RefResolver *resolver) {
    g_ptr_array_unref(resolver->trusted_origins);
    http_client_free(resolver->http);
    g_free(resolver);
}

static bool verify_document(const RefPointer *ref, const Buffer *document, GError **error) {
    Checksum sha256 = sha256_hash_bytes(buffer_get_bytes(document));
    if (document->size == (size_t)ref->size && g_str_equal(sha256.text, ref->sha256))
        return true;
    return fail_with_code(error, ERROR_FAILED,
                          "%s has %zu bytes and SHA-256 %s, but its ref specifies %lld bytes and %s",
                          ref->url, document->size, sha256.text, ref->size, ref->sha256);
}

static bool download_document(RefResolver *resolver, const RefPointer *ref, Buffer *document,
                              GError **error) {
    g_autofree char *origin = http_get_origin(ref->url);
    bool is_trusted =
        origin && g_ptr_array_find_with_equal_func(resolver->trusted_origins, origin, g_str_equal, nullptr);
    g_autoptr(GError) download_error = nullptr;
    document->size = 0;
    BoundedSink sink = {.name = ref->url, .max_size = (size_t)ref->size, .content = document};
    if (http_client_get(resolver->http, ref->url, is_trusted ? resolver->token : nullptr, bounded_sink_append,
                        &sink, &download_error))
        return verify_document(ref, document, error);
    if (!error_has_code(download_error, ERROR_DENIED))
        return fail_with_cause(error, &download_error);
    if (is_trusted)
        return fail_with_code(error, ERROR_DENIED, "%s; set ROWFOLD_TOKEN to that host's token",
                              download_error->message);
    return fail_with_code(error, ERROR_DENIED, "%s; to send it ROWFOLD_TOKEN, add `--trust %s`",
                          download_error->message, origin);
}

/* With `feed.failover: auto` every host has a copy of each ref. */
static bool download_from_other_host(RefResolver *resolver, RefPointer ref, Buffer *document) {
    for (guint i = 0; i < resolver->trusted_origins->len; i++) {
        g_autofree char *url =
            g_strconcat(resolver->trusted_origins->pdata[i], "/refs/", ref.sha256, nullptr);
        if (!g_str_equal(url, ref.url) &&
            download_document(resolver, &(RefPointer){url, ref.sha256, ref.size}, document, nullptr))
            return true;
    }
    return false;
}

bool ref_resolve(RefResolver *resolver, Bytes pointer, Buffer *document, GError **error) {
    g_autoptr(json_t) json = json_loadb(pointer.data, pointer.size, 0, nullptr);
    RefPointer ref = {};
    bool is_parsed = json_unpack(json, "{s{ss sI ss}}", "_ref", "url", &ref.url, "bytes", &ref.size, "sha256",
                                 &ref.sha256) == 0;
    g_autofree char *path = is_parsed ? refs_get_path(resolver->config, ref.sha256) : nullptr;
    if (!path || ref.size <= 0)
        return fail_with_code(
            error, ERROR_FAILED,
            "invalid ref: expected `_ref` with `url`, a positive `bytes` and a hexadecimal `sha256`");
    document->size = 0;
    /* A local copy that is absent or corrupt is not an error, because the URL is tried next. */
    if (file_read_bounded(path, (size_t)ref.size, document, nullptr) &&
        verify_document(&ref, document, nullptr))
        return true;
    g_autoptr(GError) download_error = nullptr;
    if (download_document(resolver, &ref, document, &download_error))
        return true;
    if (resolver->config->feed.failover == FAILOVER_AUTO && download_from_other_host(resolver, ref, document))
        return true;
    return fail_with_cause(error, &download_error);
}
