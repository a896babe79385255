import pytest
import torch

from dlqa_core import load_dataset, load_images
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
