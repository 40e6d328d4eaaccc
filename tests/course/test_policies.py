"""The server's policies as exercises: the checker's verdicts, and a student's code inside a real server."""

import json
import shutil
from textwrap import dedent

import pytest

from families import load
from hw_course.check.course import exercise
from hw_course.check.run import check
from hw_course.check.templates import starting_code
from hw_course.teach.policies import CASES, attempt
from hw_kernels.errors import KernelError, UsageError
from hw_kernels.files import POLICIES
from hw_kernels.plan import Plan
from hw_llm_decode.serving import basic
from hw_llm_decode.serving.policies import Policies, load_policy
from hw_llm_decode.serving.server import Server
from hw_llm_decode.variant import Variant
from submissions import edited

KEY = "sha256(dumps((previous, tokens))).digest()"
WRONG = {
    "page_allocator": [
        ("page used twice", {"self.empty.pop()": "self.empty[-1]"}),
        ("page used twice", {"        self.share(page)\n": "        self.users[page] = 1\n"}),
        ("free page not found", {"self.empty.append(page)": "pass"}),
        ("free page not found", {" if self.empty else next(iter(self.idle))": ""}),
        ("freed while shared", {"self.users.get(page, 0) + 1": "1", "self.users[page] -= 1": "self.users[page] = 0"}),
        ("prefix evicted too early", {"if has_prefix:": "if True:"}),
        ("prefix evicted too early", {"if self.empty else": "if not self.idle else"}),
        ("wrong page evicted", {"next(iter(self.idle))": "self.idle.popitem()[0]"}),
        ("wrong page evicted", {"next(iter(self.idle))": "min(self.idle)"}),
        (
            "shared page left idle",
            {"        self.idle.pop(page, None)\n": "", "return page": "self.idle.pop(page, 0)\n        return page"},
        ),
    ],
    "prefix_table": [
        ("key ignores the prefix", {KEY: "tokens"}),
        ("key ignores the prefix", {KEY: "(previous or 0) + hash(tokens)"}),
        ("keys collide", {KEY: "previous, sum(tokens)"}),
        ("keys collide", {KEY: "previous, ''.join(map(str, tokens))"}),
        ("keys collide", {KEY: "previous, tokens[:8]"}),
        ("all or nothing", {"break": "return []"}),
        ("gap skipped", {"break": "continue"}),
        ("one dict not updated", {"del self.page_with[self.key_of.pop(page)]": "del self.key_of[page]"}),
        ("one dict not updated", {"self.key_of.pop(page)": "self.key_of[page]"}),
        ("second copy kept", {"if key not in self.page_with:\n            self": "if True:\n            self"}),
        (None, {"if page in self.key_of:": "if True:"}),
    ],
    "schedule": [
        ("no progress", {"if count := min": "if count := 0 * min"}),
        (
            "endless loop",
            {
                "for request in step.waiting:": "while step.waiting:\n        request = step.waiting[0]",
                "break": "continue",
            },
        ),
        ("no seat", {"        step.admit(request)\n": ""}),
        ("seats not counted", {" and step.free_seats > 0": ""}),
        ("pages not counted", {"step.pages_needed(request) <= step.spare_pages": "step.spare_pages > 0"}),
        ("read past the end", {"count = min(step.unread(request)": "count = min(len(request.tokens)"}),
        ("chunk too large", {"count)\n            room -= count": "count)"}),
        (
            "chunk not filled",
            {"count)\n            room -= count": "count)\n            room = 0", "room > 0 and ": ""},
        ),
        ("seat left empty", {"<= step.spare_pages": "< step.spare_pages"}),
        ("seat left empty", {"fits = room > 0": "fits = not step.running"}),
        ("queue jumped", {"break": "continue"}),
        ("no room made", {"while step.spare_pages": "if step.spare_pages"}),
        ("put back for nothing", {"spare_pages < 0": "spare_pages <= 0"}),
        ("oldest put back", {"running[-1]": "running[0]"}),
        (
            "older prompt waits",
            {
                "room = step.chunk": "room = 0 if step.waiting else step.chunk",
                "    for request in step.waiting:": "    room = step.chunk * bool(step.waiting)\n"
                "    for request in step.waiting:",
            },
        ),
        (None, {"step.admit(request)": "step.admit(request)\n        step.spare_pages -= 1"}),
    ],
    "accept_draft": [
        ("model's token dropped", {"right + 1": "right"}),
        ("wrong guess kept", {"list(chosen[": "list(draft["}),
        ("went on after a miss", {"    return": "    right = sum(a == b for a, b in zip(draft, chosen))\n    return"}),
        (None, {"right < len(draft) and ": ""}),
    ],
}
OTHER_STYLES = {
    "page_allocator": """
        class PageAllocator:
            def __init__(self):
                self.empty, self.counts, self.left_at, self.clock = [], {}, {}, 0
            def take(self):
                page = min(self.empty) if self.empty else min(self.left_at, key=self.left_at.get)
                self.empty = [other for other in self.empty if other != page]
                self.left_at.pop(page, None)
                self.counts[page] = 1
                return page
            def share(self, page):
                self.counts[page] += 1
                self.left_at.pop(page, None)
            def give_back(self, page, has_prefix):
                self.counts[page] -= 1
                self.clock += 1
                if not self.counts[page]:
                    self.left_at.update({page: self.clock}) if has_prefix else self.empty.insert(0, page)
        """,
    "prefix_table": """
        from itertools import takewhile
        class PrefixTable(dict):
            def key_after(self, previous, tokens):
                return (previous or ()) + tokens
            def remember(self, key, page):
                self.setdefault(key, page)
            def forget(self, page):
                for key in [key for key in self if self[key] == page]:
                    del self[key]
            def holds(self, page):
                return page in self.values()
            def lookup(self, keys):
                return [self[key] for key in takewhile(self.__contains__, keys)]
        """,
    "schedule": """
        def schedule(step):
            for request in reversed(step.running):
                if step.spare_pages < 0:
                    step.put_back(request)
            while step.waiting and step.free_seats and step.pages_needed(step.waiting[0]) <= step.spare_pages:
                step.admit(step.waiting[0])
            for _ in range(step.chunk):
                for request in [each for each in step.running if step.unread(each)][:1]:
                    step.read(request, 1)
        """,
    "accept_draft": """
        def accept_draft(draft, chosen):
            if draft and draft.pop(0) == chosen[0]:
                return chosen[:1] + accept_draft(draft, chosen[1:])
            return chosen[:1]
        """,
}
PROMPTS = [[5, 6, 7] * 30 + [9] * extra for extra in (1, 33, 36)] + [[8, 9] * 4]


def written(folder, name, source):
    (folder / f"{name}.py").write_text(dedent(source), encoding="utf-8")
    return folder / f"{name}.py"


def in_other_styles(folder):
    for name, source in OTHER_STYLES.items():
        written(folder, name, source)
    return folder


@pytest.fixture(scope="module")
def model(small):
    return load(small("llama")[1], "torch", variant=Variant(cache_pages=4))


def answers(server):
    requests = [server.add(prompt, 10) for prompt in PROMPTS]
    while server.is_busy:
        server.step()
    return [request.token_ids for request in requests]


@pytest.mark.parametrize(("name", "mistake", "edits"), [(name, *each) for name in WRONG for each in WRONG[name]])
def test_a_mistake_is_named(name, mistake, edits, tmp_path):
    file = written(tmp_path, name, edited(name, edits))
    failure = next(filter(None, (attempt(load_policy(file), file, case) for case in CASES[name])))
    assert failure.get("mistake") == mistake, failure


def test_every_piece_of_advice_is_reached():
    for name in POLICIES:
        assert exercise(name).advice.keys() <= {mistake for mistake, _ in WRONG[name]}


def test_other_styles_pass(tmp_path):
    verdicts = check(list(POLICIES), str(in_other_styles(tmp_path)))
    assert [verdict.message for verdict in verdicts if verdict.status != "PASS"] == []


def test_a_failure_shows_the_line_the_step_and_the_advice(hw, tmp_path):
    written(tmp_path, "schedule", edited("schedule", {" and step.free_seats > 0": ""}))
    code, out, _ = hw("check", "schedule", "--kernels", tmp_path, "--json")
    (verdict,) = json.loads(out)
    assert (code, verdict["mistake"], verdict["details"][-1]) == (1, "seats not counted", "admit(request 2)")
    assert "schedule.py:" in verdict["message"] and "`step.admit(request)`" in verdict["message"]


def test_any_right_policies_give_the_same_tokens(model, tmp_path):
    simplest = Policies(basic.PageAllocator, basic.PrefixTable, basic.schedule, basic.accept_draft)
    worked, fixed = Server(model, speculate="lookup"), Server(model, speculate="lookup", policies=simplest)
    own = Server(model.with_plan(str(in_other_styles(tmp_path))), speculate="lookup")
    assert answers(own) == answers(worked) == answers(fixed)
    assert own.notes == [f"The server runs your {', '.join(str(tmp_path / f'{name}.py') for name in POLICIES)}."]
    assert worked.passes < fixed.passes and not worked.notes


@pytest.mark.parametrize(
    ("name", "edits", "complaint"),
    [
        ("schedule", {"if not fits or": "if True or"}, "would never finish"),
        ("schedule", {"room = step.chunk": "while step.waiting:\n        pass"}, r"schedule.py:\d+: a loop does not"),
        ("schedule", {"step.admit(request)": "step.admit()"}, r"schedule.py:\d+: TypeError"),
        ("page_allocator", {"self.empty.pop()": "self.empty[-1]"}, "another sequence is still using"),
        ("page_allocator", {"def share": "def use"}, "needs `share`"),
        ("prefix_table", {"pages = []": "pages = [3]"}, "not a list of this prefix's pages"),
        ("accept_draft", {"chosen[: right + 1]": "[*draft, 3]"}, "where the model chose"),
    ],
)
def test_a_wrong_policy_stops_the_server_with_one_line(model, tmp_path, name, edits, complaint):
    written(tmp_path, name, edited(name, edits))
    with pytest.raises(KernelError, match=complaint) as raised:
        answers(Server(model.with_plan(f"{name}={tmp_path}"), speculate=model))
    assert "\n" not in str(raised.value)


def test_generate_says_whose_code_ran(hw, small, tmp_path):
    written(
        tmp_path,
        "schedule",
        OTHER_STYLES["schedule"].replace("    for request in rev", "    print('mine')\n            for request in rev"),
    )
    (tmp_path / "prefix_table.py").write_bytes(starting_code(exercise("prefix_table")))
    arguments = "--model", small("llama")[1], "--raw", "--max-new-tokens", 2, "--kernels", tmp_path, "--json"
    code, out, err = hw("generate", "t5 t6", "t9", *arguments)
    assert (code, len(json.loads(out)), err.count("mine\n")) == (0, 2, 2)
    assert f"runs your {tmp_path / 'schedule.py'}." in err and "not run from your folder: prefix_table." in err


def test_plans_for_policies(tmp_path):
    shutil.copy(exercise("schedule").answer, tmp_path)
    (tmp_path / "prefix_table.py").write_bytes(starting_code(exercise("prefix_table")))
    assert list(Plan(f"example,{tmp_path}").policies) == ["schedule"]
    assert Plan(f"{tmp_path},example").policies == Plan(f"decoder.0={tmp_path}").policies == {}
    for rule, complaint in {"prefix_table": "TODO", "accept_draft": "has accept", "decoder:schedule": "scope"}.items():
        with pytest.raises(UsageError, match=complaint):
            Plan(f"{rule}={tmp_path}")
    with pytest.raises(UsageError, match="have a server"):
        (plan := Plan(f"schedule={tmp_path}")).check([plan.bind("decoder.head", ["argmax"])])
