/* Continues a dataset's capture across DDL, and decides whether the DDL needs a sweep. */
#pragma once

#include "export/feed/capture/dataset_capture.h"

/* `event` is the current event of `reader`, and `capture` is active. If the DDL affects one of its tables,
 * binds `capture` again, or invalidates it if that fails, and returns true. Waits for locked tables until the
 * monotonic time `lock_deadline`. */
bool schema_change_apply(DatasetCapture *capture, const Event *event, LogReader *reader,
                         int64_t lock_deadline);
