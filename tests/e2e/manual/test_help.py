"""--help, --version, the man page, completion and the manual's tables match the program."""

import os
import re
import subprocess

import pytest

from harness import REPOSITORY
from harness.rowfold import BINARY

PACKAGING_BUILD_DIRECTORY = BINARY.parent / "packaging"
OPTION_PATTERN = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def capture_output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture(scope="module")
def help_texts():
    commands = re.findall(r"^  (\w+) ", capture_output(BINARY, "--help"), re.MULTILINE)
    assert "export" in commands
    return {name: capture_output(BINARY, name, "--help") for name in commands}


def extract_examples(help_text):
    return help_text.partition("Examples:")[2]


def extract_options(help_text):
    return set(re.findall(r"^  (?:-\S, )?(--[a-z-]+)", help_text, re.MULTILINE)) - {"--help-all"}


def get_completions(working_directory, line):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _rowfold; echo "${COMPREPLY[*]}"'
    words = line.replace("=", " = ").split(" ")
    return set(capture_output("bash", "-c", script, PACKAGING_BUILD_DIRECTORY / "completion.sh", *words,
                              cwd=working_directory).split())


def test_version_matches_cmake_project():
    version = re.search(r"project\(rowfold VERSION (\S+)", (REPOSITORY / "CMakeLists.txt").read_text())[1]
    assert capture_output(BINARY, "--version") == f"rowfold {version}\n"


def test_every_command_help_has_example(help_texts):
    assert [name for name, text in help_texts.items()
            if f"rowfold {name}" not in extract_examples(text)] == []


def test_documented_examples_use_existing_commands_and_options(help_texts):
    example_pattern = re.compile(r"(?:^ *(?:\$ )?|`)rowfold ([a-z]+)([^\n`|#;&']*)", re.MULTILINE)
    examples_by_source = {}
    for path in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]:
        code = "\n".join(re.findall(r"```.*?```|`[^`]*`", path.read_text(), re.DOTALL))
        examples_by_source[path.name] = example_pattern.findall(code)
    for name, text in help_texts.items():
        examples_by_source[f"{name} --help"] = example_pattern.findall(extract_examples(text))
    assert examples_by_source["README.md"]
    for source_name, examples in examples_by_source.items():
        for command, arguments in examples:
            assert command in help_texts, source_name
            used_options = set(OPTION_PATTERN.findall(arguments))
            known_options = extract_options(help_texts[command])
            assert used_options <= known_options, f"{source_name}: {command}{arguments}"


def test_man_page_renders_every_command_with_its_options_and_examples(help_texts):
    page = capture_output("man", "--warnings", "-l", PACKAGING_BUILD_DIRECTORY / "rowfold.1.gz",
                          env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8", "MANWIDTH": "200"})
    for name, text in help_texts.items():
        assert extract_options(text) <= set(OPTION_PATTERN.findall(page)), name
        assert [line for line in extract_examples(text).splitlines() if line.strip() not in page] == []


def test_completion_offers_every_command_and_option(help_texts, tmp_path):
    assert get_completions(tmp_path, "rowfold ") == set(help_texts)
    for name, text in help_texts.items():
        assert get_completions(tmp_path, f"rowfold {name} --") == extract_options(text)


@pytest.mark.parametrize("line, expected_completions", [
    ("rowfold expo", {"export"}),
    ("rowfold show ", {"video", "album"}),
    ("rowfold show video ", set()),
    ("rowfold export video --resume a", {"album"}),
    ("rowfold -c windows.yaml show ", {"post"}),
    ("rowfold tail --config=windows.yaml --group search ", {"post"}),
    ("rowfold show -c absent.yaml ", set()),
    ("rowfold export -c win", {"windows.yaml"}),
    ("rowfold export --log-format ", {"text", "json"}),
    ("rowfold export --log-level ", {"debug", "info", "warning", "error"}),
    ("rowfold tail video --from ", {"start", "end", "data"}),
])
def test_completion_offers_datasets_files_and_choices(tmp_path, line, expected_completions):
    (tmp_path / "data").mkdir()
    (tmp_path / "rowfold.yaml").write_text((REPOSITORY / "etc" / "video-site.yaml").read_text())
    (tmp_path / "windows.yaml").write_text('datasets:\n\n    "post":\n      table: post\nthreads: 2\n',
                                           encoding="utf-8-sig", newline="\r\n")
    assert get_completions(tmp_path, line) == expected_completions


def test_configuration_page_matches_generated_tables():
    page = REPOSITORY / "docs" / "configuration.md"
    generated_text = capture_output(PACKAGING_BUILD_DIRECTORY / "fill_manual", page)
    assert page.read_text() == generated_text, "run: ninja -C build update-docs"


def test_installed_systemd_unit_references_installed_binary(tmp_path):
    capture_output("cmake", "--install", BINARY.parent, "--prefix", tmp_path)
    unit = (tmp_path / "lib/systemd/system/rowfold.service").read_text()
    program = re.search(r"^ExecStart=(\S+) serve", unit, re.MULTILINE)[1]
    assert program == str(tmp_path / "bin" / "rowfold")
    assert capture_output(program, "--version") == capture_output(BINARY, "--version")
    for path in ("man/man1/rowfold.1.gz", "bash-completion/completions/rowfold", "doc/rowfold/README.md"):
        assert (tmp_path / "share" / path).is_file()
