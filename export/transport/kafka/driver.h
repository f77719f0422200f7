/* The transport that sends messages to Kafka topics. */
#pragma once

#include "export/transport/message/driver.h"

extern const TransportDriver kafka_transport_driver;
