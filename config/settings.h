/* The structs that the configuration file is read into. Its keys are declared in options.c. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "base/error.h"
#include "config/definition.h"
#include "config/storage_url.h"
#include "sched/cron.h"

typedef enum { TLS_BY_ADDRESS, TLS_VERIFY, TLS_VERIFY_CA, TLS_ENCRYPT, TLS_OFF } TlsMode;

typedef struct {
    const char *host;
    int64_t port; /* 0 is the source's `port` */
} SourceAddress;

typedef struct {
    const SourceAddress *addresses; /* replaces `host` if `address_count` is not 0 */
    size_t address_count;
    const char *pinned_server; /* interned; set only in a Server's copy, see db/connection.h */
    const char *host, *socket, *user, *password, *database, *tls_ca, *tls_cert, *tls_key, *defaults_file;
    int64_t port, max_rows_per_second, timeout;
    int64_t max_threads_running, max_replica_lag; /* 0 is no limit */
    int64_t max_export_restarts;
    TlsMode tls;
    bool trust_binlog;
} SourceConfig;

typedef enum { CODEC_GZIP, CODEC_ZSTD, CODEC_NONE } Codec;

typedef struct {
    Codec codec;
    int zlib_level; /* 0 is ISA-L */
} Compression;

/* Either `run_count` or `age` is 0. */
typedef struct {
    int64_t run_count, age;
} RetentionLimit;

typedef struct {
    RetentionLimit keep;
    const char *archive;
    int64_t feed;
} RetentionConfig;

typedef enum { CAPTURE_AUTO, CAPTURE_BINLOG, CAPTURE_POLL, CAPTURE_SWEEP } CaptureMode;

typedef enum { FAILOVER_MANUAL = 1, FAILOVER_AUTO } FailoverMode;

typedef struct {
    CaptureMode changes;
    int64_t interval, sweep; /* 0 selects the mode's default */
    int64_t stuck_after;
    LocatedStrings ignore_tables; /* patterns of `database.table` */
    bool standby;
    FailoverMode failover;
    int64_t failover_timeout;
    const char *control_topic; /* with FAILOVER_AUTO, null only if no dataset has a topic */
} FeedConfig;

typedef struct {
    const char *listen, *public_url, *token, *read_token, *tls_cert, *tls_key;
} HttpConfig;

typedef struct {
    LocatedStrings names, values;
} Properties;

typedef struct {
    const char *name;
    NodeConfig node;
    int64_t refresh;
} DictionaryConfig;

/* The templates of a dataset's Kafka messages. Each may be null. */
typedef struct {
    const ConfigYaml *upsert, *delete, *headers;
} MessageConfig;

typedef struct {
    const char *url; /* may contain credentials; null if `serve` keeps no index */
    const char *alias, *mapping, *tls_ca;
    int64_t max_rejected;
} IndexConfig;

typedef struct {
    const char *name;
    NodeConfig node;
    const Cron *schedule;
    int64_t shards;    /* 0 derives the count from the data size */
    const char *topic; /* null excludes the dataset from the feed */
    int64_t interval, sweep;
    MessageConfig message;
    IndexConfig index;
} DatasetConfig;

typedef enum { DELIVERY_JSONL = 1, DELIVERY_PARQUET } DeliveryFormat;
typedef enum { DELIVERY_ZSTD = 1, DELIVERY_SNAPPY } DeliveryCompression;

typedef struct {
    const char *name;
    StorageUrl url;
    DeliveryFormat format;
    DeliveryCompression compression; /* of Parquet files; 0 is zstd */
    LocatedStrings datasets;         /* empty selects every dataset */
    int64_t changes;                 /* the interval between change files; 0 delivers none */
    int64_t keep;                    /* the partition count for each dataset; 0 is no limit */
    const char *tls_ca;
} DestinationConfig;

typedef struct {
    atomic_uint reference_count;
    Arena *arena;
    const char *path;
    SourceConfig source;
    const char *data_dir, *marker, *hmac_key;
    int64_t threads, max_document;
    GTimeZone *timezone;
    Compression compression;
    RetentionConfig retention;
    Properties kafka; /* if empty, the feed is written to files */
    FeedConfig feed;
    HttpConfig http;
    GPtrArray *dictionaries, *datasets, *destinations;
} Config;
