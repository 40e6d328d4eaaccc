"""One step of the server, as the function `schedule` sees it. A call that would break a rule raises an error."""

from hw_llm_decode.pages import pages_for
from hw_llm_decode.serving.request import Request
from hw_llm_decode.serving.rules import BrokenRule
from hw_llm_decode.serving.scheduler import Scheduler


def broken(seen: str, mistake: str | None = None) -> BrokenRule:
    return BrokenRule("schedule", seen, mistake)


class Step:
    """The properties and the questions are always up to date: each shows the effect of the actions so far."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._spare_pages = scheduler, scheduler.spare_pages()
        self._unread = {request: scheduler.unread(request) for request in scheduler.running.values()}
        self._counts: dict[Request, int] = {}  # how many tokens each request reads in this step
        self._prefixes: dict[Request, list[int]] = {}
        self._has_admitted = False

    @property
    def waiting(self) -> tuple[Request, ...]:
        """The requests that have no seat, oldest first."""
        return tuple(self._scheduler.waiting)

    @property
    def running(self) -> tuple[Request, ...]:
        """The requests that have a seat, oldest first."""
        return tuple(self._unread)

    @property
    def free_seats(self) -> int:
        return self._scheduler.session.batch - len(self._unread)

    @property
    def spare_pages(self) -> int:
        """The pages that are left when every running request has pages for all its tokens. This may be negative."""
        return self._spare_pages

    @property
    def chunk(self) -> int:
        """The most tokens that all the calls of `read` in one step may add up to."""
        return self._scheduler.chunk

    # Questions

    def unread(self, request: Request) -> int:
        """How many tokens a running request has to read before it can decode."""
        if request not in self._unread:
            raise broken("this request has no seat; `admit` it first", "no seat")
        return self._unread[request]

    def pages_needed(self, request: Request) -> int:
        """How many spare pages a waiting request would use. The pages that it shares with others cost nothing."""
        shared = self._scheduler.pool.users.keys() & self._prefix_of(request)
        return pages_for(len(request.tokens)) - len(shared)

    def prefix_is_coming(self, request: Request) -> bool:
        """Whether a prompt in this step fills a waiting request's next page. It is cheaper to wait and share that."""
        return bool(self._counts) and self._scheduler.could_share_more(request, self._prefix_of(request), self._counts)

    # Actions

    def admit(self, request: Request) -> None:
        """Give a seat to a waiting request. The pages of its cached prefix count as read."""
        if request not in self._scheduler.waiting:
            raise broken("`admit` was given a request that is not waiting")
        if not self.free_seats:
            raise broken("a request was admitted when no seat was free", "seats not counted")
        if (needed := self.pages_needed(request)) > self._spare_pages:
            seen = f"a request that needs {needed} of the spare pages was admitted, when there were {self._spare_pages}"
            raise broken(seen, "pages not counted")
        self._scheduler.admit(request, self._prefix_of(request))
        self._unread[request] = self._scheduler.unread(request)
        self._spare_pages -= needed
        self._has_admitted = True

    def put_back(self, request: Request) -> None:
        """Move a running request to the front of the queue. It keeps its tokens, and will read them again."""
        if request not in self._unread:
            raise broken("`put_back` was given a request that is not running")
        if self._spare_pages >= 0:
            raise broken("a request was put back, although there were enough pages", "put back for nothing")
        self._scheduler.put_back(request)
        del self._unread[request]
        self._counts.pop(request, None)
        self._spare_pages = self._scheduler.spare_pages()

    def read(self, request: Request, count: int) -> None:
        """Let the model read the next `count` unread tokens of a running request in this step."""
        if not isinstance(count, int) or count < 0:
            raise broken(f"`read` needs a whole number of tokens from 0 up, and was given {count!r}")
        if count > (unread := self.unread(request)):
            raise broken(f"a request with {unread} unread tokens was asked to read {count}", "read past the end")
        if (total := sum(self._counts.values()) + count if count else 0) > self.chunk:
            raise broken(f"this step reads {total} tokens, and its chunk is {self.chunk}", "chunk too large")
        if count:
            self._unread[request] -= count
            self._counts[request] = self._counts.get(request, 0) + count

    # For the server

    def outcome(self) -> tuple[dict[int, list[int]], list[int]]:
        """Once `schedule` has returned: the tokens to read, by seat, and the seats that decode."""
        if self._spare_pages < 0:
            raise broken(f"it returned when `spare_pages` was {self._spare_pages}", "no room made")
        decoding = [request for request, unread in self._unread.items() if not (unread or request in self._counts)]
        waiting = len(self._scheduler.waiting)
        if (waiting or self._unread) and not (decoding or self._counts or self._has_admitted):
            seen = f"it admitted nothing and read nothing, with {waiting} waiting and {len(self._unread)} running"
            raise broken(f"{seen}, so the server would never finish", "no progress")
        chunks = {request.seat: self._scheduler.next_tokens(request, count) for request, count in self._counts.items()}
        return chunks, [request.seat for request in decoding if request.length < request.most_tokens]

    def _prefix_of(self, request: Request) -> list[int]:
        """No page is filled or evicted while `schedule` runs, so one lookup serves the whole step."""
        if request not in self._prefixes:
            self._prefixes[request] = self._scheduler.prefix_of(request)
        return self._prefixes[request]
