"""The --exec, --watch and --keep options of `rowfold pull`."""

import re
import signal

from harness import wait_until
from harness.mock_hosts import MockHost, list_visible_names, make_run, write_run

DAYS = [f"2020-01-0{n}" for n in range(1, 6)]
LOG_RUN_COMMAND = 'basename "$ROWFOLD_RUN_DIR" >> exec.log'


def read_log(consumer, name="exec.log"):
    """Returns the lines that --exec commands have written to the file `name`."""
    path = consumer.directory / name
    return path.read_text().splitlines() if path.exists() else []


def wait_for_polls(host):
    def count_polls():
        return host.requests.count(("", "", 0))
    initial_count = count_polls()
    wait_until(lambda: count_polls() >= initial_count + 4, "four more polls of the run list")


def stop_process(process):
    process.send_signal(signal.SIGTERM)
    return process.wait()


def test_exec_receives_run_directory_default_signals_and_no_token(consumer, host):
    host.add_run(make_run(DAYS[0]))
    output_directory = consumer.directory / "a $(touch injected) 'b"
    command = ('echo "$ROWFOLD_RUN_DIR" > exec.log; env > environment;'
               ' exec grep ^Sig /proc/self/status > masks')
    consumer.run("pull", "item", "--from", host.url, "--to", output_directory, "--exec", command,
                 environment={"ROWFOLD_TOKEN": "secret-token"})
    assert read_log(consumer) == [str(output_directory / DAYS[0])]
    assert not (consumer.directory / "injected").exists()
    assert "secret-token" not in "".join(read_log(consumer, "environment"))
    signal_masks = dict(line.split(":\t") for line in read_log(consumer, "masks"))
    assert int(signal_masks["SigBlk"], 16) == int(signal_masks["SigIgn"], 16) & 0x7fffffff == 0


def test_token_bypasses_http_proxy(puller, host):
    host.add_run(make_run(DAYS[0]))
    with MockHost() as proxy:
        environment = {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        puller.start(host, environment=environment).wait(1)
        puller.start(host, environment={**environment, "ROWFOLD_TOKEN": "secret-token"}).wait()


def test_exec_is_retried_only_after_failure(consumer, puller, host):
    host.add_run(make_run(DAYS[0]))
    assert "status 3" in puller.start(host, options=["--exec", "exit 3"]).wait(1).stderr
    for _ in range(2):
        puller.start(host, options=["--exec", LOG_RUN_COMMAND]).wait()
    assert read_log(consumer) == DAYS[:1]
    assert len(host.get_fetched_parts()) == 3


def test_each_run_is_processed_once_across_watchers_and_restart(consumer, puller, host):
    command = f'sleep 0.1; {LOG_RUN_COMMAND}; rm -r "$ROWFOLD_RUN_DIR"'
    watchers = [puller.start_watcher([host], command), puller.start_watcher([host], command)]
    for day in DAYS[:3]:
        host.add_run(make_run(day))
        wait_until(lambda: day in read_log(consumer), day)
    wait_for_polls(host)
    for watcher in watchers:
        stop_process(watcher)
    puller.start_watcher([host], command)
    wait_for_polls(host)
    assert read_log(consumer) == DAYS[:3]
    assert len(host.get_fetched_parts()) == 9


def test_same_run_name_on_second_host_is_not_processed_again(consumer, puller, host, other_host):
    host.add_run(make_run(DAYS[0]))
    watcher = puller.start_watcher([host, other_host], LOG_RUN_COMMAND)
    wait_until(lambda: read_log(consumer), "the command to process the run")
    other_host.add_run(make_run(DAYS[0], "00:00:01", seeds=(7,)))
    wait_for_polls(other_host)
    assert stop_process(watcher).stderr.count("differs from the pulled run") == 1
    assert read_log(consumer) == DAYS[:1]


def test_runs_are_queued_in_order_and_retained_until_exec_succeeds(consumer, puller, host, output_directory):
    puller.start_watcher([host], f"test -e may_succeed && {LOG_RUN_COMMAND}", "--keep", 1)
    for day in DAYS[:3]:
        host.add_run(make_run(day))
        wait_until((output_directory / day).exists, day)
    wait_for_polls(host)
    assert list_visible_names(output_directory) == [*DAYS[:3], "latest"]
    host.run_listing.clear()
    (consumer.directory / "may_succeed").touch()
    wait_until(lambda: list_visible_names(output_directory) == [DAYS[2], "latest"], "removal of the old runs")
    assert read_log(consumer) == DAYS[:3]


def test_run_is_reprocessed_after_orphaned_command_exits(consumer, puller, host):
    host.add_run(make_run(DAYS[0]))
    command = ("echo started >> exec.log; for n in $(seq 600); do test -e may_exit && break; sleep 0.1; done;"
               " echo finished >> exec.log")
    first_watcher = puller.start_watcher([host], command)
    wait_until(lambda: read_log(consumer), "the command to start")
    first_watcher.kill()
    second_watcher = puller.start_watcher([host], LOG_RUN_COMMAND)
    wait_until(lambda: "orphaned command" in second_watcher.stderr, "the log line about the orphaned command")
    (consumer.directory / "may_exit").touch()
    wait_until(lambda: len(read_log(consumer)) == 3, "the second run of the command")
    assert read_log(consumer) == ["started", "finished", DAYS[0]]


def test_sigterm_stops_command_and_run_remains_pending(consumer, puller, host):
    host.add_run(make_run(DAYS[0]))
    command = "trap 'echo stopped >> exec.log; exit 0' TERM; echo started >> exec.log; sleep 60 & wait"
    watcher = puller.start_watcher([host], command)
    wait_until(lambda: read_log(consumer), "the command to start")
    stop_process(watcher)
    puller.start(host, options=["--exec", LOG_RUN_COMMAND]).wait()
    assert read_log(consumer) == ["started", "stopped", DAYS[0]]


def test_keep_removes_only_pulled_and_processed_runs(puller, host, output_directory):
    write_run(output_directory / DAYS[0], host.add_run(make_run(DAYS[0])))
    (output_directory / "notes").write_text("foreign")
    puller.start(host).wait()
    for day, options, exit_status in [(DAYS[1], ["--exec", "false"], 1), (DAYS[2], [], 0), (DAYS[3], [], 0)]:
        host.add_run(make_run(day))
        process = puller.start(host, options=["--keep", 1, *options]).wait(exit_status)
    assert re.findall(r"removed .*/(.*)", process.stderr) == [DAYS[2]]
    assert list_visible_names(output_directory) == [DAYS[0], DAYS[1], DAYS[3], "latest", "notes"]
