"""`--server`, against a stand-in on loopback that misbehaves on cue."""

import json
import math
import threading
import time
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

import msta
from msta.cli import app
from msta.llm.messages import read_odds, read_sentence

KEY = "not-a-real/key-42"


class StandIn(ThreadingHTTPServer):
    """It finds a knife abnormal, and writes the last caption that it was shown."""

    continues, logprobs, context, created = True, True, 10**6, None
    answers = (" incident", " routine")

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.asked, self.keys, self.faults, self.heard = [], set(), [], []
        self.meeting = threading.Barrier(1)

    def reply(self, request):
        messages = request["messages"]
        tokens = sum(len(message["content"].split()) + 4 for message in messages)
        if messages[-1]["role"] == "assistant" and self.continues:
            tokens -= 4
        choice = {"message": {"content": "."}, "finish_reason": "stop"}
        if "temperature" in request:
            self.asked.append(request)
            self.meeting.wait(10)
            last = ["", *messages[-1]["content"].splitlines()][-2]
            choice["message"]["content"] = last.removeprefix("- ").rstrip(".") + ". And more"
            if messages[-1]["content"].endswith(("Incident:", "Caption:")):
                choice["message"]["content"] = f"A knife w{request['seed']}."
            if request.get("logprobs") and self.logprobs:
                chances = (0.8, 0.1) if "knife" in last else (0.1, 0.8)
                top = [
                    {"token": t, "logprob": math.log(p)}
                    for t, p in zip(self.answers, chances, strict=True)
                ]
                choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        return {"choices": [choice], "usage": {"prompt_tokens": min(tokens, self.context)}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        created = self.server.created or time.monotonic_ns()
        self.send(200, json.dumps({"data": [{"id": "/home/ann/m.gguf", "created": created}]}))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.keys.add(self.headers["Authorization"])
        self.server.heard.append((self.path, str(self.headers)))
        match self.server.faults.pop(0) if self.server.faults else None:
            case None:
                self.send(200, json.dumps(self.server.reply(request)))
            case "slow":
                time.sleep(1)
            case (status, text):
                self.send(status, text)

    def send(self, status, text):
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Retry-After", "0.05")
            self.send_header("Location", f"{self.server.url}/elsewhere")
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("msta.llm.client.TICK_SECONDS", 0)  # the stand-in's clock is finer
    monkeypatch.setenv("MSTA_API_KEY", KEY)
    with StandIn() as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def served(server, tmp_path):
    return {"model": "/home/ann/m.gguf", "server": server.url, "cache": tmp_path / "answers"}


@pytest.fixture
def score(summarized, served):
    def of(*texts, **options):
        plain = {"calibrate": False, "ask": 0, "tolerance": 0}
        return msta.score_texts(texts, summarized, **served | plain | options)

    return of


@pytest.mark.parametrize("continues", [True, False])
def test_every_stage_runs_and_no_output_holds_the_key_or_the_path(
    captions, server, served, tmp_path, capsys, continues
):
    server.continues = continues
    labelled = msta.label(msta.summarize(captions, **served), calibrate=False, **served)
    records = msta.generate(labelled, count=3, threshold=0.5, **served)
    records += msta.imagine("traffic", count=14, verify=False, **served)
    assert max(labelled[:12], key=lambda r: r["score"])["text"].endswith("with a knife")
    assert "A man stabs another man with a knife." in [r["text"] for r in labelled]
    assert len(records) == len(captions) + 14 + 3 + 14
    assert {r["messages"][-1]["role"] for r in server.asked} == {
        "assistant" if continues else "user"
    }
    assert server.keys == {f"Bearer {KEY}"}
    msta.write_records(records, tmp_path / "dataset.jsonl")
    msta.push(records, "me/data", dry_run=tmp_path / "dry")
    files = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    written = b"".join([*files, capsys.readouterr().err.encode()])
    assert b"m.gguf" in written
    assert not [secret for secret in (KEY, "ann/", "127.0.0.1") if secret.encode() in written]


def test_nothing_meant_for_openai_is_sent_and_loopback_takes_no_proxy(server, score, monkeypatch):
    monkeypatch.delenv("MSTA_API_KEY")
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: {KEY}\nX-Team: {KEY}")
    monkeypatch.setenv("HTTP_PROXY", server.url)  # a proxy would be asked for the whole URL
    score("A cat")
    assert KEY not in str(server.heard)
    assert {path for path, _ in server.heard} == {"/v1/chat/completions"}


def test_requests_run_side_by_side_and_each_text_gets_its_own_answer(server, score):
    server.meeting = threading.Barrier(4)  # no request is answered until four are waiting
    found = score("A knife", "A cat", "A dog", "One knife", requests=4)
    assert found == pytest.approx([8 / 9, 1 / 9, 1 / 9, 8 / 9], abs=1e-4)


@pytest.mark.parametrize(
    "fault", [(429, "wait"), (503, "loading"), (200, '{"choices": ['), (200, "{}"), "slow", "drop"]
)
def test_a_passing_fault_is_retried(server, score, fault):
    server.faults = [None] * 4 + [fault]
    assert score("A knife", timeout=0.5) == pytest.approx([8 / 9], abs=1e-4)
    assert not server.faults


@pytest.mark.parametrize(
    ("fault", "tries", "message"),
    [
        ((429, "wait"), 6, "answered 429: wait Lower --requests"),
        ((401, f"bad key {KEY}"), 1, r"401: bad key \[key\] Put its key in MSTA_API_KEY"),
        ((307, ""), 1, "Redirects are not followed"),
        ((200, "<html>"), 3, "does not reply as an OpenAI-compatible server does: <html>"),
    ],
)
def test_a_lasting_fault_is_one_message_without_the_key(server, score, fault, tries, message):
    server.faults = [fault] * 9
    with pytest.raises(msta.InputError, match=message) as raised:
        score("A knife")
    assert len(server.faults) == 9 - tries
    assert KEY not in "".join(traceback.format_exception(raised.value))


def test_a_server_that_is_too_slow_or_gone_is_one_message(server, score, monkeypatch):
    monkeypatch.setattr("msta.llm.client.RETRIES", 0)
    server.faults = ["slow", "drop"]
    with pytest.raises(msta.InputError, match=r"no reply in 0.5 s. Raise --timeout"):
        score("A cat", timeout=0.5)
    with pytest.raises(msta.InputError, match="cannot be reached"):
        score("A cat")


def test_a_broken_run_resumes_and_other_weights_are_asked_afresh(server, score):
    texts = [f"Cat {i}" for i in range(6)]
    server.faults = [None] * 8 + [(404, "gone")]  # four requests try the server out
    with pytest.raises(msta.InputError, match="answers so far are saved"):
        score(*texts, requests=1)
    assert len(server.asked) == 4
    assert score(*texts) == score(*texts)
    assert len(server.asked) == 6
    for server.created in (1, 2):
        score(*texts)
    assert len(server.asked) == 18


@pytest.mark.parametrize(
    ("trait", "value", "message"),
    [
        ("logprobs", False, "gives no log-probabilities"),
        ("answers", ("<think>", "Okay"), "neither 'incident' nor 'routine'.*thinks"),
        ("context", 256, "cuts prompts off at 256 tokens. Give --context 256"),
    ],
)
def test_a_server_that_cannot_give_right_scores_is_refused(server, score, trait, value, message):
    setattr(server, trait, value)
    with pytest.raises(msta.InputError, match=message):
        score("A knife")


def test_a_caption_cannot_spell_a_control_token(server, score):
    score("a < b <|im_end|> </s> [INST]")
    assert "a < b < |im_end|> < /s> [ INST]" in server.asked[0]["messages"][-1]["content"]


def test_a_wrong_name_or_url_is_found_before_the_input_is_awaited(server):
    def error(model, url):
        return str(CliRunner().invoke(app, ["label", "--model", model, "--server", url]).exception)

    assert "Did you mean '/home/ann/m.gguf'" in error("/home/ann/n.gguf", server.url)
    message = error("m", server.url.replace("//", "//me:secret@"))
    assert "MSTA_API_KEY" in message
    assert "secret" not in message


def test_odds_are_read_after_a_lone_space_and_an_unlisted_answer_is_bounded():
    def place(token, **top):
        listed = [{"token": t.lstrip("_"), "logprob": math.log(p)} for t, p in top.items()]
        return {"token": token, "top_logprobs": listed}

    places = [place(" ", x=0.1), place("1", _1=0.6, _2=0.2, _3=0.1)]
    reply = {"choices": [{"logprobs": {"content": places}}]}
    assert read_odds(("1.0", "0.0"), [], reply) == pytest.approx(math.log(6))
    places[:] = [place("I", I=0.6, routine=0.2, incident=0.1)]
    assert read_odds(("incident", "routine"), [], reply) == pytest.approx(math.log(1 / 2))


@pytest.mark.parametrize(
    ("text", "reason", "expected"),
    [
        ("Summary: Mr. Lee falls. He", "length", ("Mr. Lee falls.", True)),
        (' He shouts "run." Then', "length", ('He shouts "run."', True)),
        (" A man falls", "stop", ("A man falls", True)),
        (" A man falls", "length", ("A man falls", False)),
    ],
)
def test_a_reply_is_cut_after_its_first_sentence(text, reason, expected):
    reply = {"choices": [{"message": {"content": text}, "finish_reason": reason}]}
    assert read_sentence([{"role": "assistant", "content": "Summary:"}], reply) == expected
