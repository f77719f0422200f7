/* MariaDB's compressed events and column values. */
#pragma once

#include "base/buffer.h"

/* Returns false if `compressed` is corrupt, or decompresses to more than MAX_EVENT_SIZE bytes. */
bool inflate_append(Buffer *output, Bytes compressed);
