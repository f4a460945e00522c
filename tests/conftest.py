import logging
import os
import types

import gin
import psutil
import pytest
from hypothesis import settings

from tfagents_lite import startup

# The networks are tiny and the tests run in parallel: more threads would only contend.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
startup.import_tensorflow()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
logging.getLogger("tfagents_lite").setLevel(logging.INFO)  # Leaves messages to caplog.


@pytest.fixture(autouse=True)
def clean_gin():
    yield
    gin.clear_config()


@pytest.fixture(autouse=True)
def private_minari(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path_factory.mktemp("minari")))


@pytest.fixture
def free_memory(monkeypatch):
    """Returns a function that sets how many bytes seem to be available."""

    def set_to(size):
        memory = types.SimpleNamespace(available=size, total=size)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)

    return set_to
