"""What the studies share: their arguments, their look, and where their pictures go."""

import sys
from pathlib import Path

import matplotlib

matplotlib.use("agg")
import matplotlib.pyplot as plt

plt.style.use(["tableau-colorblind10", {"axes.spines.top": False, "axes.spines.right": False}])


def files(count, usage):
    """The paths on the command line."""
    if len(sys.argv) != count + 1:
        sys.exit(usage)
    return sys.argv[1:]


def panels(count=1):
    return plt.subplots(1, count, figsize=(5.2 * count + 1, 4.2), layout="constrained")


def save(figure):
    """Under outputs/studies, by the study's name, and never over an earlier picture."""
    folder, name = Path("outputs", "studies"), Path(sys.argv[0]).stem
    folder.mkdir(parents=True, exist_ok=True)
    path, copy = folder / f"{name}.png", 1
    while path.exists():
        copy += 1
        path = folder / f"{name}_{copy}.png"
    figure.savefig(path, dpi=110)
    print(f"Saved {path}")
