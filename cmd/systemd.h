#pragma once

/* Sends `message`, such as "READY=1", to $NOTIFY_SOCKET. Does nothing if the variable is unset. */
void systemd_notify(const char *message);
