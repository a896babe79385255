import pytest
import torch

from dlqa_core import load_dataset, load_images
from dlqa_core.generators.fairness.ledger import Ledger
from tests.helpers import image_subject, loans_table, subject_of, trained_network

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def arrests():
    return load_dataset("arrests")


@pytest.fixture(scope="session")
def arrests_network(arrests):
    return trained_network(arrests)


@pytest.fixture(scope="session")
def loans():
    return loans_table()


@pytest.fixture(scope="session")
def loans_network(loans):
    return trained_network(loans, epochs=30)


@pytest.fixture
def subject(loans, loans_network):
    return subject_of(loans_network, loans)


@pytest.fixture(scope="session")
def digits():
    return load_images("digits")


@pytest.fixture(scope="session")
def lenet(digits):
    return image_subject(digits, epochs=12, learning_rate=0.004)


@pytest.fixture
def checks(monkeypatch):
    """Every check that is made, as (position of the run in its batch, input, verdict)."""
    seen, record = [], Ledger.record

    def spy(self, run, inputs, verdict, **options):
        seen.extend(zip(run.tolist(), map(tuple, inputs.tolist()), verdict.is_idi.tolist(), strict=True))
        record(self, run, inputs, verdict, **options)

    monkeypatch.setattr(Ledger, "record", spy)
    return seen


@pytest.fixture(autouse=True)
def brief_row_decoder(monkeypatch):
    """Outside a study, each subject trains its own."""
    monkeypatch.setattr("dlqa_core.generators.fairness.row_decoder._STEPS", 200)
