import gc
import os
import subprocess
import sys

import pytest

import rmm_rs


@pytest.fixture
def pool():
    rmm_rs.reinitialize(pool_allocator=True, initial_pool_size=0, maximum_pool_size="8MiB")
    yield
    rmm_rs.set_out_of_memory_callback(None)
    gc.collect()
    assert rmm_rs.counters().allocated_bytes == 0


@pytest.fixture
def run_python():
    """Runs code in a new interpreter, for what is read once in a process."""

    def run(code, **environment):
        command = [sys.executable, "-c", code]
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=200)

    return run
