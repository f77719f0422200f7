"""Table descriptions from which random rows are generated, for the initial load and for later writes."""

from dataclasses import dataclass, field

TEXT_LITERALS = ["''", "'abc'", "'ABC '", r"""'say "hi"\\'""", r"'tab\there\nline\0'", "'é中🎬'",
                 "'/\u2028\x7f'",
                 "REPEAT('sixteen bytes...\"', 9)"]

# (SQL type, edge-case literals, applicable `as` conversions)
VALUE_TYPES = [
    ("TINYINT", ["0", "1", "-128", "127"], ["boolean", "string"]),
    ("INT(6) UNSIGNED ZEROFILL", ["0", "42", "4294967295"], []),
    ("BIGINT", ["0", "-9223372036854775808", "9223372036854775807"], ["string", "boolean"]),
    ("BIGINT UNSIGNED", ["7", "18446744073709551615"], ["string"]),
    ("BIT(11)", ["0", "1", "2047"], ["boolean"]),
    ("YEAR", ["0", "1901", "2155"], []),
    ("DECIMAL(30,4)", ["0", "1.5", "-0.0001", "99999999999999999999999999.9999"], ["string", "boolean"]),
    ("FLOAT", ["0", "0.1", "16777216", "-1.17549435e-38", "3.4e38", "1.2345678"], []),
    ("DOUBLE", ["0", "0.1", "3", "1e21", "-2.2250738585072014e-308", "0.30000000000000004"], []),
    ("VARCHAR(200)", TEXT_LITERALS, ["string"]),
    ("TEXT", TEXT_LITERALS, []),
    ("CHAR(8) CHARSET latin1", ["''", "'café'", "'€ '"], []),
    ("VARCHAR(8) CHARSET gbk", ["'中文'", "'a'"], []),
    ("VARCHAR(12)", ["'12'", "' +007 '", "'-.5'", "'5.'", "'1.50'", "'x'", "''", "'1 2'"], ["number"]),
    ("VARCHAR(12)", ["'1'", "'0'", "'Yes'", "' no '", "'TRUE'", "'false'", "'2'", "''"], ["boolean"]),
    ("VARCHAR(40)", ["""'{"a": [1.50, " b "]}'""", "'7'", "'{oops'", "''"], ["json"]),
    ("ENUM('z','a','é')", ["'z'", "'a'", "'é'"], []),
    ("SET('x','y','z')", ["''", "'y'", "'z,x'"], ["string"]),
    ("DATE", ["'2020-01-31'", "'0000-00-00'", "'9999-12-31'"], ["string"]),
    ("TIME(2)", ["'-838:59:59'", "'00:00:00'", "'12:34:56.7'"], []),
    ("DATETIME", ["'2020-01-31 08:00:00'", "'0000-00-00 00:00:00'"], ["string"]),
    ("DATETIME(6)", ["'1000-01-01 00:00:00.000001'", "'2020-02-29 23:59:59'"], []),
    ("TIMESTAMP(3)", ["'1970-01-01 00:00:01'", "'2038-01-19 03:14:07.999'"], []),
    ("JSON", ["""'{"b": [1, 2.50], "a": "x y"}'""", "'null'", "'[ ]'", """'"é"'"""], []),
    ("BLOB", ["X''", "X'00'", "X'FFFE'", "X'22275C0A'"], ["hex"]),
    ("VARBINARY(16)", ["X'00112233445566778899AABBCCDDEEFF'", "X'01'"], ["uuid", "hex"]),
    ("POINT", ["POINT(1, 2)", "POINT(-0.5, 100)"], []),
]
COLLATIONS = ["CHARSET utf8mb4", "COLLATE utf8mb4_general_ci", "COLLATE utf8mb4_unicode_ci",
              "COLLATE utf8mb4_bin", "COLLATE latin1_swedish_ci"]
KEY_KINDS = ["int", "unsigned", "text", "binary", "datetime", "enum", "decimal", "composite"]


@dataclass
class Column:
    name: str
    type: str
    literals: list  # A foreign key column shares the SQL literals of the referenced key.
    nullable: bool = True

    def generate_literal(self, rng):
        return "NULL" if self.nullable and rng.random() < 0.12 else rng.choice(self.literals)


@dataclass
class Table:
    name: str
    insert_count: int  # Duplicate keys are skipped, so some references have no matching row.
    columns: list = field(default_factory=list)
    key: list = field(default_factory=list)  # The primary key's Columns.
    indexes: list = field(default_factory=list)  # Lists of column names.
    references: list = field(default_factory=list)  # (referencing Columns, referenced Table)

    def add_column(self, sql_type, literals, nullable=True):
        self.columns.append(Column(f"c{len(self.columns)}", sql_type, literals, nullable))
        return self.columns[-1]

    def add_key(self, rng, kind):
        if kind == "composite":
            key_types = [generate_key_type(rng, rng.choice(KEY_KINDS[:-1]), int(self.insert_count ** 0.5) + 1)
                         for _ in range(2)]
        else:
            key_types = [generate_key_type(rng, kind, self.insert_count)]
        self.key = [self.add_column(*key_type, nullable=False) for key_type in key_types]

    def add_reference(self, target, nullable=True):
        columns = [self.add_column(column.type, column.literals, nullable) for column in target.key]
        self.references.append((columns, target))
        self.indexes.append(get_column_names(columns))
        return columns

    def build_create_sql(self):
        definitions = [f"{column.name} {column.type} {'NULL' if column.nullable else 'NOT NULL'}"
                       for column in self.columns]
        definitions.append(f"PRIMARY KEY ({', '.join(get_column_names(self.key))})")
        definitions += [f"KEY ({', '.join(index)})" for index in self.indexes]
        return f"CREATE TABLE {self.name} ({', '.join(definitions)})"

    def build_insert_sql(self, rng, row_count=1):
        """Returns an INSERT of `row_count` random rows; the server skips rows with a duplicate key."""
        rows = (", ".join(column.generate_literal(rng) for column in self.columns) for _ in range(row_count))
        return f"INSERT IGNORE INTO {self.name} VALUES " + ", ".join(f"({row})" for row in rows)


def get_column_names(columns):
    return [column.name for column in columns]


def generate_key_type(rng, kind, literal_count):
    """Returns an SQL type and about `literal_count` literals of that type."""
    def generate_literals(generate_literal):
        return [generate_literal() for _ in range(literal_count)]

    if kind == "int":
        bit_count = rng.choice([7, 31, 63])
        sql_type = {7: "TINYINT", 31: "INT", 63: "BIGINT"}[bit_count]
        near_zero = generate_literals(lambda: str(rng.randint(-20, 100)))
        return sql_type, [*near_zero, str(-2 ** bit_count), str(2 ** bit_count - 1)]
    if kind == "unsigned":
        return "BIGINT UNSIGNED", generate_literals(
            lambda: str(rng.choice([40, 2 ** 63, 2 ** 64 - 41]) + rng.randint(-40, 40)))
    if kind == "text":
        texts = generate_literals(
            lambda: "".join(rng.choices(["a", "B", "e", "é", "z", "0", "_", "''", "\\\\", '"'],
                                        k=rng.randint(0, 3))))
        # Variants that compare equal under some collations.
        texts += [rng.choice([text.swapcase(), text + " "]) for text in texts[::2]]
        return f"VARCHAR(8) {rng.choice(COLLATIONS)}", [f"'{text}'" for text in texts]
    if kind == "binary":
        return rng.choice(["VARBINARY(3)", "BINARY(3)"]), generate_literals(
            lambda: "X'%s'" % bytes(rng.choices(b"\0 'Aa\\\x80\xff", k=rng.randint(0, 3))).hex())
    if kind == "datetime":
        return rng.choice(["DATETIME(3)", "TIMESTAMP(3)"]), generate_literals(
            lambda: f"'20{rng.randint(10, 30)}-01-31 08:00:0{rng.randint(0, 2)}.{rng.choice([0, 5, 125])}'")
    if kind == "decimal":
        return "DECIMAL(24,2)", generate_literals(
            lambda: f"{rng.choice(['', '-', '9' * 19])}{rng.randint(1, 30)}.50")
    # Declared out of alphabetical order: an ENUM sorts by position but compares as text.
    members = [f"'m{n}'" for n in rng.sample(range(literal_count + 5), literal_count)]
    return f"ENUM({','.join(members)})", members
