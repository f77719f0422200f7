"""Runs `rowfold init`."""

import yaml


def run_init(rowfold, *arguments, status=0, **environment):
    """Runs `rowfold init` and saves its stdout, unmodified, as the configuration file."""
    environment = {"HOME": str(rowfold.directory), **environment}
    process = rowfold.run("init", *arguments, status=status, environment=environment)
    rowfold.config_path.write_text(process.stdout, encoding="utf-8")
    rowfold.config = yaml.safe_load(process.stdout.replace("$${", "${"))
    return process


def run_init_as_root(rowfold, *tables, **options):
    database = rowfold.database
    return run_init(rowfold, "-S", database.server.socket, "-uroot", database.name, *tables, **options)
