import json
import shutil
from pathlib import Path

import pytest

import probe
from tests.released.contents import contents
from tests.released.interface import REQUIRED, breaks, describe

each_release = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name
)

# These are derived on opening. Since the first release, they count a pair and its mirror as one,
# and cover its words.
WIDENED = {f"{table}: {bound}" for table in ("findings", "slor") for bound in ("low", "high")}


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text(encoding="utf-8"))


@each_release
def test_its_files_open_whole(release):
    found = contents(release)
    for name, expected in recorded(release, "contents").items():
        if release.name == "v1" and name in WIDENED:
            wider = (
                found[name][1] < expected[1]
                if name.endswith("low")
                else found[name][1] >= expected[1]
            )
            assert found[name][0] == expected[0] and wider, name
            continue
        close = [pytest.approx(v, rel=1e-9) if isinstance(v, float) else v for v in expected]
        assert found.get(name) == close, name


@each_release
def test_its_run_can_be_swept_reported_and_exported(release, tmp_path, command):
    run = shutil.copytree(release / "run", tmp_path / "run")
    before = probe.open_run(run).probes.frame
    for line in (["store", "verify", run], ["sweep", run], ["report", run], ["export", run]):
        assert command(*line)[0] == 0
    after = probe.open_run(run).probes.frame
    assert len(after) > len(before) and after[: len(before)].equals(before)


@each_release
def test_its_grid_file_is_read(release, tmp_path):
    dry = probe.grid(release / "study.toml", out=tmp_path, dry_run=True)
    assert dry.frame[["unit", "pairs"]].equals(
        probe.open_grid(release / "grid").frame[["unit", "pairs"]]
    )


@each_release
def test_its_interface_is_honoured(release):
    assert breaks(recorded(release, "interface"), describe()) == []


def test_a_break_is_noticed():
    released, present = describe(), describe()
    del present["Scores.tokens"], present["pairprobe score"]["--cache"]
    present["score"] |= {"alpha": ["keyword-only", "1.0"], "new": ["keyword-only", "None"]}
    present["sweep"]["new"] = ["keyword-only", REQUIRED]
    assert breaks(released, present) == [
        "Scores.tokens is gone",
        "pairprobe score: --cache has changed",
        "score: alpha has changed",
        "sweep needs new",
    ]
