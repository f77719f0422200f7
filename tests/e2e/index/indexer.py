"""Launches `rowfold index` against a mock or real cluster."""

import json

from harness import wait_until


class Indexer:
    """Indexes the first configured dataset of `rowfold` into the cluster at `cluster_url`."""

    def __init__(self, rowfold, cluster_url):
        self._rowfold = rowfold
        self._cluster_url = cluster_url

    def start(self, *options, mapping=None, **process_options):
        """Returns the new process. `mapping` is written to a file and passed as --mapping."""
        if mapping:
            (self._rowfold.directory / "mapping.json").write_text(json.dumps(mapping))
            options += ("--mapping", "mapping.json")
        dataset = next(iter(self._rowfold.config["datasets"]))
        return self._rowfold.start("index", dataset, "--url", self._cluster_url, *options, **process_options)

    def start_follower(self, *options, expected_log="following the feed", **arguments):
        """Starts `index --follow` and returns the process once it has logged `expected_log`."""
        process = self.start("--follow", *options, **arguments)
        wait_until(lambda: expected_log in process.stderr or process.status is not None, expected_log)
        assert process.status is None, process.stderr
        return process
