"""What a report that is shared gives away."""

import av
import numpy as np
import pytest
from PIL import Image

from msbt.data import Video
from msbt.prediction.report import write_report
from msbt.prediction.timeline import ExplainedEvent, Timeline

FPS, SECONDS, PLACE = 4, 40, "+48.8577+002.2950/"


def timeline(source, snippets, fps=FPS):
    video = Video(source.stem, None, "test", SECONDS * FPS, fps, source=source)
    events = [
        ExplainedEvent("", 4 * i, 4 * i + 4, 4 * i, 1, None, [], {}, i, i + 1, i) for i in snippets
    ]
    return Timeline(video, np.ones(video.rows), np.ones(video.rows), None, 0.5, events, [])


@pytest.fixture(scope="module", params=["file", "frames"])
def source(request, tmp_path_factory):
    """A recording that says where it was made. Its brightness is six times the second."""
    folder = tmp_path_factory.mktemp("source")
    pictures = [np.full((32, 32, 3), 6 * (i // FPS), np.uint8) for i in range(SECONDS * FPS)]
    if request.param == "frames":
        exif = Image.Exif()
        exif[0x010E] = PLACE
        for i, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / f"{i}.jpg", exif=exif, comment=PLACE)
        return folder
    with av.open(str(folder / "a.mp4"), "w") as container:
        container.metadata.update(location=PLACE, comment=PLACE)
        stream = container.add_stream("libx264", FPS, width=32, height=32)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    assert PLACE.encode() in (folder / "a.mp4").read_bytes()
    return folder / "a.mp4"


def seconds_shown(folder):
    seen = set()
    for path in (folder / "report_files").iterdir():
        assert (path.is_symlink(), path.stat().st_nlink) == (False, 1)
        assert PLACE.encode() not in path.read_bytes()
        with av.open(str(path)) as file:
            assert "location" not in file.metadata
            seen |= {round(f.to_ndarray(format="rgb24").mean() / 6) for f in file.decode(video=0)}
    return seen


@pytest.mark.parametrize(
    ("snippets", "given", "seconds"),
    [
        ([0, 5], {}, [*range(7), *range(17, 27)]),
        ([], {}, []),
        ([], {"footage": "whole"}, range(SECONDS)),
        ([5], {"footage": "none"}, []),
    ],
)
def test_only_the_chosen_footage_is_there_with_no_tags(source, tmp_path, snippets, given, seconds):
    write_report([timeline(source, snippets)], tmp_path, "", **given)
    assert seconds_shown(tmp_path) == set(seconds)
    assert str(source.parent) not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("fps", "seconds"), [(2 * FPS, SECONDS), (FPS, 20)])
def test_another_video_in_its_place_gives_no_footage(tmp_path, write_video, capsys, fps, seconds):
    source = write_video(tmp_path / "a.mp4", np.zeros((seconds * fps, 32, 32, 3), "u1"), fps=fps)
    write_report([timeline(source, [0, 8])], tmp_path, "")
    assert not seconds_shown(tmp_path)
    assert "Extract it again" in capsys.readouterr().err
