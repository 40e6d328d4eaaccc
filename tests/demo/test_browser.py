"""The pages, as a student meets them: `streamlit run demo.py` from a folder of their own, and Chromium."""

import re
import shutil
import sys
from pathlib import Path
from urllib.parse import urlparse

import psutil
import pytest
from playwright.sync_api import expect
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from browsing import chromium, free_port, serving
from hw_course.bench.data import SAMPLES
from hw_course.check.course import EXAMPLES, TEMPLATES

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PATIENCE = 120_000  # ms
MARKUP = "**bold** <b>tag :red[x] ![x](x)"
LAYER_NORM = (EXAMPLES / "layer_norm.py").read_text()
MICROPHONE = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    shutil.copytree(TEMPLATES, home / "my_kernels")
    return home


@pytest.fixture
def save(home):
    """Saves the student's layer_norm.py, which starts each test right."""
    file = home / "my_kernels" / "layer_norm.py"
    file.write_text(LAYER_NORM)
    return file.write_text


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with chromium(*MICROPHONE) as browser:
        yield browser


@pytest.fixture(scope="module")
def server(browser, home, small):
    port = free_port()
    models = ["--llm-model", "smollm2", "--llm-model", small("granite")[1], "--device", "cpu"]
    command = [sys.executable, "-m", "streamlit", "run", ROOT / "demo.py", f"--server.port={port}", "--", *models]
    with serving(command, port, cwd=home) as process:
        yield process, port


@pytest.fixture
def visit(browser, server):
    """Opens a page in a new tab. No tab may show a traceback, or ask another machine for anything."""
    context, hosts = browser.new_context(viewport={"width": 1280, "height": 720}), set()
    context.set_default_timeout(PATIENCE)
    context.on("request", lambda request: hosts.add(urlparse(request.url).hostname))

    def open_tab(path="", connection=None):
        page = context.new_page()
        if connection:
            page.route_web_socket("**/stream", connection.open)
        page.goto(f"http://localhost:{server[1]}/{path}")
        expect(page.locator(".heading")).to_be_visible()
        return settled(page)

    yield open_tab
    tracebacks = [text for page in context.pages for text in page.get_by_test_id("stException").all_inner_texts()]
    context.close()
    assert not tracebacks
    assert hosts <= {"localhost", None}


class SlowConnection:
    """While `holding`, it keeps back the end of the next whole run, and every later message."""

    def __init__(self):
        self.holding, self.held = False, []

    def open(self, browser):
        self.browser = browser
        browser.connect_to_server().on_message(self.pass_on)

    def pass_on(self, raw):
        message = ForwardMsg.FromString(raw)
        ends_a_run = message.HasField("script_finished") and message.script_finished == ForwardMsg.FINISHED_SUCCESSFULLY
        if self.held or (self.holding and ends_a_run):
            self.held.append(raw)
        else:
            self.browser.send(raw)

    def release(self, page):
        self.holding = False
        while self.held:
            self.browser.send(self.held.pop(0))
            page.wait_for_timeout(20)  # so that the browser draws each state in turn


def settled(page):
    page.wait_for_timeout(400)  # for the script to start
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    return page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def type_in(page, label, text):
    page.get_by_role("textbox", name=label).fill(text)
    page.keyboard.press("Enter")
    settled(page)


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()
    settled(page)


def upload(page, file):
    page.get_by_text("Upload", exact=True).first.click()
    page.locator("input[type=file]").set_input_files(file)


def result(page, side):
    return page.locator(f".st-key-result-{side}").last


def bar(page):
    return page.get_by_test_id("stBottom")


def test_it_listens_on_this_machine_only_and_limits_uploads(server, visit, tmp_path):
    listening = [each for each in psutil.Process(server[0].pid).net_connections() if each.status == "LISTEN"]
    assert listening and {each.laddr.ip for each in listening} <= {"127.0.0.1", "::1"}
    page = visit()
    (file := tmp_path / "long.flac").write_bytes(bytes(26 * 2**20))
    upload(page, file)
    expect(page.get_by_text(re.compile("must be 2[56]")).first).to_be_attached()


def test_real_speech_is_uploaded_and_transcribed(visit, shared):
    page = visit()
    upload(page, shared / "speech/1089/134686/1089-134686-0000.flac")
    expect(page.get_by_text("10.4 s across")).to_be_visible()
    press(page, "Transcribe")
    expect(result(page, "B").get_by_text("He hoped there would be stew for dinner")).to_be_in_viewport(ratio=1)


def test_a_bad_upload_is_named_as_text_and_a_good_one_is_scored(visit, tmp_path):
    page = visit()
    (file := tmp_path / f"{MARKUP}.flac").write_text("no audio here")
    upload(page, file)
    expect(page.locator(".notice.error")).to_contain_text(f"{MARKUP}.flac: not audio")

    page.locator("input[type=file]").set_input_files(SAMPLES / "bakery.flac")
    type_in(page, "What is said", (SAMPLES / "bakery.txt").read_text().strip())
    press(page, "Transcribe")
    expect(page.get_by_text("The two plans give the same words.")).to_be_visible()
    expect(result(page, "B")).to_contain_text(re.compile(r"bakery.*word error rate0\.0%.*\d to example", re.DOTALL))
    expect(page.get_by_test_id("stImage")).to_be_visible()

    page.reload()  # the upload, the typed words and the result all last
    expect(result(page, "B")).to_contain_text("word error rate0.0%")
    type_in(page, "What is said", "other words")
    expect(bar(page)).to_contain_text("Your choices have changed")
    expect(page.locator(".words")).to_have_count(0)


def test_the_microphone_gives_a_recording(visit):
    page = visit()
    page.get_by_text("Microphone").click()
    press(page, "Record")
    page.wait_for_timeout(2000)
    press(page, "Stop recording")
    expect(page.get_by_role("textbox", name="What is said")).to_be_visible()
    expect(page.get_by_role("button", name="Transcribe", exact=True)).to_be_enabled()


def test_a_plan_is_looked_over_before_it_runs(visit, save):
    page = visit()
    button = page.get_by_role("button", name="Transcribe", exact=True)
    for plan, told in {
        str(EXAMPLES): "is not a backend here",
        MARKUP: f"'{MARKUP}' is not a backend here",
        "gelu=my_kernels": "still has a TODO",
        "example": "That can take minutes.",
    }.items():
        type_in(page, "Plan B", plan)
        expect(page.locator(".notice").first).to_contain_text(told)
        expect(button).to_be_enabled(enabled=plan == "example")

    save((TEMPLATES / "layer_norm.py").read_text())
    type_in(page, "Plan B", "layer_norm=my_kernels")
    expect(button).to_be_disabled()
    save(LAYER_NORM)
    expect(button).to_be_enabled()


def test_a_broken_kernel_is_a_message_and_a_saved_edit_shows(visit, save):
    page = visit()
    type_in(page, "Plan B", "encoder.stem:layer_norm=my_kernels")
    save(f"def layer_norm(*args):\n    raise ValueError('{MARKUP}')")
    press(page, "Transcribe")
    expect(result(page, "B").get_by_role("alert")).to_contain_text(f"layer_norm.py:2: ValueError: {MARKUP}")
    expect(result(page, "A")).to_contain_text("bakery")

    save("def layer_norm(x, *args):\n    return x.flip(-1)")
    expect(bar(page)).to_contain_text("A kernel file has changed")
    press(settled(page), "Transcribe")
    expect(page.get_by_text("The words that differ are marked.")).to_be_visible()
    expect(result(page, "A").locator("mark").first).to_be_visible()
    expect(result(page, "B")).to_contain_text("layer_norm.py fails `hw check layer_norm`")


def test_a_second_tab_waits_until_the_first_is_closed(visit, save):
    first, second = visit(), visit()
    save("import time\ndef layer_norm(x, *args):\n    time.sleep(1)\n    return x")
    type_in(first, "Plan A", "decoder:layer_norm=my_kernels")
    type_in(second, "Plan B", "torch")
    press(first, "Transcribe")
    expect(first.get_by_text("Interpreting layer_norm in decoder")).to_be_visible()
    press(second, "Transcribe")
    expect(second.get_by_text("Waiting for another run")).to_be_visible()
    press(second, "Stop")
    expect(bar(second)).to_contain_text("was stopped")
    expect(second.locator(".working")).to_have_count(0)
    press(second, "Transcribe")
    first.close()
    expect(result(second, "B")).to_contain_text("bakery", timeout=40_000)


def test_text_is_streamed(visit):
    page = visit("generate")
    type_in(page, "Prompt", " ")
    expect(bar(page)).to_contain_text("Type a prompt, and press Enter.")
    type_in(page, "Prompt", "What is the capital of France?")
    press(page, "Generate")
    # This looks at every frame. `expect` polls ever more slowly, and can miss a stream that lasts a second.
    page.wait_for_function(r"/tokens\/s\d.*Generating/s.test(document.body.textContent)")
    expect(page.get_by_text("This model is dense")).to_be_visible()
    for side in "AB":
        expect(result(page, side)).to_contain_text("Paris")
        expect(result(page, side)).not_to_contain_text("cut off")


def test_the_experts_are_pictured(visit):
    page = visit("generate")
    choose(page, "Model", "granite")
    page.get_by_text("Chat template").click()
    type_in(settled(page), "Prompt", "t5 t6 t7")
    press(page, "Generate")
    expect(page.get_by_text("Where each token went")).to_be_visible()
    expect(result(page, "A")).to_contain_text("cut off")
    expect(page.get_by_test_id("stVegaLiteChart")).to_contain_text(result(page, "A").locator(".words").inner_text()[:3])


def test_a_swapped_cell_changes_the_plan_and_the_result(visit, save):
    page = visit("swap")
    plan, rows = page.locator(".st-key-plan code"), page.locator(".ablation tbody tr")
    expect(plan).to_have_text("torch")
    press(page, "layer_norm in decoder.1: torch")
    expect(plan).to_have_text("torch,decoder.1:layer_norm=my_kernels")
    press(settled(page), "Compare")
    expect(rows).to_contain_text(["baseline PASS", "layer_norm PASS"])
    expect(page.locator(".ablation").first).to_contain_text("predicted tokens/s")
    expect(page.get_by_test_id("stVegaLiteChart")).to_contain_text("layer_norm")

    page.get_by_role("tab", name="Recorded on an H100").click()
    expect(bar(page)).to_contain_text(re.compile("H100.*not measured on this machine"))
    expect(page.get_by_test_id("stVegaLiteChart").last).to_contain_text("TFLOP/s")
    expect(page.get_by_text("rounded to 8 bits")).to_be_in_viewport()
    expect(page.get_by_text("hw compare example --by layer --model whisper-tiny", exact=True)).to_be_attached()
    page.get_by_role("tab", name="On this machine").click()
    expect(rows).to_contain_text(["baseline PASS", "layer_norm PASS"])

    save(LAYER_NORM.replace("* weight + bias", "* weight"))
    expect(page.get_by_text("A kernel file has changed")).to_be_visible()
    expect(rows).to_have_count(0)
    press(settled(page), "Compare")
    expect(rows.last).to_contain_text("layer_norm FAIL")
    expect(page.get_by_role("alert")).to_be_in_viewport()  # this also fails if there are several
    with page.expect_download() as download:
        press(settled(page), "Download the report")
    assert "decoder.1:layer_norm=my_kernels" in Path(download.value.path()).read_text()


def test_whole_rows_and_columns_are_swapped(visit, save):
    page = visit("swap")
    plan = page.locator(".st-key-plan code")
    press(page, "layer_norm")
    expect(plan).to_have_text("torch,layer_norm=my_kernels")
    press(settled(page), "gelu")
    expect(page.get_by_text("gelu.py in my_kernels still has a TODO")).to_be_in_viewport(ratio=1)
    press(page, "Clear")
    choose(settled(page), "Swap in", "example")
    press(page, "decoder.2")
    expect(plan).to_have_text("torch,decoder.2=example")
    choose(settled(page), "Model", "granite")
    press(page, "rms_norm")
    expect(plan).to_have_text("torch,rms_norm=example")

    page.get_by_role("link", name="Generate").click()
    expect(page.get_by_role("textbox", name="Prompt")).to_be_visible()
    page.reload()
    page.get_by_role("link", name="Swap").click()
    expect(plan).to_have_text("torch,rms_norm=example")
    expect(page.get_by_role("combobox", name="Swap in")).to_have_value("example")


def test_choices_outlast_two_quick_clicks_in_a_slow_browser(visit):
    page = visit("swap", connection := SlowConnection())
    choose(page, "Swap in", "tuned")
    page.get_by_role("radio", name="by layer").click()
    settled(page)

    connection.holding = True
    page.get_by_role("tab", name="Recorded on an H100").click()
    expect(page.get_by_role("button", name="Download the CSV")).to_be_attached()
    page.wait_for_timeout(500)  # for the run to end
    page.get_by_role("tab", name="On this machine").click()
    connection.release(page)

    press(settled(page), "decoder.2")
    expect(page.locator(".st-key-plan code")).to_have_text("torch,decoder.2=tuned")
    expect(page.get_by_role("radio", name="by layer")).to_be_checked()


def test_progress_gives_the_diagnosis_and_hints(visit, save):
    save(LAYER_NORM.replace("tl.sum(x) / width", "tl.sum(x) / BLOCK"))
    page = visit("progress")
    verdict = page.locator(".st-key-verdict")
    expect(verdict).to_contain_text("layer_normUNCHECKED")
    page.get_by_role("button", name="wide_softmax").click()
    expect(verdict.get_by_role("heading", name="wide_softmax")).to_be_in_viewport()
    page.get_by_role("button", name="layer_norm").click()
    press(settled(page), "Check")
    expect(verdict).to_contain_text(re.compile("layer_normFAIL.*Likely mistake", re.DOTALL))
    expect(verdict).to_contain_text(re.compile(r"Line \d+ divides by the size of the block"))
    page.get_by_text("Hint 1").click()
    expect(verdict.get_by_text("Take a row of 5")).to_be_visible()
    page.get_by_text("Last hint").click()
    expect(verdict.get_by_text("tl.sum(x) / width")).to_be_visible()

    save(LAYER_NORM)  # and the page checks it, with no click
    expect(verdict).to_contain_text("layer_normPASS")
    expect(page.get_by_text(re.compile(r": 1 of \d+ pass"))).to_be_visible()


def test_a_pass_leaves_the_page_when_a_helper_changes(visit, save, home):
    (helper := home / "my_kernels" / "helper.py").write_text("")
    save(f"{LAYER_NORM}import helper\n")
    page = visit("progress")
    page.get_by_role("button", name="layer_norm").click()
    press(settled(page), "Check")
    expect(page.locator(".st-key-verdict")).to_contain_text("layer_normPASS")
    helper.write_text("raise SystemExit")
    expect(page.locator(".st-key-verdict")).to_contain_text("layer_normLOAD ERROR")
