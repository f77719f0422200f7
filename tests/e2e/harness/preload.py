"""Environment variables for running the program with LD_PRELOAD, with or without a sanitizer."""

import os


def build_asan_environment(extra_options):
    return {"ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:{extra_options}"}


def build_asan_preload_environment():
    """By default, AddressSanitizer aborts if another library is loaded before its runtime."""
    return build_asan_environment("verify_asan_link_order=0")


def build_preload_environment(library):
    return {"LD_PRELOAD": str(library), **build_asan_preload_environment()}
