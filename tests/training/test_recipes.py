import pytest

from objectplay import params
from objectplay.core.errors import UserError
from objectplay.params import recipe_values
from objectplay.training.settings import METHODS
from tests.support import small


def test_paper_is_what_a_run_of_the_first_release_means():
    settings = params.load().pretraining.model_dump(exclude_defaults=True)
    assert settings["train"] == {
        **{"method": "simclr", "seed": 0, "batch_size": 128, "lr": 0.08, "warmup": 0.05, "momentum": 0.9},
        **{"weight_decay": 1e-6, "temperature": 0.1, "false_negatives": "keep"},
    }
    assert "augment" not in settings and "model" not in settings


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("start", ["recipe=paper", "recipe=tuned", "model.weights=pretrained"])
def test_every_key_of_a_recipe_is_in_params_yaml_so_that_dvc_can_set_it(method, start):
    listed = {f"{block}.{key}" for block in ("train", "augment") for key in params.defaults()[block]}
    found = small(f"train.method={method}", start)
    assert listed - set(recipe_values(found.data.recipe, method, fine_tuning="weights" in start)) == {
        f"train.{key}" for key in ("seed", "false_negatives")
    }


def test_a_value_wins_over_the_recipe_and_a_profile_without_one_gets_paper():
    own = small("recipe=Tuned", "train.lr=0.5", "augment.hue=0", "train.warmup= Recipe")
    assert (own.train.optimiser, own.train.lr, own.augment.hue, own.train.warmup) == ("muon", 0.5, 0, 0.05)
    assert (small().train.optimiser, params.load(["profile=demo"]).train.optimiser) == ("sgd", "muon")
    assert small("model.weights=pretrained").train.lr < small("recipe=tuned").train.lr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("recipe=tune", "recipe.*'paper' or 'tuned'"),
        ("train.method=vicrec", "Did you mean vicreg"),
        ("augment.greyscale=0", "Did you mean grayscale"),
        ("augment.hue=0.6", r"augment\.hue"),
        ("train.seed=recipe", r"train\.seed"),
    ],
)
def test_a_mistake_names_its_key(change, message):
    with pytest.raises(UserError, match=message):
        small(change)


def test_the_task_objects_sets_the_start_the_size_and_the_length_unless_they_are_given():
    own = params.load(["task=objects"]).pretraining
    assert (own.model.weights, own.train.method, own.pairs.positive) == (
        "pretrained",
        "cosine_softmax",
        "object",
    )
    assert (own.image_size, own.epochs, own.augment.flip) == (160, 12, 0)
    given = params.load(["epochs=0", "task=Objects", "model.backbone=resnet18", "recipe=tuned"]).pretraining
    assert (given.epochs, given.model.backbone, given.train) == (0, "resnet18", own.train)
