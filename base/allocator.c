#include "base/allocator.h"

#include <malloc.h>
#include <time.h>

#include "base/buffer.h"

/* CPU time between two calls of allocator_trim_if_idle above which the process is busy. */
constexpr clock_t MAX_IDLE_CPU_TIME = CLOCKS_PER_SEC / 2;

/* Sets how much free memory each malloc arena retains. malloc_trim does not release that memory, but the
 * next large free does. */
static void set_trim_thresholds(bool is_busy) {
    mallopt(M_TRIM_THRESHOLD, (int)(is_busy ? 16 * MIB : 256 * KIB));
    mallopt(M_TOP_PAD, (int)(is_busy ? 4 * MIB : 128 * KIB));
}

/* librdkafka allocates messages on one thread and frees them in batches on another. With the defaults,
 * glibc spends much CPU time consolidating fastbins, and releasing pages only to fault them in again. */
void allocator_tune(void) {
    mallopt(M_MXFAST, 0);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    set_trim_thresholds(true);
    /* By default there are eight arenas per processor. */
    mallopt(M_ARENA_MAX, (int)MAX(g_get_num_processors(), 4));
}

void allocator_trim(void) {
    malloc_trim(0);
}

void allocator_trim_if_idle(void) {
    static clock_t previous_cpu_time;
    clock_t cpu_time = clock();
    bool is_busy = cpu_time - previous_cpu_time > MAX_IDLE_CPU_TIME;
    previous_cpu_time = cpu_time;
    set_trim_thresholds(is_busy);
    if (!is_busy)
        allocator_trim();
}
