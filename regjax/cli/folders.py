"""Makes hydra.run.dir and hydra.sweep.dir act as `out`, and checks them before Hydra writes."""

import re
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from regjax.cli.arguments import DIR_KEYS, Arguments
from regjax.cli.config import swept_keys
from regjax.cli.quoting import quoted
from regjax.config.options import checked
from regjax.errors import InputError

_UNSET = "."  # as conf/common.yaml has them, so that Hydra makes no folder


def _dir_key(sweeping: bool) -> str:
    return "hydra.sweep.dir" if sweeping else "hydra.run.dir"


def _written(config: DictConfig, key: str) -> str:
    """Return a key's value as it was written, with no interpolation resolved."""
    parent, _, name = key.rpartition(".")
    return str(dict(OmegaConf.select(config, parent).items_ex(resolve=False)).get(name))


def is_set(config: DictConfig, key: str) -> bool:
    return _written(config, key) != _UNSET


def has_folder(config: DictConfig, sweeping: bool) -> bool:
    return is_set(config, _dir_key(sweeping))


def refuse_conflicts(arguments: Arguments, sweeping: bool) -> None:
    key = _dir_key(sweeping)
    typed = [each for each in DIR_KEYS if arguments.values.get(each) not in (None, _UNSET)]
    if typed and key not in typed:
        raise InputError(f"{typed[0]} would be ignored here. Give {key}, or out.")
    if typed and "out" in arguments.values:
        raise InputError(f"Give out or {key}, not both.")


def chosen_folder(config: DictConfig, arguments: Arguments, sweeping: bool) -> str | None:
    """Return the folder for the result, if one is named.

    What is typed goes before what a config says, and within a config `out` goes before Hydra's key.
    """
    key = _dir_key(sweeping)
    job = config.hydra.job
    job.override_dirname = job.override_dirname.replace("++", "")  # which nobody typed
    if not has_folder(config, sweeping) or (config.get("out") and key not in arguments.values):
        folder = checked("out", config.get("out"))
    else:
        written = _written(config, key)
        if sweeping and set(re.findall(r"\$\{([\w.]+)\}", written)) & set(swept_keys(config)):
            raise InputError(
                f"{key} applies to the whole sweep, so it cannot follow a swept value: {written}"
            )
        folder = checked("out", OmegaConf.select(config, key, throw_on_missing=True))
    if folder is None:
        return None
    path = Path(folder).expanduser()
    return str(path.absolute() if job.chdir else path)


def folder_overrides(folder: str, sweeping: bool) -> list[str]:
    """Check the folder of a run or a grid, and return the overrides that send both to it.

    Hydra makes the folder, and regjax fills it.
    """
    from regjax.results.files import check_out

    may_resume = sweeping and Path(folder, "parts").is_dir()  # the sweep checks that it is its own
    if not may_resume:
        check_out(folder)
    return [f"{_dir_key(sweeping)}={quoted(folder)}", f"++out={quoted(folder)}"]
