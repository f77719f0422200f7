"""A run contains the rows of one server."""

import signal

from failover_fixture import LONG_DELAY_SECONDS


def test_export_reads_one_server_when_address_alternates(db, pair, rowfold, failover):
    db.fill_table("item", 20_000, "n + 100, 'initial'")
    pair.wait_for_replica()
    pair.start_replication(LONG_DELAY_SECONDS)
    db.execute("UPDATE item SET body = 'not replicated'")
    failover.configure(threads=4)
    for servers in (pair.servers, pair.servers[::-1]):
        failover.address.move_to(*servers)
        run = rowfold.export()
        assert run.manifest["snapshot"] == "single"
        assert len({document["body"] for document in run.parse_documents()}) == 1


def test_resume_restarts_export_on_another_server(db, pair, rowfold, failover, service):
    pair.stop_replication()
    db.execute("UPDATE item SET body = 'lost'")
    failover.configure(source={"max_rows_per_second": 30})
    rowfold.start_export_and_wait_for_parts(1).kill()
    failover.promote_replica()
    failover.configure()
    run = rowfold.export("--resume")
    run.assert_documents_equal(rowfold.build_expected())
    assert run.manifest["snapshot"] == "single"
    failover.update_item(1, "new primary")
    service.run_once_and_verify()


def test_lost_transactions_in_run_that_finishes_after_failover_are_retracted(db, pair, failover, service):
    failover.initialize()
    pair.stop_replication()
    db.execute("UPDATE item SET body = 'lost' WHERE id = 1; INSERT INTO item VALUES (100, 'lost')")
    export = failover.start_suspended_export()
    failover.promote_replica()
    service.run_once()
    export.send_signal(signal.SIGCONT)
    export.wait()
    service.run_once_and_verify()
