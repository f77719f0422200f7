"""`serve` pushes runs, reports failures, and retention waits for the destinations."""

import socket

from harness.change_tables import move_run, wait_for_current_table
from harness.destinations import PathDestination
from harness.service import backdate_run


def get_delivery(service, name):
    [destination] = (entry for entry in service.get_status()["destinations"] if entry["name"] == name)
    return destination["datasets"][0]


def test_failing_destinations_delay_no_other_and_are_retried(db, service, lake, tmp_path):
    blocked = PathDestination(tmp_path / "blocked")
    blocked.directory.touch()
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        destinations = {"silent": {"url": f"webhdfs://127.0.0.1:{silent_server.getsockname()[1]}/lake"},
                        "blocked": {"url": blocked.url, "changes": "50ms"},
                        "lake": {"url": lake.url, "changes": "50ms"}}
        service.configure({"item": db.create_items(5)}, destinations=destinations)
        service.start().post("/export/item", status=202)
        service.wait_for_run(1)
        db.execute("UPDATE item SET body = 'changed' WHERE id = 1")
        wait_for_current_table(service, lake)
        service.wait_for(lambda: get_delivery(service, "blocked")["problem"], "the failure")
        service.wait_for(lambda: get_delivery(service, "lake")["last_run"], "the delivery record")

        assert get_delivery(service, "silent")["pending_runs"] == 1
        assert get_delivery(service, "lake")["last_run"] == service.list_runs()[0]["run"]
        faults = {(fault["kind"], fault["destination"], fault["critical"])
                  for fault in service.get_status()["faults"] if fault["destination"] != "silent"}
        assert faults == {("delivery_failing", "blocked", False), ("changes_failing", "blocked", False)}
        metrics = service.get("/metrics").body.decode()
        assert 'rowfold_delivery_pending_runs{dataset="item",destination="blocked"} 1\n' in metrics
        assert 'rowfold_fault{kind="delivery_failing",dataset="item",destination="blocked"} 1\n' in metrics
        service.stop()

    backdate_run(service.rowfold.read_latest_run().directory, 1)
    del destinations["silent"]
    service.configure({"item": {"table": "item"}}, destinations=destinations, feed={"stuck_after": "300ms"})
    service.start().wait_for_critical_fault("a run of `item` has not reached the destination `blocked`")
    service.wait_for_critical_fault("the changes of `item` are not reaching the destination `blocked`")
    blocked.directory.unlink()
    wait_for_current_table(service, blocked)
    service.wait_for(lambda: not any(fault["destination"] for fault in service.get_status()["faults"]),
                     "the faults to end")


def test_retention_keeps_undelivered_runs_for_seven_days(db, rowfold, lake):
    datasets = {"item": db.create_items(5)}
    rowfold.configure(datasets)
    for date, days in (("2020-01-01", 8), ("2020-01-02", 6)):
        rowfold.export()
        move_run(rowfold, date, days)
    lake.directory.touch()
    rowfold.configure(datasets, destinations={"lake": {"url": lake.url}}, retention={"keep": 1})
    assert "2020-01-01 expires before it was delivered" in rowfold.run("export").stderr
    assert [path.name for path in rowfold.list_visible_runs()][:-1] == ["2020-01-02"]

    lake.directory.unlink()
    rowfold.run("export")
    rowfold.run("clean")
    assert lake.list_dates()[:-1] == ["2020-01-02"]
    assert len(rowfold.list_visible_runs()) == 1
