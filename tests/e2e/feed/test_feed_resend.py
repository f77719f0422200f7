"""`resend` republishes selected documents, through a running feed or standalone."""

import json

import pytest


def run_resend(rowfold, *arguments, status=0, stdin_text=None):
    """Returns the parsed JSON output if the expected exit `status` is 0, and stderr otherwise."""
    wrapper = ()
    if stdin_text is not None:
        (rowfold.directory / "keys").write_text(stdin_text)
        wrapper = ("sh", "-c", 'exec "$@" <keys', "sh")
    process = rowfold.run("resend", *arguments, status=status, wrapper=wrapper)
    return json.loads(process.stdout) if status == 0 else process.stderr


@pytest.fixture(params=["standalone", "with_running_feed"])
def resend_feed(request, item_feed):
    if request.param == "with_running_feed":
        item_feed.start()
    return item_feed


def test_keys_are_delivered_before_exit_and_missing_keys_are_deleted(rowfold, transport, resend_feed):
    assert run_resend(rowfold, "item", 1, 3, 99) == {"sent": 2, "deleted": ["99"]}
    assert {key: (message.op, message.cause) for key, message in resend_feed.read_new_messages().items()} == {
        "1": ("upsert", "resend"), "3": ("upsert", "resend"), "99": ("delete", "resend")}
    resend_feed.assert_replay_matches_database()


@pytest.mark.parametrize("stdin_text", ["1\n2\n", "1\r\n2", "1,2", "[1, 2]", '["1","2"]\n', "1\n2\n1\n"])
def test_keys_are_read_from_stdin(rowfold, item_feed, stdin_text):
    assert run_resend(rowfold, "item", "-", stdin_text=stdin_text) == {"sent": 2, "deleted": []}
    assert item_feed.read_new_messages().keys() == {"1", "2"}


def test_where_and_all_options_select_keys_from_table(rowfold, resend_feed):
    assert run_resend(rowfold, "item", "--where", "self.id > 3") == {"sent": 2}
    assert resend_feed.read_new_messages().keys() == {"4", "5"}
    assert run_resend(rowfold, "item", "--where", "id > 99") == {"sent": 0}
    assert run_resend(rowfold, "item", "--all") == {"sent": 5}
    assert [message.cause for message in resend_feed.read_new_messages().values()] == ["resend"] * 5


def test_composite_and_text_keys_use_message_key_format(db, rowfold, feed):
    db.execute("CREATE TABLE pair (name VARCHAR(9), n BIGINT UNSIGNED, PRIMARY KEY (name, n));"
               "INSERT INTO pair VALUES ('a,é', 18446744073709551615), ('b', 1)")
    feed.initialize({"pair": {"table": "pair"}})
    key = '["a,é",18446744073709551615]'
    assert run_resend(rowfold, "pair", key, '["b",2]') == {"sent": 1, "deleted": ['["b",2]']}
    assert feed.read_new_messages().keys() == {key, '["b",2]'}


def test_resend_works_before_first_feed_or_export(db, rowfold, feed):
    feed.configure({"item": db.create_items(5)})
    assert run_resend(rowfold, "item", 2) == {"sent": 1, "deleted": []}
    assert "2" in feed.read_new_messages()
    feed.run_once()
    assert len({message.key for message in feed.read_messages()}) == 5


def test_failed_key_is_reported_and_retried_with_failed_option(db, rowfold, feed):
    datasets = {"item": db.create_items(20)}
    feed.initialize(datasets, max_document="1MiB")
    db.execute_unlogged("UPDATE item SET body = REPEAT('x', 1100000) WHERE id = 13")
    assert "13" in run_resend(rowfold, "item", 12, 13, status=1)
    assert feed.read_new_messages().keys() == {"12"}
    feed.configure(datasets)
    assert run_resend(rowfold, "item", "--failed") == {"sent": 1, "deleted": []}
    assert feed.read_new_messages().keys() == {"13"}
    assert run_resend(rowfold, "item", "--failed") == {"sent": 0, "deleted": []}


def test_invalid_arguments_publish_no_messages(rowfold, item_feed):
    assert "not_an_int" in run_resend(rowfold, "item", 1, "not_an_int", status=2)
    assert "not_an_int" in run_resend(rowfold, "item", "-", stdin_text="1\nnot_an_int\n", status=2)
    assert "unknown_dataset" in run_resend(rowfold, "unknown_dataset", 1, status=2)
    run_resend(rowfold, "item", "-", stdin_text="[1, 2", status=2)
    run_resend(rowfold, "item", status=2)
    run_resend(rowfold, "item", 1, "--all", status=2)
    assert "color" in rowfold.start("resend", "item", "--where", "color = 1").wait(1, 2).stderr
    assert item_feed.run_once_and_verify() == {}


def test_heading_is_reported_and_ambiguous_keys_publish_no_messages(rowfold, item_feed):
    assert "thousands separators" in run_resend(rowfold, "item", "12,345", "13,456", status=2)
    message = run_resend(rowfold, "item", "first", 1, "second", status=2)
    assert all(text in message for text in ("nothing was sent", "`first`", "`second`"))
    assert run_resend(rowfold, "item", "-", stdin_text="views\tid\n3\t1\n4\t2\n") == {
        "sent": 2, "deleted": [], "skipped_heading": "views\tid"}
    assert item_feed.read_new_messages().keys() == {"1", "2"}
