"""dvc.yaml declares each stage, and its stamp follows each key that changes its result."""

from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from objectplay import revisions, stages
from objectplay.params import packaged
from objectplay.repro.stamps import stamp_of
from objectplay.training.used_settings import flat
from tests.support import ROOT, small
from tests.workspaces import write_colours

# Another value for some key of each block, and the stages whose own results it changes.
CHANGES = {
    "crops.rates=[1]": "boxes",
    "crops.size=32": "extract",
    "crops.quality=5": "extract",
    "split.seed=1": "boxes",
    "epochs=7": "pretrain",
    "image_size=48": "pretrain",
    "subset.motions=rx": "pretrain",
    "pairs.gap=1": "pretrain",
    "model.backbone=resnet34": "pretrain",
    "train.lr=3": "pretrain",
    "augment.flip=0": "pretrain",
    "validate=true": "pretrain evaluate",
    "evaluate.seed=1": "evaluate",
    "transfer.head=linear": "transfer",
    "transfer.seed=1": "transfer",
    "transfer.datasets={c: copy}": "transfer",
    "recipe=tuned": "pretrain",
    "devices=2": "",
    "cluster=localhost:1": "",
}


def test_the_stages_of_dvc_yaml_have_code_and_no_comment_in_their_commands():
    declared = packaged("dvcyaml")["stages"]
    for name, stage in revisions.STAGES.items():
        assert "#" not in declared[name].get("do", declared[name])["cmd"]
        for path in (ROOT.joinpath("objectplay", *module.split(".")) for module in stage.code):
            assert path.is_dir() or path.with_suffix(".py").is_file()


def test_a_stage_reads_its_stamp_and_only_what_earlier_stages_write():
    written = []
    for name in revisions.STAGES:
        reads = list(map(Path, stages.declared(name, "deps")))
        assert name == "scan" or any(str(path).startswith(f"stamps/{name}") for path in reads)
        for path in reads:
            assert any(path in (out, out.parent) or out == path.parent for out in written) or (
                "$" in path.name and path.parent in (out.parent for out in written)
            ), path
        written += map(Path, stages.declared(name, "outs", "metrics"))


def test_every_block_of_keys_has_a_change_below():
    """The profile's other keys reach DVC through the manifest."""
    blocks = set(small().model_dump(by_alias=True)) - {"profile", "profiles"}
    assert blocks <= {change.partition("=")[0].partition(".")[0] for change in CHANGES}


@pytest.mark.parametrize("change", CHANGES)
def test_a_key_is_watched_and_stamped_by_the_stages_that_it_changes(change, tmp_path):
    for name in ("set", "copy"):
        write_colours(tmp_path / name)
    both, expected = [small("transfer.datasets={c: set}", *more) for more in ([], [change])], CHANGES[change]
    for name in revisions.STAGES:
        dataset = "c" if name == "transfer" else ""
        before, after = (stamp_of(name, params, dataset) for params in both)
        assert (before != after) == (name in expected.split()), name
        keys = [stages.fill_in(key, both[0], dataset).split(".") for key in stages.declared(name, "params")]
        before, after = ([reduce(getitem, k, p.model_dump(by_alias=True)) for k in keys] for p in both)
        assert before != after or name not in expected.split(), name


def test_pretrain_watches_whole_blocks():
    watched = set(stages.declared("pretrain", "params"))
    for key in flat(small().pretraining.model_dump(by_alias=True)):
        assert {key.partition(".")[0], f"profiles.${{profile}}.{key}"} & watched, key
