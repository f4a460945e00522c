import logging
import os

import gin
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
