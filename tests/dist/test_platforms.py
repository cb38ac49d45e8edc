"""The release on the systems and JVMs that it is for."""

import re
import shutil
import zipfile

import pytest
from release import CLI, CROSS_TOOLS, NEWEST_JDK, NO_UNSAFE, ON_HOST, TOOLS, run, wheel

SYSROOT = "x86_64-conda-linux-gnu/sysroot/lib64"
USE_POOL = "import rmm_rs; block = rmm_rs.allocate(256); print(rmm_rs.counters().allocated_bytes); rmm_rs.free(block)"


def run_example(*java, **environment):
    """The command line's example spills and retries, and fails unless it gets its data back."""
    result = run(*java, ON_HOST, "-jar", CLI, "example", **environment)
    assert "host" in result.stdout
    return result


@pytest.mark.parametrize(("tools", "glibc"), [(CROSS_TOOLS, "2.17"), (TOOLS, "2.28")], ids=["2.17", "2.28"])
def test_on_an_old_glibc(tmp_path, tools, glibc):
    libraries = tools / SYSROOT
    jre = shutil.copytree(TOOLS / "jre", tmp_path / "jre")
    search = f"$ORIGIN/../lib/amd64/jli:{libraries}:{CROSS_TOOLS}/lib"
    loader = libraries / "ld-linux-x86-64.so.2"
    run(TOOLS / "bin/patchelf", "--set-interpreter", loader, jre / "bin/java")
    run(TOOLS / "bin/patchelf", "--force-rpath", "--set-rpath", search, jre / "bin/java")
    assert (libraries / "libc.so.6").resolve().name == f"libc-{glibc}.so"
    loaded = run_example(jre / "bin/java", LD_DEBUG="libs").stderr
    assert re.findall(r"calling init: (\S+)/libc\.so\.6", loaded) == [str(libraries)]


def test_on_java_8():
    assert 'version "1.8.0' in run(TOOLS / "bin/java", "-version").stderr
    run_example(TOOLS / "bin/java")


def test_on_the_newest_java_without_unsafe_or_a_warning():
    assert "WARNING" not in run_example(NEWEST_JDK / "bin/java", NO_UNSAFE).stderr


@pytest.fixture(scope="module")
def arm64(tmp_path_factory):
    """Debian's JRE and Python for arm64, and the command that runs them."""
    root = tmp_path_factory.mktemp("arm64")
    run(
        "mmdebstrap",
        "--variant=extract",
        "--mode=chrootless",
        "--arch=arm64",
        "--skip=check/qemu,check/chrootless",
        "--include=openjdk-17-jre-headless,python3",
        "bookworm",
        root,
    )
    for link in [it for it in root.rglob("*") if it.is_symlink() and it.readlink().is_absolute()]:
        target = root / link.readlink().relative_to("/")
        link.unlink()
        link.symlink_to(target)
    yield root, [TOOLS / "bin/qemu-execve-aarch64", "-L", root]
    shutil.rmtree(root)


def test_on_an_arm64_jvm(arm64):
    root, qemu = arm64
    run_example(*qemu, root / "usr/lib/jvm/java-17-openjdk-arm64/bin/java")


def test_on_an_arm64_python(arm64, tmp_path):
    root, qemu = arm64
    with zipfile.ZipFile(wheel("aarch64")) as archive:
        archive.extractall(tmp_path)
    assert run(*qemu, root / "usr/bin/python3", "-c", USE_POOL, cwd=tmp_path, RMM_RS_BACKEND="host").stdout == "256\n"


def test_in_a_new_virtual_environment(tmp_path):
    run("python3", "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", "--no-index", "--find-links", wheel("x86_64").parent, "rmm-rs")
    assert run(tmp_path / "bin/python", "-c", USE_POOL, cwd=tmp_path, RMM_RS_BACKEND="host").stdout == "256\n"
