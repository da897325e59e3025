"""An install takes one name, and holds all that it needs."""

import sys
import tarfile
import zipfile

from tests.support import ROOT, overrides, shell


def hatch(target, folder, out):
    shell(sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", out, cwd=folder)
    return next(out.iterdir())


def test_a_wheel_from_the_source_archive_builds_shards_beside_a_users_own_packages(own_source, tmp_path):
    with tarfile.open(hatch("sdist", ROOT, tmp_path / "sdist")) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    wheel = zipfile.ZipFile(hatch("wheel", next((tmp_path / "unpacked").iterdir()), tmp_path / "wheel"))
    assert wheel.namelist() == zipfile.ZipFile(hatch("wheel", ROOT, tmp_path / "direct")).namelist()
    assert {name.split("/")[0] for name in wheel.namelist() if ".dist-info/" not in name} == {"objectplay"}
    wheel.extractall(tmp_path)  # python -m looks here first
    for name in ("pipeline", "training", "common"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    assert str(tmp_path) in shell(sys.executable, "-c", "import objectplay; print(objectplay.__file__)")
    shell(sys.executable, "-m", "objectplay", "init", "work")
    shell(sys.executable, "-m", "objectplay", "build", "videos", "--boxes=boxes.csv", "--out=s", *overrides())
    assert (tmp_path / "work/params.yaml").read_text() == (ROOT / "params.yaml").read_text()


def test_this_install_makes_no_other_folder_importable():
    names = ["objectplay", "pipeline", "training", "tests", "benchmarks"]
    code = (
        f"from importlib.util import find_spec; print(*[(s := find_spec(n)) and s.origin for n in {names}])"
    )
    origins = shell(sys.executable, "-c", code).split()
    assert origins[0].endswith("objectplay/__init__.py")
    assert [origin for origin in origins[1:] if origin != "None" and "site-packages" not in origin] == []
