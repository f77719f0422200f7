# A video site on two hosts, both with this file. Each exports every night and serves its own runs, so
# consumers still get a run if a host fails. Only the first host publishes the feed: the second has
# STANDBY=true in /etc/rowfold/environment, and takes over on `POST /feed/resume`.
# The tables are those of bench/catalogue/schema.sql.

source:
  host: ${DB_HOST}
  port: ${DB_PORT:-3306}
  user: ${DB_USER:-rowfold}
  password: ${DB_PASSWORD}
  database: ${DB_NAME:-media}

data_dir: ${DATA_DIR:-/var/lib/rowfold}
threads: 50
retention:
  keep: 4d

kafka:
  bootstrap.servers: ${KAFKA_BROKERS}
feed:
  standby: ${STANDBY:-false}

http:
  listen: ${LISTEN:-0.0.0.0:8460}
  public_url: ${PUBLIC_URL}          # the URL that consumers use for this host
  token: ${ROWFOLD_ADMIN_TOKEN}      # resends, exports and promotion
  read_token: ${ROWFOLD_READ_TOKEN}  # downloads and metrics

dictionaries:
  category: {table: category, value: name, refresh: 10m}
  area: {table: area, value: name, refresh: 10m}
  tag: {table: tag, value: name, refresh: 1m}

datasets:
  video:
    table: video
    where: status = 1
    schedule: "0 2 * * *"  # both datasets have this schedule, so they share a snapshot
    shards: 600
    fields:
      id: id
      album_id: album_id
      episode: episode
      title: title
      summary: summary
      poster: poster
      seconds: seconds
      category: {lookup: category, by: category_id}
      area: {lookup: area, by: area_id}
      updated_at: updated_at
      stats:
        one: video_stat
        join: {video_id: id}
        fields: [plays, likes]
        watch: false  # counter updates trigger no message; they are published with other changes
      tags:
        many: video_tag
        join: {video_id: id}
        value: {lookup: tag, by: tag_id}
      streams:
        many: video_stream
        join: {video_id: id}
        fields: [height, bytes, url]

  album:
    table: album
    schedule: "0 2 * * *"
    shards: 440
    fields:
      id: id
      title: title
      summary: summary
      category: {lookup: category, by: category_id}
      area: {lookup: area, by: area_id}
      score: score
      released: released
      videos:
        many: video
        join: {album_id: id}
        where: status = 1
        order: [episode]
        fields:
          id: id
          episode: episode
          title: title
          summary: summary
          seconds: seconds
          category: {lookup: category, by: category_id}
