#include "http/response_budget.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/log.h"

/* Both apply only while another response needs the memory. */
constexpr int64_t STALL_TIMEOUT = 3 * SECOND;
constexpr int64_t TRANSFER_TIMEOUT = MINUTE;

void response_budget_init(ResponseBudget *budget, size_t max_size) {
    *budget = (ResponseBudget){.mutex = PTHREAD_MUTEX_INITIALIZER, .max_size = max_size};
}

/* The kernel sends no data while the client's receive window is closed. */
static bool is_stalled(const ResponseReservation *reservation) {
    int64_t age = clock_get_monotonic() - reservation->start_time;
    struct tcp_info info = {};
    getsockopt(reservation->socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return age >= TRANSFER_TIMEOUT || MIN(age, info.tcpi_last_data_sent * MILLISECOND) >= STALL_TIMEOUT;
}

/* remove_reservation and has_capacity require `budget->mutex`. */
static void remove_reservation(ResponseBudget *budget, ResponseReservation *reservation) {
    g_queue_unlink(&budget->reservations, &reservation->link);
    budget->reserved_size -= reservation->size;
    reservation->size = 0;
}

static bool has_capacity(const ResponseBudget *budget, size_t size) {
    return !budget->reserved_size || budget->reserved_size + size <= budget->max_size;
}

bool response_budget_reserve(ResponseBudget *budget, ResponseReservation *reservation, size_t size,
                             int socket) {
    g_assert(size && !reservation->budget);
    SCOPED_LOCK(&budget->mutex);
    for (const GList *link = budget->reservations.head; link && !has_capacity(budget, size);) {
        ResponseReservation *other = link->data;
        link = link->next;
        if (!is_stalled(other))
            continue;
        log_debug("closing a connection that does not read its response of %zu bytes", other->size);
        shutdown(other->socket, SHUT_RDWR); /* its socket thread then frees the response */
        remove_reservation(budget, other);
    }
    if (!has_capacity(budget, size))
        return false;
    *reservation = (ResponseReservation){.link.data = reservation,
                                         .budget = budget,
                                         .size = size,
                                         .socket = socket,
                                         .start_time = clock_get_monotonic()};
    g_queue_push_tail_link(&budget->reservations, &reservation->link);
    budget->reserved_size += size;
    return true;
}

void response_reservation_release(ResponseReservation *reservation) {
    ResponseBudget *budget = reservation->budget;
    if (!budget)
        return;
    SCOPED_LOCK(&budget->mutex);
    if (reservation->size)
        remove_reservation(budget, reservation);
}
