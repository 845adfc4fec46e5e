"""Writes the text of --help, from the declared options and the shipped config files."""

from regjax.config.groups import defaults, shipped, shipped_choices, summary
from regjax.config.options import COMMANDS, FITTING, OPTIONS
from regjax.config.settings import groups_of

_EXAMPLES = {
    "train": """Train a model and judge it against the exact answer. With -m, sweep a grid.

  python -m regjax.train model=poly lr=1e-3
  python -m regjax.train data.path=homes.csv data.x=size data.y=price loss=mae 'at=[1800]'
  python -m regjax.train data.path=decay.csv 'model.formula=a*exp(-k*t)+c' 'bounds={k:[0,null]}'
  python -m regjax.train -m model=poly model.degree=1,2,3 lr=log:1e-4:1:16 optimizer=sgd,adam""",
    "compare": """Tune optimizers alike, and rank them by the gradients that holding a target takes.
With -m, do so on a suite of problems.

  python -m regjax.compare model=poly 'optimizers=[sgd,momentum,adam]'
  python -m regjax.compare 'optimizers=[momentum,adam]' 'optimizer.momentum=[0.5,0.9]'
  python -m regjax.compare -m data=spectrum data.condition=10,100,1000""",
    "predict": """Predict from a saved run.

  python -m regjax.predict run=outputs/RUN data.path=new.csv
  python -m regjax.predict run=outputs/RUN 'at=[1800]'""",
    "describe": """Describe the numeric columns of a table.

  python -m regjax.describe data.path=homes.csv 'percentiles=[10,90]'""",
}
_IN_COMPARE = {
    "lr": "the rates to start from: a list, or log:FROM:TO:COUNT",
    "target": "the gap to hold; null is 1e-6, or 1e-3 with mini-batches",
}
_CLOSING = """Hydra's own flags, such as --config-dir and --cfg job, work too: see --hydra-help.
To run a saved result again, give -cd FOLDER -cn config.
Exit codes: 0 it ran; 1 a check failed or a single run diverged; 2 bad input."""


def _assignment(key: str, value: object) -> str:
    if value is None:
        return f"{key}=null"
    if isinstance(value, list):
        return f"{key}=[...]"
    return f"{key}={str(value).lower() if isinstance(value, bool) else value}"


def _options(command: str) -> str:
    values = dict(defaults(command))
    for group in groups_of(command):
        for choice in shipped_choices(group):
            values = choice.options(group) | values
    values["model.curve"] = "..."  # each named curve has its own
    texts = {key: OPTIONS[key].help for key in COMMANDS[command]}
    if command == "compare":
        texts |= _IN_COMPARE
    lines = [f"  {_assignment(key, values.get(key)):<26} {text}" for key, text in texts.items()]
    return "\n".join(["Options, as key=value, with their defaults:", *lines])


def _members(group: str) -> str:
    lines = [f"Choices of {group}, and the settings that each takes as {group}.NAME=VALUE:"]
    for choice in shipped_choices(group):
        line = f"  {choice.name:<16} {summary(group, choice.name)}"
        if choice.settings:
            settings = " ".join(_assignment(name, value) for name, value in choice.settings)
            line += f"  [{settings}]"
        lines.append(line)
    return "\n".join(lines)


def _experiments() -> str:
    lines = [f"  {name:<12} {summary('experiment', name)}" for name in shipped("experiment")]
    return "\n".join(["experiment=NAME applies a set of options:", *lines])


def help_text(command: str) -> str:
    sections = [_EXAMPLES[command], _options(command), *map(_members, groups_of(command))]
    if command in FITTING:
        sections.append(_experiments())
    return "\n\n".join([*sections, _CLOSING])
