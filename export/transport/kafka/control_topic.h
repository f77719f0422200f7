/* The topic through which the hosts of `feed.failover: auto` communicate. All records have one key, so they
 * are totally ordered however many partitions the topic has. A TopicWatcher reads them. */
#pragma once

#include "base/cancel.h"
#include "config/config.h"
#include "export/transport/message/message.h"

/* The largest `payload`, in bytes. It fits in Kafka's default `max.message.bytes`. */
constexpr size_t MAX_CONTROL_PAYLOAD_SIZE = 900'000;

/* Returns the message for a record. It points to `payload`. */
Message control_topic_create_message(Bytes payload);

/* Creates `feed.control_topic` with one partition, unless it exists. Blocks for a few seconds at most. Fails
 * with ERROR_DENIED if the account may not create it. With `validates_only`, creates nothing. */
[[nodiscard]] bool control_topic_create(const Config *config, bool validates_only, GError **error);

/* Sends records outside transactions, for a host that does not publish. Owned by one thread. */
typedef struct ControlSender ControlSender;
ControlSender *control_sender_new(const Config *config, GError **error);
void control_sender_free(ControlSender *sender);

/* Queues a copy of `payload`, and does not wait for its delivery. */
[[nodiscard]] bool control_sender_send(ControlSender *sender, Bytes payload, CancelToken *cancel,
                                       GError **error);
