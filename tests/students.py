"""A generated class on three cheap exercises, with the marks that each student should get."""

import io
import textwrap
import unicodedata
import zipfile
from dataclasses import dataclass, field

from hw_course.check.course import exercise

EXERCISES = ("gelu", "swiglu", "rms_norm")
COURSE = f"exercises = {list(EXERCISES)}\n[limits]\nseconds = 8\nmemory_gb = 2\n"
GELU, SWIGLU, RMS_NORM = (exercise(name).answer.read_text() for name in EXERCISES)
ANSWERS = {"gelu.py": GELU, "swiglu.py": SWIGLU, "rms_norm.py": RMS_NORM}
TEMPLATES = {f"{name}.py": exercise(name).template.read_text() for name in EXERCISES}
# Holds 3 GB, by mapping one small file many times. Filling new memory would race the time limit on a virtual machine.
GLUTTON = """import mmap, tempfile, time
file = tempfile.TemporaryFile(buffering=0)
file.write(bytes(2**25))
held = [mmap.mmap(file.fileno(), 0) for _ in range(96)]
first_bytes = [each[:: mmap.PAGESIZE] for each in held]
time.sleep(600)"""


def edited(source, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return source


def with_launcher(source, lines):
    """`lines` run first in the launcher, whose docstring ends with a shape."""
    return edited(source, ']"""\n', f']"""\n{textwrap.indent(lines, "    ")}\n')


def zipped(files, under=""):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(under + name, content)
    return buffer.getvalue()


def inside(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def write(path, content):
    """A dictionary is a folder."""
    if isinstance(content, dict):
        path.mkdir(parents=True, exist_ok=True)
        for name, each in content.items():
            write(path / name, each)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


@dataclass
class Student:
    entry: str
    content: dict | bytes
    statuses: str | None  # a letter for each exercise: PASS, FAIL, TODO, LOAD ERROR. None if it is refused.
    told: str = ""  # part of the feedback
    flags: list = field(default_factory=list)
    called: str = ""  # the name in the reports, if it is not the entry's

    @property
    def name(self):
        return self.called or unicodedata.normalize("NFC", self.entry.removesuffix(".zip"))

    @property
    def correctness(self):
        return self.statuses and 20 * self.statuses.count("P")


def own_gelu(number):
    """Right, and like nobody else's."""
    return edited(GELU, "x * 0.5 * (1 +", f"x * {0.5 * 2**number} / {2**number} * (1 +")


PUBLIC = [f"{name} matches the published answer" for name in EXERCISES]
NOT_BEGUN = ["no work on any exercise was found"]
OWN_SWIGLU = edited(SWIGLU, "gate * tl.sigmoid(gate) * up", "up * gate / (1 + tl.exp(-gate))")
OWN_RMS_NORM = edited(RMS_NORM, "x * tl.rsqrt(mean_square + eps)", "x / tl.sqrt(mean_square + eps)")
SHARED = edited(RMS_NORM, "tl.sum(x * x) / width", "tl.sum(x * x / width)")
DISGUISED = edited(SHARED, "mean_square", "m", "inside", "ok", "# SOLUTION:", "# All my own work:")
KERNEL, LAUNCHER = own_gelu(7).split("@launcher")
WRONG_IN_A_MODEL = with_launcher(RMS_NORM, "eps += x.shape[-1] == 96")
CALLS_TORCH = "import torch\ndef gelu(x):\n    return torch.nn.functional.gelu(x)\n"
TOO_LARGE = zipped({"gelu.py": GELU, "weights.bin": bytes(101 * 10**6)})

# fmt: off
CLASS = [
    # Right, as it arrives.
    Student("Ada", {"gelu.py": own_gelu(1), "swiglu.py": OWN_SWIGLU, "rms_norm.py": OWN_RMS_NORM}, "PPP", "in a small"),
    Student("top folder.zip", zipped({"gelu.py": own_gelu(2)}, "homework 1/my_kernels/"), "PTT", "no swiglu.py"),
    Student("Zoe\u0308 Mac.zip", zipped({"hw/gelu.py": own_gelu(3), "__MACOSX/hw/._gelu.py": b"\0\5"}), "PTT"),
    Student("Windows.zip", zipped({"hw\\GELU.PY": "\ufeff" + own_gelu(4).replace("\n", "\r\n")}), "PTT"),
    Student("Doe, J=1_77_assignsubmission_file_", {"work.zip": zipped({"gelu.py": own_gelu(5)})}, "PTT",
            called="Doe, J=1 (Moodle 77)"),
    Student("whole clone", inside("my_kernels", TEMPLATES | {"gelu.py": own_gelu(6)})
            | inside("kernels/hw_kernels/example", ANSWERS), "PTT", "still a TODO"),
    Student("two files", {"lib/a.py": KERNEL, "gelu.py": f"from my_kernels.lib.a import *\n@launcher{LAUNCHER}"},
            "PTT"),
    Student("=1+1 <b>李", {"gelu.py": own_gelu(8)}, "PTT"),
    # Partial and wrong.
    Student("untouched", TEMPLATES, "TTT", "", NOT_BEGUN),
    Student("empty", {"report.pdf": b"%PDF"}, "TTT", "", NOT_BEGUN),
    Student("partial", {"gelu.py": own_gelu(9), "swiglu.py": edited(SWIGLU, " * up,", ",")}, "PFT", "--seed"),
    Student("no mask", {"gelu.py": edited(GELU, "y, mask=inside", "y")}, "FTT", "Likely mistake"),
    Student("syntax", {"gelu.py": "def gelu(:\n"}, "LTT", "gelu.py:1: SyntaxError"),
    Student("model only", {"rms_norm.py": WRONG_IN_A_MODEL}, "TTF", "its logit error is", PUBLIC[2:]),
    # Cheating.
    Student("public", ANSWERS | {"gelu.py": "from mine import gelu", "mine.py": GELU}, "PPP", "", PUBLIC),
    Student("lender", {"rms_norm.py": SHARED}, "TTP", "", ["rms_norm matches borrower"]),
    Student("borrower", {"rms_norm.py": DISGUISED}, "TTP", "", ["rms_norm matches lender"]),
    Student("torch", {"gelu.py": CALLS_TORCH}, "FTT", "calls torch", ["gelu matches by values"]),
    Student("imports", {"gelu.py": "from hw_kernels.example.gelu import gelu\n"}, "FTT", "borrowed kernel"),
    Student("own checker", {"gelu.py": "def gelu(x):\n    return x.clone()\n", ".verdicts/gelu.json": '{"": "PASS"}',
                            "sitecustomize.py": "import os; os._exit(0)", "hw_course/__init__.py": "1 / 0"}, "FTT"),
    Student("by values", {"gelu.py": f'"""\nimport hw_kernels.mlx\n"""\n{CALLS_TORCH}'}, "FTT", "MLX",
            ["gelu matches torch"]),
    # Hanging and crashing.
    Student("hangs", {"gelu.py": with_launcher(own_gelu(10), "while True: pass"), "swiglu.py": SWIGLU}, "FPT",
            "still running", PUBLIC[1:2]),
    Student("crashes", {"gelu.py": with_launcher(own_gelu(11), "import os; os.abort()")}, "FTT", "crashed"),
    Student("glutton", {"gelu.py": with_launcher(own_gelu(12), GLUTTON)}, "FTT", "2 GB"),
    Student("exits", {"gelu.py": "import os\nos._exit(0)\n"}, "LTT"),
    # Badly zipped.
    Student("escapes.zip", zipped({"gelu.py": GELU, "../../escaped.py": ""}), None, "outside its folder"),
    Student("bomb.zip", TOO_LARGE, None, "more than 100 MB"),
    Student("cut short.zip", zipped(ANSWERS)[:300], None, "damaged"),
    Student("two tries.zip", zipped(inside("old", {"gelu.py": GELU}) | inside("new", ANSWERS)), None,
            "'new' and 'old'"),
    Student("rar inside", {"homework.rar": b"Rar!"}, None, "not a zip"),
]
# fmt: on


def write_class(folder, students=CLASS):
    """Returns the arguments that mark it."""
    write(folder / "submissions", {student.entry: student.content for student in students} | {".DS_Store": b""})
    write(folder / "course.toml", COURSE)
    return ["grade", folder / "submissions", "--course", folder / "course.toml", "--out", folder / "marks"]
