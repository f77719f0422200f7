"""Index seeks for a `limit` select the same rows, and render the same bytes, as a query for all rows."""

import pytest

# Column type: its value for the number %s
TYPES = {
    "BIGINT UNSIGNED": "18446744073709551500 + %s",
    "BIGINT": "%s - 5",
    "INT(6) ZEROFILL": "%s",
    "DECIMAL(30,20)": "1 + %s * 0.00000000000000000001",
    "FLOAT": "%s / 7", "FLOAT(7,2)": "%s / 7", "DOUBLE": "%s / 7e0",
    "YEAR": "IF(%s = 0, 0, 2000 + %s)",
    "DATE": "IF(%s = 0, '0000-00-00', CONCAT('2020-01-', %s))",
    "TIME(3)": "SEC_TO_TIME(%s / 8 - 1)",
    "DATETIME(6)": "FROM_UNIXTIME(1 + %s / 1000)",
    "TIMESTAMP(2)": "IF(%s = 0, '0000-00-00', FROM_UNIXTIME(1 + %s / 4))",
    "VARCHAR(9) COLLATE utf8mb4_unicode_ci": "CONCAT(ELT(1 + n MOD 3, 'é', 'E', 'e'), '\\\\''', %s)",
    "CHAR(9) CHARSET latin1": "CONCAT(ELT(1 + n MOD 2, 'ü', 'Ü'), %s)",
    "VARCHAR(9) CHARSET gbk": "CONCAT('中', %s)",
    "VARBINARY(9)": "CONCAT(X'FF00', %s)",
    "UUID": "CONCAT(LEFT(MD5(CONCAT(%s)), 12), '10008000', RIGHT(MD5(CONCAT(%s)), 12))",
    "BIT(8)": "%s",
    "SET('z', 'y', 'x', 'w', 'v')": "%s",
}


@pytest.mark.extended
@pytest.mark.parametrize("column_type", TYPES)
def test_limit_with_each_type_in_the_join_the_order_and_the_primary_key(db, rowfold, column_type):
    if column_type == "UUID" and db.flavor == "mysql":
        pytest.skip("MySQL has no UUID type")

    def format_value(number):
        return TYPES[column_type].replace("%s", f"({number})")

    db.execute(f"CREATE TABLE parent (id INT PRIMARY KEY, k {column_type} NOT NULL);"
               f"CREATE TABLE child (n INT, k {column_type} NOT NULL, sort {column_type} NULL,"
               f" tie {column_type} NOT NULL, PRIMARY KEY (tie, n), KEY (k, sort))")
    db.fill_table("parent", 4, f"n, {format_value('n - 1')}")
    # The optimizer treats subqueries differently for the first parent, which has many more children.
    db.fill_table("child", 900, f"n, {format_value('IF(n > 200, 0, n MOD 3)')},"
                                f" IF(n < 30 AND n MOD 3 <> 1 OR n = 1, NULL, {format_value('n MOD 11')}),"
                                f" {format_value('n MOD 7')}")
    orders = [["sort"], ["sort desc"], ["sort", "n desc"], ["sort desc", "tie desc", "n desc"]]
    fields = ["*", {"sum": {"sql": "n / 3 + 0.1e0"}}]
    rowfold.configure({"parent": {"table": "parent", "fields": ["id", *(
        {f"list{index}": {"many": "child", "join": {"k": "k"}, "order": order, "limit": 3, "fields": fields}}
        for index, order in enumerate(orders))]}})
    lines = rowfold.export().get_lines_by_key()
    db.execute("ALTER TABLE child DROP KEY k, ADD KEY (k, n)")
    assert lines == rowfold.export().get_lines_by_key()
    assert lines["1"].count('"sum"') == 3 * len(orders)
