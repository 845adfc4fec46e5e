"""Runs the `sh` and `python` blocks of the README and docs/, each page in a folder of its own.

`console` blocks are not run: they install, need a cluster, or take many minutes.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1].absolute()


def run_page(page: Path) -> int:
    blocks = re.findall(
        r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    scripts = {
        language: "".join(code for each, code in blocks if each == language)
        for language in ("sh", "python")
    }
    with tempfile.TemporaryDirectory() as folder:
        for call in (
            ["bash", "-ec", scripts["sh"].replace("uv run ", "")],
            [sys.executable, "-c", scripts["python"]],
        ):
            done = subprocess.run(call, cwd=folder, env=environment, capture_output=True, text=True)
            if done.returncode:
                raise SystemExit(f"{page.name} failed:\n{done.stdout[-2000:]}{done.stderr}")
    return len(blocks)


if __name__ == "__main__":
    pages = [Path(name) for name in sys.argv[1:]] or [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
    ]
    with ThreadPoolExecutor(2) as pool:
        print(f"Ran {sum(pool.map(run_page, pages))} blocks of {len(pages)} pages.")
