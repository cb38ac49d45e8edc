"""Writes or checks native/THIRD-PARTY.txt, the notices of the crates that are linked. Usage: notices.py write|check"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
NOTICES = ROOT / "native/THIRD-PARTY.txt"
TARGETS = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"]
INTRODUCTION = """\
The native library of rmm-rs contains the Rust crates below. The text of the Apache License 2.0 is in the file LICENSE,
and their other licence texts and notices follow the list.

It also contains parts of Rust's standard library and of the crates that this uses, which are copyright The Rust Project
Contributors and those crates' authors, and are offered under the Apache License 2.0 among other licences.

The libraries of rmm-rs-cudf contain inline code from the headers of NVIDIA's librmm (Apache-2.0) and CCCL
(Apache-2.0 WITH LLVM-exception), copyright NVIDIA Corporation and affiliates.
"""


def cargo(*arguments: str) -> str:
    command = [os.environ.get("CARGO", "cargo"), *arguments, "--locked"]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_crates() -> set[tuple[str, str]]:
    targets = [f"--target={target}" for target in TARGETS]
    tree = cargo("tree", "--package=rmm-ffi", "--edges=normal,no-proc-macro", "--prefix=none", *targets)
    return set(re.findall(r"(?m)^(\S+) v(\S+)", tree))


def notices() -> str:
    linked = linked_crates()
    listing = []
    crates_by_text: dict[str, list[str]] = defaultdict(list)
    packages = json.loads(cargo("metadata", "--format-version=1", *(f"--filter-platform={it}" for it in TARGETS)))
    for crate in packages["packages"]:
        if crate["source"] is None or (crate["name"], crate["version"]) not in linked:
            continue
        name = f"{crate['name']} {crate['version']}"
        listing.append(f"{name}: {crate['license']}, {crate['repository']}")
        files = sorted(Path(crate["manifest_path"]).parent.iterdir())
        texts = [it.read_text().strip() for it in files if re.match("(?i)licen[cs]e|copy(ing|right)|notice", it.name)]
        if not texts and "Apache-2.0" not in crate["license"]:
            sys.exit(f"{name} is under {crate['license']}, but has no licence file to copy")
        for text in texts:
            if "TERMS AND CONDITIONS FOR USE, REPRODUCTION, AND DISTRIBUTION" not in text:
                crates_by_text[text].append(name)
    sections = [f"==== {', '.join(names)} ====\n\n{text}\n" for text, names in crates_by_text.items()]
    return "\n".join([INTRODUCTION, *listing, "", *sections])


if __name__ == "__main__":
    if sys.argv[1:] == ["write"]:
        NOTICES.write_text(notices())
    elif NOTICES.read_text() != notices():
        sys.exit("native/THIRD-PARTY.txt is out of date; run: python3 gradle/scripts/notices.py write")
