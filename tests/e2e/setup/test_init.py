"""`init` prints a configuration that works unedited."""

import json
import re
import subprocess
import sys

import pytest

from harness import REPOSITORY, sakila
from harness.database import PASSWORD
from harness.feed import Feed
from harness.init import run_init, run_init_as_root
from harness.rowfold import Rowfold

EDGE_CASE_SCHEMA = """
SET foreign_key_checks = 0;
CREATE TABLE `order` (id INT PRIMARY KEY, `select` VARCHAR(20), `null` INT, `a: b` TEXT, `${HOME}` INT,
  `用户_id` INT, last_line INT, FOREIGN KEY (last_line) REFERENCES `order line` (id) ON DELETE SET NULL);
CREATE TABLE `order line` (id INT PRIMARY KEY, `key` INT, quantity INT,
  FOREIGN KEY (`key`) REFERENCES `order` (id) ON DELETE CASCADE);
CREATE TABLE `用户` (id INT PRIMARY KEY, `姓名` VARCHAR(20), `密码` VARCHAR(64), passwordHash CHAR(10),
  api_key CHAR(10), passengers INT, manager_id INT, FOREIGN KEY (manager_id) REFERENCES `用户` (id));
CREATE TABLE `group` (code VARCHAR(10) PRIMARY KEY, title VARCHAR(20));
CREATE TABLE membership (`用户_id` INT, `group` VARCHAR(10), PRIMARY KEY (`用户_id`, `group`),
  FOREIGN KEY (`group`) REFERENCES `group` (code));
CREATE TABLE note (order_id INT, body TEXT);
CREATE TABLE log (line TEXT);
CREATE TABLE session (token CHAR(10) PRIMARY KEY, seen DATETIME);
CREATE TABLE `v1.settings` (name VARCHAR(10) PRIMARY KEY, value TEXT);
CREATE VIEW totals AS SELECT COUNT(*) n FROM `order`;
INSERT INTO `用户` VALUES (1, '李', 'private1', 'private2', 'private3', 2, NULL),
  (2, '王', 'private4', '', '', 0, 1);
INSERT INTO `order` VALUES (1, 'x', NULL, 'y', 7, 2, 11), (2, NULL, 0, '', 8, NULL, NULL);
INSERT INTO `order line` VALUES (10, 1, 3), (11, 1, 4);
INSERT INTO `group` VALUES ('a', 'Admins');
INSERT INTO membership VALUES (1, 'A');
INSERT INTO note VALUES (1, 'second'), (1, 'first');
INSERT INTO session VALUES ('private5', NOW());
INSERT INTO `v1.settings` VALUES ('k', 'v');
SET foreign_key_checks = 1
"""


def verify_export_and_feed(rowfold, change_sql):
    assert "PROBLEM" not in rowfold.run("check").stdout
    rowfold.run("export")
    rowfold.database.execute(change_sql)
    feed = Feed(rowfold)
    feed.run_once()
    assert any(feed.read_messages(dataset) for dataset in rowfold.config["datasets"])
    return feed


@pytest.mark.extended
def test_catalog_config_has_children_lists_and_dictionaries(db, rowfold, tmp_path):
    catalog_directory = tmp_path / "catalog"
    subprocess.run([sys.executable, REPOSITORY / "bench/catalogue/generate.py", catalog_directory,
                    "--videos", "1000"], check=True)
    with (catalog_directory / "load.sql").open("rb") as script:
        subprocess.run(db.primary.build_client_command(db.name), stdin=script,
                       cwd=catalog_directory, check=True,
                       stdout=subprocess.DEVNULL)
    config_text = run_init_as_root(rowfold).stdout
    assert len(config_text.splitlines()) < 60 and "secret" not in config_text
    assert set(rowfold.config["datasets"]) == {"album", "video"}
    assert set(rowfold.config["dictionaries"]) == {"area", "category", "tag"}
    verify_export_and_feed(rowfold,
                           "UPDATE tag SET name = 'new' WHERE id = 1").assert_replay_matches_database()
    [(key,)] = db.execute("SELECT MIN(video_id) FROM video_tag JOIN video_stat USING (video_id) "
                          "WHERE tag_id = 1")
    video = json.loads(rowfold.run("show", "video", key).stdout)
    assert video["tags"][0] == "new"
    assert video["album"]["id"] == video["album_id"]
    assert video["stat"]["video_id"] == video["streams"][0]["video_id"] == key


@pytest.mark.extended
def test_sakila_config_works_unedited(server, tmp_path):
    with sakila.load_database(server) as (database, _), Rowfold(tmp_path, database) as rowfold:
        config_text = run_init_as_root(rowfold).stdout
        assert set(re.findall("look like secrets: (.*)", config_text)) == {"password"}
        assert not re.search("mitted: .*(credentials|secret)", config_text)
        feed = verify_export_and_feed(rowfold, "UPDATE category SET name = 'Facts' WHERE category_id = 6")
        film = json.loads(feed.replay_messages("film")["1"])
        assert (film["language"], film["categories"], len(film["actors"])) == ("English", ["Facts"], 10)
        assert "password" not in json.loads(feed.replay_messages("staff")["1"])


def test_config_handles_cycles_reserved_words_unicode_names_and_keyless_tables(db, rowfold):
    db.execute(EDGE_CASE_SCHEMA)
    config_text = run_init_as_root(rowfold).stdout
    assert set(rowfold.config["datasets"]) == {"order", "order_line", "用户", "v1_settings"}
    for reason in ("log has no primary key", "totals is a view", "session looks like a table of"):
        assert f"# Omitted: {reason}" in config_text
    feed = verify_export_and_feed(rowfold, "UPDATE `order line` SET quantity = 5 WHERE id = 10")

    order = json.loads(feed.replay_messages("order")["1"])
    assert (order["select"], order["null"], order["a: b"], order["${HOME}"]) == ("x", None, "y", 7)
    assert order["order line"]["id"] == 11
    assert [line["quantity"] for line in order["order lines"]] == [5, 4]
    assert [note["body"] for note in order["notes"]] == ["first", "second"]
    user = json.loads(feed.replay_messages("用户")["1"])
    assert user["groups"] == ["Admins"]
    assert [child["姓名"] for child in user["children"]] == ["王"]


def test_secret_columns_are_omitted_at_every_depth_with_comment(db, rowfold):
    db.execute(EDGE_CASE_SCHEMA)
    assert "look like secrets" in run_init_as_root(rowfold).stdout
    rowfold.run("export")
    for dataset in rowfold.config["datasets"]:
        assert "private" not in "".join(rowfold.read_latest_run(dataset).get_lines_by_key().values())
    assert json.loads(rowfold.read_latest_run("用户").get_lines_by_key()["1"])["passengers"] == 2


def test_only_named_tables_become_datasets(db, rowfold):
    db.execute(EDGE_CASE_SCHEMA)
    run_init_as_root(rowfold, "group")
    assert list(rowfold.config["datasets"]) == ["group"]
    assert json.loads(rowfold.export().get_lines_by_key()["a"])["用户"][0]["姓名"] == "李"
    assert "did you mean `order`" in run_init_as_root(rowfold, "ordr", status=2).stderr
    assert "no primary key" in run_init_as_root(rowfold, "log", status=2).stderr


def test_empty_database_is_usage_error(rowfold):
    process = run_init_as_root(rowfold, status=2)
    assert process.stdout == ""
    assert "no table" in process.stderr


@pytest.mark.parametrize("password_source", ["short_option", "long_option", "environment", "option_file"])
def test_password_is_used_but_never_printed(db, rowfold, password_source):
    db.create_items(3)
    user = db.create_account()["user"]
    address_arguments = ["-h", "127.0.0.1", f"-P{db.server.port}"]
    environment = {} if password_source == "option_file" else {"MYSQL_PWD": PASSWORD}
    if password_source == "option_file":
        (rowfold.directory / ".my.cnf").write_text(
            f"[mysqld]\nuser = mysql\n[client]\r\nhost=127.0.0.1\r\nport = {db.server.port}\n"
            f"user={user}  # me\npassword = \"{PASSWORD}\"\nquick\n!includedir /nowhere\n")
    arguments = {"short_option": [*address_arguments, f"-u{user}", f"-p{PASSWORD}"],
                 "long_option": [*address_arguments, "--user", user, f"--password={PASSWORD}"],
                 "environment": [*address_arguments, "-u", user], "option_file": []}[password_source]
    init_environment = environment if password_source == "environment" else {}
    process = run_init(rowfold, *arguments, db.name, **init_environment)
    assert PASSWORD not in process.stdout + process.stderr
    assert ("MYSQL_PWD" in process.stderr) == (password_source in ("short_option", "long_option"))
    rowfold.run("export", environment={"HOME": str(rowfold.directory), **environment})
    assert len(rowfold.read_latest_run().get_lines_by_key()) == 3


def test_show_pretty_changes_only_whitespace(db, rowfold):
    db.execute("CREATE TABLE t (id INT PRIMARY KEY, n DECIMAL(38,2), s TEXT, tags SET('a', 'b'), e SET('a'));"
               "INSERT INTO t VALUES (1, 123456789012345678901234567890.10, '{\"a\": [,]}', 'a,b', '')")
    rowfold.configure({"t": {"table": "t"}})
    assert rowfold.run("show", "--pretty", "t", 1).stdout == """{
  "id": 1,
  "n": 123456789012345678901234567890.10,
  "s": "{\\"a\\": [,]}",
  "tags": [
    "a",
    "b"
  ],
  "e": []
}
"""
