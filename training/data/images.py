"""Batches of images on the device. As many as fit are decoded once and stay there."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image

from objectplay.core.parallel import cores
from objectplay.training.data.shards import Samples
from objectplay.training.hardware import Hardware

Reader = Callable[[int], np.ndarray]  # an image's number to its size × size × RGB bytes, perhaps with a mask
MAX_DECODERS = 8  # more only contend for the GIL
MAX_UPLOADS_QUEUED = 8


def shard_reader(samples: Samples, size: int, *, masks: bool = False) -> Reader:
    """With `masks`, a fourth channel is 255 on the object, and all over where its outline is not known."""

    def read(number: int) -> np.ndarray:
        pixels = cv2.imdecode(np.frombuffer(samples.jpeg(number), np.uint8), cv2.IMREAD_COLOR_RGB)
        assert pixels is not None  # the shard's checksum was right
        if len(pixels) == size:
            return pixels
        # The resize of torchvision's transforms, so that the encoder meets the same pixels elsewhere.
        return np.asarray(Image.fromarray(pixels).resize((size, size), Image.Resampling.BILINEAR))

    def read_with_mask(number: int) -> np.ndarray:
        png = samples.mask_png(number)
        mask = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE) if png else None
        mask = np.full((1, 1), 255, np.uint8) if mask is None else mask
        return np.dstack([read(number), cv2.resize(mask, (size, size))])

    return read_with_mask if masks else read


class _Request(NamedTuple):
    rows: np.ndarray  # of the store, for each image of the batch
    fresh_rows: np.ndarray
    fresh: torch.Tensor
    decoding: list[Future]


class Images:
    """The store's first rows keep the images with those numbers. The rest pass through its last rows."""

    def __init__(
        self, read: Reader, size: int, hardware: Hardware, *, batch: int, keep: int = 0, masks: bool = False
    ) -> None:
        self._read, self._size, self._hardware, self._channels = read, size, hardware, 3 + masks
        self.capacity, self._kept = keep, np.zeros(keep, bool)
        self._store = torch.empty(
            (keep + batch, 3 + masks, size, size), dtype=torch.uint8, device=hardware.device
        )
        self._uploads: deque[torch.cuda.Event] = deque()
        self._decoders = min(cores(), MAX_DECODERS) if hardware.is_gpu else torch.get_num_threads()

    def batches(self, wanted: Iterable[np.ndarray]) -> Iterator[torch.Tensor]:
        """The images with these numbers, as N × channels × size × size bytes."""
        ahead = 3 if self._hardware.is_gpu else 0  # on a CPU, decoding ahead takes the model's cores
        requests: deque[_Request] = deque()
        with ThreadPoolExecutor(self._decoders) as pool:
            for numbers in wanted:
                requests.append(self._request(numbers, pool))
                if len(requests) > ahead:
                    yield self._collect(requests.popleft())
            while requests:
                yield self._collect(requests.popleft())

    def _request(self, numbers: np.ndarray, pool: ThreadPoolExecutor) -> _Request:
        distinct, places = np.unique(numbers, return_inverse=True)
        keepable = distinct < self.capacity
        rows = np.where(keepable, distinct, self.capacity + np.arange(len(distinct)))
        missing = ~keepable
        missing[keepable] = ~self._kept[distinct[keepable]]
        self._kept[distinct[keepable]] = True
        to_read = distinct[missing].tolist()
        shape = (len(to_read), self._size, self._size, self._channels)
        fresh = torch.empty(shape, dtype=torch.uint8, pin_memory=self._hardware.is_cuda)

        def decode(first: int, into: np.ndarray) -> None:
            for place in range(first, len(to_read), self._decoders):
                into[place] = self._read(to_read[place])

        decoding = [
            pool.submit(decode, first, fresh.numpy()) for first in range(min(self._decoders, len(to_read)))
        ]
        return _Request(rows[places], rows[missing], fresh, decoding)

    def _collect(self, request: _Request) -> torch.Tensor:
        for part in request.decoding:
            part.result()
        if request.decoding:
            fresh = request.fresh.to(self._hardware.device, non_blocking=True)
            self._limit_uploads()
            self._store.index_copy_(
                0, self._hardware.upload(request.fresh_rows), fresh.permute(0, 3, 1, 2).contiguous()
            )
        return self._store.index_select(0, self._hardware.upload(request.rows))

    def _limit_uploads(self) -> None:
        """Each queued upload holds pinned memory, so decoding must not run far ahead of a slow GPU."""
        if self._hardware.is_cuda:
            self._uploads.append(torch.cuda.current_stream().record_event())
            if len(self._uploads) > MAX_UPLOADS_QUEUED:
                self._uploads.popleft().synchronize()
