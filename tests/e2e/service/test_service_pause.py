"""A pause persists until POST /feed/resume."""

import shutil


def test_pause_survives_sigkill_and_deleted_state_until_resumed(db, rowfold, item_service):
    item_service.post("/feed/pause")
    item_service.process.kill()
    db.execute("UPDATE item SET body = 'while paused' WHERE id = 1")
    shutil.rmtree(rowfold.data_dir / "state")
    assert item_service.start(feed_state=None).get_status()["feed"]["state"] == "paused"
    assert item_service.reload().startswith("reloaded")
    assert item_service.post("/resend/item?ids=2", status=202).json == {"queued": 1}
    assert item_service.read_messages() == []
    item_service.post("/feed/resume")
    item_service.process.kill()
    item_service.start().wait_for_replay_match()


def test_commands_do_not_publish_while_paused(db, rowfold, item_service):
    item_service.post("/feed/pause")
    db.execute("UPDATE item SET body = 'while paused' WHERE id = 1")
    for command in (["feed", "--once"], ["feed"], ["resend", "item", "1"]):
        assert "the feed is paused" in rowfold.run(*command, status=1).stderr
    assert item_service.read_messages() == []


def test_paused_standby_restarts_as_standby_and_keeps_pause(db, service):
    datasets = {"item": db.create_items(1)}
    service.configure(datasets, feed={"standby": True})
    service.start(feed_state="standby").post("/feed/resume")
    service.post("/feed/pause")
    service.stop()
    assert service.start(feed_state=None).get_status()["feed"]["state"] == "standby"
    service.configure(datasets)
    service.reload()
    assert service.get_status()["feed"]["state"] == "paused"


def test_pause_that_cannot_be_saved_stops_feed_and_is_reported(rowfold, item_service):
    marker_path = rowfold.data_dir / "feed.paused"
    marker_path.mkdir()  # A file cannot be renamed over a directory.
    assert "feed.paused" in item_service.post("/feed/pause", status=500).json["error"]
    status = item_service.get_status()
    assert status["feed"]["state"] == "paused"
    assert [fault["kind"] for fault in status["faults"]] == ["pause_not_saved"]
    marker_path.rmdir()
    item_service.post("/feed/pause")
    assert item_service.get_status()["faults"] == [] and marker_path.is_file()
