"""A URL instead of a local path exits with status 2, and creates nothing."""

URL = "s3://user:secret@bucket/path"
PATH_KEYS = ["data_dir", "source.socket", "source.defaults_file", "source.tls_ca", "retention.archive",
             "http.tls_cert", "http.tls_key"]


def assert_url_is_rejected(rowfold, name, *arguments):
    stderr = rowfold.run(*arguments, status=2).stderr
    assert f"{name}: `" in stderr and "a local path is required" in stderr, stderr
    assert "secret" not in stderr
    assert not list(rowfold.directory.glob("*:"))


def test_configuration_keys_reject_urls(rowfold):
    for key in PATH_KEYS:
        section, _, name = key.rpartition(".")
        setting = f"{section}: {{{name}: '{URL}'}}" if section else f"{name}: {URL}"
        (rowfold.directory / "url.yaml").write_text(f"{setting}\ndatasets: {{t: {{table: t}}}}\n")
        assert_url_is_rejected(rowfold, key, "export", "-c", "url.yaml")


def test_options_and_arguments_reject_urls(rowfold):
    rowfold.configure({"t": {"table": "t"}})
    for *arguments, option in (["pull", "t", "--from", ".", "--to"], ["export", "--config"],
                               ["pull", "t", "--from", ".", "--to", "out", "--ca"], ["tail", "t", "--from"],
                               ["tail", "t", "--ca"], ["index", "t", "--mapping"], ["index", "t", "--ca"],
                               ["init", "d", "--socket"], ["init", "d", "--ssl-ca"],
                               ["init", "d", "--defaults-file"]):
        assert_url_is_rejected(rowfold, option, *arguments, option, URL)
    assert_url_is_rejected(rowfold, "--from", "pull", "t", "--from", "hdfs:/data", "--to", "out")
    for command in ("verify", "work", "commit"):
        assert_url_is_rejected(rowfold, "RUN_DIR", command, URL)


def test_local_path_may_contain_a_colon(db, rowfold):
    rowfold.configure({"item": db.create_items(1)}, data_dir="./hdfs:/data")
    rowfold.run("export")
    assert (rowfold.directory / "hdfs:/data/full/item/latest").is_dir()
