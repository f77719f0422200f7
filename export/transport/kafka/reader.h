/* The `read` operation of the Kafka transport. */
#pragma once

#include "export/transport/message/read_request.h"

[[nodiscard]] bool feed_read_kafka(const FeedReadRequest *request, RefResolver *resolver, GError **error);
