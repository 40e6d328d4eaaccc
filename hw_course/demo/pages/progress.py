"""Progress: where each exercise stands, what the checker says of it, and its hints."""

from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import streamlit as st

from hw_course.check.course import exercise
from hw_course.check.exercise import ASSIGNMENTS, Exercise
from hw_course.check.run import progress, waiting
from hw_course.check.show import short
from hw_course.check.sources import digest_of
from hw_course.check.verdict import FAIL, LOAD_ERROR, PASS, SLOW, TODO, Verdict
from hw_course.demo import jobs
from hw_course.demo.pages import parts
from hw_course.demo.pages.choices import keep, lasting_options, recall
from hw_course.demo.pages.parts import Demo, tag
from hw_course.demo.pages.running import run
from hw_course.grade.syllabus import shows_edits

UNCHECKED = ":blue[:material/help:]"
ICONS = {
    PASS: ":green[:material/check_circle:]",
    SLOW: ":orange[:material/speed:]",
    TODO: ":gray[:material/radio_button_unchecked:]",
    **dict.fromkeys((FAIL, LOAD_ERROR), ":red[:material/cancel:]"),
}


def page(demo: Demo) -> None:
    parts.heading("Progress", "Where each exercise stands, and what the checker says of it.")
    if not demo.options.folders:
        parts.notice("These are the worked answers. For your own, run hw init, and start the demo again.", "info")
    left, right = st.columns([4, 5], gap="medium")
    top, folders = left.container(horizontal=True, vertical_alignment="bottom"), demo.options.folders or ("example",)
    folder = top.selectbox("Folder", **lasting_options("folder", folders))

    # A verdict that was reached here is kept, with its diagnosis, for as long as its file and helpers are unchanged.
    reached: dict[tuple[str, str, str], Verdict] = recall("verdicts", {})
    remembered = list(progress(folder))
    versions = {each.name: (folder, each.name, version_of(each)) for each in remembered}
    before = st.session_state.setdefault(f"versions in {folder}", dict(versions))

    def check(names: list[str]) -> None:
        verdicts = run(demo, jobs.check, names, folder, on_stop=lambda: before.update(versions))
        reached.update({versions[each.name]: each for each in verdicts})

    # A file that has just been saved is checked before the page is drawn, so that the page is drawn only once.
    changed = (each for each in remembered if before.get(each.name) != versions[each.name])
    if saved := [each.name for each in changed if each.status == "UNCHECKED" and not exercise(each.name).is_speed]:
        if recall("exercise", "") not in saved:
            keep("exercise", saved[0])
        check(saved)
    before.update(versions)
    standing = {each.name: reached.get(versions[each.name], each) for each in remembered}
    if recall("exercise", "") not in standing:
        keep("exercise", first_to_show(list(standing.values())))
    chosen = standing[recall("exercise", "")]

    with right.container(border=True, key="verdict"):
        check_one = show_exercise(chosen)
        if versions[chosen.name] in reached:
            show_diagnosis(chosen)
        elif chosen.status != PASS:
            parts.aside(next_step(chosen))
        show_hints(exercise(chosen.name), chosen.edit if chosen.edit and shows_edits() else "")
    check_all = top.button("Check all")
    with left:
        show_course(list(standing.values()), chosen.name)

    if check_one or check_all:
        check(list(standing) if check_all else [chosen.name])
        st.rerun()
    if chosen.lead:
        digests = {Path(each.file): digest_of(Path(each.file)) for each in remembered if each.file}
        give_up = partial(reached.update, {versions[chosen.name]: replace(chosen, lead=None)})
        reached[versions[chosen.name]] = run(demo, jobs.find_line, chosen, digests, on_stop=give_up)
        st.rerun()
    if "is_warm" not in st.session_state:
        st.session_state.is_warm = True
        run(demo, jobs.get_ready_to_check)


def first_to_show(standing: list[Verdict]) -> str:
    """The first exercise that is begun and has not passed; or else the next one to begin."""
    begun = [each for each in standing if each.status not in (TODO, PASS)]
    return (begun or waiting(standing) or standing)[0].name


def next_step(verdict: Verdict) -> str:
    if verdict.status == "UNCHECKED":
        return "This file has not been checked since it last changed. Press Check."
    if verdict.status != TODO:
        return "That was its last verdict. Press Check for the diagnosis."
    if verdict.finding:  # the work is in a file with the wrong name
        return verdict.finding
    if not verdict.file:
        return "The file for this exercise is missing. Run hw init to add it."
    return "Fill in the TODO in this file. This page checks the file when you save it."


def version_of(verdict: Verdict) -> str:
    return exercise(verdict.name).digest(Path(verdict.file)) if verdict.file else ""


def show_course(verdicts: list[Verdict], chosen: str) -> None:
    for assignment, group in groupby(verdicts, lambda verdict: exercise(verdict.name).assignment):
        exercises = list(group)
        title = ASSIGNMENTS[assignment].title
        passed = sum(verdict.status == PASS for verdict in exercises)
        st.progress(passed / len(exercises), f"**{title}**: {passed} of {len(exercises)} pass")
        buttons = st.container(horizontal=True, gap="xsmall", key=f"exercises-{assignment}")
        for verdict in exercises:
            buttons.button(
                f"{ICONS.get(verdict.status, UNCHECKED)} {verdict.name}",
                key=f"{'chosen' if verdict.name == chosen else 'exercise'}-{verdict.name}",
                on_click=keep,
                args=("exercise", verdict.name),
            )


def show_exercise(verdict: Verdict) -> bool:
    """Whether it is to be checked."""
    top = st.container(horizontal=True, vertical_alignment="center")
    status = tag("span", verdict.status, class_="status", data_status=verdict.status)
    top.html(tag("h3", verdict.name, status, class_="title"))
    wanted = top.button("Check", type="primary")
    parts.aside(" · ".join(filter(None, [exercise(verdict.name).idea, verdict.file and short(verdict.file)])))
    return wanted


def show_diagnosis(verdict: Verdict) -> None:
    for line in verdict.seen.splitlines() if exercise(verdict.name).is_speed else [verdict.seen]:
        parts.notice(line, "error" if verdict.status in (FAIL, LOAD_ERROR) else "info")
    if verdict.details:
        st.code("\n".join(verdict.details), language=None, wrap_lines=True)
    if verdict.advice and not verdict.awaits_name:
        parts.notice(tag("span", tag("b", "Likely mistake"), ": ", with_code(verdict.advice)), "warning")
    if verdict.finding and not verdict.lead:
        parts.notice(with_code(verdict.finding), "warning")


def with_code(text: str) -> parts.Html:
    return tag("span", *(tag("code", piece) if number % 2 else piece for number, piece in enumerate(text.split("`"))))


def show_hints(exercise: Exercise, edit: str) -> None:
    if exercise.hints:
        parts.aside("Each hint tells you more than the one before. Stop reading when you know what to do.")
    for number, hint in enumerate(exercise.hints, 1):
        st.expander(f"Hint {number}", key=f"hint {exercise.name} {number}").markdown(hint)
    if edit:
        st.expander("Last hint: an edit that fixes your file").code(edit, language="diff", wrap_lines=True)
