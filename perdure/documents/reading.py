"""Reading an upload in another process, within a time limit, and with OCR if it has scans."""

import time
from typing import NamedTuple

from perdure.documents.indexing import Index, read_and_index
from perdure.documents.readers import Extracted, Ocr
from perdure.errors import Invalid, Unavailable
from perdure.offload import Crashed, offload
from perdure.settings import Settings

TIME_LIMIT = 600
_RETRY_AFTER = 600  # Seconds until a download that failed is worth another wait.


class Reading(NamedTuple):
    found: Extracted
    built: Index
    awaits_ocr: bool
    """It has scans, and OCR was off or could not be had."""


class Reader:
    def __init__(self, settings: Settings | None) -> None:
        self._settings = settings
        self._failure: tuple[float, str] | None = None

    @property
    def has_ocr(self) -> bool:
        """Whether OCR is on, and has not failed lately."""
        failed = self._failure and time.monotonic() < self._failure[0]
        return bool(self._settings and self._settings.ocr_languages != "none" and not failed)

    async def read(self, name: str, data: bytes) -> Reading:
        """Raises `Invalid` with the cause, if nothing in the file can be read."""
        # OCR is fetched only when a file first needs it. From then on, one pass does it all.
        ocr = await self._ocr(download=False)
        found, built = await _read(name, data, ocr)
        if found.scans and not ocr and (ocr := await self._ocr(download=True)):
            found, built = await _read(name, data, ocr)
        if found.scans and not ocr and self._failure:
            found = found._replace(warnings=(*found.warnings, self._failure[1]))
        if not built.texts:
            raise Invalid(" ".join([f"Cannot read {name}: it holds no text.", *found.warnings]))
        return Reading(found, built, awaits_ocr=bool(found.scans and not ocr))

    async def _ocr(self, *, download: bool) -> Ocr | None:
        from perdure.local.programs import installed, programs

        settings = self._settings
        if not settings or not self.has_ocr:
            return None
        if not (prefix := installed(settings, "tesseract")):
            if not download:
                return None
            try:
                prefix = await programs(settings, "tesseract")
            except Unavailable as error:
                return self._fail(str(error))
        folder = prefix / "share" / "tessdata"
        # liteparse would go to the internet for a language that the folder lacks.
        for language in settings.ocr_languages.split("+"):
            if not (folder / f"{language}.traineddata").exists():
                return self._fail(
                    f"PERDURE_OCR_LANGUAGES has {language!r}, which is not in {folder}."
                )
        return Ocr(folder, settings.ocr_languages)

    def _fail(self, cause: str) -> Ocr | None:
        self._failure = time.monotonic() + _RETRY_AFTER, cause
        return None


async def _read(name: str, data: bytes, ocr: Ocr | None) -> tuple[Extracted, Index]:
    try:
        return await offload(read_and_index, name, data, ocr, timeout=TIME_LIMIT)
    except Crashed as crash:
        raise Invalid(f"Cannot read {name}. {crash} Split the file up.") from None
    except TimeoutError:
        raise Invalid(f"Cannot read {name} in {TIME_LIMIT} s. Split the file up.") from None
