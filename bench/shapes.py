"""Schema shapes that differ from the catalogue, each with one property that can slow an exporter down.

The server generates the rows from the table `numbers`, whose column `n` contains 1, 2, 3 and so on.
"""

from dataclasses import dataclass, field

type Column = tuple[str, str]  # the SQL type, and the value as an SQL expression of n


@dataclass(frozen=True)
class Table:
    """A table, and the definition node that reads all its rows and columns."""

    name: str
    row_count: int
    columns: dict[str, Column]
    key: str = "id"
    children: tuple[Table, ...] = ()
    kind: str = "many"
    join: dict[str, str] = field(default_factory=dict)  # maps a column of this table to one of its parent

    @property
    def joins_on_key_prefix(self) -> bool:
        return self.key.split(", ")[:len(self.join)] == list(self.join)


ID_COLUMN = {"id": ("BIGINT", "n")}


def build_hash_sql(salt: str, modulus: int) -> str:
    """Returns an SQL expression for a pseudorandom integer in [0, `modulus`), derived from `salt` and n."""
    return f"(CONV(LEFT(MD5(CONCAT('{salt}', n)), 12), 16, 10) DIV 1 % {modulus})"


def build_text_column(salt: str, max_length: int = 24) -> Column:
    return f"VARCHAR({max_length})", f"LEFT(SHA2(CONCAT('{salt}', n), 256), 3 + CRC32(n) % {max_length - 2})"


def build_uuid_sql(seed_sql: str) -> str:
    return f"INSERT(INSERT(INSERT(INSERT(MD5({seed_sql}), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-')"


def build_timestamp_sql(salt: str) -> str:
    return f"TIMESTAMP'2015-01-01 00:00:00' + INTERVAL {build_hash_sql(salt, 2 * 10**14)} MICROSECOND"


def create_narrow_shape(size: int) -> Table:
    return Table("event", 3 * size, {**ID_COLUMN, "user_id": ("INT", build_hash_sql("u", 10**7)),
                                     "kind": ("TINYINT", "n % 7"), "code": build_text_column("c", 12)})


def create_wide_shape(size: int) -> Table:
    templates = [
        ("INT", "CRC32(n + {0}) % 100000"), ("VARCHAR(16)", "LEFT(MD5(n + {0}), n % 16)"),
        ("DECIMAL(10,2)", "CRC32(n * {0}) % 1000000 / 100"), ("SMALLINT", "NULLIF((n + {0}) % 5, 0)"),
        ("DATE", "DATE'2000-01-01' + INTERVAL (n * {0}) % 9000 DAY")]
    columns = {f"answer_{i}": (templates[i % 5][0], templates[i % 5][1].format(i)) for i in range(1, 200)}
    return Table("survey", size // 10, ID_COLUMN | columns)


def create_numbers_shape(size: int) -> Table:
    return Table("reading", size, {
        **ID_COLUMN,
        "celsius": ("FLOAT", f"{build_hash_sql('c', 9000)} / 100 - 30"),
        "noise": ("FLOAT", "SIN(n)"),
        "latitude": ("DOUBLE", f"{build_hash_sql('l', 180 * 10**6)} / 1e6 - 90"),
        "score": ("DOUBLE", "SQRT(n)"),
        "odds": ("DOUBLE", "EXP(COS(n) * 50)"),
        "price": ("DECIMAL(12,2)", f"{build_hash_sql('p', 10**8)} / 100"),
        "rate": ("DECIMAL(30,10)", f"{build_hash_sql('r', 10**14)} / 7"),
        "day": ("DATE", f"DATE({build_timestamp_sql('d')})"),
        "taken": ("DATETIME(6)", build_timestamp_sql("t")),
        "stored_at": ("TIMESTAMP NULL", build_timestamp_sql("s"))})


def create_json_columns_shape(size: int) -> Table:
    item = ("JSON_OBJECT('sku', LEFT(MD5(n + {0}), 12), 'count', n % {0}, 'price', n % 9999 / 100,"
            " 'gift', TRUE)")
    payload = ("JSON_OBJECT('agent', CONCAT('Mozilla/5.0 (X11; \"Linux\") ', SHA2(n, 512)), 'path', NULL,"
               " 'user', JSON_OBJECT('id', n, 'roles', JSON_ARRAY('reader', 'writer'), 'city', 'Zürich'),"
               f" 'items', JSON_ARRAY({', '.join(item.format(i) for i in range(2, 10))}))")
    return Table("request", size // 2, {**ID_COLUMN, "payload": ("JSON", payload)})


def create_large_values_shape(size: int) -> Table:
    paragraph = "CONCAT(REPEAT(CONCAT('Déjà vu, said ', MD5(n), '. '), 6), '\"So be it.\"\\n')"
    return Table("attachment", size // 250, {
        **ID_COLUMN, "body": ("LONGTEXT", f"REPEAT({paragraph}, 1 + {build_hash_sql('t', 600)})"),
        "scan": ("LONGBLOB", f"REPEAT(UNHEX(SHA2(n, 512)), 1 + {build_hash_sql('b', 1500)})")})


def create_text_keys_shape(size: int) -> Table:
    """Every tenth purchase has an upper-case customer_id, which matches only under the collation."""
    customer_count = size // 4
    customer_id = build_uuid_sql(f"1 + {build_hash_sql('o', customer_count)}")
    purchases = Table("purchase", 3 * customer_count, {
        "id": ("CHAR(36)", build_uuid_sql("-n")),
        "customer_id": ("CHAR(36)", f"IF(n % 10, {customer_id}, UPPER({customer_id}))"),
        "total": ("DECIMAL(10,2)", f"{build_hash_sql('t', 10**6)} / 100"), "note": build_text_column("n", 40),
    }, join={"customer_id": "id"})
    towns = Table("town", 5000, {
        "code": ("VARCHAR(12)", "CONCAT('town-', n)"), "name": build_text_column("t"),
    }, key="code", kind="one", join={"code": "town_code"})
    return Table("customer", customer_count, {
        "id": ("CHAR(36)", build_uuid_sql("n")), "name": build_text_column("c"),
        "town_code": ("VARCHAR(12)", f"CONCAT('TOWN-', 1 + {build_hash_sql('w', 5000)})"),
    }, children=(purchases, towns))


def create_composite_keys_shape(size: int) -> Table:
    def build_key_columns(invoice_number_sql: str) -> dict[str, Column]:
        return {"tenant": ("INT", f"FLOOR(SQRT({invoice_number_sql})) DIV 10"),
                "code": ("VARCHAR(16)", f"CONCAT('INV-', LPAD({invoice_number_sql}, 9, '0'))")}

    invoice_lines = Table("invoice_line", size * 3 // 2, {
        **build_key_columns("(n + 2) DIV 3"), "line": ("SMALLINT", "n % 3"), "item": build_text_column("i"),
        "amount": ("DECIMAL(10,2)", f"{build_hash_sql('a', 10**6)} / 100"),
    }, key="tenant, code, line", join={"tenant": "tenant", "code": "code"})
    return Table("invoice", size // 2, {
        **build_key_columns("n"), "issued": ("DATE", f"DATE({build_timestamp_sql('i')})"),
    }, key="tenant, code", children=(invoice_lines,))


def create_five_levels_shape(size: int) -> Table:
    """Child IDs correlate with parent IDs, as when rows are inserted shortly after their parents."""
    children: tuple[Table, ...] = ()
    for depth, name in reversed(list(enumerate(("course", "unit", "lesson", "exercise", "hint")))):
        parent_id = f"1 + GREATEST(n - {build_hash_sql(name, 300)}, 0) DIV 3"
        parent_column = {"parent_id": ("BIGINT", parent_id)} if depth else {}
        columns = {**ID_COLUMN, **parent_column, "title": build_text_column(name, 40)}
        children = (Table(name, size // 81 * 3**depth, columns, children=children,
                          join={"parent_id": "id"} if depth else {}),)
    return children[0]


def create_single_root_shape(size: int) -> Table:
    followers = Table("follower", size, {
        **ID_COLUMN, "account_id": ("BIGINT", "1"), "handle": build_text_column("h"),
        "since": ("DATE", f"DATE({build_timestamp_sql('f')})"),
    }, join={"account_id": "id"})
    return Table("account", 1, {**ID_COLUMN, "name": build_text_column("a")}, children=(followers,))


def create_large_dictionary_shape(size: int) -> Table:
    authors = Table("author", size, {**ID_COLUMN, "name": build_text_column("a")}, kind="lookup",
                    join={"id": "author_id"})
    return Table("post", size, {**ID_COLUMN, "author_id": ("BIGINT", f"1 + {build_hash_sql('a', size)}"),
                                "title": build_text_column("p", 60)}, children=(authors,))


def create_hundred_rows_shape(_: int) -> Table:
    return Table("setting", 100, {**ID_COLUMN, "name": build_text_column("s"),
                                  "changed": ("DATETIME", build_timestamp_sql("c"))})


SHAPES = {
    "narrow": create_narrow_shape,
    "wide": create_wide_shape,
    "numbers": create_numbers_shape,
    "json_columns": create_json_columns_shape,
    "large_values": create_large_values_shape,
    "text_keys": create_text_keys_shape,
    "composite_keys": create_composite_keys_shape,
    "five_levels": create_five_levels_shape,
    "single_root": create_single_root_shape,
    "large_dictionary": create_large_dictionary_shape,
    "hundred_rows": create_hundred_rows_shape,
}
