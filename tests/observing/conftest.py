import pytest
from support.market import PRICES, market, traders

from hubbub import run


@pytest.fixture(scope="session")
def traded(tmp_path_factory):
    """One finished run of the market, which no test may change."""
    out = tmp_path_factory.mktemp("observing") / "traded"
    return run(market, model=traders(), prices=PRICES, engine="inline", out=out)
