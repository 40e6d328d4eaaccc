import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
CHAPTERS = ROOT / "hw_course/lessons/chapters"
TEXT = "".join(page.read_text(encoding="utf-8") for page in CHAPTERS.glob("*.md"))


def pictures_in(folder: Path) -> dict[str, str]:
    return {file.name: file.read_text(encoding="utf-8") for file in folder.glob("*.svg")}


def test_the_pictures_are_those_that_the_script_draws(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/pictures", tmp_path], check=True)
    assert pictures_in(tmp_path) == pictures_in(CHAPTERS / "pictures"), "run python scripts/pictures"


def test_every_picture_is_shown_with_words_for_those_who_cannot_see_it():
    described = re.findall(r"!\[[^]]+\]\(pictures/(.+?)\)", TEXT)
    assert sorted(described) == sorted(pictures_in(CHAPTERS / "pictures"))
