"""What the files of a release hold."""

import io
import re
import sys
import zipfile
from xml.etree import ElementTree

import pytest
from elftools.elf.elffile import ELFFile
from release import ARCHES, DIST, LIBRARY, NEWEST_JDK, ROOT, SPILL, VERSION, run, wheel

PRODUCTS = ["rmm-rs"] + [f"rmm-rs-{it}" for it in ["spill", "spark", "cudf", "cli", "junit", "micrometer"]]
WITH_LIBRARIES = ["rmm-rs-{}.jar", "rmm-rs-cli-{}-all.jar", "rmm-rs-spark-{}-all.jar", "rmm-rs-cudf-{}.jar"]
MACHINES = {"x86_64": "EM_X86_64", "aarch64": "EM_AARCH64"}
# CentOS 7 has this glibc and libgcc. Only the shells for cuDF use libstdc++, and NVIDIA builds cuDF on RHEL 8's.
NEWEST = {"GLIBC": (2, 17), "GCC": (4, 8, 0), "GLIBCXX": (3, 4, 25), "CXXABI": (1, 3, 11)}
SERIES = re.findall(r"(?m)^(\S+) =", (ROOT / "java/cudf/src/main/resources/rmmrs/cudf/series.properties").read_text())
NOTICES = (ROOT / "native/THIRD-PARTY.txt").read_bytes()


def assert_portable(content, arch):
    library = ELFFile(io.BytesIO(content))
    assert library["e_machine"] == MACHINES[arch]
    needs = library.get_section_by_name(".gnu.version_r").iter_versions()
    versions = [version.name.split("_") for _, of_one_file in needs for version in of_one_file]
    assert versions
    assert [it for it in versions if tuple(map(int, it[1].split("."))) > NEWEST[it[0]]] == []
    tags = {tag["d_tag"] for tag in library.get_section_by_name(".dynamic").iter_tags()}
    assert not tags & {"DT_RPATH", "DT_RUNPATH"}
    if arch == "aarch64":
        # Grace runs with pages of 64 KiB.
        assert all(segment["p_align"] >= 1 << 16 for segment in library.iter_segments("PT_LOAD"))


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("name", WITH_LIBRARIES)
def test_a_jar_has_portable_libraries_and_their_notices(name, arch):
    stems = ["librmm_rs"] + [f"librmm_rs_cudf_{it}" for it in SERIES if "cudf" in name]
    with zipfile.ZipFile(DIST / name.format(VERSION)) as jar:
        for stem in stems:
            assert_portable(jar.read(f"rmmrs/internal/native/linux-{arch}/{stem}-{VERSION}.so"), arch)
        assert jar.read("rmmrs/internal/native/THIRD-PARTY.txt") == NOTICES


@pytest.mark.parametrize("arch", ARCHES)
def test_a_wheel_is_manylinux(arch):
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel(arch)).stdout.split())
    assert f'is consistent with the following platform tag: "manylinux_2_17_{arch}"' in report
    with zipfile.ZipFile(wheel(arch)) as archive:
        assert_portable(archive.read("rmm_rs/librmm_rs.so"), arch)
        assert archive.read("rmm_rs/THIRD-PARTY.txt") == NOTICES


@pytest.mark.parametrize("arch", ARCHES)
def test_the_c_api_has_its_library_and_notices(arch):
    assert_portable((DIST / f"lib/{arch}/librmm_rs.so").read_bytes(), arch)
    assert (DIST / f"lib/{arch}/THIRD-PARTY.txt").read_bytes() == NOTICES


def test_the_manuals_c_program_builds_from_the_release_alone(tmp_path):
    source, program, library = tmp_path / "program.c", tmp_path / "program", DIST / "lib/x86_64"
    source.write_text(re.search(r"(?s)```c\n(.*?)```", (ROOT / "docs/native.md").read_text())[1])
    run("cc", source, "-o", program, "-I", DIST / "include", "-L", library, "-lrmm_rs", f"-Wl,-rpath,{library}")
    assert run("env", "RMM_RS_BACKEND=host", program).returncode == 0
    assert (DIST / "include/rmm_rs/memory_resource.hpp").is_file()


def test_the_library_is_small():
    assert LIBRARY.stat().st_size < 3_000_000


@pytest.mark.parametrize("jar", [LIBRARY, SPILL], ids=lambda jar: jar.name)
@pytest.mark.parametrize("java", ["9", "22"])
def test_a_module_exports_only_its_api(jar, java):
    run(NEWEST_JDK / "bin/jar", "--validate", "--file", jar)
    descriptor = run(NEWEST_JDK / "bin/jar", "--describe-module", "--file", jar, "--release", java).stdout
    api = ["ai.rapids.cudf", "rmmrs.figures"] if jar == LIBRARY else ["rmmrs.spill"]
    assert re.findall(r"(?m)^exports (.*)", descriptor) == api
    assert ("jdk.unsupported" in descriptor) == (jar == LIBRARY and java == "9")


@pytest.mark.parametrize("name", PRODUCTS)
def test_the_repository_has_the_same_jar_with_its_pom_and_sources(name):
    stem = DIST / f"maven/rmmrs/{name}/{VERSION}/{name}-{VERSION}"
    assert stem.with_name(stem.name + ".jar").read_bytes() == (DIST / f"{stem.name}.jar").read_bytes()
    assert all(zipfile.is_zipfile(f"{stem}-{kind}.jar") for kind in ["sources", "javadoc"])
    pom = ElementTree.parse(f"{stem}.pom")
    assert all(pom.findtext(field) for field in ["{*}name", "{*}description", "{*}licenses/{*}license/{*}url"])
