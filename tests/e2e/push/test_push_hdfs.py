"""`push` to a real HDFS: checksums, refusals and authentication."""

import pytest

from harness.destinations import DATE, EARLIER_RUN, LATER_RUN, REAL_SERVER_MARKS, make_run_of_sizes
from harness.request_proxy import RequestProxy
from secure_hdfs_cluster import SecureHdfsCluster

pytestmark = REAL_SERVER_MARKS
BLOCK_SIZE = 64 * 1024


@pytest.fixture
def destination_kind():
    return "hdfs"


def test_checksums_match_without_reading_files_back(pusher, destination):
    run = make_run_of_sizes(0, 1, 512, 513, BLOCK_SIZE, BLOCK_SIZE + 1, 3 * BLOCK_SIZE, 5 * BLOCK_SIZE - 7)
    log = pusher.run(run, destination, "--log-level", "debug").stderr
    assert log.count("GETFILECHECKSUM") == 8  # the manifest, and each part that is not empty
    assert [line for line in log.splitlines() if "OPEN" in line and ".part-" in line] == []
    destination.assert_has_run(run)


def test_a_file_that_is_damaged_in_transit_is_sent_again(pusher, destination):
    data_node_port = int(destination.server.settings["dfs.datanode.http.address"].partition(":")[2])
    sample = EARLIER_RUN["part-00001.jsonl"][100:120]
    with RequestProxy(destination.port) as name_node, RequestProxy(data_node_port) as data_node:
        real_port, proxy_port = b":%d/" % data_node_port, b":%d/" % data_node.port
        name_node.rewrite_response = lambda chunk: chunk.replace(real_port, proxy_port)
        data_node.corrupt_once(sample)
        assert "differs from" in pusher.run(EARLIER_RUN, destination, port=name_node.port).stderr
    destination.assert_has_run(EARLIER_RUN)
    destination.assert_no_leftovers()


def test_another_user_is_denied(pusher, destination):
    process = pusher.run(EARLIER_RUN, destination, status=1, environment={"HADOOP_USER_NAME": "guest"})
    assert "Permission denied: user=guest" in process.stderr
    assert "retrying" not in process.stderr


def test_an_exceeded_quota_keeps_the_old_partition(pusher, destination):
    pusher.run(EARLIER_RUN, destination)
    destination.server.send_request("PUT", destination.root,
                                    {"op": "SETQUOTA", "storagespacequota": "400000"})
    assert "QuotaExceeded" in pusher.run(LATER_RUN, destination, status=1).stderr
    destination.assert_has_run(EARLIER_RUN)
    destination.server.send_request("PUT", destination.root, {"op": "SETQUOTA", "storagespacequota": "-1"})
    pusher.run(LATER_RUN, destination)
    destination.assert_has_run(LATER_RUN)
    destination.assert_no_leftovers()


def test_an_empty_partition_directory_is_replaced(pusher, destination):
    destination.server.send_request("PUT", f"{destination.root}/item/dt={DATE}", {"op": "MKDIRS"})
    pusher.run(EARLIER_RUN, destination)
    destination.assert_has_run(EARLIER_RUN)


def test_kerberos_and_delegation_tokens_over_https(pusher, tmp_path):
    (tmp_path / "secure").mkdir()
    with SecureHdfsCluster(tmp_path / "secure") as cluster:
        def push_run(run, environment, status=0, options=("--ca", cluster.certificate_path)):
            return pusher.rowfold.run(
                "push", pusher.get_run_directory(run), "--to",
                f"swebhdfs://localhost:{cluster.http_ports[0]}/lake",
                "--log-level", "debug", *options, environment=cluster.environment | environment,
                status=status).stderr

        def read_first_part():
            return cluster.send_authenticated_request(f"/lake/item/dt={DATE}/part-00000.jsonl?op=OPEN")

        no_ticket = {"KRB5CCNAME": f"FILE:{tmp_path}/absent"}
        assert "certificate" in push_run(EARLIER_RUN, {}, status=1, options=())
        assert "run kinit" in push_run(EARLIER_RUN, no_ticket, status=1)
        assert "delegation=" not in push_run(EARLIER_RUN, {})
        assert read_first_part() == EARLIER_RUN["part-00000.jsonl"]

        token = cluster.create_delegation_token()
        assert token not in push_run(LATER_RUN, no_ticket | {"ROWFOLD_HDFS_TOKEN": token})
        assert read_first_part() == LATER_RUN["part-00000.jsonl"]
        cluster.send_authenticated_request(f"/?op=CANCELDELEGATIONTOKEN&token={token}", "-X", "PUT")
        log = push_run(LATER_RUN, no_ticket | {"ROWFOLD_HDFS_TOKEN": token}, status=1)
        assert token not in log and "retrying" not in log
