"""What the pages call, without a browser."""

import shlex
import shutil
import socket
import sys
import time
from pathlib import Path

import pytest
import streamlit
import torch
from streamlit.testing.v1 import AppTest

from hw_course.bench.data import SAMPLES
from hw_course.check.course import EXAMPLES, TEMPLATES
from hw_course.check.run import progress
from hw_course.demo import speech, worker
from hw_course.demo.app import state_of
from hw_course.demo.diff import differences
from hw_course.demo.experts import experts_chart
from hw_course.demo.grid import Grid
from hw_course.demo.options import read_options
from hw_course.demo.pages.board import remarks_on_cells
from hw_course.demo.pages.comparison import in_one_message
from hw_course.demo.pages.parts import tag
from hw_course.demo.pages.progress import first_to_show, next_step
from hw_course.demo.pages.sides import words
from hw_course.demo.plans import opening_plans, outline, slowness, unquoted, vetted
from hw_course.demo.results import Outcome, Run
from hw_course.demo.serving import LAUNCHER, require_private
from hw_course.demo.workshop import Workshop
from hw_course.demo.writing import Answer, generate
from hw_kernels.errors import UsageError, UserError, warnings_to
from hw_kernels.plan import Plan
from hw_llm_decode.generate import load_language_model

ROOT = Path(__file__).parents[2]


@pytest.fixture
def tables(small):
    return outline(str(small("whisper")[1]))


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """A folder with layer_norm finished, and gelu still TODO."""
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    shutil.copy(EXAMPLES / "layer_norm.py", "mine")
    shutil.copy(TEMPLATES / "gelu.py", "mine")
    return "mine"


@pytest.mark.parametrize("file", ["demo.py", ".streamlit/config.toml"])
def test_a_wheel_carries_the_same_launcher(file):
    assert (LAUNCHER.parent / file).read_text() == (ROOT / file).read_text()


@pytest.mark.parametrize(
    "change",
    [
        {"server.address": None},
        {"server.address": "0.0.0.0"},
        {"browser.gatherUsageStats": True},
        {"server.enableCORS": False},
        {"server.enableXsrfProtection": False},
    ],
)
def test_an_open_server_is_refused(change):
    private = {"server.address": "localhost", "server.enableCORS": True, "server.enableXsrfProtection": True}
    require_private(private.get)
    with pytest.raises(UsageError, match=next(iter(change))):
        require_private((private | change).get)


def test_the_page_offers_nothing_on_an_open_server(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # Streamlit puts the script there
    monkeypatch.setattr(streamlit, "get_option", {"server.address": "0.0.0.0"}.get)
    page = AppTest.from_file(ROOT / "demo.py", default_timeout=60).run()
    assert "only with server.address = localhost" in "".join(each.proto.body for each in page.get("html"))
    assert not (page.exception or page.button or page.text_input)


def test_the_default_folder_is_offered_if_it_is_there(mine):
    assert read_options([]).folders == ()
    Path("my_kernels").mkdir()
    Path("tuned").mkdir()
    assert read_options([]).folders == ("my_kernels",)
    assert read_options(["--kernels", "./mine/", "--kernels", "tuned"]).folders == ("mine", "./tuned")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["--kernels", "absent"], "no such folder"), (["--kernels", "a,b"], "cannot name"), (["--device", "tpu"], "tpu")],
)
def test_a_bad_option_gets_one_line(hw, mine, arguments, complaint):
    Path("a,b").mkdir()
    code, _, error = hw("demo", *arguments)
    assert (code, error.count("\n")) == (2, 1) and complaint in error


def test_a_taken_port_gets_one_line(hw):
    with socket.create_server(("localhost", 0)) as taken:
        code, _, error = hw("demo", "--port", taken.getsockname()[1])
    assert code == 2 and "is taken" in error


@pytest.mark.parametrize(
    "plan",
    ["other", "torch, other ", "mine,layer_norm=other", "encoder.0=mine/../other", "template", "~", "gelu==mine"],
)
def test_a_plan_names_only_the_folders_given_at_the_start(mine, tables, plan):
    shutil.copytree(mine, "other")
    with pytest.raises(UsageError, match="is not a backend here; choose from torch, example, tuned, mine,"):
        vetted(plan, [mine], tables)


def test_looking_a_plan_over_runs_none_of_its_code(mine, tables):
    Path(mine, "layer_norm.py").write_text("open('ran', 'w')")
    plan = vetted("mine", [mine], tables)
    assert slowness(plan, tables, on_gpu=False) and plan.unfinished(tables) == ["gelu"]
    assert not Path("ran").exists()


def test_only_a_long_interpreted_run_is_warned_of(tables):
    assert "6 of 6 layers" in slowness(Plan("example"), tables, on_gpu=False)
    assert slowness(Plan("example"), tables, on_gpu=True) is None
    for quick in (*opening_plans(tables, on_gpu=False), "example,torch", "decoder.1=example"):
        assert slowness(vetted(quick, [], tables), tables, on_gpu=False) is None


def test_painting_cells_rows_and_columns(mine, tables):
    grid = Grid(tables, "torch")
    grid.paint(mine, "encoder.1", "layer_norm")
    assert grid.plan == "torch,encoder.1:layer_norm=mine"
    grid.paint(mine, op="layer_norm")
    assert grid.plan == "torch,layer_norm=mine"
    grid.paint(mine, op="layer_norm")
    grid.paint(mine, "encoder.1", "layer_norm")
    assert grid.plan == "torch"
    grid.paint("example", scope="decoder.0")
    assert grid.plan == "torch,decoder.0=example"
    grid.paint("torch", scope="decoder.0")
    assert not grid.choices


@pytest.mark.parametrize("backend", ["mine", "example", "torch"])
@pytest.mark.parametrize("where", [("encoder.1", "layer_norm"), ("encoder.1", None), (None, "layer_norm")])
def test_the_same_click_twice_brings_back_what_was_there(mine, tables, backend, where):
    grid = Grid(tables, "torch")
    grid.paint(mine, "decoder.0")
    grid.paint("example", "encoder.1")
    grid.paint("tuned", "encoder.1", "layer_norm")
    before = grid.plan
    grid.paint(backend, *where)
    assert grid.plan != before
    grid.paint(backend, *where)
    assert grid.plan == before


@pytest.mark.parametrize("gone", ["mine/layer_norm.py", "mine"])
def test_a_cell_waits_for_a_file_that_is_gone(mine, tables, gone):
    grid = Grid(tables, "torch")
    grid.paint(mine, op="layer_norm")
    grid.paint("example", op="gelu")
    before, files = grid.plan, state_of([mine])
    Path(gone).rename("elsewhere")
    assert grid.plan == "torch,gelu=example" and state_of([mine]) != files
    assert "mine/layer_norm.py" in next(remarks_on_cells(grid, Plan(grid.plan)))
    Path("elsewhere").rename(gone)
    assert grid.plan == before


def test_the_small_mla_model_can_be_painted():
    grid = Grid(outline("small-mla-moe"), "torch")
    grid.paint("example", op="mla_decode")
    assert grid.plan == "torch,mla_decode=example"


@pytest.mark.parametrize("plan", ["torch,gelu=my work", "gelu=Ana's", "torch"])
def test_a_plan_may_be_pasted_with_its_quotes(plan):
    assert unquoted(shlex.quote(plan)) == unquoted(plan) == plan


def test_a_result_belongs_to_its_inputs(mine):
    def run(audio=0.0, said="yes"):
        return Run([(speech.transcribe, "whisper-tiny", mine, torch.tensor([audio]), said)])

    Path(mine, "softmax.py").write_text("import helper")
    last = run()
    assert "was stopped" in last.why_not_shown(run())
    last.outcomes.append(Outcome("heard"))
    assert last.why_not_shown(run()) is None
    for other in (run(audio=1.0), run(said="no")):
        assert "choices have changed" in last.why_not_shown(other)
    for name in ("helper.py", "linear.py"):
        Path(mine, name).write_text("")
        assert "file has changed" in last.why_not_shown(run())
        Path(mine, name).unlink()
        assert last.why_not_shown(run()) is None


def test_the_failures_of_one_kernel_make_one_message():
    cause = "gelu.py fails `hw check gelu`"
    message = in_one_message([(row, reason) for row in ("decoder.0", "all") for reason in ("logits <differ>", cause)])
    shown, folded = message.split("<details>")
    assert shown.count(cause) == 1 and "logits" not in shown and "all: logits &lt;differ&gt;" in folded


def test_progress_opens_on_the_first_exercise_that_needs_work(mine):
    opens_on = [first_to_show(list(progress(folder))) for folder in ("template", "example", mine)]
    assert opens_on == ["programs", "programs", "layer_norm"]


def test_a_long_call_says_what_to_do():
    began = time.monotonic() - worker.LONG_CALL_SECONDS - 1
    assert "press Stop" in str(worker.Status("Interpreting gelu", stage_began=began))
    assert "press Stop" not in str(worker.Status("Loading", stage_began=began))


def test_a_models_warnings_come_with_every_result(small, tmp_path):
    shutil.copytree(small("llama")[1], tmp_path, dirs_exist_ok=True)
    (tmp_path / "generation_config.json").write_text('{"num_beams": 4}')
    workshop, warnings = Workshop("cpu", dtype=None), []
    with warnings_to(warnings.append):
        workshop.weights(str(tmp_path))
        workshop.weights(str(tmp_path))
    assert ["num_beams" in warning for warning in warnings] == [True, True]


@pytest.mark.parametrize(("op", "complaint"), [("gelu", "still has a TODO"), ("linear", "no finished linear.py")])
def test_painting_with_an_op_that_is_not_ready(mine, tables, op, complaint):
    with pytest.raises(UsageError, match=complaint):
        Grid(tables, "torch").paint(mine, "encoder.0", op)


@pytest.mark.parametrize(
    ("text", "other", "marked"),
    [
        ("a b c", "a  b\nc", []),
        ("a b c d", "a x d", ["b c"]),
        ("a\nb.", "a b", ["b."]),
        ("a", "", ["a"]),
        ("", "a", []),
    ],
)
def test_differences(text, other, marked):
    pieces = differences(text, other)
    assert "".join(piece for piece, _ in pieces) == text
    assert [piece for piece, differs in pieces if differs] == marked


@pytest.mark.parametrize("other", ["", "a word"])
def test_silence_has_no_word_to_mark(monkeypatch, other):
    monkeypatch.setattr(streamlit, "html", (shown := []).append)
    words("", other)
    assert "(no words)" in shown[0] and "<mark>" not in shown[0]


def test_tags_keep_text_as_text():
    assert tag("p", "<b>", tag("i", "&"), data_op='"') == '<p data-op="&quot;">&lt;b&gt;<i>&amp;</i></p>'


def test_an_upload_is_read_or_refused_by_its_own_name(monkeypatch):
    content = (SAMPLES / "bakery.flac").read_bytes()
    assert len(speech.read_upload("../a.flac", content)) > 16_000
    with pytest.raises(UserError, match=r"^notes\.wav: not audio"):
        speech.read_upload("notes.wav", b"just some notes")
    monkeypatch.setattr(speech, "LONGEST_SECONDS", 1)
    with pytest.raises(UserError, match="minutes at most"):
        speech.read_upload("a.flac", content)


def test_a_higher_tone_is_drawn_higher():
    tones = (torch.sin(2 * torch.pi * hertz * torch.arange(16_000) / 16_000) for hertz in (300, 3000))
    low, high = (speech.spectrogram(tone).sum(axis=(1, 2)).argmax() for tone in tones)
    assert high < low


def test_the_first_token_is_left_out_of_the_rate():
    assert Answer(arrivals=[5.0, 5.5, 6.0]).tokens_per_s == 2
    assert Answer(arrivals=[5.0]).tokens_per_s is None


@pytest.mark.parametrize(("family", "scopes"), [("deepseek-v2-lite", ["decoder.1"]), ("llama", None)])
def test_an_answer_is_the_commands_and_each_token_has_its_experts(small, family, scopes):
    folder = str(small(family)[1])
    answer = generate(Workshop("cpu", dtype=None), folder, "torch", "t5 t6", 4, raw=True)
    (wanted,) = load_language_model(folder, "torch", "cpu").generate(["t5 t6"], 4, raw=True)
    assert answer.text == wanted.text and answer.is_cut_off
    assert (answer.routes and list(answer.routes.chosen)) == scopes
    if scopes:
        chart = experts_chart(answer.routes, scopes[0]).to_dict()
        assert chart["encoding"]["x"]["axis"]["labelOverlap"] is False  # or the chart drops labels that are close
        marks = chart["datasets"].popitem()[1]
        assert [mark["token"] for mark in marks[::2]] == wanted.text.split()


def test_progress_says_what_to_do_about_a_file_that_is_missing_or_wrongly_named(tmp_path):
    (tmp_path / "Softmax.py.txt").write_text("def softmax(x): ...")
    steps = {each.name: next_step(each) for each in progress(str(tmp_path))}
    assert "Rename it to softmax.py" in steps["softmax"] and "hw init" in steps["gelu"]
