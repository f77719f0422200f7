#include "http/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "export/transport/message/refs.h"
#include "http/range.h"
#include "http/ticket.h"

static const char *get_content_type(const char *path) {
    if (g_str_has_suffix(path, ".gz"))
        return "application/gzip";
    if (g_str_has_suffix(path, ".zst"))
        return "application/zstd";
    if (g_str_has_suffix(path, ".jsonl"))
        return "application/x-ndjson";
    if (g_str_has_suffix(path, ".json"))
        return JSON_TYPE;
    return "application/octet-stream";
}

/* `version` becomes the ETag. It must change with the content, so that no download resumes on another file.
 */
static bool respond_with_file(Request *request, const char *path, const char *content_type,
                              const char *version, GError **error) {
    /* Messages contain only the base name, so that server paths are not disclosed. */
    g_autofree char *file_name = g_path_get_basename(path);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) {
        if (errno == ENOENT || errno == ELOOP)
            return fail_with_code(error, ERROR_NOT_FOUND, "file `%s` does not exist", file_name);
        return fail_with_code(error, ERROR_FAILED, "cannot read the file `%s`: %s", file_name,
                              g_strerror(errno));
    }
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(descriptor);
        return fail_with_code(error, ERROR_NOT_FOUND, "`%s` is not a regular file", file_name);
    }
    uint64_t size = (uint64_t)status.st_size;
    const char *etag = arena_printf(request->arena, "\"%s\"", version),
               *if_range = request_get_header(request, MHD_HTTP_HEADER_IF_RANGE);
    ByteRange range = range_parse(!if_range || g_str_equal(if_range, etag)
                                      ? request_get_header(request, MHD_HTTP_HEADER_RANGE)
                                      : nullptr,
                                  size);
    if (range.kind == RANGE_UNSATISFIABLE) {
        close(descriptor);
        respond_with_message(request, MHD_HTTP_RANGE_NOT_SATISFIABLE,
                             "the requested range is outside the file size of %" PRIu64 " bytes", size);
        MHD_add_response_header(request->response, MHD_HTTP_HEADER_CONTENT_RANGE,
                                arena_printf(request->arena, "bytes */%" PRIu64, size));
        return true;
    }
    request->status = range.kind == RANGE_PARTIAL ? MHD_HTTP_PARTIAL_CONTENT : MHD_HTTP_OK;
    request->response = MHD_create_response_from_fd_at_offset64(range.length, descriptor, range.offset);
    MHD_add_response_header(request->response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(request->response, MHD_HTTP_HEADER_ACCEPT_RANGES, "bytes");
    MHD_add_response_header(request->response, MHD_HTTP_HEADER_ETAG, etag);
    if (range.kind == RANGE_PARTIAL)
        MHD_add_response_header(request->response, MHD_HTTP_HEADER_CONTENT_RANGE,
                                arena_printf(request->arena, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
                                             range.offset, range.offset + range.length - 1, size));
    return true;
}

/* The strings belong to the request's arena. */
typedef struct {
    const char *path, *version;
} RunFile;

static bool find_run_file(Request *request, RunFile *file, GError **error) {
    const DatasetConfig *dataset = request_find_dataset(request, error);
    if (!dataset)
        return false;
    g_autoptr(RunList) list = run_cache_get(request->context->runs, dataset, error);
    if (!list)
        return false;
    const char *run_name = request->segments[2].data, *file_name = request->segments[3].data;
    for (guint i = 0; i < list->runs->len; i++) {
        const Run *run = list->runs->pdata[i];
        if (!g_str_equal(run->name, run_name) && !g_str_equal(run_name, LATEST_NAME))
            continue;
        g_autoptr(GPtrArray) names = manifest_list_file_names(run->manifest);
        guint file_index;
        if (!g_ptr_array_find_with_equal_func(names, file_name, g_str_equal, &file_index))
            return fail_with_code(error, ERROR_NOT_FOUND, "the run %s has no file `%s`", run->name,
                                  file_name);
        file->path = arena_printf(request->arena, "%s/%s", run->path, (const char *)names->pdata[file_index]);
        file->version =
            file_index < run->manifest->file_count
                ? arena_strdup(request->arena, run->manifest->files[file_index].sha256.text)
                : arena_printf(request->arena, "%" PRId64 "-%u", run->manifest->finished, file_index);
        return true;
    }
    return fail_with_code(error, ERROR_NOT_FOUND, "there is no finished run `%s`", run_name);
}

bool files_handle_run_file(Request *request, GError **error) {
    RunFile file = {};
    if (!find_run_file(request, &file, error))
        return false;
    return respond_with_file(request, file.path, get_content_type(file.path), file.version, error);
}

bool files_handle_ticket(Request *request, GError **error) {
    if (!find_run_file(request, &(RunFile){}, error))
        return false;
    g_autofree char *ticket = ticket_create(request, clock_get_monotonic());
    return respond_with_json(request, MHD_HTTP_OK, json_pack("{ss}", "ticket", ticket));
}

bool files_handle_ref(Request *request, GError **error) {
    const char *checksum = request->segments[1].data;
    g_autofree char *path = refs_get_path(request->context->config, checksum);
    if (!path)
        return fail_with_code(error, ERROR_NOT_FOUND,
                              "invalid ref name: expected a SHA-256 as 64 lower-case hex digits");
    return respond_with_file(request, path, JSON_TYPE, checksum, error);
}
