"""The page allocator: hand out the cache's pages, count their users, and choose which prefix to evict.

Each page is in one of three states. A page that is in use has one user or more. An empty page holds nothing of value.
An idle page has no user, but it still holds a prefix that a later request could share.

The lesson is hw_course/lessons/serving/1-pages.md.
"""


class PageAllocator:
    def __init__(self) -> None:
        self.empty: list[int] = []  # when the cache grows, it adds its new pages to this list
        self.users: dict[int, int] = {}  # for each page that is in use, how many sequences use it
        self.idle: dict[int, None] = {}  # a dict keeps its keys in the order in which they were added

    def take(self) -> int:
        """Give a page its first user. The caller has made sure that some page is empty or idle."""
        # SOLUTION: take any empty page. If there is none, take the page that has been idle for the longest time.
        page = self.empty.pop() if self.empty else next(iter(self.idle))
        self.share(page)
        return page
        # END SOLUTION

    def share(self, page: int) -> None:
        """Give one more user to a page that is in use or idle."""
        # SOLUTION: count the new user. A page that has a user is not idle.
        self.idle.pop(page, None)
        self.users[page] = self.users.get(page, 0) + 1
        # END SOLUTION

    def give_back(self, page: int, has_prefix: bool) -> None:
        """One user has finished with this page."""
        # SOLUTION: when its last user leaves, a page becomes idle if it has a prefix, and empty if it has none.
        self.users[page] -= 1
        if self.users[page] == 0:
            del self.users[page]
            if has_prefix:
                self.idle[page] = None
            else:
                self.empty.append(page)
        # END SOLUTION
