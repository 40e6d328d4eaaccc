"""Downloads, from a small local server that cannot list a model's files."""

import errno
import hashlib
import json
import logging
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, file_download, hf_hub_download
from tokenizers import Tokenizer, models

from hw_course.doctor import downloads
from hw_kernels.errors import UserError
from hw_llm_decode import generate, hub
from hw_llm_decode.checkpoint import INDEX, SINGLE, Checkpoint, RandomCheckpoint

MODEL, FIRST, SECOND = "course/model", "1" * 40, "2" * 40
SMALL = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b'{"eos_token_id": 1}',
    "special_tokens_map.json": b"{}",
    "chat_template.jinja": b"{{ messages[0].content }}",
    "tokenizer.json": Tokenizer(models.WordLevel({"a": 0, "b": 1}, "a")).to_str().encode(),
    "tokenizer_config.json": b'{"tokenizer_class": "PreTrainedTokenizerFast"}',
}
WHOLE = {SINGLE: b"weights" * 1000}
SHARDS = {"a.safetensors": b"a" * 5000, "b.safetensors": b"b" * 5000}


def index_of(*shards):
    return {INDEX: json.dumps({"weight_map": dict(enumerate(shards))}).encode()}


class Handler(BaseHTTPRequestHandler):
    """A file's fault is a status, a (status, error code) pair, "cut" half-way, or "refused" only when it is read."""

    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        revision, _, file = self.path.removeprefix(f"/{MODEL}/resolve/").partition("/")
        commit = server.main if revision == "main" else revision
        body, fault = server.commits.get(commit, {}).get(file), server.faults.get(file, server.faults.get("*"))
        if fault == "refused":
            fault = 403 if self.command == "GET" else None
        if body is None or fault not in (None, "cut"):
            answer = fault or server.missing
            status, code = answer if isinstance(answer, tuple) else (answer, "")
            return self.reply(status, {"X-Error-Code": code, "Content-Length": 0})
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(body).hexdigest(), "Content-Length": len(body)}
        self.reply(200, headers | {"X-HF-Warning": f"{server.server_port}; You are sending unauthenticated requests"})
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)

    do_HEAD = do_GET

    def reply(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The library talks only to this server, has an empty cache, and does not pause between its tries."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.requests, server.missing = SMALL | WHOLE, {}, [], 404
        server.commits, server.main = {FIRST: server.files}, FIRST
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(time, "sleep", lambda seconds: None)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["no server", "HF_HUB_OFFLINE"])
def disconnect(request, server, monkeypatch):
    def disconnect():
        if request.param == "HF_HUB_OFFLINE":
            monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        else:
            server.shutdown()
            server.server_close()

    return disconnect


def use_sharded(server):
    del server.files[SINGLE]
    server.files |= SHARDS | index_of(*SHARDS)


def load():
    """Reads all that a command reads, checks the small files, and returns the weights."""
    checkpoint = Checkpoint(MODEL)
    weights = {path.name: path.read_bytes() for path in checkpoint.fetch_weights()}
    assert checkpoint.generation == {"eos_token_id": 1}
    assert checkpoint.tokenizer.chat_template == "{{ messages[0].content }}"
    return weights


def failure():
    with pytest.raises(UserError) as caught:
        load()
    assert "\n" not in str(caught.value)
    return str(caught.value)


def fill_cache(files):
    """As another program does: it does not record which files the model lacks."""
    for file in files:
        hf_hub_download(MODEL, file)


@pytest.mark.parametrize("missing", [404, 403, (404, "EntryNotFound")], ids=str)
@pytest.mark.parametrize("weights", [WHOLE, SHARDS], ids=["single", "sharded"])
def test_a_model_is_fetched_without_a_listing_and_only_once(server, weights, missing):
    server.missing = missing
    if weights is SHARDS:
        use_sharded(server)
    assert load() == weights
    assert all("/resolve/" in path for path in server.requests)
    server.requests.clear()
    assert load() == weights and Checkpoint(MODEL).settings("preprocessor_config.json") == {}
    assert server.requests == []


def test_small_files_come_before_any_weights(server):
    assert {file.name for file in Checkpoint(MODEL).folder.iterdir()} == set(SMALL)


def test_random_weights_need_only_the_settings(server):
    assert {file.name for file in RandomCheckpoint(MODEL).folder.iterdir()} == {"config.json", "generation_config.json"}


def test_a_warm_cache_needs_no_network(server, disconnect, capfd):
    load()
    disconnect()
    assert load() == WHOLE and Checkpoint(MODEL).settings("preprocessor_config.json") == {}
    assert capfd.readouterr() == ("", "")


def test_an_empty_cache_needs_the_network(server, disconnect):
    disconnect()
    assert "the network did not give config.json" in failure()


@pytest.mark.parametrize("weights", [WHOLE, SHARDS], ids=["single", "sharded"])
def test_another_programs_cache_is_used_without_a_request_or_a_write(server, weights, tmp_path):
    if weights is SHARDS:
        use_sharded(server)
    fill_cache(server.files)
    server.requests.clear()
    before = {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert load() == weights and server.requests == []
    assert {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    "cached",
    [
        ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"],
        ["config.json", SINGLE],
        set(SMALL | WHOLE) - {"generation_config.json"},
    ],
)
def test_a_partial_cache_is_completed(server, cached):
    fill_cache(cached)
    assert load() == WHOLE


def test_fetching_the_weights_prepares_for_a_run_without_a_network(server, disconnect):
    fill_cache(["config.json", SINGLE])
    Checkpoint(MODEL).fetch_weights()
    disconnect()
    assert load() == WHOLE


def test_a_tokenizer_that_is_not_cached_is_not_called_absent(server, disconnect):
    fill_cache(["config.json", "generation_config.json", SINGLE])
    disconnect()
    assert [path.name for path in Checkpoint(MODEL).fetch_weights()] == [SINGLE]
    assert "is not downloaded" in failure()


def test_a_cache_miss_without_a_network_is_not_silent(server, disconnect, capfd):
    fill_cache(server.files)
    disconnect()
    capfd.readouterr()
    assert Checkpoint(MODEL).settings("preprocessor_config.json") == {}
    assert capfd.readouterr().err.startswith("warning: preprocessor_config.json is not in the cache")


@pytest.mark.parametrize("fault", [500, "cut", "refused"])
@pytest.mark.parametrize("file", [*SMALL, INDEX, "b.safetensors"])
def test_a_passing_fault_stops_this_run_and_spares_the_next(server, file, fault):
    use_sharded(server)
    server.faults[file] = fault
    assert f"the network did not give {file}" in failure()
    server.faults.clear()
    assert load() == SHARDS


@pytest.mark.parametrize("file", sorted(set(SMALL) - {"config.json"}))
def test_cached_weights_do_not_hide_a_fault_in_a_small_file(server, file):
    fill_cache(["config.json", SINGLE])
    server.faults[file] = 500
    assert f"{file} (HTTP 500)" in failure()
    server.faults.clear()
    assert load() == WHOLE


def test_a_server_that_refuses_everything_does_not_make_files_absent(server):
    fill_cache(["config.json"])
    server.faults["*"] = 403
    assert "(HTTP 403), but gave it before" in failure()
    server.faults.clear()
    assert load() == WHOLE


@pytest.mark.parametrize("file", [INDEX, "a.safetensors"])
def test_missing_weights_are_asked_for_again(server, file):
    use_sharded(server)
    server.faults[file] = 403
    assert "only safetensors weights are read" in failure()
    server.faults.clear()
    assert load() == SHARDS


def test_all_files_come_from_one_commit(server):
    fill_cache(["config.json"])
    server.commits[SECOND], server.main = dict.fromkeys(server.files, b"{}"), SECOND
    assert load() == WHOLE


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((401, "GatedRepo"), "is gated"),
        ((403, "GatedRepo"), "is gated"),
        ((404, "RepoNotFound"), "neither a folder nor a public model"),
        (404, "check the model's name"),
        (403, "check the model's name"),
    ],
)
def test_a_model_that_is_gated_or_unknown(server, answer, words):
    server.faults["*"] = answer
    assert words in failure()


def test_a_gated_file_is_not_an_absent_file(server):
    server.faults["generation_config.json"] = (403, "GatedRepo")
    assert "is gated" in failure()


def test_a_cache_that_cannot_be_created(server, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    message = failure()
    assert f"cannot be stored in the cache {tmp_path / 'cache'}" in message and "network" not in message


def test_a_disk_that_is_too_small(server, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5000))
    message = failure()
    assert f"no space for {SINGLE}" in message and "network" not in message


def test_a_disk_that_fills_up(server, monkeypatch):
    def write(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(file_download, "http_get", write)
    message = failure()
    assert "No space left on device" in message and "network" not in message


@pytest.mark.parametrize("shard", ["../x.safetensors", "/x.safetensors", "a/../../x", "..\\x", "C:x"])
def test_an_index_cannot_leave_the_folder(server, shard):
    use_sharded(server)
    server.files |= index_of(shard)
    assert "outside the model's folder" in failure()


def test_an_index_without_a_map(server):
    server.files[INDEX] = b'{"weight_map": []}'
    assert "weight_map" in failure()


def test_only_a_large_download_is_announced(server, monkeypatch, capfd, caplog):
    monkeypatch.setattr(hub, "LARGE", 5000)
    level = logging.getLogger("huggingface_hub").level
    Checkpoint(MODEL).fetch_weights()
    assert capfd.readouterr() == ("", f"Downloading {SINGLE} of {MODEL} (0 MB) ...\n")
    assert caplog.records == [] and logging.getLogger("huggingface_hub").level == level


def test_the_doctor_finds_what_was_downloaded(server, monkeypatch):
    monkeypatch.setattr(generate, "DEFAULT_MODEL", MODEL)
    assert [finding.works for finding in downloads()] == [False, False]
    load()
    assert [finding.works for finding in downloads()] == [False, True]
