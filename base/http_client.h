/* HTTP and HTTPS only, with no redirects. One thread owns a client, which keeps its connections open. */
#pragma once

#include "base/cancel.h"
#include "base/file.h"

typedef struct HttpClient HttpClient;

/* `ca_path` is a file of certificates to trust instead of the system's, or null. */
HttpClient *http_client_new(const char *ca_path, CancelToken *cancel);
void http_client_free(HttpClient *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpClient, http_client_free)

/* Passes the body of a 200 response to `consume`. `token` may be null. Fails with ERROR_UNAVAILABLE if a
 * retry may succeed, ERROR_DENIED for 401 and 403, and ERROR_NOT_FOUND for 404. */
[[nodiscard]] bool http_client_get(HttpClient *client, const char *url, const char *token,
                                   FileConsumer consume, void *context, GError **error);

/* Like http_client_get, from byte `offset`. If the server ignores Range, earlier bytes are discarded. */
[[nodiscard]] bool http_client_get_from(HttpClient *client, const char *url, const char *token,
                                        uint64_t offset, FileConsumer consume, void *context, GError **error);

/* A request to an http URL ignores the proxy variables if it has a `token` or a `user`, which a proxy could
 * read; https is tunneled. This extends that to every request, for credentials in a URL or a header. */
void http_client_disable_cleartext_proxy(HttpClient *client);

#define HTTP_BINARY_TYPE "application/octet-stream"

/* A byte range of an open file. */
typedef struct {
    int descriptor;
    uint64_t offset, size;
} HttpFileBody;

typedef struct {
    const char *method, *url;
    const char *user, *password; /* for basic authentication; may be null */
    const char *signature_scope; /* "aws:amz:REGION:SERVICE" signs with SigV4, by `user` and `password` */
    bool uses_kerberos;          /* authenticates with SPNEGO, from the default credential cache */
    const char *const *headers;  /* null-terminated "Name: value" lines without line breaks; may be null */
    const char *content_type;    /* null if there is no body */
    Bytes body;
    const HttpFileBody *file; /* replaces `body`; may be null */
    FileConsumer consume;     /* if set, receives a 2xx response instead of `response_body` */
    void *context;
} HttpClientRequest;

/* Succeeds on a response with any status, and replaces the content of `response_body`. Fails with
 * ERROR_UNAVAILABLE if a retry may succeed, and ERROR_TOO_LARGE for a body over 256 MiB. */
[[nodiscard]] bool http_client_send(HttpClient *client, const HttpClientRequest *request, long *status,
                                    Buffer *response_body, GError **error);

/* Returns the value of the header `name` in the last response, or null. The caller frees it. */
char *http_client_get_header(HttpClient *client, const char *name);

/* The error code for an unsuccessful `status`. */
ErrorCode http_classify_status(long status);

/* Returns the first line of a server's `message`, truncated, with `secret` masked. `secret` may be null. The
 * caller frees the result. */
char *http_sanitize_message(const char *message, const char *secret);

/* Returns `url` without credentials, and sets `*user` and `*password` to their decoded values or null. The
 * caller frees all three. Returns null unless `url` is an http or https URL with no query or fragment. */
char *http_split_credentials(const char *url, char **user, char **password);

/* Returns the normalized "scheme://host:port", or null unless `url` is an http or https URL. */
char *http_get_origin(const char *url);
