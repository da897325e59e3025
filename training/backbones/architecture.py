"""Building an encoder by name: torchvision's ResNet-18, or any model of timm."""

from typing import Any

import torch
from torch import nn

from objectplay.core.errors import UserError, suggest
from objectplay.training.backbones.resnet import make_resnet18
from objectplay.training.run_record import EncoderRecord
from objectplay.training.settings import RESNET18

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
USUAL_SIDE = 224  # a model made for larger images is built for these, unless image_size asks for more


class Architecture(EncoderRecord):
    """A network without its classifier, and how to feed it."""

    @property
    def name(self) -> str:
        return self.architecture

    def build(self) -> nn.Module:
        """With random weights, drawn from torch's global seed."""
        if self.name == RESNET18:
            return make_resnet18()
        import timm  # here, as it takes a second that the default backbone does not need

        _refuse_unknown(self.name)
        return timm.create_model(self.name, num_classes=0, **self.arguments)  # type: ignore[arg-type]

    @torch.no_grad()
    def feature_width(self, network: nn.Module) -> int:
        """Found by passing an image through the network, which is left in eval mode."""
        device = next(network.parameters()).device
        return network.eval()(torch.zeros(1, 3, self.image_size, self.image_size, device=device)).shape[1]


def choose_architecture(name: str, image_size: int) -> Architecture:
    """The model's own normalisation, and `image_size` if it takes any size. Otherwise its own size."""
    if name == RESNET18:
        return Architecture(image_size=image_size, mean=IMAGENET_MEAN, std=IMAGENET_STD)
    import timm

    _refuse_unknown(name)
    config = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    own, larger = config.input_size[-1], max(USUAL_SIDE, image_size)
    candidates: list[tuple[int, dict[str, int]]] = [(own, {})]
    if not config.fixed_input_size:
        candidates.insert(0, (image_size, {}))
    elif own > larger:
        candidates.insert(0, (larger, {"img_size": larger}))
    for side, arguments in candidates:
        colours: dict[str, Any] = {"mean": config.mean, "std": config.std}
        architecture = Architecture(architecture=name, arguments=arguments, image_size=side, **colours)
        try:
            architecture.feature_width(architecture.build())
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:  # each model has its own
            reason = str(error)
        else:
            return architecture
    raise UserError(f"model.backbone: {name} cannot encode an RGB image of {own} px ({reason}).")


def takes_any_size(name: str) -> bool:
    if name == RESNET18:
        return True
    import timm

    return not (timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()).fixed_input_size


def published_size(architecture: Architecture) -> int:
    """The side that timm's weights were trained on, unless the network was built for another."""
    import timm

    config = timm.get_pretrained_cfg(architecture.name)
    return config.input_size[-1] if config and not config.fixed_input_size else architecture.image_size


def _refuse_unknown(name: str) -> None:
    import timm

    family, _, tag = name.partition(".")
    if not timm.is_model(family):
        raise UserError(f"model.backbone: timm has no model {name}. {suggest(family, timm.list_models())}")
    tagged = timm.list_models(f"{family}.*", include_tags=True)
    if tag and name not in tagged:
        raise UserError(f"model.backbone: timm has no {name}. It has {', '.join(tagged) or family}.")
