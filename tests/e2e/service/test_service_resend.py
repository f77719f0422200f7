"""POST /resend: key list formats, size limits and queuing."""

import contextlib
import json
from urllib.parse import quote, quote_plus

import pytest

MIB = 1 << 20
FORM_HEADERS = {"Content-Type": "application/x-www-form-urlencoded"}
SCHEMA_SQL = """
CREATE TABLE word (w VARCHAR(40) PRIMARY KEY);
INSERT INTO word VALUES ('a b'), ('é,&=+'), ('x'' OR ''1''=''1'), ('other');
CREATE TABLE pair (n INT, w VARCHAR(9), PRIMARY KEY (n, w));
INSERT INTO pair VALUES (1, 'a,]'), (2, 'b'), (3, 'c')
"""
KEY_LIST_CASES = {
    "item": ({"1", "2"}, ["1,2", " 1 , 2 ", "1 2", "1,2,", "1\r\n2\r\n", "\n1\n\n\n2\n", "\ufeff1\n2",
                          "\"1\",'2'", "1,2,1,002", "[1, 2]", '["1","2"]', "\ufeff[1,\r\n2]\r\n"]),
    "word": ({"a b", "é,&=+"}, ['a b,"é,&=+"', '\ufeff a b \r\n\r\n"é,&=+",\r\na b',
                                '["a b","\\u00e9,&=+"]']),
    "pair": ({'[1,"a,]"]', '[2,"b"]'}, ['[1,"a,]"],[2,"b"],', '\ufeff[1, "a,]"]\r\n\r\n[2,"b"]\r\n[2,"b"]',
                                        '[[1,"a,]"], [2,"b"]]', json.dumps(['[1,"a,]"]', '[2,"b"]'])]),
}


def generate_requests(key_list):
    yield f"?ids={quote(key_list)}", None, {}
    yield "", f"ids={quote_plus(key_list)}", FORM_HEADERS
    yield "", key_list, {"Content-Type": "application/json" if "[" in key_list else "text/plain"}
    yield "", key_list, FORM_HEADERS  # curl's default Content-Type


@pytest.fixture
def key_types_service(db, service):
    db.execute(SCHEMA_SQL)
    service.initialize({"item": db.create_items(5), "word": {"table": "word"}, "pair": {"table": "pair"}},
                       feed={"interval": "1h"})
    return service.start()


@pytest.mark.parametrize("dataset", KEY_LIST_CASES)
@pytest.mark.skip_if_trait("select-only", "a sweep concurrent with a resend duplicates its message")
def test_all_key_list_formats_send_same_keys(key_types_service, dataset):
    expected_keys, key_lists = KEY_LIST_CASES[dataset]
    requests = [request for key_list in key_lists for request in generate_requests(key_list)]
    for query, body, headers in requests:
        response = key_types_service.post(f"/resend/{dataset}{query}", body, headers=headers)
        assert response.json == {"sent": 2, "deleted": []}, (query, body)
    messages = key_types_service.read_messages(dataset)
    assert {(message.key, message.cause) for message in messages} == {
        (key, "resend") for key in expected_keys}
    assert len(messages) == 2 * len(requests)


def test_keys_are_not_interpreted_as_sql(key_types_service):
    special_keys = ["x' OR '1'='1", "y' OR '1'='1", "%", "\\"]
    response = key_types_service.post("/resend/word", json.dumps(special_keys)).json
    assert (response["sent"], sorted(response["deleted"])) == (1, sorted(special_keys[1:]))


def test_response_follows_delivery_of_current_data(db, transport, item_service):
    db.execute_unlogged("UPDATE item SET body = 'fresh'; DELETE FROM item WHERE id = 3")
    assert item_service.post("/resend/item?ids=1,3").json == {"sent": 1, "deleted": ["3"]}
    new_messages = item_service.read_new_messages()
    assert (new_messages["1"].document["body"], new_messages["3"].op) == ("fresh", "delete")


def test_keys_from_repeated_parameters_and_body_are_combined(item_service):
    assert item_service.post("/resend/item?ids=1&ids=2").json["sent"] == 2
    assert item_service.post("/resend/item", "ids=1&ids=2", headers=FORM_HEADERS).json["sent"] == 2
    assert item_service.post("/resend/item?ids=1", "2").json["sent"] == 2
    assert item_service.post("/resend/item", iter([b"1,", b"2"])).json["sent"] == 2  # chunked


def test_invalid_key_is_reported_and_nothing_is_sent(key_types_service):
    for dataset, key_list, invalid_key in (("item", "1,abc", "abc"), ("item", "1\n1.2E+17", "1.2E+17"),
                                           ("item", "[1,null]", "null"), ("item", "1);--", "1)"),
                                           ("pair", '[2,"b"],[7]', "[7]")):
        for query, body, headers in generate_requests(key_list):
            response = key_types_service.post(f"/resend/{dataset}{query}", body, 400, headers=headers)
            assert invalid_key in response.json["error"]
    for body in (None, "", " ,\r\n", "[]", "ids=", b"1,\xff\xfe", b"1\x002", "ids=1%002"):
        assert key_types_service.post("/resend/item", body, 400).json["error"]
    key_types_service.post("/resend/item?ids=1%002", status=400)
    assert key_types_service.read_messages("item") == key_types_service.read_messages("pair") == []


@pytest.mark.extended
def test_oversized_key_list_returns_413(item_service):
    too_many_keys = ",".join(map(str, range(1_000_001)))
    assert "1000000" in item_service.post("/resend/item", too_many_keys, 413).json["error"]
    item_service.post("/resend/item", (b"1," * (MIB // 2) for _ in range(65)), 413)
    with contextlib.closing(item_service.connect()) as connection:
        connection.request("POST", "/resend/item", headers={"Content-Length": str(64 * MIB + 1)})
        assert connection.getresponse().status == 413  # before the body is sent
    assert item_service.read_messages() == []
    # On a slow machine, parsing outlasts the wait for delivery.
    assert item_service.send_request("POST", "/resend/item", b"1".ljust(64 * MIB)).status in (200, 202)
    [message] = item_service.wait_for(item_service.read_messages, "the message")
    assert message.key == "1"


def test_queued_keys_survive_process_kill(item_service):
    item_service.post("/feed/pause")
    item_service.post("/resend/item?ids=4", status=202)
    item_service.process.kill()
    item_service.start(feed_state=None).post("/feed/resume")
    assert item_service.wait_for(item_service.read_new_messages,
                                 "a message for the queued key").keys() == {"4"}


def test_resend_during_kafka_outage_is_queued_until_recovery(kafka, item_service):
    kafka.stop_broker()
    assert item_service.post("/resend/item?ids=1,2", status=202).json == {"queued": 2}
    kafka.start_broker()
    item_service.wait_for(lambda: {record.key for record in kafka.read_topic("item")} == {b"1", b"2"},
                          "messages for keys 1 and 2")


def test_heading_is_reported_and_ambiguous_lists_send_nothing(key_types_service):
    for dataset, body, causes in (("item", "12,345\n1,042\n", ["`12,345` is ambiguous", "`1,042`"]),
                                  ("word", "other,x\na b,y\n", ["no heading `w`"]),
                                  ("word", "other".encode("utf-16"), ["not UTF-8"]),
                                  ("item", "ids=x&ids=1&ids=y", ["`x`", "`y`"])):
        message = key_types_service.post(f"/resend/{dataset}", body, 400).json["error"]
        assert all(text in message for text in ("nothing was sent", *causes)), message
    assert key_types_service.read_messages("item") == key_types_service.read_messages("word") == []
    assert key_types_service.post("/resend/word", "name,w\nx,other\ny,a b\n").json == {
        "sent": 2, "deleted": [], "skipped_heading": "name,w"}
    assert key_types_service.post("/resend/item", '{"ids":[1,2]}').json == {"sent": 2, "deleted": []}
    key_types_service.post("/feed/pause")
    assert key_types_service.post("/resend/item", "Video ID\n1\n", 202).json == {
        "queued": 1, "skipped_heading": "Video ID"}
