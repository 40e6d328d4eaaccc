"""hw transcribe"""

from typing import Annotated, Any

from typer import Argument, Option

from hw_course.cli import options
from hw_course.cli.output import complain, narrated, print_json, working
from hw_kernels.errors import UserError

HELD_SECONDS = 1800  # of audio in memory, at which the files read so far are transcribed and let go


def transcribe(
    files: Annotated[list[str], Argument(help="Audio or video (wav, mp3, m4a, webm...), of up to 4 hours.")],
    model: options.Model = None,
    kernels: options.Kernels = None,
    language: options.Language = None,
    batch: Annotated[int | None, Option(min=1, help="Pieces at a time.", show_default="16; on a CPU, 1")] = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    as_json: options.Json = False,
) -> int:
    """Turn speech into text."""
    from functools import cache

    from hw_asr.audio import SAMPLE_RATE
    from hw_asr.recognizer import Recognizer
    from hw_asr.transcribe import DEFAULT_MODEL, load_audio, load_recognizer

    @cache
    def recognizer() -> Recognizer:
        """Loaded only once a file has proved readable."""
        return narrated(load_recognizer(model or DEFAULT_MODEL, kernels, device, dtype), activity)

    results: list[dict[str, Any]] = [{"file": file} for file in files]
    with working() as activity:
        held = []
        for result in results:
            try:
                held.append((result, load_audio(result["file"])))
            except UserError as error:
                result["error"] = str(error)
                complain(str(error))
            seconds = sum(len(audio) for _, audio in held) / SAMPLE_RATE
            if held and (result is results[-1] or seconds > HELD_SECONDS):
                loaded = recognizer()
                activity.stage(f"Transcribing {seconds:.0f} s of audio")
                transcripts = loaded.transcribe([audio for _, audio in held], language, batch, activity.tick)
                for (each, _), transcript in zip(held, transcripts, strict=True):
                    each |= {"text": transcript.text, "token_ids": transcript.token_ids}
                held = []

    if as_json:
        print_json(results)
    else:
        for result in results:
            if "text" in result:
                print((f"{result['file']}: " if len(files) > 1 else "") + result["text"].strip())
    return int(any("error" in result for result in results))
