#include "export/transport/file/feed_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"

char *feed_files_get_directory(const Config *config, const DatasetConfig *dataset) {
    return g_build_filename(config->data_dir, "feed", dataset->name, nullptr);
}

FeedFile feed_file_create(int64_t sequence, int64_t time) {
    FeedFile file = {.sequence = sequence};
    g_autoptr(GDateTime) date_time = g_date_time_new_from_unix_utc(time / SECOND);
    g_autofree char *minute = g_date_time_format(date_time, "%Y-%m-%dT%H%M");
    g_snprintf(file.name, sizeof file.name, "%010" G_GINT64_FORMAT "-%sZ.jsonl", sequence, minute);
    return file;
}

static bool is_feed_file(const char *name) {
    for (const char *pattern = "##########-####-##-##T####Z.jsonl"; *pattern; pattern++, name++)
        if (*pattern == '#' ? !g_ascii_isdigit(*name) : *name != *pattern)
            return false;
    return !*name;
}

bool feed_files_list(const char *directory, FeedFileList *files, GError **error) {
    g_autoptr(GPtrArray) names = directory_list(directory, error);
    if (!names)
        return false;
    files->count = 0;
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        if (!is_feed_file(name))
            continue;
        FeedFile file = {.sequence = g_ascii_strtoll(name, nullptr, 10)};
        g_strlcpy(file.name, name, sizeof file.name);
        vector_append(files, file);
    }
    return true;
}

/* Returns -1 on an error. A writer may append to the file or truncate a partial line concurrently. */
static int64_t find_last_line_end(int descriptor) {
    char chunk[16 * KIB];
    int64_t end = lseek(descriptor, 0, SEEK_END);
    while (end > 0) {
        int64_t start = MAX(end - (int64_t)sizeof chunk, 0);
        ssize_t size = pread(descriptor, chunk, (size_t)(end - start), start);
        if (size < 0)
            return -1;
        const char *newline = memrchr(chunk, '\n', (size_t)size);
        if (newline)
            return start + (newline - chunk) + 1;
        end = start;
    }
    return end;
}

static bool sync_complete_lines(int descriptor, const char *path, bool truncate_partial_line, int64_t *end,
                                GError **error) {
    *end = find_last_line_end(descriptor);
    if (*end < 0)
        return fail_errno(error, "cannot read %s", path);
    if (truncate_partial_line && lseek(descriptor, 0, SEEK_END) > *end && ftruncate(descriptor, *end) != 0)
        return fail_errno(error, "cannot truncate the partial line at byte %" PRId64 " of %s", *end, path);
    if (fdatasync(descriptor) != 0)
        return fail_errno(error, "cannot sync %s", path);
    return true;
}

bool feed_file_sync_complete_lines(const char *directory, const FeedFile *file, bool truncate_partial_line,
                                   int64_t *end, GError **error) {
    g_autofree char *path = g_build_filename(directory, file->name, nullptr);
    int descriptor = open(path, (truncate_partial_line ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(error, "cannot open %s", path);
    bool succeeded = sync_complete_lines(descriptor, path, truncate_partial_line, end, error);
    close(descriptor);
    return succeeded;
}

bool feed_files_get_end(const char *directory, FilePosition *end, GError **error) {
    AUTO_VECTOR(FeedFile) files = {};
    *end = (FilePosition){.file = 1};
    if (!feed_files_list(directory, &files, error))
        return false;
    if (!files.count)
        return true;
    const FeedFile *newest = &files.items[files.count - 1];
    end->file = newest->sequence;
    return feed_file_sync_complete_lines(directory, newest, false, &end->offset, error);
}

json_t *file_position_to_json(FilePosition position) {
    return json_pack("{sI sI}", "file", (json_int_t)position.file, "offset", (json_int_t)position.offset);
}

bool file_position_from_json(const json_t *json, FilePosition *position) {
    const json_t *file = json_object_get(json, "file"), *offset = json_object_get(json, "offset");
    *position = (FilePosition){json_integer_value(file), json_integer_value(offset)};
    return position->file > 0 && json_is_integer(offset) && position->offset >= 0;
}

bool feed_files_remove_old(const Config *config, const DatasetConfig *dataset, int64_t older_than,
                           const json_t *keep_from_position, bool dry_run, GError **error) {
    FilePosition first_retained = {.file = INT64_MAX};
    if (keep_from_position && !file_position_from_json(keep_from_position, &first_retained))
        return true;
    g_autofree char *directory = feed_files_get_directory(config, dataset);
    AUTO_VECTOR(FeedFile) files = {};
    if (!feed_files_list(directory, &files, error))
        return false;
    /* Stops at the first retained file, so that a clock step cannot leave a gap in the sequence. */
    size_t removed_count = 0;
    for (; removed_count + 1 < files.count && files.items[removed_count].sequence < first_retained.file;
         removed_count++) {
        g_autofree char *path = g_build_filename(directory, files.items[removed_count].name, nullptr);
        struct stat status;
        if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
            status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec / 1000 >= older_than)
            break;
        if (!dry_run && !directory_remove_tree(path, error))
            return false;
    }
    if (!removed_count)
        return true;
    log_info("%s: %s %zu old feed file%s, up to %s", dataset->name, dry_run ? "would remove" : "removed",
             removed_count, removed_count == 1 ? "" : "s", files.items[removed_count - 1].name);
    return dry_run || directory_sync(directory, error);
}
