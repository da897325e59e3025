"""All that follows from the stage table."""

import shutil
from fnmatch import fnmatchcase

from objectplay import params
from objectplay.core.settings import parse_yaml
from objectplay.repro import actions
from objectplay.stages import STAGES
from objectplay.workspace import dvc_yaml, ownership
from tests.support import ROOT, small
from tests.workspaces import repro


def test_the_checkouts_dvc_yaml_is_the_tables():
    written, rendered = parse_yaml(ROOT / "dvc.yaml", ""), parse_yaml(dvc_yaml.render(), "")
    written["stages"] = {name: written["stages"].get(name) for name in STAGES}  # a user may add others
    assert written == rendered, "Run: python -m objectplay.workspace.dvc_yaml > dvc.yaml"


def test_every_stage_has_an_action_and_code():
    for stage in STAGES.values():
        assert callable(getattr(actions, stage.name))
        for path in (ROOT.joinpath("objectplay", *name.split(".")) for name in stage.code):
            assert path.is_dir() or path.with_suffix(".py").is_file()


def test_a_stage_reads_only_what_earlier_stages_write():
    written = []
    for stage in STAGES.values():
        for path in stage.dependencies:
            assert any(path in (out, out.parent) or out in (path.parent,) for out in written) or (
                "$" in path.name and path.parent in (out.parent for out in written)
            ), path
        written += [out.path for out in stage.writes]


def test_every_key_that_changes_a_result_is_watched():
    """The profile's other keys reach DVC through the manifest."""
    settings = small("transfer.datasets={c: x}")
    watched = [key for stage in STAGES.values() for key in stage.settings(settings, "c")]
    keys = []
    for name, block in settings.model_dump(by_alias=True, exclude={"profiles"}).items():
        keys += [f"{name}.{key}" for key in block] if isinstance(block, dict) else [name]
    keys += [
        f"profiles.toybox.{key}" for key in params.PROFILE_KEYS if key != "recipe"
    ]  # which is in a stamp
    unwatched = [
        k for k in keys if not any(f"{k}.".startswith(f"{w}.") or w.startswith(f"{k}.") for w in watched)
    ]
    assert unwatched == ["devices", "cluster"]


def test_every_file_that_a_stage_writes_can_be_told_from_a_users(work):
    shutil.copy(ROOT / "dvc.yaml", work)
    assert repro(work) == ["scan", "report"]
    files = [work / out.path for stage in STAGES.values() if not stage.for_each for out in stage.writes]
    files += work.glob("results/report/*")
    assert all(path.exists() for path in files)
    assert [path.name for path in files if path.is_file() and not ownership.is_ours(path)] == []
    known = [*ownership.MARKS, *ownership.COMPANIONS]
    assert all(any(fnmatchcase(name, k) for k in known) for name in STAGES["transfer"].file_names)
