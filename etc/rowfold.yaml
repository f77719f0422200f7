# Template: replace `datasets` with your own, or the entire file with the output of `rowfold init`.
# The service reads ${NAME} from /etc/rowfold/environment, and does not start until DB_NAME and
# ROWFOLD_TOKEN are set.
# Runs are written to the `data` directory next to this file, which the .deb links to /var/lib/rowfold.

source:
  host: ${DB_HOST:-localhost}
  port: ${DB_PORT:-3306}
  user: ${DB_USER:-rowfold}
  password: ${DB_PASSWORD:-}
  database: ${DB_NAME}

# Without a token, only root and the service's account can use the HTTP API.
http:
  token: ${ROWFOLD_TOKEN}

# Without `kafka`, the feed is written to files.
# kafka:
#   bootstrap.servers: kafka.example.com:9092

datasets:
  album:
    table: album
    schedule: "0 2 * * *"
    fields:
      id: id
      title: title
      videos: {many: video, join: {album_id: id}, fields: [id, title]}
