"""Where the release and the tools are. Gradle's checkDist provides both."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
VERSION = os.environ["RELEASE"]
DIST = ROOT / "build/dist"
TOOLS = ROOT / "build/dist-tools"
CROSS_TOOLS = ROOT / "build/cross-tools"
JDK = Path(os.environ["JAVA_HOME"])
NEWEST_JDK = Path(os.environ["NEWEST_JDK"])
ARCHES = ["x86_64", "aarch64"]

LIBRARY = DIST / f"rmm-rs-{VERSION}.jar"
SPILL = DIST / f"rmm-rs-spill-{VERSION}.jar"
CLI = DIST / f"rmm-rs-cli-{VERSION}-all.jar"
(SLF4J,) = DIST.glob("slf4j-api-*.jar")

ON_HOST = "-Dai.rapids.cudf.backend=host"
NO_UNSAFE = "--sun-misc-unsafe-memory-access=deny"
HELLO = "42, 8 bytes live\n"


def attempt(*command, cwd=None, **environment):
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=300)


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def path_of(*entries):
    return ":".join(map(str, entries))


def sample(page, language, containing=""):
    blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())
    return next(block for block in blocks if containing in block)


def wheel(arch):
    (found,) = DIST.glob(f"rmm_rs-{VERSION}-*_{arch}.whl")
    return found
