"""The cases of `prefix_table`. A text is given as the tokens of each of its pages, and most pages are tiny."""

from collections.abc import Hashable, Sequence

from hw_course.teach.policies.trial import Case, Trial

Text = Sequence[tuple[int, ...]]
A, B, C = (1, 2), (3, 4), (5, 6)


class Table:
    """The student's table. The log shows the tokens that a key stands for, in place of the key."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.table = trial, trial.code()

    def keys(self, text: Text) -> list[Hashable]:
        keys: list[Hashable] = []
        for tokens in text:
            key = self.table.key_after(keys[-1] if keys else None, tokens)
            self.trial.require(key is not None, "`key_after` must return a key, and it gave None")
            keys.append(key)
        return keys

    def remember(self, text: Text, pages: Sequence[int]) -> None:
        for count, (key, page) in enumerate(zip(self.keys(text), pages, strict=True), 1):
            self.trial.call(self.table.remember, f"remember(the key of {shown(text[:count])}, {page})", key, page)

    def forget(self, page: int) -> None:
        self.trial.call(self.table.forget, f"forget({page})", page)

    def finds(self, text: Text, wanted: list[int], mistake: str | None = None) -> None:
        pages = self.trial.call(self.table.lookup, f"lookup(the keys of {shown(text)})", tuple(self.keys(text)))
        is_list = isinstance(pages, list) and all(isinstance(page, int) for page in pages)
        self.trial.require(
            pages == wanted, f"`lookup` gave {pages}, and should give {wanted}", mistake if is_list else None
        )

    def holds(self, page: int, wanted: bool, mistake: str | None = None) -> None:
        held = self.trial.call(self.table.holds, f"holds({page})", page)
        self.trial.require(bool(held) == wanted, f"`holds({page})` gave {held}, and should give {wanted}", mistake)


def shown(text: Text) -> str:
    pages = (tokens if len(tokens) < 5 else (*tokens[:2], "...", *tokens[-2:]) for tokens in text)
    return " | ".join(" ".join(map(str, tokens)) for tokens in pages) or "no page"


def one_text(trial: Trial) -> None:
    table = Table(trial)
    table.finds([A], [])
    table.remember([A, B], [7, 4])
    table.finds([A, B], [7, 4])
    table.holds(4, True, "one dict not updated")
    table.holds(5, False)


def shorter_and_longer(trial: Trial) -> None:
    table = Table(trial)
    table.remember([A, B], [7, 4])
    table.finds([], [])
    table.finds([A], [7])
    table.finds([A, B, C], [7, 4], "all or nothing")
    table.finds([A, C], [7], "all or nothing")


def other_tokens(trial: Trial) -> None:
    table, full = Table(trial), tuple(range(100_000, 100_064))
    table.remember([(1, 23)], [7])
    for tokens in (1, 24), (2, 23), (23, 1), (12, 3), (257, 23):
        table.finds([tokens], [], "keys collide")
    table.remember([full], [4])
    table.finds([full], [4])
    for index in range(len(full)):
        table.finds([(*full[:index], 9, *full[index + 1 :])], [], "keys collide")


def another_prefix(trial: Trial) -> None:
    table = Table(trial)
    table.remember([A, B, C], [7, 4, 2])
    table.remember([C, B], [5, 6])
    table.finds([C, B, C], [5, 6], "key ignores the prefix")
    table.finds([B], [], "key ignores the prefix")
    table.remember([B, A], [8, 9])
    table.finds([B, A, C], [8, 9], "key ignores the prefix")


def a_page_is_overwritten(trial: Trial) -> None:
    table = Table(trial)
    table.remember([A, B], [7, 4])
    table.forget(5)
    table.forget(4)
    table.finds([A, B], [7], "one dict not updated")
    table.holds(4, False, "one dict not updated")
    table.remember([C], [4])
    table.finds([C], [4])
    table.finds([A, B], [7])


def a_gap(trial: Trial) -> None:
    table = Table(trial)
    table.remember([A, B, C], [7, 4, 2])
    table.forget(4)
    table.finds([A, B, C], [7], "gap skipped")


def a_second_copy(trial: Trial) -> None:
    table = Table(trial)
    table.remember([A], [7])
    table.remember([A], [4])
    table.finds([A], [7], "second copy kept")
    table.holds(4, False, "second copy kept")
    table.forget(4)
    table.finds([A], [7], "second copy kept")


CASES: dict[str, Case] = {
    "one text": one_text,
    "shorter and longer texts": shorter_and_longer,
    "other tokens": other_tokens,
    "another prefix": another_prefix,
    "a page is overwritten": a_page_is_overwritten,
    "a gap": a_gap,
    "a second copy": a_second_copy,
}
