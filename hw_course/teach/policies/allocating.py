"""The cases of `page_allocator`. Each adds one idea to those before it, so the first failure names the mistake."""

from collections.abc import Collection, Iterable
from random import Random

from hw_course.teach.policies.trial import Case, Trial
from hw_kernels.errors import KernelError
from hw_llm_decode.serving.rules import BrokenRule


class Pages:
    """The student's allocator, with a record of who holds what."""

    def __init__(self, trial: Trial, count: int) -> None:
        self.trial, self.allocator = trial, trial.code()
        self.held: list[int] = []  # a page is listed once for each of its users
        self.grow(range(1, count + 1))

    def grow(self, pages: Iterable[int]) -> None:
        self.allocator.empty += (new := list(pages))
        self.trial.log.append(f"empty += {new}")

    def take(self, allowed: Collection[int], if_wrong: str | None = None, if_in_use: str = "page used twice") -> int:
        try:
            page = self.trial.call(self.allocator.take, "take()")
        except KernelError as error:
            if isinstance(error.__cause__, IndexError | StopIteration):
                raise BrokenRule(self.trial.policy, str(error), "free page not found") from error
            raise
        self.trial.require(isinstance(page, int), f"`take` must return a page's number, and it gave {page!r}")
        self.trial.require(page not in self.held, f"`take` gave page {page}, which is in use", if_in_use)
        wanted = " or ".join(map(str, sorted(allowed)))
        self.trial.require(page in allowed, f"`take` gave page {page}, and should give page {wanted}", if_wrong)
        self.held.append(page)
        return int(page)

    def take_all(self, count: int) -> None:
        for _ in range(count):
            self.take(range(1, count + 1))

    def share(self, page: int) -> None:
        self.trial.call(self.allocator.share, f"share({page})", page)
        self.held.append(page)

    def give_back(self, *pages: int, has_prefix: bool = False) -> None:
        for page in pages:
            self.trial.call(self.allocator.give_back, f"give_back({page}, has_prefix={has_prefix})", page, has_prefix)
            self.held.remove(page)


def all_in_use(trial: Trial, count: int) -> Pages:
    pages = Pages(trial, count)
    pages.take_all(count)
    return pages


def three_pages(trial: Trial) -> None:
    all_in_use(trial, 3)


def a_page_comes_back(trial: Trial) -> None:
    pages = all_in_use(trial, 2)
    for has_prefix in (False, True, True, False):
        pages.give_back(1, has_prefix=has_prefix)
        pages.take([1])
    pages.give_back(2, has_prefix=True)
    pages.take([2])


def a_shared_page(trial: Trial) -> None:
    pages = all_in_use(trial, 2)
    pages.share(1)
    pages.share(1)
    for _ in range(2):
        pages.give_back(2, has_prefix=True)
        pages.give_back(1)
        pages.take([2], if_in_use="freed while shared")
    pages.give_back(1)
    pages.take([1])


def empty_before_idle(trial: Trial) -> None:
    pages = all_in_use(trial, 3)
    for page in (1, 2, 3):
        pages.give_back(page, has_prefix=page != 2)
    pages.take([2], "prefix evicted too early")
    pages.grow([4])
    pages.take([4], "prefix evicted too early")


def oldest_first(trial: Trial) -> None:
    pages = all_in_use(trial, 3)
    pages.give_back(2, 3, 1, has_prefix=True)
    for page in (2, 3, 1):
        pages.take([page], "wrong page evicted")


def an_idle_page_is_shared(trial: Trial) -> None:
    pages = all_in_use(trial, 3)
    pages.give_back(1, 2, 3, has_prefix=True)
    pages.share(1)
    pages.take([2], "wrong page evicted", if_in_use="shared page left idle")
    pages.give_back(1, has_prefix=True)
    pages.take([3], "wrong page evicted")
    pages.take([1])


def many_calls(trial: Trial) -> None:
    pages, random = Pages(trial, 8), Random(0)
    left = dict.fromkeys(range(1, 9), 0)  # when a user last left each page, or 0 if the page then had no prefix
    for now in range(1, 600):
        free = {page: time for page, time in left.items() if page not in pages.held}
        action = random.choice(["take", "share", "give back", "give back"])
        if action == "take" and free:
            pages.take([page for page in free if free[page] == min(free.values())])
        elif action == "share" and (full := [page for page in left if page in pages.held or left[page]]):
            pages.share(random.choice(full))
        elif pages.held:
            page, has_prefix = random.choice(pages.held), random.random() < 0.7
            pages.give_back(page, has_prefix=has_prefix)
            left[page] = now if has_prefix else 0


CASES: dict[str, Case] = {
    "three pages": three_pages,
    "a page comes back": a_page_comes_back,
    "a shared page": a_shared_page,
    "empty pages go first": empty_before_idle,
    "the oldest prefix goes first": oldest_first,
    "an idle page is shared": an_idle_page_is_shared,
    "many calls": many_calls,
}
