"""What works on this machine, found by trying it."""

import platform
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from hw_kernels.versions import untried_triton

NEEDED_FOR = {
    "torch": "everything",
    "triton": "running kernels",
    "transformers": "tokenizers",
    "safetensors": "checkpoints",
    "huggingface_hub": "downloads",
    "soundfile": "audio files",
    "soxr": "resampling",
    "av": "audio files other than wav, aiff and flac",
    "jiwer": "word error rates",
}


@dataclass(frozen=True)
class Finding:
    name: str
    works: bool
    detail: str
    advice: str = ""


def examine() -> list[Finding]:
    libraries = {name: library(name) for name in NEEDED_FOR}
    findings = [Finding("python", True, f"{platform.python_version()} on {platform.system()} {platform.machine()}")]
    findings += libraries.values()
    if libraries["torch"].works:
        findings.append(card := gpu())
        if libraries["triton"].works:
            findings.append(kernel_on("cpu"))
            if card.works:
                findings.append(kernel_on("cuda"))
        if libraries["huggingface_hub"].works and libraries["safetensors"].works:
            findings += downloads()
    return findings


def library(name: str) -> Finding:
    try:
        import_module(name)
    except (ImportError, OSError) as error:
        linux_only = name == "triton" and sys.platform != "linux"
        advice = "Triton is for Linux (or WSL); `torch` plans work here." if linux_only else f"pip install {name}"
        return Finding(name, False, f"needed for {NEEDED_FOR[name]}: {error}", advice)
    if name == "triton" and (line := untried_triton()):
        return Finding(name, False, line)
    return Finding(name, True, version(name))


def gpu() -> Finding:
    import torch

    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties()
        return Finding("GPU", True, f"{card.name}, sm_{card.major}{card.minor}, {card.total_memory / 1e9:.0f} GB")
    if not shutil.which("nvidia-smi"):
        return Finding("GPU", False, "no NVIDIA driver", "Everything except GPU timings works without a driver.")
    build = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "for the CPU only"
    advice = "Delete .venv and run `bash benchmark.sh`, which picks the build for your driver."
    return Finding("GPU", False, f"there is a driver, but this PyTorch, built {build}, sees no card", advice)


def kernel_on(device: str) -> Finding:
    import torch

    name = "kernels on the GPU" if device == "cuda" else "kernels, interpreted"
    try:
        from hw_course.doctor_kernel import reverse

        x = torch.randn(64, device=device)
        right = torch.equal(reverse(x), x.flip(0))
    except Exception as error:  # the doctor's job is to report any error
        headers = Path(sysconfig.get_path("include"), "Python.h").is_file()
        can_build = device == "cpu" or (headers and (shutil.which("gcc") or shutil.which("clang")))
        advice = "Reinstall from a lock: see docs/setup.md." if can_build else "Install gcc and python3-dev."
        return Finding(name, False, f"{type(error).__name__}: {str(error).partition(chr(10))[0]}", advice)
    return Finding(name, right, f"a small kernel gave the {'right' if right else 'wrong'} answer")


def downloads() -> Iterator[Finding]:
    from huggingface_hub import try_to_load_from_cache

    from hw_asr import transcribe
    from hw_llm_decode import generate

    for model, size in ((transcribe.DEFAULT_MODEL, "0.15 GB"), (generate.DEFAULT_MODEL, "2.7 GB")):
        if isinstance(try_to_load_from_cache(model, "model.safetensors"), str):
            yield Finding("weights", True, model)
        else:
            yield Finding("weights", False, model, f"The weights are downloaded when they are first used ({size}).")
