"""SAM 2.1 at a small input size: masks from points in one picture, and from a box through many."""

from collections.abc import Iterable, Iterator
from functools import cache
from math import isqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel
from transformers.utils import logging

from objectplay.core.errors import UserError
from objectplay.pipeline.tracking.masks import Appearance
from objectplay.pipeline.tracking.window import INPUT, Window

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of the model's own preprocessor
FOREGROUND, BOX_CORNERS = 1, (2, 3)  # its labels for the points of a prompt
ELSEWHERE = 2  # the logits by which the model must be surer of an object far from where it last was


class Embedding(NamedTuple):
    """One picture, as the model's encoder sees it."""

    levels: list[torch.Tensor]

    @property
    def cells(self) -> np.ndarray:
        """Rows × columns × features, with a cell for each 16 pixels."""
        return self.levels[-1][0].permute(1, 2, 0).float().cpu().numpy()


class Model:
    """Takes square BGR pictures. A mask is logits at a quarter of their side. Threads may share it."""

    def __init__(self, name: str, device: torch.device, precision: torch.dtype) -> None:
        self.device = device
        self.precision = precision if precision == torch.bfloat16 else torch.float32  # fp16 overflows
        # On a CPU, torch's fused attention is three times slower in bf16 than two matrix products.
        attention = "eager" if device.type == "cpu" and self.precision == torch.bfloat16 else "sdpa"
        self._sam: Any = _load(name, dtype=self.precision, attn_implementation=attention).to(device).eval()
        # These depend on the input's shape alone, and would be computed for every picture.
        backbone = self._sam.vision_encoder.backbone
        encoding = self._sam.vision_encoder.neck.position_encoding
        backbone._get_pos_embed, encoding.forward = cache(backbone._get_pos_embed), cache(encoding.forward)
        self._mean, self._deviation = (
            255 * torch.tensor(values, device=device).view(3, 1, 1) for values in (MEAN, DEVIATION)
        )

    def use_threads(self, count: int) -> None:
        """For the calling thread's work on a CPU."""
        torch.get_num_threads()  # else a thread's first operation would reset the count
        torch.set_num_threads(count)

    def _input(self, picture: np.ndarray) -> torch.Tensor:
        rgb = torch.tensor(picture, device=self.device).flip(2).permute(2, 0, 1)
        return ((rgb - self._mean) / self._deviation).to(self.precision)[None]

    @torch.inference_mode()
    def embed(self, picture: np.ndarray) -> Embedding:
        """Of a whole picture. The model's own method takes only the size of a window."""
        *fine, coarse = self._sam.get_image_features(self._input(picture), return_dict=True).fpn_hidden_states
        levels = (*fine, coarse + self._sam.no_memory_embedding)
        return Embedding([level.permute(1, 2, 0).unflatten(2, (isqrt(len(level)), -1)) for level in levels])

    @torch.inference_mode()
    def masks_at(self, embedding: Embedding, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Three masks for each prompt, and the IoU predicted for each.

        `points` is prompts × 1 × 2, or prompts × 2 × 2 for the corners of boxes, as x and y from 0 to 1.
        """
        prompts = torch.tensor(points * INPUT, dtype=torch.float32, device=self.device)[None]
        labels = torch.tensor(
            [[BOX_CORNERS if len(one) == 2 else [FOREGROUND] for one in points]], device=self.device
        )
        sparse, dense = self._sam.get_prompt_embeddings(prompts, labels)
        side = embedding.levels[-1].shape[-1]
        centres = (torch.arange(side, device=self.device, dtype=self.precision) + 0.5) / side
        grid = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), dim=-1)
        masks, quality, *_ = self._sam.mask_decoder(
            image_embeddings=embedding.levels[-1],
            image_positional_embeddings=self._sam.shared_image_embedding(grid).permute(2, 0, 1)[None],
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense[..., :1, :1],  # the same in every cell
            multimask_output=True,
            high_resolution_features=embedding.levels[:-1],
        )
        return masks[0].flatten(0, 1).float().cpu().numpy(), quality.flatten().float().cpu().numpy()

    def follow(
        self, picture: np.ndarray, box: np.ndarray, *directions: Iterable[np.ndarray], zoom: bool = True
    ) -> Iterator[np.ndarray | None]:
        """The mask in the picture that has the box, which is in 0-1 units, and then in each other picture.

        Each direction leads away from that picture. Where the object is not seen, there is None.
        With `zoom`, it is first looked for around where it was last.
        """
        session = Sam2VideoInferenceSession(
            inference_device=self.device,
            inference_state_device=self.device,
            video_storage_device=self.device,
            dtype=self.precision,
        )
        place = session.obj_id_to_idx(0)
        start = Window.around(box) if zoom else Window()
        corners = torch.tensor(start.corners(box), dtype=torch.float32)
        prompt = {"point_coords": corners[None, None], "point_labels": torch.tensor([[BOX_CORNERS]])}
        session.add_point_inputs(place, 0, prompt)
        session.obj_with_new_inputs = [0]
        appearance = Appearance()

        def look(number: int, picture: np.ndarray, window: Window, doubt: float = 0) -> np.ndarray | None:
            session.processed_frames = None
            session.cache.clear_all()
            session.frames_tracked_per_obj[place].clear()
            output = self._sam(session, frame_idx=number, frame=self._input(window.cut(picture)))
            mask = window.paste(output.pred_masks[0, 0].float().cpu().numpy())
            presence = output.object_score_logits.item() - doubt
            return mask if appearance.accepts(picture, mask, presence) else None

        yield look(0, picture, start)
        memory = session.output_dict_per_obj[place]["non_cond_frame_outputs"]
        for pictures in directions:
            memory.clear()
            number, window = 1, start
            for other in pictures:
                mask = look(number, other, window)
                if window.may_miss(mask):
                    mask = look(number, other, Window.after(mask), ELSEWHERE * (mask is None))
                yield mask
                if zoom and mask is not None:
                    window = Window.after(mask)
                # A frame without the object is overwritten, so the model remembers the last ones with it.
                number += mask is not None
                # The session would keep every frame, though the model looks back only so far.
                memory.pop(number - self._sam.config.max_object_pointers_in_encoder, None)


def _load(name: str, **options: Any) -> Any:
    """From a folder, or from the hub's cache if it is there, so that no network is needed."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    for offline in (True, False):
        try:
            config: Any = Sam2VideoConfig.from_pretrained(name, local_files_only=offline)
            config.image_size = config.prompt_encoder_config.image_size = INPUT
            config.vision_config.backbone_feature_sizes = [[INPUT // stride] * 2 for stride in (4, 8, 16)]
            config.memory_attention_rope_feat_sizes = [INPUT // 16] * 2
            config.vision_config.backbone_config.window_size_per_stage[2:] = (
                INPUT // 16,
                INPUT // 32,
            )  # no padding
            loaded: Any = Sam2VideoModel.from_pretrained(
                name,
                config=config,
                local_files_only=offline,
                use_safetensors=True,
                output_loading_info=True,
                **options,
            )
        except Exception as error:  # the hub's client, its HTTP library and safetensors each have their own
            cause = next(iter(str(error).splitlines()), type(error).__name__)
            if Path(name).is_dir():
                raise UserError(f"tracker: {name} does not hold a SAM 2.1 model. {cause}") from None
            continue
        model, report = loaded
        if report["missing_keys"]:  # these would be left at random
            raise UserError(f"tracker: {name} is not a SAM 2.1 model for video.")
        return model
    raise UserError(
        f"The model {name} could not be downloaded from the Hugging Face hub. {cause}\n"
        f"Try again with a network. Or run `hf download {name} --local-dir sam2` on a machine that has one, "
        "and give that folder as the profile's `tracker`, or with --tracker."
    )
