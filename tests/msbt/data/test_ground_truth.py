import json

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from msbt._common.errors import InputError
from msbt.data import Sidecar, Video, build_index, frame_labels, write_sidecar
from msbt.data.ground_truth import Truth, mark_videos

SEGMENTS = {"Fight": [1, 2], "Normal": [2, 5], "Theft": [5, 6]}
ACTIVITYNET = {"annotations": [{"label": k, "segment": v} for k, v in SEGMENTS.items()]}
EVENTS = np.isin(np.arange(160), [*range(30, 60), *range(150, 160)])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ucf.txt", "Test001.mp4  Abuse  31  60  151  170  \nb.mp4  Normal  -1  -1  -1  -1\n"),
        ("counted.txt", "Abuse/Test001 160 Abuse 31 60 151 160\n"),
        ("excel.csv", "Test001;Abuse;31;60;151;160\n;;;;;\n"),
        ("zeros.csv", "video,start,end\nTest001,1,2\nTest001,5,6\nb,0:00,0:00\n"),
        ("zeros.txt", "Test001 30 60 150 160 0 0\nb 0 0\n"),
        ("xd.txt", "Test001 30 60 150 160\n"),
        ("masks/Test001.npy", EVENTS.astype(np.uint8)),
        ("seconds.csv", "video,start,end\nTest001,1,1.5\nTest001,0:01.2,2\nTest001,5,9\nb,,\n"),
        ("frames.tsv", "Video\tStart frame\tEnd frame\nTest001\t30\t60\nTest001\t150\t160\n"),
        (
            "msad.csv",
            "name,scenario,total frames,starting frame of anomaly,ending frame of anomaly\n"
            "Test001,shop,160,30,60\nTest001,shop,160,150,160\n",
        ),
        (
            "spaces.txt",
            "id video_name start_time end_time x y\n"
            "1 Test001.mp4 00:00:01 00:00:02 5 9\n2 Test001.mp4 00:00:05 00:00:06 5 9\n",
        ),
        ("list.json", '[{"video":"Test001","temporal_label":[30,60,150,160,-1,-1],"length":160}]'),
        (
            "rows.jsonl",
            '{"video":"Test001","start":1,"end":2}\n{"file":"Test001","start":5,"end":6}',
        ),
        ("keyed.json", '{"Test001": {"events": [[1, 2], ["0:05", 6]]},\n "b": {"events": []}}'),
        (
            "objects.json",
            '{"Test001": {"frame_spans": [{"start":30,"end":60},{"start":150,"end":160}]}}',
        ),
        ("columns.json", '{"video": "Test001", "start": [1, 5], "end": [2, 6]}'),
        ("Test001.json", '{"version": 2, "events": [[1, 2], [5, 6]]}'),
        ("activitynet.json", json.dumps({"version": 1, "database": {"Test001": ACTIVITYNET}})),
        ("UCSDped2.m", "TestVideoFile = {};\nTestVideoFile{end+1}.gt_frame = [31:60, 151:160];\n"),
    ],
)
def test_every_form_of_ground_truth_gives_the_same_frames(save, name, content):
    save("rgb/Test001.npy", 10)
    save("rgb/b.npy", 4)
    save(name, content)
    abnormal, normal = build_index({"rgb": "rgb"}, annotations=name.partition("/")[0])
    np.testing.assert_array_equal(frame_labels(abnormal), EVENTS)
    assert (abnormal.label, normal.label, normal.spans) == (1, 0, ())


def test_one_mask_of_all_test_videos_is_cut_in_the_order_of_their_list(save):
    for name, rows in (("a", 4), ("b", 10), ("unlisted", 2)):
        save(f"rgb/{name}_i3d.npy", rows)
    order = save("test.list", "/x/b_i3d.npy\n/x/a_i3d.npy\n")
    mask = save("gt.npy", np.concatenate([EVENTS, np.zeros(64)]))
    a, b = build_index({"rgb": "rgb"}, test_list=order, annotations=mask)
    assert (a.spans, b.spans) == ((), ((30, 60), (150, 160)))
    with pytest.raises(InputError, match=r"160 frames, but .* 224"):
        build_index({"rgb": "rgb"}, test_list=order, annotations=save("gt.npy", EVENTS))


@pytest.mark.parametrize(
    ("rows", "text", "message"),
    [
        (9, "a 30\n", "line 1: .* 30, is left over"),
        (9, "a 60 30\n", "line 1: the span from frame 60 to 30"),
        (9, "a 1.5 2.5\n", "line 1: '1.5' is not a frame's number"),
        (9, "video,start,end\na,30,60\n", "starts after its 144 frames"),
        (9, "other 1 2\n", "names other; the features are of a"),
        (9, "a 1 2\naa 5 6\n", "spans for videos with no features: aa"),
        (9, "a Normal -1 -1\n", "label 1 but no abnormal frames"),
        (
            9,
            "video,start,end\na,1,2\na,400,520\n",
            "400 to 520 s starts after .* If these are frames",
        ),
        (9, "a 1 2 400 520\n", "from frame 400 to 520 starts after"),
        (9, "a\tTheft\t30\t90\t-1\t-1\t144\n", "the last number, 144, is left over"),
        (9, "Theft/a.mp4|144|[30, 90]\n", r"'90\]' is not a frame's number, in 'Theft/a.mp4\|144"),
        (9, "a B1 30 90 B4 100 120\n", "'B4' is not a frame's number"),
        (
            9,
            "# CSV_HEADER = file_list,segment_start,segment_end\n",
            "no column named video or start",
        ),
        (9, "video,start,end,start2,end2\na,1,2,3,4\n", "start2, end2 hold more spans"),
        (9, "video,label,type,start,end\na,1,none,1,2\n", "label 1 means abnormal, but"),
        (9, "video,class,start,end\na,0,1,2\n", "class 0 may mean normal"),
        (9, "video,label,start,end\na,0,1,2\na,2,2,3\n", "line 3: the label is 2"),
        (9, "video,frames,start,end\na,144,1,2\na,150,2,3\n", "another frame count"),
        (9, '{"a": [[1, 2]]}', "does not say whether it is in seconds or frames"),
        (9, '{"video": "a", "spans": [[1, 2]]}', "none of the keys video, spans is known"),
        (9, '{"video": "a", "temporal_label": [1, 2, 3]}', "not pairs of START and END"),
        (9, "a 1 2\nFights/a 5 6\n", "spans for videos with no features: Fights/a"),
        (32, "a 1 2\n", "--frame-counts"),
    ],
)
def test_doubtful_ground_truth_is_refused(save, rows, text, message):
    save("rgb/a.npy", rows)
    labels = save("labels.csv", "video,label,split\na,1,test\n")
    with pytest.raises(InputError, match=message):
        build_index({"rgb": "rgb"}, labels=labels, annotations=save("spans.txt", text))


def test_a_normal_test_video_of_segments_is_not_given_a_guessed_length(save):
    for name in ("fight", "calm"):
        save(f"rgb/{name}.npy", 32)
    given = {"annotations": save("spans.txt", "fight 100 200\n")}
    with pytest.raises(InputError, match="length of calm is not known"):
        build_index({"rgb": "rgb"}, frame_counts=save("n.txt", "fight 900\nclam 700\n"), **given)
    videos = build_index(
        {"rgb": "rgb"}, frame_counts=save("n.txt", "fight 900\ncalm 700\n"), **given
    )
    assert [video.frames for video in videos] == [700, 900]


def index_of(save, name, content=None, **options):
    save("rgb/gate.npy", 56)
    save("rgb/yard.npy", 56)
    annotations = name if content is None else save(name, content)
    return build_index({"rgb": "rgb"}, annotations=annotations, **options)


@pytest.mark.parametrize(
    ("column", "calm", "event"),
    [("label", "normal", "fight"), ("Class", "No event", "no helmet"), ("label", "0", "fall")],
)
def test_rows_marked_normal_are_not_events(save, capsys, column, calm, event):
    rows = f"gate.mov,{calm},0,10\ngate.mov,{event},10,15\ngate.mov,{calm},15,29\nyard,{calm},0,29"
    gate, yard = index_of(save, "spans.csv", f"video,{column},start,end\n{rows}")
    assert (gate.label, gate.spans, gate.category) == (1, ((300, 450),), event)
    assert (yard.label, yard.spans, yard.category) == (0, (), None)
    assert "3 spans are marked normal" in capsys.readouterr().err


def test_a_normal_line_of_a_list_is_not_an_event(save):
    gate, yard = index_of(save, "spans.txt", "gate Fight 1 9\nyard Normal 1 896\n")
    assert (gate.spans, yard.spans) == (((0, 9),), ())


def test_a_video_labelled_abnormal_with_no_span_does_not_become_normal(save):
    gate, yard = index_of(save, "spans.csv", "video,label,start,end\ngate,1,,\nyard,0,,\n")
    assert (gate.label, gate.spans, yard.label, yard.spans) == (1, None, 0, ())


def test_a_stated_frame_rate_places_the_seconds(save):
    gate, yard = index_of(save, "spans.json", '{"gate": {"fps": 10, "events": [[1, 3]]}}')
    assert (gate.fps, gate.spans, yard.fps) == (10, ((10, 30),), 30)


def test_spans_in_a_workbook(save):
    book = openpyxl.Workbook()
    for row in (["Video", "Start", "End"], ["gate.mp4", 1, 2.5]):
        book.active.append(row)
    book.save("spans.xlsx")
    assert index_of(save, "spans.xlsx")[0].spans == ((30, 75),)


@pytest.mark.parametrize(
    "variables",
    [
        {"Annotation_file": {"Name": "Test001", "Anno": [[31, 60], [151, 160]]}},
        {"spans": np.array([[31.0, 60.0], [151.0, 160.0]])},
        {"mask": EVENTS},
    ],
)
def test_a_folder_of_matlab_files(save, variables):
    save("rgb/Test001.npy", 10)
    save("rgb/b.npy", 4)
    folder = save("truth/README.txt", "x").parent
    savemat("truth/Test001.mat", variables)
    savemat("truth/b.mat", {"Anno": [[-1, -1]]})
    abnormal, normal = build_index({"rgb": "rgb"}, annotations=folder)
    np.testing.assert_array_equal(frame_labels(abnormal), EVENTS)
    assert normal.spans == ()


def test_every_bad_file_of_a_folder_is_named(save):
    save("truth/cut.mat", "MATLAB 5.0 MAT-file")
    savemat("truth/pixels.mat", {"volLabel": np.zeros((3, 4, 5))})
    savemat("truth/gate.mat", {"Anno": [[1, 2]]})
    save("truth/gate.npy", EVENTS)
    with pytest.raises(InputError) as error:
        index_of(save, "truth")
    for part in ("cut.mat is cut off", "pixels.mat holds volLabel", "claims the same video"):
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("annotations", "video,start,end\ngate,x,2\ngate,1,2\ngate,3,2\ngate,1,2,3\n"),
        ("annotations", "gate 1 2\ngate x y\ngate 3 4\ngate 9 5\ngate 1\n"),
        ("annotations", '[]\n{"video": "gate"}\n[]\n{"video":\n[{"video": "gate", "events": 3}]'),
        ("frame_counts", "video,frames\ngate,x\nyard,896\nyard,800\n,5\n"),
    ],
)
def test_all_bad_rows_are_named_in_one_pass(save, option, text):
    with pytest.raises(InputError) as error:
        build_index({}, **{option: save("table", text)})
    assert sorted(line[:13] for line in str(error.value).splitlines()) == [
        f"table, line {number}" for number in (2, 4, 5)
    ]


def test_late_spans_of_all_videos_are_named_and_a_late_end_is_cut(capsys):
    videos = [Video(name, None, "test", 300) for name in "abc"]
    truths = {"a": Truth([(0, 9), (300, 310)]), "b": Truth(seconds=[(11, 12)])}
    with pytest.raises(InputError, match=r"a: .* 300 to 310 .*\nb: .* 11 to 12 s"):
        mark_videos(videos, truths)
    assert mark_videos(videos, {"c": Truth([(290, 310)])})[2].spans == ((290, 300),)
    assert "are cut, in 1 videos: c" in capsys.readouterr().err


def test_a_span_in_the_frames_after_the_last_whole_row_is_kept(save):
    assert index_of(save, "spans.txt", "gate 900 905\n")[0].spans == ((895, 896),)


def test_spans_are_not_placed_on_a_video_with_no_known_length(save):
    save("rgb/a.npy", 32)
    with pytest.raises(InputError, match="a: its length is not known"):
        mark_videos(build_index({"rgb": "rgb"}), {"a": Truth(seconds=[(1, 2)])})


def test_a_mask_of_another_length_than_its_video_is_refused(save):
    write_sidecar(save("rgb/a.npy", 20), Sidecar(320, 30.0, 16, {}))
    with pytest.raises(InputError, match="320 frames, but its spans were marked on 160"):
        build_index({"rgb": "rgb"}, annotations=save("a.npy", EVENTS))


def test_a_test_list_does_not_let_a_misspelt_span_make_its_video_normal(save):
    tested = save("test.txt", "gate\nyard\n")
    with pytest.raises(InputError, match="no features: yrad"):
        index_of(save, "spans.txt", "gate 1 2\nyrad 3 4\n", test_list=tested)


def test_one_mask_of_equal_segments_is_cut_by_frame_counts(save):
    save("rgb/a.npy", 32)
    save("rgb/b.npy", 32)
    given = {"test_list": save("test.txt", "b\na\n")}
    given["annotations"] = save("gt.npy", np.concatenate([np.zeros(864), EVENTS]))
    with pytest.raises(InputError, match="length of b, a is not known"):
        build_index({"rgb": "rgb"}, **given)
    a, b = build_index({"rgb": "rgb"}, frame_counts=save("n.txt", "a 160\nb 864\n"), **given)
    assert (a.spans, b.spans) == (((30, 60), (150, 160)), ())


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 49), st.integers(1, 30)), max_size=5))
def test_joining_and_cutting_spans_keeps_exactly_their_frames(spans):
    truth = Truth([(start, start + length) for start, length in spans])
    (video,) = mark_videos([Video("a", None, "test", 50)], {"a": truth})
    expected = [any(start <= frame < end for start, end in truth.spans) for frame in range(50)]
    assert frame_labels(video).tolist() == expected


def test_a_test_video_does_not_take_the_spans_of_a_namesake_that_is_left_out(save):
    for name in ("cam1/01", "cam2/01", "cam2/02"):
        save(f"rgb/{name}.npy", 9)
    videos = build_index(
        {"rgb": "rgb"},
        test_list=save("test.txt", "cam2/01\ncam2/02\n"),
        annotations=save("spans.txt", "cam1/01 1 2\ncam2/02 3 4\n"),
    )
    assert [video.spans for video in videos] == [(), ((3, 4),)]
