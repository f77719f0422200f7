/* The position that a group's readers share in a feed directory. A reader locks the position, reads one
 * chunk, and commits after the flush. So a crashed reader loses no message, and the message order of each key
 * is preserved. */
#pragma once

#include "base/cancel.h"
#include "export/transport/file/feed_files.h"

typedef struct FileGroup FileGroup;
FileGroup *file_group_open(const char *feed_directory, const char *name, GError **error);
void file_group_close(FileGroup *group);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FileGroup, file_group_close)

/* Waits for the group's lock, and reads the position. `position->file` is 0 if none has been committed. */
[[nodiscard]] bool file_group_lock_position(FileGroup *group, CancelToken *cancel, FilePosition *position,
                                            GError **error);

/* Stores `position`, and releases the lock. */
[[nodiscard]] bool file_group_commit_position(FileGroup *group, FilePosition position, GError **error);
