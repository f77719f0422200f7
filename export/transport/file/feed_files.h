/* The directory of a dataset's feed files, such as 0000000042-2027-01-02T1430Z.jsonl. Sequence numbers start
 * at 1 and have no gaps, so a reader can detect a missing file. Only the newest file grows. */
#pragma once

#include "base/jansson_util.h"
#include "base/vector.h"
#include "config/config.h"

typedef struct {
    int64_t sequence;
    char name[48];
} FeedFile;

typedef VECTOR(FeedFile) FeedFileList;

/* `file` is a sequence number, and `offset` is the byte offset of the start of a line. */
typedef struct {
    int64_t file, offset;
} FilePosition;

/* Returns DATA_DIR/feed/DATASET. The caller frees it. */
char *feed_files_get_directory(const Config *config, const DatasetConfig *dataset);

/* `time` is in microseconds since the epoch. */
FeedFile feed_file_create(int64_t sequence, int64_t time);

/* Replaces the content of `files` with the feed files, oldest first. Ignores other file names. */
[[nodiscard]] bool feed_files_list(const char *directory, FeedFileList *files, GError **error);

/* Syncs `file`, and sets `*end` to the offset after its last complete line. `truncate_partial_line` removes
 * the bytes after that offset. */
[[nodiscard]] bool feed_file_sync_complete_lines(const char *directory, const FeedFile *file,
                                                 bool truncate_partial_line, int64_t *end, GError **error);

[[nodiscard]] bool feed_files_get_end(const char *directory, FilePosition *end, GError **error);

json_t *file_position_to_json(FilePosition position);

/* Returns false if `json` is null or another transport's position. */
bool file_position_from_json(const json_t *json, FilePosition *position);

/* Removes and logs the oldest files that were last modified before `older_than` (microseconds since the
 * epoch). Keeps the newest file, and all that a replay from `keep_from_position` reads. A null pointer adds
 * no constraint; a JSON null or another transport's position replays from the start, and so keeps every file.
 */
[[nodiscard]] bool feed_files_remove_old(const Config *config, const DatasetConfig *dataset,
                                         int64_t older_than, const json_t *keep_from_position, bool dry_run,
                                         GError **error);
