"""From Hydra's composed config to flat options."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from regjax.config.groups import choose, defaults, flatten, refuse_unimplemented, shipped
from regjax.config.options import COMMANDS, GROUPS
from regjax.config.settings import full_key


def _file(hydra: DictConfig, group: str, name: Any) -> Path | None:
    folders = (Path(each.path) for each in hydra.runtime.config_sources if each.schema == "file")
    files = (folder / group / f"{name}.yaml" for folder in folders)
    return next((file for file in files if file.is_file()), None)


def member(hydra: DictConfig, group: str, name: Any) -> Any:
    """An optimizer from --config-dir is known by its file."""
    file = (
        _file(hydra, group, name) if group == "optimizer" and name not in shipped(group) else None
    )
    return str(file) if file else name


def _experiment_sets(hydra: DictConfig, key: str) -> bool:
    file = _file(hydra, "experiment", hydra.runtime.choices.get("experiment"))
    return file is not None and key in OmegaConf.load(file)


def to_options(
    config: DictConfig, hydra: Any, command: str, resolve: bool = True
) -> dict[str, Any]:
    """The options that were typed, or that a config changed from their defaults.

    Without `resolve`, interpolations and escapes stay as they were written.
    """
    tree: Any = OmegaConf.to_container(
        OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
        resolve=resolve,
    )
    own, usual = tree.pop("own", {}), dict(defaults(command))
    typed = {override.lstrip("+").partition("=")[0] for override in hydra.overrides.task}
    values = flatten(tree)
    for group in GROUPS:
        if name := hydra.runtime.choices.get(group):
            refuse_unimplemented(group, name)
            values[group] = member(hydra, group, name)
            usual |= {
                f"{group}.{key}": value for key, value in choose(group, values[group]).settings
            }
    for reserved in ("_target_", "_partial_", "default_lr"):
        values.pop(f"optimizer.{reserved}", None)
    options = {
        key: value
        for key, value in values.items()
        if key in typed
        or usual.get(key, ()) != (tuple(value) if isinstance(usual.get(key), tuple) else value)
    }
    if options.get("epochs") is not None and _experiment_sets(hydra, "steps"):
        options["steps"] = values["steps"]  # even at its default, it conflicts
    if "epochs" in typed and "steps" not in typed and options["epochs"] is not None:
        options.pop("steps", None)
    if isinstance(options.get("optimizers"), list):
        options["optimizers"] = [member(hydra, "optimizer", name) for name in options["optimizers"]]
    if command == "compare":  # an experiment may set what only train has
        options = {
            key: value
            for key, value in options.items()
            if key in typed or key in COMMANDS[command] or key not in COMMANDS["train"]
        }
    return {full_key(key, command): value for key, value in (options | own).items()}
