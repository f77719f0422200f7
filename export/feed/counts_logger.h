/* Logs the outcome of the marks made since the logger was created. */
#pragma once

#include "export/feed/context/context.h"

typedef struct CountsLogger CountsLogger;

CountsLogger *counts_logger_new(FeedContext *feed);
void counts_logger_free(CountsLogger *logger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CountsLogger, counts_logger_free)

/* Logs one line for each dataset. Keys that were pending at the start count as new marks. */
void counts_logger_log(const CountsLogger *logger);
