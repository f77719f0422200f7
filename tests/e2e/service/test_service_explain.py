"""The routes with which an operator diagnoses and repairs a document, and download tickets."""

import json
import urllib.parse

TOKENS = {"token": "write-0123456789abcdef", "read_token": "read-0123456789abcdef"}


def get_state(service, key):
    explanation = service.get(f"/explain/item/{key}").json
    return explanation["state"], explanation["compared_with"]


def test_explain_route_follows_a_key_through_a_pause(db, rowfold, item_service):
    service = item_service
    command_output = rowfold.run("explain", "item", 1, "--json").stdout
    assert service.get("/explain/item/01").json == json.loads(command_output)
    service.post("/feed/pause")
    db.execute_unlogged("UPDATE item SET body = 'new' WHERE id = 1")
    assert get_state(service, 1) == ("stale", "feed")
    assert service.post("/resend/item?ids=01&echo=1", status=202).json == {"queued": 1, "keys": ["1"]}
    assert get_state(service, 1) == ("pending", "feed")
    service.post("/feed/resume")
    service.wait_for(lambda: get_state(service, 1) == ("current", "feed"), "the delivery")
    assert get_state(service, 9) == ("absent", "feed")
    service.get("/explain/item/abc", 400)
    service.get("/explain/itme/1", 404)


def test_explain_route_on_a_standby_takes_keys_as_the_document_route_does(db, service):
    keys = ["a/b", "a b?#%", "", "\0", "\u20ac/"]
    db.execute("CREATE TABLE item (name VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY)")
    for key in keys:
        db.execute("INSERT INTO item VALUES (%s)", [key])
    service.configure({"item": {"table": "item"}}, feed={"standby": True})
    service.rowfold.export()
    service.start(feed_state="standby")
    for key in keys:
        assert get_state(service, urllib.parse.quote(key)) == ("current", "run"), key
    service.get("/explain/item/%FF", 400)
    db.execute("ALTER TABLE item CHANGE name title VARCHAR(9) COLLATE utf8mb4_bin")
    assert get_state(service, "a/b") == ("stale", "run")


def test_resend_retries_the_failed_list(db, service):
    service.initialize({"item": db.create_items(5)}, max_document="1KiB")
    assert service.start().post("/resend/item?failed=1").json == {"sent": 0, "deleted": []}
    db.execute_unlogged("UPDATE item SET body = REPEAT('x', 2000) WHERE id <= 2")
    service.post("/resend/item?ids=1,2,3", status=500)
    assert "both" in service.post("/resend/item?failed=1", "3", status=400).json["error"]
    service.post("/resend/item?failed=0", status=400)
    report = service.post("/resend/item?failed=1&echo=1", status=500).json
    assert sorted(report["keys"]) == sorted(entry["key"] for entry in report["failed"]) == ["1", "2"]
    db.execute_unlogged("UPDATE item SET body = 'short' WHERE id <= 2")
    service.post("/resend/item?failed=1")
    assert service.get("/failed").json == {"failed": []}


def test_ticket_authorizes_only_its_file(db, service):
    service.initialize({"item": db.create_items(5)}, http=TOKENS)
    service.start()
    for name, token in TOKENS.items():
        assert service.get("/status", token=token).json["read_only"] == (name == "read_token")
    file_path = "item/latest/_manifest.json"
    service.get(f"/tickets/{file_path}", 401, token=None)
    service.get("/tickets/item/latest/missing", 404)
    query = urllib.parse.urlencode(service.get(f"/tickets/{file_path}", token=TOKENS["read_token"]).json)
    assert service.get(f"/runs/{file_path}?{query}", token=None).json["documents"] == 5
    for path in (f"/tickets/{file_path}", "/runs/item/latest/_digests", "/runs/item", "/status"):
        service.get(f"{path}?{query}", 401, token=None)
    service.get("/assets/main.js", token=None)
    service.get("/assets/..%2Fstatus", 404, token=None)
