"""The README's example definition produces its example document, and its commands run."""

import re
import shlex
import subprocess

import yaml

from harness import REPOSITORY

README = (REPOSITORY / "README.md").read_text()


def extract_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_console_examples_print_documented_output(db, rowfold):
    config = yaml.safe_load(extract_code_blocks("yaml")[0])
    transcript = "".join(extract_code_blocks("console"))
    examples = re.findall(r"^\$ rowfold (.*)\n((?:[^$].*\n)*)", transcript, re.MULTILINE)
    db.execute("""
        CREATE TABLE category (id INT PRIMARY KEY, name TEXT);
        CREATE TABLE album (id INT PRIMARY KEY, title TEXT, category_id INT);
        CREATE TABLE video (id INT PRIMARY KEY, album_id INT, episode INT, title TEXT);
        INSERT INTO category VALUES (1, 'Drama');
        INSERT INTO album VALUES (7, 'Harbour', 1);
        INSERT INTO video VALUES (31, 7, 1, 'Pilot'), (32, 7, 2, 'Low Tide');
    """)
    rowfold.configure(config["datasets"], config["dictionaries"])
    assert examples
    for command, expected_output in examples:
        assert rowfold.run(*shlex.split(command, comments=True)).stdout == expected_output


def test_referenced_scripts_print_usage():
    """Checks only --help; scripts/fresh-root-test runs the scripts in full."""
    scripts = re.findall(r"^scripts/[\w-]+", "".join(extract_code_blocks("sh")), re.MULTILINE)
    assert scripts
    for script in scripts:
        result = subprocess.run([REPOSITORY / script, "--help"], capture_output=True, text=True, check=True)
        assert result.stdout.startswith(f"Usage: {script}")
