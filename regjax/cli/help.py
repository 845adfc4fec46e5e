"""The text of --help."""

from regjax.config.groups import choose, defaults, shipped
from regjax.config.options import COMMANDS, OPTIONS

_EXAMPLES = {
    "train": """Train a model and judge it against the exact answer. With -m, sweep a grid.

  python -m regjax.train model=poly lr=1e-3
  python -m regjax.train data.path=homes.csv data.x=size data.y=price loss=mae 'at=[1800]'
  python -m regjax.train -m model=poly model.degree=1,2,3 lr=log:1e-4:1:16 optimizer=sgd,adam""",
    "compare": """Rank optimizers by the steps after which the gap stays under a target.

  python -m regjax.compare model=poly 'optimizers=[sgd,momentum,adam]'
  python -m regjax.compare 'optimizers=[momentum,adam]' 'optimizer.momentum=[0.5,0.9]' lr=log:1e-3:10:17""",
    "predict": """Predict from a saved run.

  python -m regjax.predict run=outputs/RUN data.path=new.csv
  python -m regjax.predict run=outputs/RUN 'at=[1800]'""",
    "describe": """Describe the numeric columns of a table.

  python -m regjax.describe data.path=homes.csv 'percentiles=[10,90]'""",
}
_IN_COMPARE = {
    "lr": "the rates to try: a list, or log:FROM:TO:COUNT",
    "target": "the gap to hold; null is 1e-6, or 1e-3 with mini-batches",
}


def _shown(value: object) -> str:
    return "null" if value is None else "[...]" if isinstance(value, list) else str(value).lower()


def help_text(command: str) -> str:
    values = defaults(command)
    for group in ("data", "model", "loss", "schedule"):
        values = {
            f"{group}.{key}": value
            for name in shipped(group)
            for key, value in choose(group, name).settings
        } | values
    texts = {key: OPTIONS[key].help for key in COMMANDS[command]} | (
        _IN_COMPARE if command == "compare" else {}
    )
    lines = [_EXAMPLES[command], "", "Options, as key=value, with their defaults:"]
    lines += [f"  {f'{key}={_shown(values.get(key))}':<26} {text}" for key, text in texts.items()]
    if "lr" in texts:
        lines += ["", "Optimizers, and the settings that each takes as optimizer.NAME=VALUE:"]
        for name in shipped("optimizer"):
            lines.append(
                f"  {name:<10} "
                + " ".join(
                    f"{key}={_shown(value)}" for key, value in choose("optimizer", name).settings
                )
            )
        lines += [
            "",
            f"experiment=NAME applies a set of options: {', '.join(shipped('experiment'))}.",
        ]
    lines += [
        "",
        "Hydra's own flags, such as --config-dir and --cfg job, work too: see --hydra-help.",
    ]
    return "\n".join(
        line.rstrip()
        for line in [
            *lines,
            "Exit codes: 0 it ran; 1 a check failed or a single run diverged; 2 bad input.",
        ]
    )
