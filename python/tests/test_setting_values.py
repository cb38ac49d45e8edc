"""The native library's side of the table that SettingValuesTest holds Java to."""

import os
import re
from pathlib import Path

import pytest

import rmm_rs
from rmm_rs import _arguments

DATA = Path(os.environ.get("RMMRS_TEST_DATA", Path(__file__).parents[2] / "tests" / "data"))
LINES = (DATA / "setting-values.txt").read_text(encoding="utf-8").splitlines()
VARIABLES = {"boolean": "RMM_RS_POOL_REMAP", "delay": "RMM_RS_POOL_DECAY", "overflow": "RMM_RS_POOL_OVERFLOW"}


@pytest.mark.parametrize(("kind", "text", "value"), [line.split("|") for line in LINES if not line.startswith("#")])
def test_a_value_is_read_as_the_table_says(monkeypatch, kind, text, value):
    def read():
        if kind == "size":
            return _arguments.size("size", text)
        monkeypatch.setenv(VARIABLES[kind], text)
        rmm_rs.reinitialize(pool_allocator=True, initial_pool_size=0, maximum_pool_size="8MiB")
        if kind == "overflow":
            limit = rmm_rs.figures()["overflowLimitBytes"]
            return "budget" if limit > 64 << 20 else limit
        return rmm_rs.counters().pool_chunk_bytes > 0

    if value == "refused":
        with pytest.raises(ValueError, match=re.escape(f"'{text}'")):
            read()
    elif kind == "delay":
        # A pool does not tell its delay.
        assert read()
    else:
        assert str(read()).lower() == value.replace("unset", "true")
