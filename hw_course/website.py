"""Build the lessons and the manual as a static site with search: `python -m hw_course.website [FOLDER]`.

This needs MkDocs: `pip install ".[site]"`. In a handout, it builds the handout's pages, which have no worked answers.
"""

import json
import posixpath
import re
import shutil
import subprocess
import sys
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hw_course.handout.pages import LINK

ROOT = Path(__file__).parents[1]
SECTIONS = {
    "Lessons": "hw_course/lessons/**/*.md",
    "Assignments": "hw_*/README.md hw_*/serving/README.md",
    "Manual": "docs/**/*.md",
}
PICTURES = ("docs/*.png", "docs/*.svg", "hw_course/lessons/**/*.svg", "hw_course/lessons/**/*.txt")
SETTINGS = {
    "theme": {"name": "readthedocs", "highlightjs": False},  # the site then needs no other server
    "markdown_extensions": ["tables", "fenced_code", {"toc": {"permalink": True}}],
    "validation": {"omitted_files": "warn", "unrecognized_links": "warn", "anchors": "warn"},
    "use_directory_urls": False,
    "extra_css": ["style.css"],
    "strict": True,
}
STYLE = ".wy-nav-content { max-width: 960px } .rst-content table.docutils :is(td, th) { white-space: normal }"


def paths(patterns: str) -> list[str]:
    return sorted(file.relative_to(ROOT).as_posix() for pattern in patterns.split() for file in ROOT.glob(pattern))


def target_of(page: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def in_reading_order(pages: list[str]) -> list[str]:
    """Pages come in the order in which the two tables of contents link to them."""
    contents = "hw_course/lessons/README.md", "README.md"
    found = ((page, link) for page in contents for link in LINK.finditer((ROOT / page).read_text(encoding="utf-8")))
    listed = [target_of(page, link["path"]) for page, link in found if link["path"] and is_in_a_table(link)]
    return [page for page in dict.fromkeys([*contents, *listed, *pages]) if page in pages]


def is_in_a_table(link: re.Match[str]) -> bool:
    return link.string[: link.start()].endswith("\n| ")


def for_the_site(page: str, files: Collection[str]) -> str:
    """Source files and folders are not on the site. A link to one becomes its path in the repository."""

    def link(found: re.Match[str]) -> str:
        if not found["path"] or (target := target_of(page, found["path"])) in files:
            return found[0]
        if not (ROOT / target).exists():
            raise SystemExit(f"{page} links to {target}, which does not exist")
        return found["label"] if target in found["label"] else f"{found['label']} (`{target}`)"

    return LINK.sub(link, (ROOT / page).read_text(encoding="utf-8"))


def build(folder: Path) -> int:
    """Any broken link or anchor fails the build. Returns the exit code of MkDocs."""
    if not find_spec("mkdocs"):
        raise SystemExit('The site needs MkDocs; install it with: pip install ".[site]"')
    if folder.exists() and any(folder.iterdir()) and not (folder / "search/search_index.json").exists():
        raise SystemExit(f"{folder} is neither empty nor an earlier site, and MkDocs would erase it; name another")
    sections = {title: in_reading_order(paths(pattern)) for title, pattern in SECTIONS.items()}
    pages = ["README.md", *(page for each in sections.values() for page in each)]
    files = {*pages, *(path for pattern in PICTURES for path in paths(pattern))}
    navigation: list[Any] = [{"Home": "README.md"}, *({title: each} for title, each in sections.items())]

    with TemporaryDirectory() as scratch:
        for path in files:
            (copy := Path(scratch, "docs", path)).parent.mkdir(parents=True, exist_ok=True)
            if path in pages:
                copy.write_text(for_the_site(path, files), encoding="utf-8")
            else:
                shutil.copy(ROOT / path, copy)
        Path(scratch, "docs/style.css").write_text(STYLE)
        settings = SETTINGS | {"site_name": "Kernel Homework", "site_dir": str(folder.resolve()), "nav": navigation}
        (file := Path(scratch, "mkdocs.yml")).write_text(json.dumps(settings))  # JSON is valid YAML
        return subprocess.run([sys.executable, "-m", "mkdocs", "build", "--config-file", file], check=False).returncode


if __name__ == "__main__":
    sys.exit(build(Path(sys.argv[1] if sys.argv[1:] else "site")))
