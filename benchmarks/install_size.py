"""The size on disk of a plain install: the tested versions with no extra, compiled to bytecode as pip would."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).parents[1]
LISTED = 12


def size_mb(folder: Path) -> float:
    """As `du` gives it: uv stores identical files once."""
    blocks = {each.st_ino: each.st_blocks for each in map(Path.lstat, folder.rglob("*"))}
    return sum(blocks.values()) * 512 / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", nargs="?", default=str(PROJECT), help="Another to measure, such as inspect-ai.")
    package = parser.parse_args().package
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, scratch], check=True)
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", scratch, package]
        subprocess.run(install, cwd=PROJECT if package == str(PROJECT) else scratch, check=True)
        sizes_mb = {path.name: size_mb(path) for path in Path(scratch).glob("lib/*/site-packages/*")}
        for name in sorted(sizes_mb, key=sizes_mb.get, reverse=True)[:LISTED]:
            print(f"{name:20}{sizes_mb[name]:7.0f} MB")
        print(f"{'in all':20}{size_mb(Path(scratch)):7.0f} MB")


if __name__ == "__main__":
    main()
