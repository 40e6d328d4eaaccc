"""The cases of `accept_draft`."""

from functools import partial

from hw_course.teach.policies.trial import Case, Trial


def case(draft: list[int], chosen: list[int], wanted: list[int], trial: Trial) -> None:
    tokens = trial.call(trial.code, f"accept_draft({draft}, {chosen})", draft.copy(), chosen.copy())
    matches = [guess for guess, token in zip(draft, chosen, strict=False) if guess == token]
    after_a_miss = [
        matches,
        [*matches, chosen[-1]],
        [*matches, chosen[len(matches)]],
        chosen[: len(matches) + 1],
        chosen,
    ]
    mistake = None
    if tokens == wanted[:-1]:
        mistake = "model's token dropped"
    elif len(wanted) <= len(draft) and tokens == draft[: len(wanted)]:
        mistake = "wrong guess kept"
    elif len(wanted) < len(chosen) and tokens in after_a_miss:
        mistake = "went on after a miss"
    trial.require(tokens == wanted, f"It gave {tokens}, and should give {wanted}", mistake)


CASES: dict[str, Case] = {
    "the last guess is wrong": partial(case, [5, 6], [5, 9, 7], [5, 9]),
    "the first guess is wrong": partial(case, [5], [9, 7], [9]),
    "every guess is right": partial(case, [5, 6], [5, 6, 7], [5, 6, 7]),
    "right after wrong": partial(case, [5, 6, 7, 8], [5, 9, 7, 8, 3], [5, 9]),
    "two wrong guesses": partial(case, [5, 6, 7, 8], [5, 9, 7, 2, 3], [5, 9]),
    "no guess": partial(case, [], [4], [4]),
    "repeated tokens": partial(case, [0, 0, 0, 4, 0], [0, 0, 0, 0, 4, 0], [0, 0, 0, 0]),
    "a long draft": partial(case, [*range(500, 508)], [*range(500, 509)], [*range(500, 509)]),
}
