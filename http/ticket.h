/* A ticket authorizes the download of one file. A browser streams a download to disk only from a plain link,
 * which cannot have an Authorization header. Times are monotonic, in microseconds. */
#pragma once

#include "base/clock.h"
#include "http/request.h"

constexpr int64_t TICKET_LIFETIME = 5 * MINUTE;

/* Signs the path segments of `request` after the first. The caller frees the ticket. It is valid only in this
 * process, and until a token changes. */
char *ticket_create(const Request *request, int64_t now);

/* Whether the query of `request` is `ticket=TICKET`, with an unexpired ticket for its path. */
bool ticket_is_valid(const Request *request, int64_t now);
