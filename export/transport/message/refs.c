#include "export/transport/message/refs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "export/document/value/raw_json.h"

char *refs_get_directory(const Config *config) {
    return g_build_filename(config->data_dir, "refs", nullptr);
}

char *refs_get_path(const Config *config, const char *sha256) {
    size_t digit_count = strspn(sha256, "0123456789abcdef");
    if (digit_count != sizeof(Checksum) - 1 || sha256[digit_count])
        return nullptr;
    g_autofree char *directory = refs_get_directory(config);
    return g_build_filename(directory, sha256, nullptr);
}

char *refs_get_public_url(const Config *config) {
    const HttpConfig *http = &config->http;
    if (http->public_url) {
        size_t length = strlen(http->public_url);
        while (length && http->public_url[length - 1] == '/')
            length--;
        return g_strndup(http->public_url, length);
    }
    const char *scheme = http->tls_cert ? "https" : "http", *port = strrchr(http->listen, ':');
    bool is_wildcard_address = port == http->listen || g_str_has_prefix(http->listen, "0.0.0.0:") ||
                               g_str_has_prefix(http->listen, "[::]:");
    return is_wildcard_address ? g_strconcat(scheme, "://", g_get_host_name(), port, nullptr)
                               : g_strconcat(scheme, "://", http->listen, nullptr);
}

bool refs_store(const Config *config, Bytes document, Checksum *sha256, GError **error) {
    *sha256 = sha256_hash_bytes(document);
    g_autofree char *directory = refs_get_directory(config), *path = refs_get_path(config, sha256->text);
    struct stat status;
    /* The process that stored the file may have crashed before it synced the directory. */
    if (utimensat(AT_FDCWD, path, nullptr, 0) == 0 && stat(path, &status) == 0 &&
        (size_t)status.st_size == document.size)
        return directory_sync(directory, error);
    if (!directory_create(directory, error))
        return false;
    return file_replace(path, document, error);
}

void refs_append_pointer(Buffer *out, const Config *config, const Checksum *sha256, size_t size) {
    g_autofree char *public_url = refs_get_public_url(config),
                    *url = g_strconcat(public_url, "/refs/", sha256->text, nullptr);
    buffer_append(out, BYTES("{\"_ref\":{\"url\":"));
    raw_json_append_string(out, bytes_from_string(url));
    buffer_printf(out, ",\"bytes\":%zu,\"sha256\":\"%s\"}}", size, sha256->text);
}

void refs_touch(const Config *config, const char *sha256) {
    g_autofree char *path = refs_get_path(config, sha256);
    if (path)
        utimensat(AT_FDCWD, path, nullptr, 0);
}
