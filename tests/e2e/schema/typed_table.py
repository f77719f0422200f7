"""A table with the extreme values of every type, and a dataset with every container."""

# Name: (column type, type in the manifest, type in Spark, SQL literals). A row of NULLs is added.
COLUMNS = {
    "int8": ("TINYINT", "int8", "TINYINT", ["-128", "127", "0"]),
    "uint8": ("TINYINT UNSIGNED", "uint8", "SMALLINT", ["255", "0", "128"]),
    "int16": ("SMALLINT", "int16", "SMALLINT", ["-32768", "32767"]),
    "uint16": ("SMALLINT UNSIGNED", "uint16", "INT", ["65535", "1"]),
    "int24": ("MEDIUMINT", "int32", "INT", ["-8388608"]),
    "int32": ("INT", "int32", "INT", ["-2147483648", "2147483647"]),
    "uint32": ("INT(5) UNSIGNED ZEROFILL", "uint32", "BIGINT", ["4294967295", "1"]),
    "int64": ("BIGINT", "int64", "BIGINT", [str(-2 ** 63), str(2 ** 63 - 1), str(2 ** 53 + 1)]),
    "uint64": ("BIGINT UNSIGNED", "uint64", "DECIMAL(20,0)", [str(2 ** 64 - 1), "1", str(2 ** 63)]),
    "bit1": ("BIT(1)", "uint8", "SMALLINT", ["1", "0"]),
    "bit64": ("BIT(64)", "uint64", "DECIMAL(20,0)", ["0xFFFFFFFFFFFFFFFF", "2"]),
    "year": ("YEAR", "int16", "SMALLINT", ["2155", "0"]),
    "decimal2": ("DECIMAL(2,2)", "decimal", "DECIMAL(2,2)", ["-0.99", "0.99", "0"]),
    "decimal7": ("DECIMAL(7,2) UNSIGNED", "decimal", "DECIMAL(7,2)", ["99999.99", "1.5"]),
    "decimal38": ("DECIMAL(38,8)", "decimal", "DECIMAL(38,8)",
                  [f"{sign}{'9' * 30}.{'9' * 8}" for sign in "-+"] + ["-0.00000001"]),
    "integer65": ("DECIMAL(65,0)", "number", "STRING", ["-" + "9" * 65]),
    "decimal65": ("DECIMAL(65,30)", "number", "STRING", [f"{'9' * 35}.{'1' * 30}", "0"]),
    "float": ("FLOAT", "float", "FLOAT", ["0.1", "-3.4e38", "1.17549435e-38", "16777216"]),
    "double": ("DOUBLE", "double", "DOUBLE",
               ["0.30000000000000004", "-1.7976931348623157e308", "5e-324", "4"]),
    "text": ("TEXT", "string", "STRING", ["''", r"""'"\\\n\0é中🎬'""", "REPEAT('中', 30)", "'null'"]),
    "enum": ("ENUM('b','a')", "string", "STRING", ["'a'"]),
    "set": ("SET('x','y')", "list", "ARRAY<STRING>", ["''", "'x,y'"]),
    "json": ("JSON", "json", "STRING", ["""'{"a": [1, "x", null]}'""", "'null'", "'7'", "'[]'"]),
    "bytes": ("BLOB", "bytes", "BINARY", ["X''", "X'00'", "X'FFFE'", "CONCAT(X'FFFE', REPEAT(X'FF', 99))"]),
    "geometry": ("GEOMETRY", "geometry", "STRING", ["POINT(1.5, 2.5)"]),
    "date": ("DATE", "date", "DATE", ["'0001-01-01'", "'1582-10-10'", "'9999-12-31'", "'0000-00-00'",
                                      "'2020-00-00'", "'2020-02-29'"]),
    "time": ("TIME(1)", "time", "STRING", ["'-838:59:59'", "'01:02:03.4'"]),
    "datetime": ("DATETIME(6)", "datetime", "TIMESTAMP_NTZ",
                 ["'1000-01-01 00:00:00.000001'", "'9999-12-31 23:59:59.999999'", "'2021-03-14 02:30:00'",
                  "'1969-12-31 23:59:59.5'", "'2020-01-00 08:00:00'", "'0000-00-00 00:00:00'"]),
    "timestamp": ("TIMESTAMP(3)", "timestamp", "TIMESTAMP",
                  ["'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999'", "'2021-11-07 05:30:00'"]),
}
ROW_COUNT = 7
PARTLY_ZERO_DATE_COUNT = 3
CHILD = {"many": "child", "join": {"typed_id": "id"}}
DATASET = {
    "table": "typed", "shards": 2,
    "fields": ["*", {
        "flag": {"column": "int8", "as": "boolean"},
        "object": {"one": "child", "join": {"id": "id"}, "fields": ["name", "amount"]},
        "objects": CHILD | {"fields": ["name", "created"]},
        "keyed": CHILD | {"keyed_by": "name", "value": "amount"},
        "grouped": CHILD | {"grouped_by": "name", "fields": ["id", "amount"]},
        "total": CHILD | {"aggregate": "SUM(amount)"},
    }],
}


def create_tables(database):
    definitions = ", ".join(f"`{name}` {sql_type} NULL" for name, (sql_type, *_) in COLUMNS.items())
    columns = [(literals + ["NULL"] * ROW_COUNT)[:ROW_COUNT] for *_, literals in COLUMNS.values()]
    rows = ", ".join(f"({index}, {', '.join(row)})" for index, row in enumerate(zip(*columns)))
    database.execute(f"""
        CREATE TABLE typed (id INT PRIMARY KEY, {definitions}); INSERT INTO typed VALUES {rows};
        CREATE TABLE child (id INT PRIMARY KEY, typed_id INT, name VARCHAR(9) NOT NULL, amount DECIMAL(5,2),
                            created DATE, KEY (typed_id));
        INSERT INTO child VALUES (1, 0, 'a', 1.5, '2020-01-01'), (2, 0, 'a', NULL, NULL),
                                 (3, 0, 'é"', -2, '2020-01-00'), (4, 3, 'b', NULL, NULL)""")
