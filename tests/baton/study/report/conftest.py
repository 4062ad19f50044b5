import pytest

from baton.study.price import Price
from tests.support.studies import record_study


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Eight methods on 40 documents, with prices, an artefact and a failed trial."""
    prices = {"receiver": Price(input=0.15, output=0.6)}
    return record_study(tmp_path_factory.mktemp("study"), prices=prices)
