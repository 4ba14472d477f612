import errno
import os
import threading
from pathlib import Path

import pytest

from msta._common import file_sets
from msta._common.errors import InputError
from msta._common.outputs import FolderKind, claim_file, claim_folder, claim_store
from msta._common.writes import atomic_path

KIND = FolderKind("notes", ("a.txt", "parts/*.txt"), lambda folder: [])
OLD = {"a.txt": "old", "parts/1.txt": "old", "parts/2.txt": "old"}
NEW = {"a.txt": "new", "parts/1.txt": "new", "parts/3.txt": "new"}


def is_ours(path):
    return path.read_text().startswith("ours")


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write(folder, files, kind=KIND, **options):
    with claim_folder(folder, kind, **options) as claim, claim.replacing() as draft:
        fill(draft, files)


def shown(folder):
    names = [name for name in file_sets.files_in(folder) if not name.startswith(".")]
    return {name: (folder / name).read_text() for name in names}


@pytest.mark.parametrize("link", [os.link, os.symlink, None])
def test_an_input_is_no_output_by_any_link(tmp_path, link):
    fill(tmp_path, {"in.txt": "ours", "sub/other": ""})
    out = tmp_path / ("out.txt" if link else "sub/../in.txt")
    if link:
        link(tmp_path / "in.txt", out)
    with (
        pytest.raises(InputError, match="is also the input"),
        claim_file(out, is_ours, inputs=[None, "hub/name", tmp_path / "in.txt"]),
    ):
        pass


def test_redirected_streams_count_as_their_files(tmp_path, monkeypatch):
    fill(tmp_path, {"in.txt": "ours"})
    path = tmp_path / "in.txt"
    with path.open("r+") as file:
        monkeypatch.setattr("sys.stdin", file)
        monkeypatch.setattr("sys.stdout", file)
        for out, source in (path, "-"), (None, path):
            with (
                pytest.raises(InputError, match="input"),
                claim_file(out, is_ours, inputs=[source]),
            ):
                pass


@pytest.mark.parametrize(
    ("content", "allowed"), [(b"ours", True), (b"", True), (b"mine", False), (b"\xff", False)]
)
def test_only_our_file_or_an_empty_one_is_replaced(tmp_path, content, allowed):
    (tmp_path / "out").write_bytes(content)
    try:
        with claim_file(tmp_path / "out", is_ours):
            claimed = True
    except InputError:
        claimed = False
    assert claimed == allowed
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("claim", [lambda p: claim_file(p, is_ours), claim_store])
def test_a_claim_shuts_out_others_but_not_its_holder(tmp_path, claim):
    out, errors = tmp_path / "new/deep/out", []

    def rival():
        try:
            with claim(out):
                pass
        except InputError as error:
            errors.append(str(error))

    with claim(out):
        with claim(out):
            pass
        thread = threading.Thread(target=rival)
        thread.start()
        thread.join()
    assert len(errors) == 1
    assert "Another command is writing" in errors[0]
    assert not os.listdir(tmp_path)


def test_a_set_is_replaced_whole_and_spares_strangers(tmp_path):
    write(tmp_path, OLD)
    mine = {"mine.txt": "mine", "parts/mine.md": "mine"}
    fill(tmp_path, mine)
    write(tmp_path, NEW)
    assert shown(tmp_path) == NEW | mine


@pytest.mark.parametrize("name", ["a.txt", "parts/2.txt", "parts/9.txt"])
def test_an_edited_file_or_a_stranger_in_the_way_is_refused_at_once(tmp_path, name):
    write(tmp_path, OLD)
    fill(tmp_path, {name: "mine"})
    with pytest.raises(InputError, match=name), claim_folder(tmp_path, KIND):
        pytest.fail("the work started")


def test_a_stranger_that_arrives_during_the_work_is_spared(tmp_path):
    write(tmp_path, OLD)
    with (
        pytest.raises(InputError, match="Will not replace"),
        claim_folder(tmp_path, KIND) as claim,
        claim.replacing() as draft,
    ):
        fill(draft, NEW)
        fill(tmp_path, {"parts/3.txt": "mine"})
    assert shown(tmp_path) == OLD | {"parts/3.txt": "mine"}


def test_a_linked_subfolder_is_not_written_through(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "out").mkdir()
    (tmp_path / "out/parts").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="parts"):
        write(tmp_path / "out", NEW)


def test_an_input_among_our_files_is_refused(tmp_path):
    write(tmp_path, OLD)
    for source in tmp_path, tmp_path / "parts/2.txt":
        with pytest.raises(InputError, match="input"):
            write(tmp_path, NEW, inputs=[source])


def test_files_with_no_list_are_recognised_but_never_outside_the_folder(tmp_path):
    out = tmp_path / "out"
    fill(out, OLD | {"../mine.txt": "mine"})
    kind = FolderKind("notes", KIND.patterns, lambda f: [f / n for n in [*OLD, "../mine.txt"]])
    write(out, NEW, kind)
    assert shown(out) == NEW
    assert (tmp_path / "mine.txt").read_text() == "mine"


@pytest.mark.parametrize("fault", [KeyboardInterrupt, SystemExit])
def test_a_stop_at_any_step_leaves_no_mixture(tmp_path, monkeypatch, fault):
    """SystemExit stands for a kill: nothing in the swap catches it."""
    left = None

    def failing(real):
        def call(*arguments, **options):
            nonlocal left
            if left is not None and (left := left - 1) == -1:
                raise fault
            return real(*arguments, **options)

        return call

    for name in "rename", "replace", "unlink":
        monkeypatch.setattr(Path, name, failing(getattr(Path, name)))
    ends = []
    for steps in range(11):
        out = tmp_path / str(steps)
        write(out, OLD)
        left = steps
        with pytest.raises(fault):
            write(out, NEW)
        left = None
        assert len(set(shown(out).values())) <= 1
        assert fault is SystemExit or shown(out) in (OLD, NEW)
        with claim_folder(out, KIND):
            ends.append(shown(out))
    assert all(end in (OLD, NEW) for end in ends)
    assert (ends[0], ends[-1]) == (OLD, NEW)


def test_an_output_under_a_plain_file_names_that_file(tmp_path):
    fill(tmp_path, {"a.txt": "mine"})
    with pytest.raises(InputError, match=r"a\.txt is a file, not a folder"):
        write(tmp_path / "a.txt/deep/out", NEW)


def test_a_full_disk_under_pyav_names_the_output(tmp_path):
    import av

    with pytest.raises(OSError, match="No space") as caught, atomic_path(tmp_path / "a.mp4"):
        raise av.error.OSError(errno.ENOSPC, "No space left on device")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(tmp_path / "a.mp4"))
