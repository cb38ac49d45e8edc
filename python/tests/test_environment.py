import os
import subprocess
import sys

import pytest

USE = "import rmm_rs; rmm_rs.allocate(1); now = rmm_rs.counters(); print(now.pool_maximum_bytes, now.pool_chunk_bytes)"


def test_the_first_allocation_follows_the_environment(run_python, tmp_path):
    log = tmp_path / "log"
    result = run_python(USE, RMM_RS_MAXIMUM_POOL_SIZE="16m", RMM_RS_POOL_REMAP="False", RMM_LOG_FILE=str(log))
    assert (result.returncode, result.stdout, result.stderr) == (0, "16777216 0\n", "")
    assert ",allocate," in (tmp_path / "log.dev0").read_text()


@pytest.mark.parametrize(("delay", "seconds", "held"), [("0.05s", 8, 0), ("never", 0.5, 64 << 20)])
def test_idle_memory_goes_back_after_the_delay(run_python, delay, seconds, held):
    code = f"""import rmm_rs, time
rmm_rs.free(rmm_rs.allocate(64 << 20))
end = time.monotonic() + {seconds}
while rmm_rs.counters().pool_mapped_bytes and time.monotonic() < end:
    time.sleep(0.01)
print(rmm_rs.counters().pool_mapped_bytes)"""
    result = run_python(code, RMM_RS_POOL_DECAY=delay)
    assert (result.stdout, result.stderr) == (f"{held}\n", "")


@pytest.mark.parametrize(("setting", "blocks"), [(" True ", 3), ("1", 3), ("40MiB", 2), ("false", 0), ("", 0)])
def test_a_full_pool_overflows_as_far_as_the_setting_allows_and_warns_once(run_python, setting, blocks):
    code = """import rmm_rs
try:
    for _ in range(3):
        rmm_rs.allocate(17 << 20)
except MemoryError as error:
    print(error)
print(rmm_rs.figures()["overflowBytes"] // (17 << 20))"""
    result = run_python(code, RMM_RS_MAXIMUM_POOL_SIZE="16m", RMM_RS_POOL_OVERFLOW=setting)
    assert result.stdout.splitlines()[-1] == str(blocks)
    assert ("overflow has 35651584 bytes" in result.stdout) == (blocks == 2)
    assert result.stderr.count("now overflow to host memory") == min(blocks, 1)


def test_a_wrong_overflow_setting_is_named(run_python):
    assert "RMM_RS_POOL_OVERFLOW is 'on': it must be true, false or a size" in (
        run_python(USE, RMM_RS_POOL_OVERFLOW="on").stderr
    )


def test_processes_that_share_a_log_setting_keep_each_others_rows(run_python, tmp_path):
    settings = {"RMM_LOG_FILE": str(tmp_path / "log.csv")}
    code = "import rmm_rs; rmm_rs.allocate({}); print(flush=True); input(); rmm_rs.allocate({})"
    options = {"env": os.environ | settings, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "-c", code.format(n, 10 + n)], **options) for n in (1, 2, 3)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.communicate(b"\n")
    run_python("import rmm_rs; rmm_rs.allocate(4)", **settings)

    logs = {
        log.name: [int(row.split(",")[4]) for row in log.read_text().splitlines()[1:]] for log in tmp_path.iterdir()
    }
    assert logs.pop("log.dev0.csv") == [4]
    assert sorted(logs) == ["log.dev0.1.csv", "log.dev0.2.csv", "log.dev0.3.csv"]
    assert sorted(logs.values()) == [[1, 11], [2, 12], [3, 13]]


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        ("RMM_RS_BACKEND", "gpu", "cuda, host, auto"),
        ("RMM_RS_MODE", "arena", "pool, managed_pool"),
        ("RMM_RS_HOST_CAPACITY", "big", "1.5GiB"),
        ("RMM_RS_HOST_DEVICES", "0", "1 to 64"),
        ("RMM_RS_INITIAL_POOL_SIZE", "50%", "1.5GiB"),
        ("RMM_RS_POOL_REMAP", "no", "true, false"),
        ("RMM_RS_PER_THREAD_DEFAULT_STREAM", "yes", "true, false"),
    ],
)
def test_a_wrong_variable_is_named_with_what_is_valid(run_python, name, value, hint):
    error = run_python(USE, **{name: value}).stderr.splitlines()[-1]
    assert error.startswith(f"ValueError: {name} is '{value}'")
    assert hint in error


@pytest.mark.parametrize(
    ("arguments", "sizes"),
    [
        ("", "16 16"),
        ("initial_pool_size='4m'", "16 4"),
        ("managed_memory=True", "16 16"),
        ("maximum_pool_size='8m'", "8 8"),
    ],
)
def test_a_cap_holds_unless_reinitialize_names_another(run_python, arguments, sizes):
    code = f"""
import rmm_rs
rmm_rs.reinitialize(pool_allocator=True, {arguments})
print(*(rmm_rs.figures()[name] >> 20 for name in ("poolSizeBytes", "poolMappedBytes")))
"""
    assert run_python(code, RMM_RS_MAXIMUM_POOL_SIZE="16m").stdout == f"{sizes}\n"


def test_a_start_above_the_cap_names_the_variable(run_python):
    code = "import rmm_rs; rmm_rs.reinitialize(pool_allocator=True, initial_pool_size='32m')"
    error = run_python(code, RMM_RS_MAXIMUM_POOL_SIZE="16m").stderr
    assert "ValueError: RMM_RS_MAXIMUM_POOL_SIZE is '16m': the initial pool size of 33554432 bytes" in error


def test_without_a_gpu_the_error_names_the_host_backend(run_python):
    result = run_python(USE, RMM_RS_BACKEND="cuda", CUDA_VISIBLE_DEVICES="-1")
    assert "No usable GPU" in result.stderr
    assert "RMM_RS_BACKEND=host" in result.stderr


def test_each_device_has_its_own_pool(run_python):
    code = """
import rmm_rs
rmm_rs.reinitialize(pool_allocator=True, maximum_pool_size="4MiB", devices=[0, 1, 1])
blocks = [rmm_rs.allocate(1 << 22, device=device) for device in range(3)]
rmm_rs.free(blocks[1])
print([rmm_rs.counters(device).allocated_bytes >> 20 for device in range(3)])
"""
    assert run_python(code, RMM_RS_BACKEND="host", RMM_RS_HOST_DEVICES="3").stdout == "[4, 0, 4]\n"


def test_a_copy_that_is_loaded_already_is_shared(run_python, tmp_path):
    code = f"""
import ctypes, importlib.util, os, shutil
original = os.path.join(os.path.dirname(importlib.util.find_spec("rmm_rs").origin), "librmm_rs.so")
first = ctypes.CDLL(shutil.copy(original, {str(tmp_path / "unpacked.so")!r}))
first.rmm_rs_allocate(-1, ctypes.c_size_t(77), None, ctypes.byref(ctypes.c_void_p()))
import rmm_rs
print(rmm_rs.counters().allocated_bytes)
"""
    assert run_python(code).stdout == "77\n"
