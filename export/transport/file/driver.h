/* The transport that appends messages to files under DATA_DIR/feed. */
#pragma once

#include "export/transport/message/driver.h"

extern const TransportDriver file_transport_driver;
