/* Signed requests to one S3 bucket. The endpoint and credentials come only from the AWS_* variables. Not
 * thread-safe. */
#pragma once

#include "base/http_client.h"
#include "base/xml.h"
#include "export/storage/storage.h"

typedef struct S3Client S3Client;

S3Client *s3_client_new(StorageOptions options);
void s3_client_free(S3Client *client);

typedef struct {
    const char *operation; /* the API's name, for messages */
    const char *method;
    const char *location; /* a slash and the key; "/" is the bucket */
    const char *query;    /* sorted by name, percent-encoded, each name followed by `=`; may be null */
    const char *body;     /* may be null */
    const HttpFileBody *file;
    const Checksum *file_sha256; /* the server rejects `file` if it differs */
    const char *extra_header;    /* may be null */
    FileConsumer consume;        /* may be null */
    void *context;
} S3Request;

/* Fails with ERROR_NOT_FOUND for an absent key or upload, ERROR_CORRUPT if `file_sha256` was rejected, and
 * ERROR_USAGE if the environment is invalid. */
[[nodiscard]] bool s3_client_send(S3Client *client, const S3Request *request, GError **error);

/* Like s3_client_send, and returns the response, whose root element must be called `root_name`. */
XmlElement *s3_client_request_xml(S3Client *client, const S3Request *request, const char *root_name,
                                  GError **error);

/* Returns the ETag header of the last response, or null. The caller frees it. */
char *s3_client_get_etag(S3Client *client);
