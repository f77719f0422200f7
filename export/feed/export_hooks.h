/* The feed's export hooks: the position that a run's consumers replay from, and the comparison
 * that marks every key on which the run and the feed differ. */
#pragma once

#include "export/feed/context/context.h"
#include "export/full/export.h"

typedef struct {
    ExportHooks hooks;
    const Config *config;
    CancelToken *cancel;
    FileLock *bootstrap_lock;
} FeedExportHooks;

void feed_export_hooks_init(FeedExportHooks *feed_hooks, const Config *config, CancelToken *cancel);
