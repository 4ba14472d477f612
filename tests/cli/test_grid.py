import pytest

import msbt
import msta
from tgmvad.grid import run_grid

QUICK = "summarize.excerpt=0 examples=2 label.calibrate=false threshold=0 generate.count=0"


@pytest.fixture
def files(write_site, tmp_path):
    labels = write_site(tmp_path) / "labels.csv"
    records = msta.import_captions([tmp_path / "captions.jsonl"], labels=labels)
    msta.write_records(records, tmp_path / "imported.jsonl")
    videos = msbt.build_index({"rgb": tmp_path / "rgb"}, labels=labels)
    msbt.write_index(videos, tmp_path / "videos.jsonl")
    return [tmp_path / name for name in ("imported.jsonl", "llm.gguf", "videos.jsonl", "grid")]


def test_each_variant_of_msta_gets_its_own_dataset_and_shares_it_with_msbts(files, tmp_path):
    settings = {"seeds": 1, "epochs": 1, "text_epochs": 1, "dim": 8, "cache": tmp_path / "cache"}
    settings["text_encoder"] = str(tmp_path / "encoder")
    lines = run_grid(*files, rows=[QUICK], vary=["samplings=1,2", "alpha=0.2,0.9"], **settings)
    assert [line["name"].removeprefix(QUICK) for line in lines[1:3]] == [
        " samplings=1 alpha=0.9",
        " samplings=2 alpha=0.2",
    ]
    assert [len(line["results"]) for line in lines] == [1] * 4
    assert len({line["runs"][0] for line in lines}) == 4
    one, two = (msta.read_records(path) for path in sorted(files[3].glob("datasets/*")))
    assert [record["score"] for record in one] != [record["score"] for record in two]


@pytest.mark.parametrize(
    "axis", ["sampling=2", "labl.examples=4", "examples=1", "alpha=7", "dataset=a"]
)
def test_a_wrong_setting_is_refused_before_the_llm_runs(files, axis):
    with pytest.raises(ValueError, match=r"setting|Setting|stage|makes each dataset"):
        run_grid(files[0], "no-such-model.gguf", *files[2:], vary=[axis])
    assert not files[3].exists()
