"""`push` does not depend on the server flavor, so only one is tested."""

import pytest

from harness.sources import FLAVORS


@pytest.fixture
def flavor():
    return FLAVORS[0]
