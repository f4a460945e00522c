import sys

import numpy as np
import pytest

from tfagents_lite import errors
from tfagents_lite.device import code_space
from tfagents_lite.device.compiled import Compiled


@pytest.mark.skipif(sys.platform != "linux", reason="The limit is Linux's.")
def test_a_process_with_no_room_for_code_gets_an_error(tmp_path, monkeypatch):
    def doubled(jit_compile):
        return Compiled(lambda x: 2 * x, jit_compile)(np.float32([3])).tolist()

    assert doubled(True) == [6]
    (tmp_path / "limit").write_text("2100\n")
    monkeypatch.setattr(code_space, "_LIMIT", tmp_path / "limit")
    with pytest.raises(errors.UserError, match="new process.* 2,100"):
        doubled(True)
    assert doubled(False) == [6]
