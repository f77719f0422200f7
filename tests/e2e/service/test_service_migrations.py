"""The configuration and commands in docs/migrations.md work, with only addresses and names replaced."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from harness import REPOSITORY
from harness.random_migrations import wrap_in_statement_format
from harness.rowfold import BINARY

RUNBOOK = (REPOSITORY / "docs" / "migrations.md").read_text()

pytestmark = pytest.mark.skip_if_trait("select-only", "requires binlog access")


def extract_code_block(heading):
    return re.search(rf"^#+ {heading}\n.*?```\w+\n(.*?)```", RUNBOOK, re.DOTALL | re.MULTILINE)[1]


def start_commands(heading, db, service):
    replacements = {
        "mariadb shop": shlex.join(db.primary.build_client_command(db.name)),
        "rowfold check": f"sleep {0.5 if db.waits_for_replica else 0}; {BINARY} check",
        "systemctl reload rowfold": f"kill -HUP {service.process.pid}",
        "localhost:8460": service.url,
        "D=shop": f"--no-version-check --recursion-method=none S={db.primary.socket},u=root,D={db.name}",
    }
    script = re.sub("|".join(replacements), lambda match: replacements[match[0]], extract_code_block(heading))
    assert not re.search(r"shop|systemctl|localhost", script), f"an address was not replaced:\n{script}"
    return subprocess.Popen(["bash", "-e", "-c", script], cwd=service.rowfold.directory, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def run_commands(heading, db, service):
    with start_commands(heading, db, service) as process:
        output, _ = process.communicate()
    assert process.returncode == 0, output
    service.rowfold.config = yaml.safe_load(service.rowfold.config_path.read_text())
    return output


def wait_until_published(db, service):
    def is_published():
        status = json.loads(run_commands("Check the result", db, service))
        sweep = status["datasets"][0]["feed"]["sweep"]
        return sweep["finished"] and not (status["problems"] or sweep["requested"] or sweep["running"])
    service.wait_for_replay_match()
    service.wait_for(is_published, "the end of the sweep")


@pytest.fixture(autouse=True)
def documented_service(db, service):
    db.execute("CREATE TABLE video (id INT PRIMARY KEY, title TEXT)")
    db.fill_table("video", 500, "n, MD5(n)")
    definition = extract_code_block("Schema and definition changes")
    service.initialize(yaml.safe_load(definition)["datasets"])
    config_path = service.rowfold.config_path
    config_path.write_text(config_path.read_text().partition("datasets:")[0] + definition)
    service.start()


def test_field_is_added_and_column_is_renamed(db, service):
    run_commands("Add a field", db, service)
    wait_until_published(db, service)
    assert service.read_new_messages()["1"].document["rating"] == 0
    assert len(service.find_sweep_log_lines()) == 1

    run_commands("Rename a column that a dataset reads", db, service)
    db.execute("UPDATE video SET headline = 'new' WHERE id = 1")
    wait_until_published(db, service)
    assert {key: message.document for key, message in service.read_new_messages().items()} == {
        "1": {"id": 1, "title": "new", "rating": 0}}


@pytest.mark.extended
@pytest.mark.skipif(not shutil.which("pt-online-schema-change"), reason="percona-toolkit is not installed")
def test_online_schema_change_costs_one_sweep(db, service):
    db.execute("CREATE TABLE heartbeat (n INT)")
    with start_commands("Rebuild a large table online", db, service) as tool:
        write_count = 0
        while tool.poll() is None:
            write_count += 1
            db.execute(f"UPDATE video SET title = 'write {write_count}' WHERE id = {write_count % 500 + 1};"
                       + wrap_in_statement_format("INSERT INTO heartbeat VALUES (1)"))
        assert tool.returncode == 0, tool.stdout.read()
    assert "bigint" in db.execute("SHOW CREATE TABLE video")[0][1]
    wait_until_published(db, service)
    db.execute("INSERT INTO video VALUES (5000000000, 'wide key')")
    service.wait_for_replay_match()
    assert service.read_new_messages()["5000000000"].cause == "change"
    assert len(service.find_sweep_log_lines()) == 1
