source: {socket: "${DB_SOCKET}", user: root, database: formats, max_rows_per_second: "${ROWS_PER_SECOND:-}"}
threads: 1
timezone: UTC
http: {listen: "127.0.0.1:0"}
dictionaries:
  tag: {table: tag, value: name}
datasets:
  item:
    table: item
    shards: 4
    fields:
      id: id
      title: title
      price: price
      weight: weight
      made: made
      spare: {sql: "stock - 1"}
      tag: {lookup: tag, by: tag_id}
      parts: {many: part, join: {item_id: id}, fields: [id, name]}
