"""A Dask cluster against the local pool on the same cores: python -m benchmarks.cluster FOLDER"""

import argparse
import shutil
import statistics
from pathlib import Path

from distributed import LocalCluster

from benchmarks import extraction, growth
from benchmarks.measure import Cost, cost_of_command, forget_builds, interleave, print_table, ratio
from objectplay.core.files import write_csv
from objectplay.core.parallel import cores


def build(folder: Path, address: str) -> Cost:
    forget_builds(folder)
    options = ["--boxes=boxes.csv", "--out=shards", f"--cluster={address}"]
    return cost_of_command("objectplay", "build", "videos", *options, cwd=folder)


def small_videos(folder: Path, count: int) -> Path:
    """Of 4 s at 128 × 72, where Dask's cost for each task shows most."""
    shutil.rmtree(folder, ignore_errors=True)
    clip = growth.make_video(folder / "videos/0.mp4", 4)
    for number in range(1, count):
        (folder / f"videos/{number}.mp4").symlink_to(clip)
    rows = (
        [f"{v}.mp4", v % 12, v // 12, 30 * n, n, 5, 40, 30, "train"] for v in range(count) for n in range(4)
    )
    write_csv(folder / "boxes.csv", [*growth.HEADER, "split"], rows)
    return folder


def video_sets(folder: Path, counts: list[int]) -> dict[str, Path]:
    """Folders that hold videos/ and boxes.csv, by name."""
    folder.mkdir(parents=True, exist_ok=True)
    video = extraction.make_video(folder / "0.mp4", extraction.CODINGS["IBBP, GOP 15"])
    extraction.prepare(folder / "large", [video] * 24)
    small = {f"{count:,} small": small_videos(folder / f"small-{count}", count) for count in counts}
    return {"24 of 1080p": folder / "large"} | small


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--counts", type=int, nargs="*", default=[2_000, 20_000])
    arguments = parser.parse_args()
    sets, rows = video_sets(arguments.folder, arguments.counts), []
    with LocalCluster(
        n_workers=cores(), threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as dask:
        for name, of_set in sets.items():
            peaks = {}

            def seconds(address: str, of_set: Path = of_set, peaks: dict = peaks) -> float:
                peaks[address] = (cost := build(of_set, address)).peak_mb
                return cost.seconds

            contenders = {
                where: lambda where=where: seconds(where) for where in ("none", dask.scheduler_address)
            }
            local, cluster = interleave(contenders, arguments.rounds).values()
            times = (f"{statistics.median(figures):.1f}" for figures in (local, cluster))
            rows.append([name, *times, f"{ratio(cluster, local):.2f}", *(f"{p:.0f}" for p in peaks.values())])
    print_table(["Videos", "Local s", "Cluster s", "Ratio", "Local MB", "Client MB"], rows)


if __name__ == "__main__":
    main()
