"""dvc.yaml, written from the stage table. `python -m objectplay.workspace.dvc_yaml` prints it."""

from io import StringIO
from typing import Any

from ruamel.yaml import YAML

from objectplay.stages import COUNTS, LIVE, RESULTS, RUN, STAGES, STAMPED, Out, Stage

HEADER = """\
# The files in stamps/, which scan writes, hold what DVC cannot watch itself: the version of a stage's code,
# or the digest of a large data set. The settings after a command's # tie its result to their first values.
# data/digests/ has a digest of each rate's samples, under both ways to type the rate.
"""
FOOTER = f"""\
# Here and not in its stage, so that `dvc exp show` puts the accuracy first.
metrics:
  - {COUNTS}

plots:
  - loss:
      x: epoch
      y:
        {RUN}/history.csv: loss
  - {LIVE}/plots/metrics:
      x: step
      x_label: epoch
  - {RUN}/pairs.png
  - {RESULTS}/confusion.png
"""


def round_trip_yaml() -> YAML:
    """Reads and writes YAML with its comments, in the layout of our files."""
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.preserve_quotes, yaml.width = True, 10_000
    return yaml


def declaration(stage: Stage) -> dict[str, Any]:
    """A stage as DVC reads it, without its `foreach`."""
    command = ["objectplay", "stage", stage.name]
    if stage.for_each:
        command += [stage.for_each.option, stage.for_each.entry]
    if stage.watches and not stage.needs_videos:  # the others have their settings in their stamps
        command += ["#", *(f"${{{key}}}" for key in stage.watches if key not in STAMPED and "$" not in key)]
    fields = {
        "desc": stage.description,
        "cmd": " ".join(command),
        "always_changed": stage.always_runs,
        "deps": list(map(str, stage.dependencies)),
        "params": [*stage.watches, *stage.checks],
        "outs": [_entry(out) for out in stage.writes if not out.metric],
        "metrics": [_entry(out) for out in stage.writes if out.metric],
    }
    return {name: value for name, value in fields.items() if value}


def _entry(out: Out) -> str | dict[str, dict[str, bool]]:
    flags = ({"cache": False} if out.in_git else {}) | ({"persist": True} if out.persist else {})
    return {str(out.path): flags} if flags else str(out.path)


def render() -> str:
    blocks = []
    for stage in STAGES.values():
        declared, text = declaration(stage), StringIO()
        if stage.for_each:
            declared = {"foreach": f"${{{stage.for_each.key}}}", "do": declared}
        round_trip_yaml().dump({"stages": {stage.name: declared}}, text)
        blocks.append(text.getvalue().removeprefix("stages:\n"))
    return f"{HEADER}stages:\n" + "\n".join([*blocks, FOOTER])


if __name__ == "__main__":
    print(render(), end="")
