"""`init` omits likely secrets, `check` reports them, and other accounts cannot read them."""

import json
import socket
import stat
from pathlib import Path

import pytest

from harness.init import run_init_as_root

# Every secret value contains `private`.
RANDOM_SECRET = "private1a2b3c4d5e6f7a8b9c0d1e2f3"
PASSWORD_HASH = f"$2y$10${RANDOM_SECRET}"

SHOP_SCHEMA = f"""
CREATE TABLE customer (id INT PRIMARY KEY, email VARCHAR(99), password CHAR(60), code VARCHAR(40),
  legacy VARCHAR(99), has_password TINYINT, password_changed DATE);
CREATE TABLE product (id INT PRIMARY KEY, code VARCHAR(40), image_hash CHAR(32), description TEXT);
CREATE TABLE oc_session (session_id CHAR(32) PRIMARY KEY, data TEXT, expire DATETIME);
CREATE TABLE cart (id INT PRIMARY KEY, product_id INT, visit CHAR(32),
  FOREIGN KEY (visit) REFERENCES oc_session (session_id));
CREATE TABLE oc_api (api_id INT PRIMARY KEY, username VARCHAR(64), `key` TEXT);
CREATE TABLE password_resets (id INT PRIMARY KEY, customer_id INT, code CHAR(8));
CREATE TABLE oc_setting (id INT PRIMARY KEY, code VARCHAR(32), `key` VARCHAR(64), value TEXT);
CREATE TABLE training_sessions (id INT PRIMARY KEY, title VARCHAR(20));
INSERT INTO customer VALUES (1, 'a@example.invalid', 'private', '', '{PASSWORD_HASH}', 1, NULL);
INSERT INTO product VALUES (1, 'SKU-1', MD5('image'), 'The secret of a good password');
INSERT INTO oc_session VALUES ('private', 'private', NOW());
INSERT INTO cart VALUES (1, 1, 'private');
INSERT INTO oc_api VALUES (1, 'default', 'private');
INSERT INTO password_resets VALUES (1, 1, 'private');
INSERT INTO oc_setting VALUES (1, 'config', 'config_name', 'Shop'),
  (2, 'config', 'config_mail_smtp_password', 'private')
"""

WEBMAIL_SCHEMA = f"""
CREATE TABLE users (user_id INT PRIMARY KEY, username VARCHAR(99), preferences TEXT, feed_key VARCHAR(64));
CREATE TABLE session (sess_id VARCHAR(128) PRIMARY KEY, changed DATETIME, ip VARCHAR(40), vars TEXT);
CREATE TABLE contacts (contact_id INT PRIMARY KEY, user_id INT, name VARCHAR(99));
CREATE TABLE `system` (name VARCHAR(64) PRIMARY KEY, value TEXT);
INSERT INTO users VALUES (1, 'a', 'a:1:{{s:9:"smtp_pass";s:7:"private";}}', '{RANDOM_SECRET}');
INSERT INTO session VALUES ('private', NOW(), '::1', 'private');
INSERT INTO contacts VALUES (1, 1, 'b');
INSERT INTO `system` VALUES ('version', '1'), ('relay', 'smtp://user:private@mail.invalid')
"""

BLOG_SCHEMA = """
CREATE TABLE wp_posts (ID INT PRIMARY KEY, post_content TEXT, post_password VARCHAR(255), `*` INT);
CREATE TABLE wp_postmeta (meta_id INT PRIMARY KEY, post_id INT, meta_key VARCHAR(255), meta_value TEXT);
INSERT INTO wp_posts VALUES (1, 'A hash starts with $2y$10$abcdefghijklmnopqrstuvwxyz', 'private', 7);
INSERT INTO wp_postmeta VALUES (1, 1, 'salt', '1 g'), (2, 1, '_payment_token', 'private'), (3, 1, NULL, 'x')
"""


def export_and_assert_no_secrets(rowfold, config_text):
    """Asserts that no secret is printed or exported. Returns the first document of each dataset."""
    assert "private" not in config_text
    rowfold.run("export")
    documents = {}
    for dataset in rowfold.config["datasets"]:
        lines = list(rowfold.read_latest_run(dataset).get_lines_by_key().values())
        assert "private" not in "".join(lines), dataset
        documents[dataset] = json.loads(lines[0]) if lines else None
    return documents


def test_init_omits_shop_sessions_keys_reset_codes_and_settings(db, rowfold):
    db.execute(SHOP_SCHEMA)
    config_text = run_init_as_root(rowfold).stdout
    db.execute("UPDATE customer SET code = 'private'; ALTER TABLE product ADD password_hash CHAR(7) "
               "DEFAULT 'private'; ALTER TABLE cart ADD token CHAR(7) DEFAULT 'private'")
    documents = export_and_assert_no_secrets(rowfold, config_text)
    assert set(documents) == {"customer", "product", "cart", "training_sessions"}
    for table in ("oc_session", "oc_api", "password_resets", "oc_setting"):
        assert f"# Omitted: {table} " in config_text
    assert "look like secrets: password, code, legacy" in config_text
    assert list(documents["customer"]) == ["id", "email", "has_password", "password_changed"]
    assert list(documents["product"]) == ["id", "code", "image_hash", "description", "carts"]


def test_init_exports_named_sensitive_table_without_secret_columns(db, rowfold):
    db.execute(SHOP_SCHEMA)
    config_text = run_init_as_root(rowfold, "oc_api", "oc_setting").stdout
    assert config_text.count("# Warning: this table") == 2
    assert export_and_assert_no_secrets(rowfold, config_text) == {
        "oc_api": {"api_id": 1, "username": "default"},
        "oc_setting": {"id": 1, "code": "config", "key": "config_name"}}
    assert "key that looks like a secret" in run_init_as_root(rowfold, "oc_session", status=2).stderr


def test_init_omits_webmail_secrets_found_by_value(db, rowfold):
    db.execute(WEBMAIL_SCHEMA)
    documents = export_and_assert_no_secrets(rowfold, run_init_as_root(rowfold).stdout)
    assert set(documents) == {"users", "contacts"}
    assert documents["contacts"]["user"] == {"user_id": 1, "username": "a"}


def test_init_keeps_blog_content_and_filters_secret_attribute_rows(db, rowfold):
    db.execute(BLOG_SCHEMA)
    post = export_and_assert_no_secrets(rowfold, run_init_as_root(rowfold).stdout)["wp_posts"]
    assert post["post_content"].startswith("A hash") and post["*"] == 7
    assert [row["meta_value"] for row in post["wp_postmetas"]] == ["1 g", "x"]


def test_init_samples_last_rows_of_large_table(db, rowfold):
    db.create_items(1000)
    db.execute(f"INSERT INTO item (id, body) VALUES (5000, '{PASSWORD_HASH}')")
    assert "look like secrets: body" in run_init_as_root(rowfold).stdout


def test_check_warns_only_where_wildcard_publishes_secret(db, rowfold):
    db.execute(SHOP_SCHEMA)
    rowfold.configure("""
        implicit: {table: customer, omit: [CODE, legacy]}
        nested: {table: customer, omit: [password, code], fields: [id, {details: {fields: ["*"]}}]}
        listed: {table: customer, omit: [code, legacy], fields: ["*", password]}
        child: {table: product, fields: [id, {api: {one: oc_api, join: {api_id: id}}}]}
        lookup: {table: product, fields: [id, {a: {lookup: setting, by: id}}, {b: {lookup: setting, by: id}}]}
        public: {table: product}
    """, {"setting": {"table": "oc_setting"}})
    report = rowfold.run("check").stdout
    warnings = [line for line in report.splitlines() if "looks like a secret" in line]
    assert [line.split("publishes ")[1].split(",")[0] for line in warnings] == [
        "`customer`.`password`", "`customer`.`legacy`", "`oc_api`.`key`", "`oc_setting`.`value`"]
    assert "private" not in report


@pytest.mark.parametrize("arguments", [["init", "-pprivate"], ["init", "--password=private"],
                                       ["--password=private", "init"]])
def test_password_is_overwritten_in_process_list(rowfold, arguments):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        process = rowfold.start(*arguments, "--no-defaults", "-h127.0.0.1", f"-P{listener.getsockname()[1]}",
                                "shop")
        with listener.accept()[0]:
            command_line = Path(f"/proc/{process.pid}/cmdline").read_text()
    assert "shop" in command_line and "private" not in command_line


def test_url_credentials_are_sent_but_overwritten_in_process_list(db, rowfold):
    rowfold.configure({"item": db.create_items(1)})
    rowfold.export()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        process = rowfold.start("index", "item", "--url", f"http://user:private@{address}")
        with listener.accept()[0] as connection:
            assert b"Basic dXNlcjpwcml2YXRl" in connection.recv(4096)
            command_line = Path(f"/proc/{process.pid}/cmdline").read_text()
    assert f"http://xxxxxxxxxxxx@{address}" in command_line


@pytest.mark.parametrize("scheme, status", [("http", 1), ("ftp", 2)])
def test_pull_does_not_log_url_credentials(rowfold, scheme, status):
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        url = f"{scheme}://user:private@127.0.0.1:{bound_socket.getsockname()[1]}"
        process = rowfold.run("pull", "item", "--from", url, "--to", "output", status=status)
    assert "127.0.0.1" in process.stderr and "private" not in process.stderr


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def build_umask_wrapper(umask):
    return ["sh", "-c", f'umask {umask}; exec "$@"', "sh"]


@pytest.mark.parametrize("command, umask, expected_mode", [
    (["export"], "022", 0o750), (["feed", "--once"], "022", 0o750), (["plan", "item"], "022", 0o750),
    (["export"], "077", 0o700)])
def test_new_data_dir_is_not_world_readable(db, rowfold, command, umask, expected_mode):
    rowfold.configure({"item": db.create_items(1)}, data_dir="parent/data/")
    rowfold.run(*command, wrapper=build_umask_wrapper(umask))
    assert get_mode(rowfold.directory / "parent/data") == expected_mode


def test_existing_data_dir_retains_mode_and_new_archive_is_not_world_readable(db, rowfold):
    rowfold.configure({"item": db.create_items(1)}, retention={"keep": 1, "archive": "archive"})
    rowfold.data_dir.mkdir()
    rowfold.data_dir.chmod(0o755)
    for _ in range(2):
        rowfold.run("export", wrapper=build_umask_wrapper("022"))
    run_directory = rowfold.read_latest_run().directory.resolve()
    assert {get_mode(path) for path in (run_directory, *run_directory.parents[:3])} == {0o755}
    assert get_mode(rowfold.directory / "archive") == 0o750


def test_new_pull_directory_is_not_world_readable(db, rowfold):
    rowfold.configure({"item": db.create_items(1)})
    rowfold.export()
    rowfold.run("pull", "item", "--from", "data", "--to", "pulled", wrapper=build_umask_wrapper("022"))
    assert get_mode(rowfold.directory / "pulled") == 0o750
