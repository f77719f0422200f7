/* Network addresses. */
#pragma once

/* Whether `host` is `localhost` or a numeric loopback address. Names are not resolved. */
bool address_is_loopback(const char *host);
