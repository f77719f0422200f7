"""Reads a published run, and asserts the format guarantees that consumers depend on."""

import hashlib
import json
import subprocess
import zlib


class JsonNumber(str):
    """A JSON number, kept as its source text."""


def format_key(values):
    """Returns a document's key text. `values` are its key fields, as returned by `parse_json`."""
    if len(values) == 1:
        return str(values[0])
    items = (value if isinstance(value, JsonNumber) else json.dumps(value, ensure_ascii=False)
             for value in values)
    return "[%s]" % ",".join(items)


def _reject_constant(constant):
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=_reject_constant)


def parse_json(text):
    """Parses strict JSON; numbers are returned as JsonNumber."""
    return _DECODER.decode(text)


def split_lines(text):
    # Not splitlines(), which also splits at characters that JSON leaves unescaped.
    *lines, remainder = text.split("\n")
    assert remainder == "", "the last line has no trailing newline"
    return lines


def decompress_part(name, stored_bytes):
    if name.endswith(".jsonl.gz"):
        stream = zlib.decompressobj(wbits=31)
        raw_bytes = stream.decompress(stored_bytes)
        assert stream.eof, f"{name} is truncated"
        assert not stream.unused_data, f"{name} contains more than one gzip member"
        return raw_bytes
    if name.endswith(".jsonl.zst"):
        return subprocess.run(["zstd", "-dc"], input=stored_bytes, stdout=subprocess.PIPE, check=True).stdout
    assert name.endswith(".jsonl"), f"{name} has an unknown file extension"
    return stored_bytes


class Run:
    """`parts` contains each part's lines, `lines` all lines in order, and `files` the manifest entries."""

    def __init__(self, directory, marker="_SUCCESS"):
        self.directory = directory.resolve()
        assert (directory / marker).is_file(), f"{directory} has no {marker}"
        self.manifest = json.loads((directory / "_manifest.json").read_text())
        self.files = self.manifest["files"]
        assert self.manifest["format"] == 1
        assert self.manifest["dataset"] == self.directory.parent.name
        assert self.manifest["snapshot"] in ("single", "per-shard", "none")

        names = [entry["name"] for entry in self.files]
        assert names, "the manifest lists no parts"
        assert [name.split(".")[0] for name in names] == [f"part-{n:05}" for n in range(len(names))]
        assert sorted(path.name for path in directory.iterdir() if not path.name.startswith("_")) == names

        self.parts = [self._read_part(entry) for entry in self.files]
        self.lines = [line for part in self.parts for line in part]
        assert self.manifest["documents"] == len(self.lines)

    def _read_part(self, entry):
        stored_bytes = (self.directory / entry["name"]).read_bytes()
        raw_bytes = decompress_part(entry["name"], stored_bytes)
        lines = split_lines(raw_bytes.decode())
        actual = {"documents": len(lines), "bytes": len(stored_bytes), "raw_bytes": len(raw_bytes),
                  "sha256": hashlib.sha256(stored_bytes).hexdigest()}
        assert {name: entry[name] for name in actual} == actual, entry["name"]
        return lines

    def parse_documents(self):
        return [json.loads(line) for line in self.lines]

    def get_lines_by_key(self):
        """Maps key text to line, in the run's order."""
        key_fields = self.manifest["key"]
        lines_by_key = {}
        for line in self.lines:
            document = parse_json(line)
            key = format_key([document[name] for name in key_fields])
            assert key not in lines_by_key, f"duplicate key {key}"
            lines_by_key[key] = line
        return lines_by_key

    def assert_documents_equal(self, expected):
        """Asserts that the documents and their order equal `expected`, a result of the reference builder."""
        actual = self.get_lines_by_key()
        assert sorted(actual) == sorted(expected)
        for key, document in expected.items():
            assert document == actual[key], f"key {key}\nexpected {document}\nactual   {actual[key]}"
        assert list(actual) == list(expected), "documents are not in key order"

    def assert_parts_balanced(self):
        """Asserts that no part with more than one document exceeds twice the mean part size."""
        sizes = [entry["raw_bytes"] for entry in self.files]
        max_bytes = 2 * sum(sizes) / len(sizes)
        oversized_parts = [entry["name"] for entry in self.files
                           if entry["documents"] > 1 and entry["raw_bytes"] > max_bytes]
        assert not oversized_parts, f"{oversized_parts} exceed {max_bytes:.0f} bytes: {sizes}"


def compute_checksum(lines):
    """Returns the digest that `zcat part-*.gz | sha256sum` prints."""
    return hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()
