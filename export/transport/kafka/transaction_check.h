/* Tries the permission for a topic's `transactional.id`, without fencing its publisher. */
#pragma once

#include "config/config.h"

/* Sends an InitProducerId request with an invalid transaction timeout, which a broker rejects after it has
 * checked the permission. Blocks for a few seconds at most. Fails with ERROR_DENIED if the ACL is missing. */
[[nodiscard]] bool transaction_check_permission(const Config *config, const char *topic, GError **error);
