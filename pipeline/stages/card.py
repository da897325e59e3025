"""A sample's fields, and the data card that describes them beside the shards."""

from collections import Counter
from typing import Any

import pyarrow as pa

from objectplay.core import markdown
from objectplay.core.files import digest

FIELDS = {
    "class": ("string", "the class's name; empty where the videos have no classes"),
    "class_id": ("int", "its place in alphabetical order, from 0"),
    "object": ("string", "unique across classes"),
    "video": ("string", "path relative to the video folder"),
    "motion": ("string", "how the object moves, if the source says"),
    "split": ("string", "train or test"),
    "step": ("int", "position on this rate's sampling grid, from 0"),
    "frame": ("int", "source frame, from 0"),
    "timestamp": ("float", "that frame's seconds from the video's first"),
    "box": ("4 floats", "left, top, width, height in the upright video's pixels"),
    "crop": ("4 ints", "the rectangle that was cut out, likewise"),
    "box_source": ("string", "annotated, interpolated, repaired, tracked or whole"),
}

# Hugging Face keys its cache on the folder's name and this YAML, so the YAML must change with the shards.
_CARD = """\
---
configs:
- config_name: default
  description: shards with digest {digest}
  data_files:
{data_files}
---

# Object crops at {rate} fps

{total:,} crops of {size} × {size} px from {videos:,} videos of {objects:,} objects, made with objectplay.
{split} {credit}
{tracked}
{counts}

## Loading

Point at this folder. From its parent, Hugging Face would merge the rates.

```python
import glob
import os

import datasets
import webdataset

folder = "."
tars = sorted(glob.glob(f"{{glob.escape(folder)}}/train-*.tar"))
assert tars, "no shards in that folder"
stream = webdataset.WebDataset(tars, shardshuffle=100, empty_check=False)  # a worker may get no shard
stream = stream.shuffle(1000).decode("pil").to_tuple("jpg", "cls", "json")
splits = datasets.load_dataset(os.path.abspath(folder))
```

## Fields

A sample is `KEY.jpg`, `KEY.cls` (the class id) and `KEY.json`:

{fields}

The samples of one object in one video stand together and in order.
Pair them by `step`, not by position or `timestamp`:
there may be holes, and Toybox's first interval is shorter than the rest. `samples.parquet` has every
sample's key and fields, with its `shard` and the JPEG's byte `offset` and `size`.
{masks}"""
_SPLITS = {
    "classes": "No object is in both splits.",
    "objects": "Every object is in train. Test has a video of each, or the last stretch of its only one.",
}
_MASKS = """
Each sample also has `KEY.mask.png`, the crop's mask: white on the object, and all white where its outline is
not known. `samples.parquet` has its `mask_offset` and `mask_size`.
"""


def _tracked(samples: pa.Table, nothing_found: list[str]) -> str:
    if not (count := samples["box_source"].to_pylist().count("tracked")):
        return ""
    text = f"The boxes of {count:,} of these crops are model-labelled: a tracking model made them."
    left_out = f" It found nothing in {len(nothing_found):,} videos, which index.json names." * bool(
        nothing_found
    )
    return f"\n{text} Their `box_source` is `tracked`.{left_out}\n"


def data_card(index: dict[str, Any], samples: pa.Table) -> str:
    counts = Counter(zip(samples["class"].to_pylist(), samples["split"].to_pylist(), strict=True))
    splits = dict.fromkeys(shard["split"] for shard in index["shards"])
    return _CARD.format(
        digest=digest([(shard["name"], shard["sha256"]) for shard in index["shards"]]),
        data_files="\n".join(f"  - split: {split}\n    path: {split}-*.tar" for split in splits),
        rate=index["rate"],
        split=_SPLITS[index["settings"].get("task", "classes")],
        masks=_MASKS * ("mask_offset" in samples.column_names),
        total=len(samples),
        size=index["settings"]["size"],
        videos=len(samples["video"].unique()),
        objects=len(samples["object"].unique()),
        credit=f"Source: {markdown.escape(index['credit'])}" if index["credit"] else "",
        tracked=_tracked(samples, index.get("nothing_found", [])),
        counts=markdown.table(
            ["class", *splits],
            ([name, *(counts[name, split] for split in splits)] for name in index["classes"]),
        ),
        fields=markdown.table(
            ["field", "type", "meaning"], ([name, *about] for name, about in FIELDS.items())
        ),
    )
