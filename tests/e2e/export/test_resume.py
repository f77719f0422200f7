"""After SIGKILL, `export --resume` reuses the valid finished parts and builds the remaining ones."""

import pytest

ROW_COUNT = 6000


@pytest.fixture
def dataset(db):
    return db.create_items(ROW_COUNT, "'old'") | {"shards": 12}


@pytest.fixture
def finished_parts(db, rowfold, dataset):
    """The finished parts of a killed export. All rows are then updated, so reused parts are detectable."""
    rowfold.configure({"item": dataset}, source={"max_rows_per_second": 3000}, threads=1)
    rowfold.start_export_and_wait_for_parts(3).kill()
    rowfold.assert_nothing_published()
    db.execute("UPDATE item SET body = 'new'")
    rowfold.configure({"item": dataset})
    return rowfold.list_unfinished_parts()


def find_reused_parts(run):
    return {entry["name"] for entry, part in zip(run.files, run.parts) if '"old"' in "".join(part)}


def test_resume_reuses_finished_parts_and_builds_the_remainder(db, rowfold, finished_parts):
    db.execute(f"INSERT INTO item VALUES ({ROW_COUNT + 1}, 'new')")
    run = rowfold.export("--resume")
    reused_parts = find_reused_parts(run)
    # SIGKILL may arrive after a part is renamed but before its checksum is recorded.
    assert reused_parts <= {part.name for part in finished_parts}
    assert len(reused_parts) >= len(finished_parts) - 1
    last_id = ROW_COUNT if run.files[-1]["name"] in reused_parts else ROW_COUNT + 1
    assert [document["id"] for document in run.parse_documents()] == list(range(1, last_id + 1))
    assert run.manifest["snapshot"] == "per-shard"
    assert rowfold.list_unfinished_parts() == []


@pytest.mark.parametrize("corruption", ["bit_flipped", "truncated", "removed"])
def test_resume_rebuilds_a_corrupt_part(rowfold, finished_parts, corruption):
    corrupt_part = finished_parts[0]
    content = bytearray(corrupt_part.read_bytes())
    content[len(content) // 2] ^= 1
    corrupt_part.unlink()
    if corruption != "removed":
        corrupt_part.write_bytes(content if corruption == "bit_flipped" else content[:20])
    run = rowfold.export("--resume")
    assert [document["id"] for document in run.parse_documents()] == list(range(1, ROW_COUNT + 1))
    assert find_reused_parts(run) and corrupt_part.name not in find_reused_parts(run)


@pytest.mark.parametrize("change", ["fields", "where", "column", "compression"])
def test_resume_restarts_when_the_definition_changed(db, rowfold, dataset, finished_parts, change):
    if change == "column":
        db.execute("ALTER TABLE item ADD extra INT")
    overrides = {"fields": {"fields": ["body", "id"]}, "where": {"where": "id % 2"}}.get(change, {})
    rowfold.configure({"item": dataset | overrides}, compression="zstd" if change == "compression" else None)
    run = rowfold.export("--resume")
    run.assert_documents_equal(rowfold.build_expected())
    assert run.manifest["snapshot"] == "single"


def test_export_without_resume_ignores_unfinished_run(rowfold, finished_parts):
    run = rowfold.export()
    run.assert_documents_equal(rowfold.build_expected())
    assert run.manifest["snapshot"] == "single"


def test_unfinished_run_older_than_a_finished_one_is_not_resumed(rowfold, finished_parts):
    rowfold.export()
    rowfold.export("--resume").assert_documents_equal(rowfold.build_expected())


def test_resume_without_unfinished_run_is_a_full_export(rowfold, dataset):
    rowfold.configure({"item": dataset})
    run = rowfold.export("--resume")
    assert (len(run.lines), run.manifest["snapshot"]) == (ROW_COUNT, "single")


def test_resume_without_an_unfinished_run_logs_no_warning(rowfold, dataset):
    rowfold.configure({"item": dataset})
    assert "_plan.json" not in rowfold.run("export", "--resume").stderr
