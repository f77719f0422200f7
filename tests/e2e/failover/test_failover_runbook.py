"""The configuration and commands in docs/failover.md work, with only addresses and accounts replaced."""

import re
import shlex
import subprocess

import pytest
import yaml

from harness import REPOSITORY

RUNBOOK = (REPOSITORY / "docs" / "failover.md").read_text()
SWITCHOVER_HEADINGS = {"mariadb": "Switchover on MariaDB", "mysql": "Switchover on MySQL"}


def extract_code_block(heading):
    return re.search(rf"^#+ {heading}\n.*?```\w+\n(.*?)```", RUNBOOK, re.DOTALL | re.MULTILINE)[1]


def run_commands(heading, failover):
    servers = dict(zip(("db1", "db2"), failover.pair.servers))
    script = re.sub(r"(?:mariadb|mysql) -h (db\d)",
                    lambda match: shlex.join(servers[match[1]].build_client_command()),
                    extract_code_block(heading))
    script = re.sub(r"'(db\d)', (\w+_PORT) = 3306",
                    lambda match: f"'127.0.0.1', {match[2]} = {servers[match[1]].port}", script)
    script = script.replace("'replication'", "'root'").replace("localhost:8460", failover.service.url)
    assert not re.search(r" -h |'db\d'|localhost", script), f"an address was not replaced:\n{script}"
    result = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, f"{script}\n{result.stderr}"
    return result.stdout


def assert_feed_follows_new_primary(failover, expected_log_text):
    pair, service = failover.pair, failover.service
    pair.primary, pair.replica = pair.replica, pair.primary
    failover.update_item(2, "new primary")
    service.wait_for_replay_match()
    assert "rowfold_feed_pending" in run_commands("What to check", failover)
    assert service.get_status()["feed"]["server"].endswith(f":{pair.primary.port}")
    assert "restarting the feed" in service.log
    assert expected_log_text in service.log


@pytest.fixture(autouse=True)
def documented_service(pair, failover, service):
    failover.initialize("host_list")
    config = extract_code_block("Configuration")
    for name, server in zip(("db1", "db2"), pair.servers):
        config = config.replace(f"{name}:3306", f"127.0.0.1:{server.port}")
    source = yaml.safe_load(config)["source"]
    assert all(host.startswith("127.0.0.1:") for host in source["host"])
    failover.configure("host_list", source)
    service.start()


def test_planned_switchover(flavor, pair, failover):
    run_commands(SWITCHOVER_HEADINGS[flavor], failover)
    assert_feed_follows_new_primary(failover, "resuming `item` by GTID")
    pair.wait_for_replica()
    assert failover.count_sweeps() == 0


def test_unplanned_failover(pair, failover, service):
    pair.stop_replication()
    failover.update_item(1, "lost")
    service.wait_for_replay_match()
    pair.primary.kill()
    run_commands("Unplanned failover", failover)
    assert_feed_follows_new_primary(failover, "sweeping `item`")
