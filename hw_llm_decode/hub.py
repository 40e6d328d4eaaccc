"""Download a model from the Hugging Face hub, file by file, because a mirror may not serve a list of the files.

The library is imported inside the functions: a model in a folder does not need it.
"""

import errno
import logging
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hw_kernels.errors import UserError

CONFIG = "config.json"
LARGE = 10_000_000  # bytes; the download of a larger file is announced


class NoSuchFileError(UserError):
    """The server says that it does not have the file."""


class NoAnswerError(UserError):
    """The server cannot be asked about the file."""


class Snapshot:
    """One commit of a model, in the hub's cache. A file that is in the cache is never requested again."""

    def __init__(self, hub_id: str) -> None:
        from huggingface_hub import try_to_load_from_cache

        self.hub_id, self.revision = hub_id, "main"
        with self._explained(CONFIG):
            cached = try_to_load_from_cache(hub_id, CONFIG)
        try:
            self.folder = Path(cached if isinstance(cached, str) else self._download(CONFIG)).parent
        except NoSuchFileError as error:
            raise UserError(f"{error}; check the model's name") from error
        self.revision = self.folder.name  # the commit of config.json, even if the main branch moves on

    def fetch(self, file: str) -> None:
        if not (self.folder / file).is_file():
            self._download(file)

    def fetch_optional(self, file: str) -> None:
        """Fetch a file that may not exist. Record a missing file as the library does, so the next run need not ask."""
        model = self.folder.parents[1]
        record = model / ".no_exist" / self.revision / file
        if record.is_file():
            return
        try:
            self.fetch(file)
        except NoSuchFileError:
            try:
                self._ask_size(CONFIG)  # a server that refuses every file has told us nothing about this one
            except NoSuchFileError as error:
                raise UserError(f"{error}, but gave it before; try later, or delete {model} to start again") from error
            with suppress(OSError):  # with a read-only cache, the next run asks again
                record.parent.mkdir(parents=True, exist_ok=True)
                record.touch()

    def _ask_size(self, file: str) -> int:
        """Unlike a download, this request is not retried, so it fails at once when there is no network."""
        from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

        with self._explained(file, asking=True):
            url = hf_hub_url(self.hub_id, file, revision=self.revision)
            return get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).size or 0

    def _download(self, file: str) -> str:
        from huggingface_hub import constants, hf_hub_download

        size, cache = self._ask_size(file), Path(constants.HF_HUB_CACHE)
        with self._explained(file):
            cache.mkdir(parents=True, exist_ok=True)
            if size > (free := shutil.disk_usage(cache).free):
                raise OSError(errno.ENOSPC, f"no space for {file}: {size / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB free")
            if size > LARGE:
                print(f"Downloading {file} of {self.hub_id} ({size / 1e6:,.0f} MB) ...", file=sys.stderr, flush=True)
            return hf_hub_download(self.hub_id, file, revision=self.revision)

    @contextmanager
    def _explained(self, file: str, asking: bool = False) -> Iterator[None]:
        """Keep the library quiet, and turn each of its errors into one line that names the cause."""
        from huggingface_hub import constants, errors

        name = self.hub_id
        try:
            with quiet():
                yield
        except errors.GatedRepoError as error:
            raise UserError(f"{name} is gated: accept its terms on huggingface.co, then run `hf auth login`") from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise UserError(f"'{name}' is neither a folder nor a public model on huggingface.co") from error
        except Exception as error:  # the hub's HTTP library, and so its errors, change from version to version
            if isinstance(error, OSError) and error.errno:  # the HTTP library's errors have no errno
                problem = f"{name} cannot be stored in the cache {constants.HF_HUB_CACHE} ({error})"
                raise UserError(f"{problem}; fix that, or move the cache with HF_HOME or HF_HUB_CACHE") from error
            cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
            status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
            if status == 401:
                raise UserError(f"{name}: the server needs a valid token (HTTP 401); run `hf auth login`") from error
            if asking and status in (403, 404):  # some mirrors answer 403 for a file that they do not have
                raise NoSuchFileError(f"{name}: the server does not give {file} (HTTP {status})") from error
            reason = f"HTTP {status}" if status else describe(cause or error)
            kind = NoAnswerError if asking and not status else UserError
            raise kind(f"{name} is not downloaded in full: the network did not give {file} ({reason})") from error


def describe(error: BaseException) -> str:
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set"
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the library's warnings and progress bars, which would break up a command's own progress display."""
    from huggingface_hub import utils

    logger = logging.getLogger("huggingface_hub")
    level, had_bars = logger.level, not utils.are_progress_bars_disabled()
    with warnings.catch_warnings(action="ignore"):
        logger.setLevel(logging.CRITICAL)
        utils.disable_progress_bars()
        try:
            yield
        finally:
            logger.setLevel(level)
            if had_bars:
                utils.enable_progress_bars()
