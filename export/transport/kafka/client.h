/* Creates librdkafka clients from rowfold's defaults and the configuration's `kafka` properties. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "config/config.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(rd_kafka_conf_t, rd_kafka_conf_destroy)

/* Fails with ERROR_USAGE for a property that is invalid or would break the delivery guarantees. Values may be
 * secrets, so error messages omit them. */
rd_kafka_conf_t *kafka_settings_new(const Config *config, rd_kafka_type_t type, GError **error);

/* Aborts if `name` or `value` is invalid, so neither may originate from the configuration. */
void kafka_set_property(rd_kafka_conf_t *settings, const char *name, const char *value);
size_t kafka_get_size_property(const rd_kafka_conf_t *settings, const char *name);

/* Takes ownership of `settings`, also on failure (ERROR_USAGE). */
rd_kafka_t *kafka_client_new(const Config *config, rd_kafka_type_t type, rd_kafka_conf_t *settings,
                             GError **error);

/* Destroys `client` without leaving its group. Returns after a few seconds at most, and then leaves the
 * client to a background thread. */
void kafka_client_free(rd_kafka_t *client);

/* The configured value of `bootstrap.servers`, or null. */
const char *kafka_get_bootstrap_servers(const Config *config);
