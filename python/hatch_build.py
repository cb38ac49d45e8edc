"""Builds the native library with Cargo and puts it into the wheel."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CargoHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A release brings libraries that it has built for other platforms.
        library = os.environ.get("RMM_RS_WHEEL_LIBRARY") or _build_library(Path(self.root).parent)
        platform = os.environ.get("RMM_RS_WHEEL_PLATFORM") or sysconfig.get_platform()
        build_data["force_include"][library] = "rmm_rs/librmm_rs.so"
        # The library is loaded with ctypes, so one wheel serves every version of Python.
        build_data["tag"] = "py3-none-" + platform.replace("-", "_").replace(".", "_")
        build_data["pure_python"] = False


def _build_library(workspace: Path) -> str:
    cargo = os.environ.get("CARGO", "cargo")
    command = [cargo, "build", "--locked", "--release", "-p", "rmm-ffi", "--message-format=json-render-diagnostics"]
    try:
        messages = subprocess.run(command, cwd=workspace, check=True, stdout=subprocess.PIPE, text=True).stdout
    except FileNotFoundError:
        raise RuntimeError(f"Building rmm-rs needs Rust 1.88 or later, but '{cargo}' was not found") from None
    files = (name for line in messages.splitlines() for name in json.loads(line).get("filenames", []))
    return str(next(name for name in files if name.endswith("librmm_rs.so")))
