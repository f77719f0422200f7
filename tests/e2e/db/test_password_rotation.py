"""The password rotation runbook in docs/operations.md works, with only names and paths replaced."""

import concurrent.futures
import re
import subprocess
import textwrap
import threading

import pymysql
import pytest
import yaml

from harness import REPOSITORY
from harness.database import PASSWORD
from harness.rowfold import BINARY
from harness.service import Service

NEW_PASSWORD = "c0rrect#battery"
RUNBOOK = re.search(r"^## Rotating the database password\n(.*?)^## ",
                    (REPOSITORY / "docs" / "operations.md").read_text(), re.DOTALL | re.MULTILINE)[1]


def extract_code_blocks(pattern, replacements):
    """Returns each code block whose opening fence ends a match of `pattern`."""
    blocks = [textwrap.dedent(block) for block in re.findall(pattern + r"\n(.*?) *```", RUNBOOK, re.DOTALL)]
    placeholder_pattern = "|".join(map(re.escape, replacements))
    return [re.sub(placeholder_pattern, lambda match: replacements[match[0]], block) for block in blocks]


def insert_rows_until(db, stop_event):
    with db.connect() as connection:
        item_id = 100
        while not stop_event.wait(0.01):
            item_id += 1
            connection.query(f"INSERT INTO item VALUES ({item_id}, 'written during rotation')")


def test_runbook_rotates_password_without_restart_or_loss(db, rowfold):
    user = db.create_account("SELECT, LOCK TABLES")["user"]
    db.execute(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {user}")
    replacements = {"reader": user, "OLD_PASSWORD": PASSWORD, "NEW_PASSWORD": NEW_PASSWORD, "media": db.name,
                    "/etc/rowfold": str(rowfold.directory), "rowfold check": f"{BINARY} check"}
    [config_text] = extract_code_blocks("```yaml", replacements)
    source = yaml.safe_load(config_text)["source"]
    del source["host"]
    (rowfold.directory / "client.cnf").write_text(f"[client]\npassword = {PASSWORD}\n")
    service = Service(rowfold)
    service.initialize({"item": db.create_items(10)}, source=source)
    service.start()
    add_password, remove_password = extract_code_blocks(
        rf"On {'MySQL' if db.flavor == 'mysql' else 'MariaDB'}:\s+```sql", replacements)
    [reload_script] = extract_code_blocks(
        "```sh", replacements | {"systemctl reload rowfold": f"kill -HUP {service.process.pid}"})

    def wait_for_new_message():
        message_count = len(service.read_messages())
        service.wait_for(lambda: len(service.read_messages()) > message_count, "a new message")

    stop_event = threading.Event()
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        writer = executor.submit(insert_rows_until, db, stop_event)
        try:
            db.execute(add_password)
            wait_for_new_message()
            subprocess.run(["bash", "-e", "-c", reload_script], check=True)
            service.wait_for_log("reloaded")
            db.execute(remove_password)
            # A password change does not affect open sessions, so only new sessions test the password.
            for connection_id in db.get_connection_states({"user": user}):
                db.kill_connection(connection_id)
            wait_for_new_message()
        finally:
            stop_event.set()
        writer.result()

    service.wait_for_replay_match()
    service.post("/export/item", status=202)
    service.wait_for_run(2)
    assert "denied" not in service.log and not service.find_sweep_log_lines()
    with pytest.raises(pymysql.OperationalError, match="denied"):
        pymysql.connect(unix_socket=str(db.server.socket), user=user, password=PASSWORD, ssl_disabled=True)
