"""Formats that hold other formats: e-mail, EPUB books and Jupyter notebooks."""

import codecs
import email
import email.policy
import json
import posixpath
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from perdure.documents.readers.extracted import Extracted, tidy
from perdure.errors import Invalid

Reader = Callable[..., Extracted]

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_MOST_ATTACHMENTS = 50


def read_mail(data: bytes, read: Reader) -> Extracted:
    """A message's headers and body, and then each attachment that can be read."""
    message: Any = email.message_from_bytes(
        data.removeprefix(b"\xef\xbb\xbf"), policy=email.policy.default
    )
    parts = ["\n".join(f"{name}: {message[name]}" for name in _HEADERS if message[name])]
    warnings: list[str] = []
    # The HTML form keeps tables and struck text, which the plain one has often lost.
    if (body := message.get_body(("html", "plain"))) is not None:
        content, kind = body.get_payload(decode=True), body.get_content_type()
        try:
            found = read(content, name="its text", media_type=kind, charset=_charset(body))
        except Invalid as error:
            warnings += [str(error)] if content.strip() else []
        else:
            parts.append(found.text)
            warnings += found.warnings
    for number, attachment in enumerate(message.iter_attachments()):
        name = tidy(attachment.get_filename() or attachment.get_content_type())
        try:
            if number >= _MOST_ATTACHMENTS:
                warnings.append(f"Attachments after the first {_MOST_ATTACHMENTS} were not read.")
                break
            if attachment.get_content_type() == "message/rfc822":
                found = read_mail(attachment.get_content().as_bytes(), read)
            else:
                kind = None if attachment.get_filename() else attachment.get_content_type()
                content = attachment.get_payload(decode=True) or b""
                found = read(content, name=name, media_type=kind, charset=_charset(attachment))
        except Invalid as error:
            warnings.append(f"An attachment was left out. {error}")
        else:
            parts.append(f"# Attachment: {name}\n\n{found.text}".replace("\f", "\n\n"))
            warnings += [f"In the attachment {name}: {warning}" for warning in found.warnings]
    return Extracted(str(message["Subject"] or ""), tidy("\n\n".join(parts)), (), tuple(warnings))


def _charset(part: Any) -> str | None:
    """The declared encoding. Like mail programs, take Latin-1 for Windows-1252."""
    try:
        name = codecs.lookup(part.get_content_charset() or "").name
    except LookupError:
        return None
    return {"iso8859-1": "cp1252", "ascii": None}.get(name, name)


def read_book(data: bytes, decode: Callable[[bytes], str]) -> Extracted:
    """An EPUB's chapters, in its reading order."""
    from perdure.documents.readers.html import read_html
    from perdure.documents.readers.packages import Package

    package = Package(data)
    if package.names(r"META-INF/rights\.xml"):
        raise Invalid("it is encrypted (DRM). Use a copy without it.")
    [container] = package.trees(r"META-INF/container\.xml")
    path = container.find(".//{*}rootfile").get("full-path")
    contents = package.trees(r".*\.opf")[package.names(r".*\.opf").index(path)]
    files = {item.get("id"): unquote(item.get("href")) for item in contents.iter("{*}item")}
    spine = dict.fromkeys(files[entry.get("idref")] for entry in contents.iter("{*}itemref"))
    names = [posixpath.normpath(posixpath.join(posixpath.dirname(path), file)) for file in spine]
    chapters = [read_html(decode(package.archive.read(name)), name) for name in names]
    warnings = dict.fromkeys(warning for chapter in chapters for warning in chapter.warnings)
    text = "\n\n".join(chapter.text for chapter in chapters if chapter.text)
    return Extracted(contents.findtext(".//{*}title") or "", text, (), tuple(warnings))


def read_notebook(text: str) -> Extracted:
    """A notebook's cells, each with the text that it printed."""
    from perdure.documents.readers.html import read_html

    parts, pictures = [], False
    for cell in json.loads(text)["cells"]:
        source = "".join(cell.get("source", ""))
        parts.append(f"```\n{source}\n```" if cell["cell_type"] == "code" else source)
        for output in cell.get("outputs", []):
            shown = output.get("data", {})
            pictures |= any(kind.startswith("image/") for kind in shown)
            if "text/html" in shown:
                parts.append(read_html("".join(shown["text/html"]), "its output").text)
                continue
            error = "ename" in output and f"{output['ename']}: {output['evalue']}"
            if printed := "".join(output.get("text") or shown.get("text/plain") or error or ""):
                parts.append(f"Output:\n```\n{printed.rstrip()}\n```")
    warnings = ("The pictures among its outputs were not read.",) if pictures else ()
    return Extracted("", tidy("\n\n".join(parts)), (), warnings)
