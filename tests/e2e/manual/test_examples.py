"""The configurations in etc/ run unedited."""

import json
import subprocess
import sys

import pytest

from harness import REPOSITORY
from harness.rowfold import BINARY, Rowfold
from harness.service import Service
from kafka import MockKafka

pytestmark = pytest.mark.any_server

CATALOG_DIRECTORY = REPOSITORY / "bench" / "catalogue"
ADMIN_TOKEN, READ_TOKEN = "an-admin-token-for-tests", "a-read-token-for-tests"

WORDPRESS_SQL = """
    CREATE TABLE wp_users (ID BIGINT UNSIGNED PRIMARY KEY, user_pass VARCHAR(255), user_nicename VARCHAR(50),
        display_name VARCHAR(250));
    CREATE TABLE wp_posts (ID BIGINT UNSIGNED PRIMARY KEY, post_author BIGINT UNSIGNED,
        post_date_gmt DATETIME, post_content LONGTEXT, post_title TEXT, post_status VARCHAR(20),
        post_password VARCHAR(255), post_name VARCHAR(200), post_type VARCHAR(20));
    CREATE TABLE wp_postmeta (meta_id BIGINT UNSIGNED PRIMARY KEY, post_id BIGINT UNSIGNED,
        meta_key VARCHAR(255), meta_value LONGTEXT, KEY (post_id));
    CREATE TABLE wp_terms (term_id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(200), slug VARCHAR(200));
    CREATE TABLE wp_term_taxonomy (term_taxonomy_id BIGINT UNSIGNED PRIMARY KEY, term_id BIGINT UNSIGNED,
        taxonomy VARCHAR(32), UNIQUE (term_id, taxonomy));
    CREATE TABLE wp_term_relationships (object_id BIGINT UNSIGNED, term_taxonomy_id BIGINT UNSIGNED,
        term_order INT, PRIMARY KEY (object_id, term_taxonomy_id), KEY (term_taxonomy_id));
    CREATE TABLE wp_comments (comment_ID BIGINT UNSIGNED PRIMARY KEY, comment_post_ID BIGINT UNSIGNED,
        comment_approved VARCHAR(20), KEY (comment_post_ID));
    INSERT INTO wp_users VALUES (1, 'hash', 'ana', 'Ana');
    INSERT INTO wp_posts VALUES
        (1, 1, '2024-05-01 08:00:00', '<p>Low</p>', 'Tides', 'publish', '', 'tides', 'post'),
        (2, 0, '2024-05-02 08:00:00', '', 'About', 'publish', '', 'about', 'page'),
        (3, 1, '0000-00-00 00:00:00', '', 'Draft', 'draft', '', '', 'post'),
        (4, 1, '2024-05-03 08:00:00', '', 'Locked', 'publish', 'word', 'locked', 'post'),
        (5, 1, '2024-05-03 08:00:00', '', 'Menu', 'publish', '', 'menu', 'nav_menu_item');
    INSERT INTO wp_postmeta VALUES
        (1, 1, '_edit_lock', '1:1'), (2, 1, 'mood', 'calm'), (3, 1, 'mood', 'late');
    INSERT INTO wp_terms VALUES (1, 'News', 'news'), (2, 'Sea', 'sea'), (3, 'Moon', 'moon');
    INSERT INTO wp_term_taxonomy VALUES (11, 1, 'category'), (12, 2, 'post_tag'), (13, 3, 'post_tag');
    INSERT INTO wp_term_relationships VALUES (1, 11, 0), (1, 12, 2), (1, 13, 1);
    INSERT INTO wp_comments VALUES (1, 1, '1'), (2, 1, 'spam')"""


@pytest.fixture
def environment(db):
    account = db.create_account("SELECT, LOCK TABLES")
    return {"DB_HOST": "127.0.0.1", "DB_PORT": str(db.server.port), "DB_NAME": db.name,
            "DB_USER": account["user"], "DB_PASSWORD": account["password"]}


def install_example_config(rowfold, name):
    rowfold.config_path.write_text((REPOSITORY / "etc" / name).read_text())


def test_default_config_requires_database_name_and_token(db, rowfold, environment):
    db.execute("""
        CREATE TABLE album (id INT PRIMARY KEY, title TEXT);
        CREATE TABLE video (id INT PRIMARY KEY, album_id INT, title TEXT);
        INSERT INTO album VALUES (7, 'Harbour')""")
    install_example_config(rowfold, "rowfold.yaml")
    assert "ROWFOLD_TOKEN" in rowfold.run("serve", status=2, environment=environment).stderr
    environment["ROWFOLD_TOKEN"] = "a-token-for-this-test"
    rowfold.run("export", environment=environment)
    assert rowfold.read_latest_run("album").parse_documents() == [{"id": 7, "title": "Harbour", "videos": []}]
    del environment["DB_NAME"]
    assert "DB_NAME" in rowfold.run("serve", status=2, environment=environment).stderr


def test_wordpress_posts_include_metadata_and_terms(db, rowfold, environment):
    db.execute(WORDPRESS_SQL)
    install_example_config(rowfold, "wordpress.yaml")
    rowfold.run("export", environment=environment)
    assert rowfold.read_latest_run("post").parse_documents() == [
        {"id": 1, "type": "post", "slug": "tides", "title": "Tides", "content": "<p>Low</p>",
         "published": "2024-05-01T08:00:00", "author": {"name": "Ana", "slug": "ana"},
         "meta": {"mood": "calm"},
         "terms": {"category": [{"name": "News", "slug": "news"}],
                   "post_tag": [{"name": "Moon", "slug": "moon"}, {"name": "Sea", "slug": "sea"}]},
         "comments": 1},
        {"id": 2, "type": "page", "slug": "about", "title": "About", "content": "",
         "published": "2024-05-02T08:00:00", "author": None, "meta": {}, "terms": {}, "comments": 0},
    ]

    db.execute("UPDATE wp_terms SET name = 'Ocean' WHERE term_id = 2")
    rowfold.run("feed", "--once", environment=environment)
    message_lines = rowfold.run("tail", "post", "--exit", environment=environment).stdout.splitlines()
    documents = [json.loads(line)["document"] for line in message_lines]
    assert [document["terms"]["post_tag"][1]["name"] for document in documents] == ["Ocean"]


def load_catalog(db, output_directory):
    subprocess.run([sys.executable, CATALOG_DIRECTORY / "generate.py", output_directory, "--videos", "10000"],
                   check=True)
    with (output_directory / "load.sql").open() as script:
        subprocess.run(db.primary.build_client_command(db.name), cwd=output_directory, stdin=script,
                       stdout=subprocess.DEVNULL, check=True)


def start_video_host(rowfold, environment, feed_state):
    environment = {**environment, "DATA_DIR": str(rowfold.data_dir), "LISTEN": "127.0.0.1:0",
                   "PUBLIC_URL": "http://127.0.0.1:8460", "ROWFOLD_ADMIN_TOKEN": ADMIN_TOKEN,
                   "ROWFOLD_READ_TOKEN": READ_TOKEN}
    install_example_config(rowfold, "video-site.yaml")
    rowfold.run("export", environment=environment)
    assert [len(rowfold.read_latest_run(name).parts) for name in ("video", "album")] == [600, 440]
    rowfold.config = {"http": {"token": ADMIN_TOKEN}}
    return Service(rowfold).start(feed_state=feed_state, environment=environment)


@pytest.mark.extended
def test_video_site_exports_on_both_hosts_and_fails_over_to_standby(db, rowfold, environment, tmp_path):
    for name in ("rows", "standby"):
        (tmp_path / name).mkdir()
    load_catalog(db, tmp_path / "rows")
    db.execute(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {environment['DB_USER']}")

    with (MockKafka(BINARY.with_name("mock_kafka")) as kafka,
          Rowfold(tmp_path / "standby", db) as standby_rowfold):
        def update_title_and_wait(host, title):
            db.execute("UPDATE album SET title = %s ORDER BY id LIMIT 1", [title])
            host.wait_for(lambda: any(title.encode() in record.value for record in kafka.read_topic("album")),
                          f"a message with title `{title}`")

        for topic in ("video", "album"):
            kafka.create_topic(topic, 2)
        environment["KAFKA_BROKERS"] = kafka.address
        primary = start_video_host(rowfold, environment, "running")
        standby = start_video_host(standby_rowfold, {**environment, "STANDBY": "true"}, "standby")
        assert rowfold.read_latest_run("video").lines == standby_rowfold.read_latest_run("video").lines
        standby.get("/runs/album/latest/_manifest.json", token=READ_TOKEN)

        update_title_and_wait(primary, "From the first host")
        primary.stop()
        standby.post("/feed/resume")
        update_title_and_wait(standby, "From the second host")
        standby.stop()
