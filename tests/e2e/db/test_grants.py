"""The LOCK TABLES privilege probe, observed through `rowfold check`."""

import pytest


@pytest.mark.parametrize("has_lock_privilege", [False, True])
@pytest.mark.parametrize("select_scope", ["*", "item"])
def test_check_suggests_lock_tables_only_if_privilege_is_missing(db, rowfold, select_scope,
                                                                 has_lock_privilege):
    dataset = db.create_items(3)
    account = db.create_account("LOCK TABLES" if has_lock_privilege else "USAGE")
    db.execute(f"GRANT SELECT ON {db.name}.{select_scope} TO {account['user']}")
    rowfold.configure({"item": dataset}, source=account)
    assert ("GRANT LOCK TABLES" in rowfold.run("check").stdout) != has_lock_privilege
