"""Completes keys and values in bash. Hydra's own scripts know neither `python -m` nor our keys."""

import os
import re
from contextlib import suppress
from pathlib import Path

from regjax.config.groups import CONF, choose
from regjax.config.options import FITTING, GROUPS
from regjax.config.settings import known_keys
from regjax.errors import InputError, unknown

_BASH = """\
_regjax_complete() {
    local line=${COMP_LINE:0:COMP_POINT} words
    read -ra words <<< "$line"
    COMPREPLY=()
    [[ ${words[1]} == -m && $line =~ regjax\\.(train|compare|describe|predict)\\  ]] || return
    COMPREPLY=($(COMP_LINE=$line "${words[0]}" -m "${words[2]}" -sc query=bash 2>/dev/null))
    local word=${line##* }
    # The shell replaces only what follows the last =.
    [[ $word == *=* && $COMP_WORDBREAKS == *=* ]] && COMPREPLY=("${COMPREPLY[@]#*=}")
    return 0
}
complete -o nospace -o default -F _regjax_complete python python3"""
_SCRIPTS = {
    "install=bash": _BASH,
    "uninstall=bash": "complete -r python python3; unset -f _regjax_complete",
}


def _members(group: str, folders: list[Path]) -> dict[str, Path]:
    return {file.stem: file for folder in folders for file in (folder / group).glob("*.yaml")}


def _hydra_matches(command: str, words: list[str], word: str) -> list[str]:
    from hydra.plugins.completion_plugin import DefaultCompletionPlugin

    from regjax.config.compose import config_loader

    chosen = [each for each in words if each.startswith("hydra/")]
    plugin = DefaultCompletionPlugin(config_loader(None, None))
    return plugin._query(command, " ".join([*chosen, word]))


def _candidates(command: str, words: list[str], word: str) -> list[str]:
    own = re.findall(r"(?:-cd|--config-dir)[ =](\S+)", " ".join(words))
    folders = [CONF, *map(Path, own)]
    keys = [*known_keys(command), *(["experiment"] if command in FITTING else [])]
    key, equals, _ = word.partition("=")
    if equals:  # for any key but a group's, the shell offers its files
        return [f"{key}={name}" for name in _members(key, folders) if key in keys]
    for group, _, name in (each.partition("=") for each in words):
        if group in GROUPS and (file := _members(group, folders[1:]).get(name)):
            with suppress(InputError):
                keys += choose(group, file).options(group)
    return [*(f"{key}=" for key in keys), "hydra.", "hydra/"]


def _matches(command: str, line: str) -> list[str]:
    *words, word = line.split(" ")
    if word.startswith(("hydra.", "hydra/")):
        return _hydra_matches(command, words, word)
    bare = word.lstrip("+~")
    prefix = word.removesuffix(bare)
    found = {each for each in _candidates(command, words, bare) if each.startswith(bare)}
    return sorted(prefix + (each.rstrip("=") if prefix == "~" else each) for each in found)


def completion(command: str, arguments: list[str]) -> str:
    """Answer --shell-completion, with a script or with the matches for the line being typed."""
    asked = " ".join(argument for argument in arguments if not argument.startswith("-"))
    if asked == "query=bash":
        return " ".join(_matches(command, os.environ.get("COMP_LINE", "")))
    if asked not in _SCRIPTS:
        raise unknown("completion command", asked, _SCRIPTS)
    return _SCRIPTS[asked]
