/* The ExportRequest of `export`, `plan` and `commit`, and the objects that it points to. */
#pragma once

#include "cmd/command.h"
#include "export/feed/export_hooks.h"

typedef struct {
    ExportRequest request;
    FeedExportHooks feed_hooks;
    Progress progress;
} ExportInvocation;

/* `datasets` may be null. `*export` points into itself, so it must not be moved afterwards. */
static inline void export_invocation_init(ExportInvocation *export, const Invocation *invocation,
                                          const char *activity, const GPtrArray *datasets) {
    *export = (ExportInvocation){.request = {.config = invocation->config,
                                             .datasets = datasets,
                                             .hooks = &export->feed_hooks.hooks,
                                             .progress = &export->progress,
                                             .cancel = invocation->cancel},
                                 .progress.activity = activity};
    feed_export_hooks_init(&export->feed_hooks, invocation->config, invocation->cancel);
}
