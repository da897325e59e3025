"""Building from a bucket against building from this disk: python -m benchmarks.buckets FOLDER URL"""

import sys
from pathlib import Path

import fsspec

from benchmarks.cluster import video_sets
from benchmarks.measure import cost_of_command, forget_builds, print_table


def main(parent: Path, url: str) -> None:
    """It writes below `url`, and leaves that to you to delete."""
    store, rows = fsspec.url_to_fs(url)[0], []
    for name, folder in video_sets(parent, [2_000]).items():
        for path in (folder / "videos").iterdir():
            store.put_file(str(path), f"{url}/{folder.name}/{path.name}")
        seconds = []
        for videos in ("videos", f"{url}/{folder.name}"):
            forget_builds(folder)
            command = ["objectplay", "build", videos, "--boxes=boxes.csv", "--out=shards"]
            seconds += [cost_of_command(*command, cwd=folder).seconds for _ in ("first", "again")]
        rows.append([name, *(f"{figure:.1f}" for figure in seconds)])
    print_table(["Videos", "Disk", "Disk, again", "Bucket", "Bucket, again"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2].rstrip("/"))
