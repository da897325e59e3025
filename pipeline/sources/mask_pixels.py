"""Which pixels of a mask are which object, whatever its background, and also if it was saved with loss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from objectplay.core.errors import UserError

# What a pixel's value is: a palette's number, a grey of 8 or 16 bits, its opacity, or a colour as 0xRRGGBB.
Kind = Literal["number", "grey", "deep", "alpha", "colour", "colour on clear"]
VOID: dict[Kind, int] = {"number": 255, "grey": 255, "deep": 10_000, "colour": 0xE0E0C0}  # DAVIS, MOTS, VOC
HALF = 128  # of a soft mask's range
MAX_OBJECTS = 254
LEAST_CONTRAST = 32  # in levels of 255. Closer values are ids, which cannot be told apart once they blend.
BLEND_WIDTH = 0.003  # of the mask's side. A longer run of one value is a part of an object.
BLENDED_EDGES = 0.1  # the share of edges that pass through other values, from which on a mask is blurred
SOFT = "soft"
_VISIBLE = 1 << 24  # tells black from clear
# A measure of colours' distance that is mostly of luma, which JPEG and video keep sharper than chroma.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BY_LUMA = np.outer(_LUMA, _LUMA) + np.eye(3, dtype=np.float32) / 100
_REMEDY = "Save masks as PNG, with one value for each object, and scale them only by nearest neighbour."


@dataclass
class MaskReader:
    """How the masks of one video are read. A few of them decide it for all."""

    kind: Kind
    background: int = 0
    void: int | None = None  # pixels that belong to no object, nor to the background
    foreground: int | None = None  # if there is one object: a pixel is of it if it is nearer to this value
    soft: bool = False  # whether that holds for every mask, or only for a blurred one
    note: str = ""  # what was assumed

    def objects(self, mask: Image.Image, where: object) -> Iterator[tuple[str, np.ndarray]]:
        """Each object's id, and its pixels."""
        values = _values(mask, self.kind)
        if self.soft or mask.format == "JPEG" or _is_blurred([values]):
            if self.foreground is None:
                raise _lossy(where)
            name = SOFT if self.soft else str(self.foreground % _VISIBLE)
            yield name, _nearer(values, self.foreground, self.background, self.kind)
            return
        ids = [value for value in _distinct(values) if value not in (self.background, self.void)]
        if len(ids) > MAX_OBJECTS:
            raise UserError(f"{where} has {len(ids):,} colours. {_REMEDY}")
        yield from ((str(value % _VISIBLE), values == value) for value in ids)


def is_blank(mask: Image.Image) -> bool:
    pixels = np.asarray(mask)
    return bool((pixels == pixels[0, 0]).all())


def reader_for(masks: Sequence[Image.Image], where: object, *, is_video: bool) -> MaskReader:
    """`masks` are some of a video's, and blank only if all are."""
    kind = _kind(masks)
    samples = [_values(mask, kind) for mask in masks]
    # A palette's numbers are in no order, so its colours tell.
    shown = [_values(mask, "colour") for mask in masks] if kind == "number" else samples
    blurred = any(mask.format == "JPEG" for mask in masks) or _is_blurred(shown)
    if blurred and kind == "number":
        return reader_for([mask.convert("RGB") for mask in masks], where, is_video=is_video)
    if kind == "colour on clear" and (blurred or _is_blurred([_values(mask, "alpha") for mask in masks])):
        if _has_several_flat_colours(samples):
            raise _lossy(where)
        note = "their colours are not flat, so all that is not transparent is read as one object"
        return MaskReader("alpha", foreground=255, soft=True, note=note)
    border = np.concatenate([edge for one in samples for edge in (one[0], one[-1], one[:, 0], one[:, -1])])
    bright = kind in ("grey", "alpha") and max(one.max() for one in samples) >= HALF
    if all(map(is_blank, masks)):
        return MaskReader(kind, foreground=255 if bright else None, soft=bright)
    reader = _one_object(samples, border, kind, where) if blurred else _ids(samples, border, kind)
    if bright and not blurred and reader.void is None:
        several = any(len(_distinct(one)) > 2 for one in samples)
        if several and _are_objects(samples, reader.background):
            reader.note = reader.note or "each of their flat greys is read as an object"
        else:
            reader = _soft_grey(border, kind)
            reader.note = reader.note or f"their greys are read as one object, from {HALF} up" * several
    # Any frame of a video may have suffered from its codec.
    reader.soft |= is_video and reader.foreground is not None
    return reader


def _kind(masks: Sequence[Image.Image]) -> Kind:
    if all(mask.mode[0] in "IF" for mask in masks):
        samples = [np.asarray(mask) for mask in masks]
        top = max(one.max() for one in samples)
        are_ids = top < 1 << 15 or (
            max(len(_distinct(one)) for one in samples) > 2 and not _is_blurred(samples)
        )
        return "deep" if top > 255 and are_ids else "grey"
    if all(mask.mode in ("LA", "RGBA") for mask in masks) and any(
        np.asarray(mask)[..., -1].min() < 255 for mask in masks
    ):
        colours = {value for mask in masks for value in _distinct(_values(mask, "colour on clear"))} - {0}
        return "colour on clear" if len(colours) > 1 else "alpha"
    if all(map(_is_grey, masks)):
        return "grey"
    palettes = {tuple(mask.getpalette() or ()) for mask in masks}
    return "number" if len(palettes) == 1 and masks[0].mode == "P" else "colour"


def _is_grey(mask: Image.Image) -> bool:
    rgb = np.asarray(mask.convert("RGB"))
    if mask.mode == "P" and len(_distinct(rgb[..., 0])) < len(_distinct(np.asarray(mask))):
        return False  # its palette hides some of its numbers
    return bool((rgb[..., 0] == rgb[..., 1]).all() and (rgb[..., 0] == rgb[..., 2]).all())


def _values(mask: Image.Image, kind: Kind) -> np.ndarray:
    if kind == "deep" or (kind == "number" and mask.mode == "P"):
        return np.asarray(mask).astype(np.int32 if kind == "deep" else np.uint8)
    if mask.mode[0] in "IF":
        top = (values := np.asarray(mask)).max()
        return np.rint(
            values * (1 / 257 if top > 255 else 255 if mask.mode == "F" and top <= 1 else 1)
        ).astype(np.uint8)
    if kind in ("grey", "number"):
        return np.asarray(mask.convert("L"))
    rgba = mask.convert("RGBA")
    alpha = np.asarray(rgba.getchannel("A"))
    if kind == "alpha":
        return alpha
    colours = np.frombuffer(rgba.tobytes("raw", "BGRA"), "<i4").reshape(alpha.shape) & (_VISIBLE - 1)
    return colours if kind == "colour" else np.where(alpha > alpha.max() // 2, colours | _VISIBLE, 0)


def _ids(samples: list[np.ndarray], border: np.ndarray, kind: Kind) -> MaskReader:
    """Each value is an object, except the background's and the void's."""
    background = 0 if (border == 0).mean() >= 1 / 4 else _commonest(border)
    ids = {value for one in samples for value in _distinct(one)} - {background}
    others = ids - {void := VOID.get(kind)}
    is_void = others and (kind != "grey" or (void in ids and max(others) < LEAST_CONTRAST))
    reader = MaskReader(kind, background, void if is_void else None)
    if len(ids) == 1 and kind != "number" and _distance(min(ids), background, kind) >= LEAST_CONTRAST:
        (reader.foreground,) = ids
    if background or (border == 0).mean() < 1 / 2:
        reader.note = _about_background(background, kind)
    return reader


def _are_objects(samples: list[np.ndarray], background: int) -> bool:
    """Whether greys are ids, not degrees of certainty: all are flat, and they are not around one another."""
    sides = (np.rot90(one, turns) for one in samples for turns in range(4))
    outermost = {value for one in sides for value in _distinct(one[1:][one[:-1] == background])}
    flat = {value for one in samples for value in _distinct(one[_flat(one)])}
    return len(outermost - {background}) > 1 and all(flat.issuperset(_distinct(one)) for one in samples)


def _soft_grey(border: np.ndarray, kind: Kind) -> MaskReader:
    background = 0 if (dark := (border < HALF).mean()) >= 1 / 4 else 255
    note = _about_background(background, kind) if dark < 1 / 2 else ""
    return MaskReader(kind, background, foreground=255 - background, soft=True, note=note)


def _one_object(samples: list[np.ndarray], border: np.ndarray, kind: Kind, where: object) -> MaskReader:
    """Blurred masks are a blend of two values. With a third, nothing says whose a pixel is."""
    is_dark = _distance(border, 0, kind) < LEAST_CONTRAST
    background = _commonest(border[is_dark] if is_dark.mean() >= 1 / 4 else border)
    values, counts = np.unique(np.concatenate([one.ravel() for one in samples]), return_counts=True)
    distances = _distance(values, background, kind)
    if kind == "deep" or distances.max() < LEAST_CONTRAST:
        raise _lossy(where)
    far = distances > distances.max() / 2
    foreground = int(values[far][counts[far].argmax()])
    # A soft mask's certainty may differ from frame to frame, so only what is flat beside the object counts.
    flats = [flat for one in samples if foreground in (flat := one[_flat(one)])]
    levels, areas = np.unique(np.concatenate([[background], *flats]), return_counts=True)
    apart = np.minimum(_distance(levels, background, kind), _distance(levels, foreground, kind))
    if (areas[apart >= 3 / 4 * LEAST_CONTRAST] > counts[far].sum() / 50).any() or (
        kind == "colour" and any(_has_third_colour(one, background, foreground) for one in samples)
    ):
        raise _lossy(where)
    if kind != "colour" and min(background, foreground) < HALF <= max(background, foreground):
        return _soft_grey(border, kind)
    note = _about_background(background, kind) if is_dark.mean() < 1 / 2 else ""
    return MaskReader(kind, background, foreground=foreground, soft=True, note=note)


def _has_third_colour(values: np.ndarray, background: int, foreground: int) -> bool:
    """Whether a patch is no blend of the two. JPEG's coarse colour leaves only thin lines of such pixels."""
    start, end = _channels(background, "colour"), _channels(foreground, "colour")
    colours = np.array(_distinct(values))
    moved, along = _channels(colours, "colour") - start, (end - start) / np.linalg.norm(end - start)
    others = colours[np.abs(moved - np.outer(moved @ along, along)).max(axis=1) > LEAST_CONTRAST]
    return bool(cv2.erode(np.isin(values, others).view(np.uint8), np.ones((5, 5), np.uint8)).any())


def _has_several_flat_colours(samples: list[np.ndarray]) -> bool:
    """Whether what is not transparent is mostly flat, as a photograph is not, and of colours far apart."""
    flat = np.concatenate([one[_flat(one) & (one > 0)] for one in samples])
    if 2 * len(flat) <= sum(map(np.count_nonzero, samples)):
        return False
    return bool((_distance(flat, _commonest(flat), "colour") >= LEAST_CONTRAST).mean() > 1 / 50)


def _nearer(values: np.ndarray, foreground: int, background: int, kind: Kind) -> np.ndarray:
    if kind in ("grey", "alpha", "deep"):
        return (values > (foreground + background) // 2) == (foreground > background)
    start, end = _channels(background, kind), _channels(foreground, kind)
    along = _BY_LUMA @ (end - start)
    return _channels(values, kind) @ along > (start + end) @ along / 2


def _is_blurred(samples: Sequence[np.ndarray]) -> bool:
    """Whether many edges pass through a value between those on their two sides, along rows or columns."""
    blends = edges = 0
    for lines in (lines for one in samples for lines in (one, one.T)):
        line, longest = lines.ravel(), max(3, max(lines.shape) * BLEND_WIDTH)
        starts = np.flatnonzero(line[1:] != line[:-1]) + 1
        rises = line[starts] > line[starts - 1]
        blends += int(((rises[1:] == rises[:-1]) & (np.diff(starts) <= longest)).sum())
        edges += len(starts)
    return blends > BLENDED_EDGES * edges + 8  # a few may be the tips of objects that touch


def _flat(values: np.ndarray) -> np.ndarray:
    """The pixels that equal all their neighbours."""
    return cv2.morphologyEx(values.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0


def _distinct(values: np.ndarray) -> list[int]:
    line = values.ravel()  # only where it changes, which is many times as fast
    return np.unique(np.append(line[:1], line[1:][line[1:] != line[:-1]])).tolist()


def _commonest(values: np.ndarray) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _channels(values: np.ndarray | int, kind: Kind) -> np.ndarray:
    """In levels of 255, along a last axis."""
    column = np.asarray(values)[..., None]
    if kind in ("colour", "colour on clear"):
        return (column >> np.array([16, 8, 0], np.int32) & 255).astype(np.float32)
    return column.astype(np.float32) / (257 if kind == "deep" else 1)


def _distance(values: np.ndarray | int, other: int, kind: Kind) -> np.ndarray:
    return np.abs(_channels(values, kind) - _channels(other, kind)).max(axis=-1)


def _about_background(value: int, kind: Kind) -> str:
    shown = f"#{value % _VISIBLE:06x}" if kind.startswith("colour") else value
    return f"little of their border is black, and the value {shown} is read as the background"


def _lossy(where: object) -> UserError:
    return UserError(
        f"{where}: saved or scaled with loss, so nothing says which object a pixel is of. {_REMEDY}"
    )
