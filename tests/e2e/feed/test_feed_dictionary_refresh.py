"""A dictionary's refresh reads only the dictionary, and after a change the datasets that use it."""

from harness.service import Service


def start_service(db, rowfold):
    db.execute("CREATE TABLE country (id INT PRIMARY KEY, name TEXT); INSERT INTO country VALUES (1, 'a');"
               "CREATE TABLE city (id INT PRIMARY KEY, country_id INT); INSERT INTO city VALUES (1, 1)")
    for table in ("broken", "direct", "nested", "unrelated"):
        db.execute(f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT); INSERT INTO {table} VALUES (1, 1)")
    lookups = {"broken": "country", "direct": "country", "nested": "city"}
    datasets = {table: {"table": table, "fields": ["id", {"name": {"lookup": dictionary, "by": "n"}}]}
                for table, dictionary in lookups.items()}
    service = Service(rowfold)
    service.configure(
        datasets | {"unrelated": {"table": "unrelated"}},
        {"country": {"table": "country", "value": "name"},
         "city": {"table": "city", "value": {"lookup": "country", "by": "country_id"}}},
        changes="sweep", feed={"sweep": "1h"})
    rowfold.run("export")
    service.run_once()
    service.start()
    for name in ("country", "city"):
        service.post(f"/dictionaries/{name}/refresh")
    return service


def wait_for_name(service, dataset, name):
    service.wait_for(lambda: name in [message.document["name"] for message in service.read_messages(dataset)],
                     f"the name {name!r} in {dataset}")


def test_a_refresh_reads_only_the_datasets_that_use_a_changed_dictionary(db, rowfold):
    service = start_service(db, rowfold)
    db.execute("UPDATE country SET name = 'b'")
    db.log_statements()
    service.post("/dictionaries/country/refresh")
    # The connections that loaded the dictionary are the refresher's.
    statements = " ".join(statement for (statement,) in db.execute_on_source(
        "SELECT CONVERT(argument USING utf8mb4) FROM mysql.general_log WHERE thread_id IN"
        " (SELECT thread_id FROM mysql.general_log"
        " WHERE argument LIKE 'SELECT self%`country` self%LIMIT 64')"))
    assert "`direct`" in statements and "`unrelated`" not in statements
    for dataset in ("direct", "nested"):
        wait_for_name(service, dataset, "b")


def test_a_broken_dataset_does_not_fail_the_refresh_and_is_swept(db, rowfold):
    service = start_service(db, rowfold)
    db.execute("ALTER TABLE broken RENAME COLUMN n TO m; UPDATE country SET name = 'b'")
    service.post("/dictionaries/country/refresh")
    wait_for_name(service, "direct", "b")
    db.execute("ALTER TABLE broken RENAME COLUMN m TO n")
    wait_for_name(service, "broken", "b")
