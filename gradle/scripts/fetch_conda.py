"""Installs packages from conda-forge into a folder. Usage: fetch_conda.py FOLDER SPEC..."""

import asyncio
import os
import sys

import rattler


async def fetch(folder: str, specs: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(sys.argv[1], sys.argv[2:]))
    # Rattler's threads now and then crash an interpreter that is shutting down, so it is not shut down.
    os._exit(0)
