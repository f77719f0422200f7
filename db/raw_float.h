/* Passes a FLOAT that is only output, not compared, without formatting it as a double and parsing it
 * again. Its encoding in a Row is a NUL, which no formatted number starts with, followed by its four
 * bytes. */
#pragma once

#include "base/buffer.h"

static inline char *raw_float_write(char *output, float value) {
    *output++ = '\0';
    return mempcpy(output, &value, sizeof value);
}

static inline bool raw_float_read(Bytes value, float *result) {
    if (value.data[0])
        return false;
    memcpy(result, value.data + 1, sizeof *result);
    return true;
}
