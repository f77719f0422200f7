#pragma once

/* Call before any thread starts. */
void allocator_tune(void);

/* Returns freed memory to the system. */
void allocator_trim(void);

/* Retains free memory only while the process is busy. Call every few seconds, from one thread at a time. */
void allocator_trim_if_idle(void);
