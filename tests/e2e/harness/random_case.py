"""Generates a random definition, with its tables and rows, from one seed."""

import random

from harness.random_schema import KEY_KINDS, VALUE_TYPES, Table, get_column_names

MAX_DEPTH = 3
MAX_TABLES = 9
NAME_LITERALS = ["'a'", "'A'", "'a '", "''", "'é\"'", "'color'"]
SMALL_INTEGER_LITERALS = ["0", "1", "2", "3", "4"]
# `{}` is replaced by the name of a column of small integers.
EXPRESSIONS = ["{} * 2 - 1", "CONCAT('<', self.{}, '>')", "{} / 4", "IF({} > 1, 'big', NULL)",
               "DATE('2020-02-27') + INTERVAL {} DAY"]
CONDITIONS = ["{} > 0", "self.{} <> 2", "{0} IS NULL OR {0} < 4"]
AGGREGATES = ["COUNT(*)", "SUM({})", "MAX(self.{})", "COUNT(DISTINCT {})", "COALESCE(MIN({}), -1)", "AVG({})"]
CONSTANTS = [None, True, -7, 2 ** 70, 1.5, "", "007", "true", 'é"🎬', [], [1, "1", None], {"a": {"b": [{}]}}]
# The `hmac_key` to configure with a random definition.
HMAC_KEY = "random-case-key"


class RandomCase:
    """`tables` describes the schema; `datasets` and `dictionaries` are configuration."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.tables = []
        self._hmac_columns = set()  # (table name, column name)
        self.dictionaries = {}
        self._dictionary_tables = {}
        # Selected by the seed, so that consecutive seeds cover every kind of root key.
        root = self._add_keyed_table(40, KEY_KINDS[seed % len(KEY_KINDS)])
        fields = {f"key{n}": name for n, name in enumerate(get_column_names(root.key))}
        fields |= self._generate_fields(root, 0, 6)
        self.datasets = {"root": {"table": root.name, "shards": self.rng.choice([1, 2, 5, 9]),
                                  **self._generate_where(root), "fields": fields}}

    def load(self, database):
        for table in self.tables:
            database.execute(
                f"{table.build_create_sql()}; {table.build_insert_sql(self.rng, table.insert_count)}")

    def _generate_boolean(self, probability):
        return self.rng.random() < probability

    def _add_table(self, insert_count):
        self.tables.append(Table(f"t{len(self.tables)}", insert_count))
        return self.tables[-1]

    def _add_keyed_table(self, insert_count, kind=None):
        table = self._add_table(insert_count)
        table.add_key(self.rng, kind or self.rng.choice(KEY_KINDS))
        return table

    def _add_child_table(self, parent):
        """Returns a table with several rows for each row of `parent`, and the join to it."""
        insert_count = min(parent.insert_count * 3, 150)
        if len(parent.key) < 3 and self._generate_boolean(0.4):
            table = self._add_table(insert_count)
            columns = table.add_reference(parent, nullable=False)
            table.key = [*columns, table.add_column("SMALLINT", SMALL_INTEGER_LITERALS, nullable=False)]
        else:
            table = self._add_keyed_table(insert_count)
            columns = table.add_reference(parent)
        return table, dict(zip(get_column_names(columns), get_column_names(parent.key)))

    def _generate_integer_sql(self, table, templates):
        return self.rng.choice(templates).format(table.add_column("INT", SMALL_INTEGER_LITERALS).name)

    def _generate_where(self, table):
        return {"where": self._generate_integer_sql(table, CONDITIONS)} if self._generate_boolean(0.3) else {}

    def _generate_order(self, table):
        columns = [table.add_column("INT", SMALL_INTEGER_LITERALS),
                   table.add_column("VARCHAR(8)", NAME_LITERALS), table.key[-1]]
        order_columns = self.rng.sample(columns, self.rng.randint(1, 2))
        return {"order": [column.name + self.rng.choice(["", " desc"]) for column in order_columns]}

    def _generate_required_option(self):
        return {"required": True} if self._generate_boolean(0.15) else {}

    def _generate_node(self, table, depth):
        node = self._generate_where(table)
        if self._generate_boolean(0.3):
            return node | {"value": self._generate_field(table, depth)}
        if self._generate_boolean(0.1):
            hmac_columns = self._list_hmac_columns(table)
            return node | {"omit": hmac_columns} if hmac_columns else node
        if self._generate_boolean(0.1):
            return node | {"fields": ["*", self._generate_fields(table, depth, 1)],
                           "omit": get_column_names(table.key[:1]) + self._list_hmac_columns(table)}
        return node | {"fields": self._generate_fields(table, depth, self.rng.randint(1, 4))}

    def _list_hmac_columns(self, table):
        return sorted(column for table_name, column in self._hmac_columns if table_name == table.name)

    def _create_hmac_field(self, table, column):
        self._hmac_columns.add((table.name, column))
        return {"column": column, "as": "hmac"}

    def _generate_fields(self, table, depth, field_count):
        return {f"f{n}": self._generate_field(table, depth) for n in range(field_count)}

    def _generate_field(self, table, depth):
        generators = [self._generate_column, self._generate_column, self._generate_column,
                      self._generate_expression, self._generate_constant]
        if depth < MAX_DEPTH and len(self.tables) < MAX_TABLES:
            generators += [self._generate_object, self._generate_lookup, self._generate_one,
                           self._generate_ordered_one, self._generate_many, self._generate_many,
                           self._generate_keyed_many, self._generate_aggregate]
        return self.rng.choice(generators)(table, depth + 1)

    def _generate_column(self, table, _depth):
        sql_type, literals, conversions = self.rng.choice(VALUE_TYPES)
        name = table.add_column(sql_type, literals).name
        if {"string", "hex"} & set(conversions) and self._generate_boolean(0.3):
            return self._create_hmac_field(table, name)
        if conversions and self._generate_boolean(0.6):
            return {"column": name, "as": self.rng.choice(conversions)}
        return self.rng.choice([name, {"column": name}])

    def _generate_expression(self, table, _depth):
        conversion = {"as": "hmac"} if self._generate_boolean(0.2) else {}
        return {"sql": self._generate_integer_sql(table, EXPRESSIONS), **conversion}

    def _generate_constant(self, _table, _depth):
        return {"constant": self.rng.choice(CONSTANTS)}

    def _generate_object(self, table, depth):
        return {"fields": self._generate_fields(table, depth, 2)}

    def _generate_lookup(self, table, _depth):
        if self.dictionaries and self._generate_boolean(0.4):
            name = self.rng.choice(list(self.dictionaries))
        else:
            entry_table = self._add_keyed_table(12)
            name = f"{entry_table.name}_entry"
            node = self._generate_node(entry_table, MAX_DEPTH - 1)
            # Registered last, so that no dictionary can refer to itself.
            self.dictionaries[name] = {"table": entry_table.name, **node}
            self._dictionary_tables[name] = entry_table
        by_columns = get_column_names(table.add_reference(self._dictionary_tables[name]))
        return {"lookup": name, "by": by_columns if len(by_columns) > 1 else by_columns[0],
                **self._generate_required_option()}

    def _generate_one(self, table, depth):
        joined_table = self._add_keyed_table(15)
        join = dict(zip(get_column_names(joined_table.key),
                        get_column_names(table.add_reference(joined_table))))
        return {"one": joined_table.name, "join": join, **self._generate_required_option(),
                **self._generate_node(joined_table, depth)}

    def _generate_ordered_one(self, table, depth):
        child, join = self._add_child_table(table)
        return {"one": child.name, "join": join, **self._generate_order(child),
                **self._generate_required_option(), **self._generate_node(child, depth)}

    def _generate_many(self, table, depth):
        child, join = self._add_child_table(table)
        order = self._generate_order(child) if self._generate_boolean(0.6) else {}
        limit = {"limit": self.rng.randint(1, 3)} if self._generate_boolean(0.3) else {}
        return {"many": child.name, "join": join, **order, **limit, **self._generate_node(child, depth)}

    def _generate_keyed_many(self, table, depth):
        child, join = self._add_child_table(table)
        name = child.add_column(
            *self.rng.choice([("VARCHAR(8)", NAME_LITERALS), ("INT", SMALL_INTEGER_LITERALS)])).name
        if self._generate_boolean(0.2):
            name = self._create_hmac_field(child, name)
        order = self._generate_order(child) if self._generate_boolean(0.5) else {}
        return {"many": child.name, "join": join, self.rng.choice(["keyed_by", "grouped_by"]): name, **order,
                **self._generate_node(child, depth)}

    def _generate_aggregate(self, table, _depth):
        child, join = self._add_child_table(table)
        return {"many": child.name, "join": join, **self._generate_where(child),
                "aggregate": self._generate_integer_sql(child, AGGREGATES)}
