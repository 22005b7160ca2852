from functools import cache

import pytest

from tests.helpers import run


@pytest.fixture(scope="session")
def audited(tmp_path_factory):
    """The log of a scripted model on the smallest design that can pass, made once."""

    @cache
    def log(script):
        options = {"log_dir": str(tmp_path_factory.mktemp("audited"))}
        return run(script, options=options, n_items=72, pairs_per_item=1)

    return log
