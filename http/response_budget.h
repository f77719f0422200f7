/* Limits the memory of the response bodies that clients have not read yet. Thread-safe. */
#pragma once

#include <glib.h>
#include <pthread.h>

typedef struct {
    pthread_mutex_t mutex; /* guards the members below, and every reservation */
    GQueue reservations;   /* oldest first */
    size_t reserved_size;  /* in bytes */
    size_t max_size;
} ResponseBudget;

/* A zero-initialized reservation holds nothing. */
typedef struct {
    GList link;
    ResponseBudget *budget;
    size_t size; /* 0 once it is released */
    int socket;
    int64_t start_time; /* monotonic */
} ResponseReservation;

void response_budget_init(ResponseBudget *budget, size_t max_size);

/* Reserves `size` bytes for a response on the TCP `socket`, which must stay open until the reservation is
 * released. To free memory, shuts down the sockets of clients that have stalled. Returns false if the budget
 * is still exhausted. One response may exceed the budget if there is no other. */
[[nodiscard]] bool response_budget_reserve(ResponseBudget *budget, ResponseReservation *reservation,
                                           size_t size, int socket);

void response_reservation_release(ResponseReservation *reservation);
