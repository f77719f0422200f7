/* The resolved `http.listen` address and its TLS certificate. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "config/config.h"

typedef struct {
    struct sockaddr_storage address;
    socklen_t address_size;
    bool is_loopback;
    char *certificate, *key; /* PEM; null without TLS */
} Listener;

/* Fails with ERROR_USAGE, also if the address is not loopback and there is no token. */
[[nodiscard]] bool listener_resolve(Listener *listener, const Config *config, GError **error);
void listener_clear(Listener *listener);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Listener, listener_clear)

bool listener_equal(const Listener *left, const Listener *right);

/* The configured port; 0 lets the kernel select one. */
uint16_t listener_get_port(const Listener *listener);

/* Returns the URL of the listener's address with `port`. The caller frees it. */
char *listener_format_url(const Listener *listener, uint16_t port);
