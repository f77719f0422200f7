# Every value type, conversion, field kind, node shape, ordering and key type.
source: {socket: "${DB_SOCKET}", user: root, database: formats}
threads: 1
timezone: UTC
dictionaries:
  child_name: {table: child, value: name, watch: false, refresh: 1s}
  pair: {table: pair, where: amount > 0, fields: [amount], watch: false, refresh: 1s}
datasets:
  value_types: {table: typed}
  expressions:
    table: typed
    fields:
      id: id
      integer: {sql: c_integer}
      unsigned: {sql: c_unsigned}
      zerofill: {sql: c_zerofill}
      bit: {sql: c_bit}
      year: {sql: c_year}
      decimal: {sql: c_decimal}
      float: {sql: c_float}
      double: {sql: c_double}
      text: {sql: c_text}
      latin1: {sql: c_latin1}
      enum: {sql: c_enum}
      set: {sql: c_set}
      json: {sql: c_json}
      binary: {sql: c_binary}
      geometry: {sql: c_geometry}
      date: {sql: c_date}
      time: {sql: c_time}
      datetime: {sql: c_datetime}
      timestamp: {sql: c_timestamp}
      "null": {sql: "NULL"}
  conversions:
    table: typed
    fields:
      id: id
      unsigned_as_string: {column: c_unsigned, as: string}
      float_as_string: {column: c_float, as: string}
      binary_as_string: {column: c_binary, as: string}
      set_as_string: {column: c_set, as: string}
      datetime_as_string: {column: c_datetime, as: string}
      text_as_number: {column: c_text, as: number}
      decimal_as_number: {column: c_decimal, as: number}
      bit_as_boolean: {column: c_bit, as: boolean}
      text_as_boolean: {column: c_text, as: boolean}
      text_as_json: {column: c_text, as: json}
      binary_as_json: {column: c_binary, as: json}
      json_as_json: {column: c_json, as: json}
      binary_as_hex: {column: c_binary, as: hex}
      text_as_hex: {column: c_text, as: hex}
      binary_as_uuid: {column: c_binary, as: uuid}
      text_as_uuid: {column: c_text, as: uuid}
      sql_as_boolean: {sql: id - 1, as: boolean}
  field_kinds:
    table: typed
    where: id < 9
    omit: [c_geometry, c_json]
    fields:
      - "*"
      - object: {fields: [c_text, c_year]}
      - lookup: {lookup: child_name, by: id}
      - composite_lookup: {lookup: pair, by: [id, c_text]}
  node_shapes:
    table: typed
    fields:
      id: id
      one: {one: child, join: {id: id}}
      required: {one: child, join: {typed_id: id}, order: [id desc], required: true, value: name}
      array: {many: pair, join: {typed_id: id}, where: amount > 10}
      keyed: {many: child, join: {typed_id: id}, keyed_by: name, value: score}
      grouped: {many: child, join: {typed_id: id}, grouped_by: {sql: UPPER(name)}, value: id}
      aggregate: {many: child, join: {typed_id: id}, aggregate: COUNT(*)}
      nested:
        many: child
        join: {typed_id: id}
        fields: [name, {pair: {one: pair, join: {name: name, typed_id: typed_id}, value: amount}}]
  orderings:
    table: typed
    fields:
      id: id
      by_primary_key: {many: child, join: {typed_id: id}, value: name}
      by_date: {many: child, join: {typed_id: id}, order: [created desc], value: name}
      by_text: {many: child, join: {typed_id: id}, order: [name, score desc], value: id}
      limited: {many: child, join: {typed_id: id}, order: [created], limit: 2, value: id}
      text_join: {many: child, join: {name: c_text}, value: id}
      keyless: {many: keyless, join: {typed_id: id}, fields: [name, score, {twice: {sql: amount * 2}}]}
  key_composite:
    table: pair
    fields: ["*", {children: {many: child, join: {name: name, typed_id: typed_id}, value: id}}]
  key_integer: {table: typed_key, key: c_integer, fields: [c_integer]}
  key_unsigned: {table: typed_key, key: c_unsigned, fields: [c_unsigned]}
  key_zerofill: {table: typed_key, key: c_zerofill, fields: [c_zerofill]}
  key_bit: {table: typed_key, key: c_bit, fields: [c_bit]}
  key_year: {table: typed_key, key: c_year, fields: [c_year]}
  key_decimal: {table: typed_key, key: c_decimal, fields: [c_decimal]}
  key_float: {table: typed_key, key: c_float, fields: [c_float]}
  key_double: {table: typed_key, key: c_double, fields: [c_double]}
  key_text: {table: typed_key, key: c_text, fields: [c_text]}
  key_latin1: {table: typed_key, key: c_latin1, fields: [c_latin1]}
  key_enum: {table: typed_key, key: c_enum, fields: [c_enum]}
  key_set: {table: typed_key, key: c_set, fields: [c_set]}
  key_binary: {table: typed_key, key: c_binary, fields: [c_binary]}
  key_date: {table: typed_key, key: c_date, fields: [c_date]}
  key_time: {table: typed_key, key: c_time, fields: [c_time]}
  key_datetime: {table: typed_key, key: c_datetime, fields: [c_datetime]}
  key_timestamp: {table: typed_key, key: c_timestamp, fields: [c_timestamp]}
  key_as_hex: {table: typed_key, key: c_binary, fields: {key: {column: c_binary, as: hex}}}
  key_as_uuid: {table: typed_key, key: c_binary, fields: {key: {column: c_binary, as: uuid}}}
  key_as_string: {table: typed_key, key: c_binary, fields: {key: {column: c_binary, as: string}}}
