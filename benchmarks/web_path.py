"""How many answers on the web reach the model, and for how many input tokens.

    python -m benchmarks.web_path XQUAD [--runs 50] [--language en]

Each run is the real research workflow, with four XQuAD questions as its sub-questions. The web is
HTML pages of four articles each, and a search gives the five that share most words with the query.
The model is scripted and never sees an answer key. Its count is four characters to a token.
"""

import argparse
import json
import random
import re
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from statistics import mean

import uvloop

from perdure.contracts import Status
from perdure.testing import ScriptedModel, ScriptedWeb, call
from perdure.testing.client import scripted_client
from perdure.testing.model import Request, Scripted

_QUESTIONS = _ARTICLES = 4
_LABELLED = re.compile(r"\[(\d+#\d+)\] (.*?)(?=\[\d+(?:#\d+)?\] |\Z)", re.DOTALL)
_SENTENCE = re.compile(r"[^#\s][^\n]*?(?:[.!?](?=\s+[^a-z0-9]|$)|。)", re.MULTILINE)


@dataclass
class Researcher:
    """Searches for each question, notes two cited sentences, and reports those.

    The report also has one sentence that no source bears out, so that verifying costs its calls.
    """

    questions: list[str]
    read: dict[str, str] = field(default_factory=dict)
    """What each question's search showed the model."""
    notes: dict[str, str] = field(default_factory=dict)
    writer_read: str = ""

    def __call__(self, request: Request) -> Scripted:
        stages = {"plan": {"questions": self.questions}, "reflect": {"gaps": []}}
        for tool, arguments in (stages | {"give_verdicts": {"verdicts": []}}).items():
            if tool in request.tools:
                return call(tool, **arguments)
        question = request.messages[1].text.partition("# Your sub-question\n")[2].strip()
        if not question:
            self.writer_read = request.text
            return self._report()
        if not request.results:
            return call("web_search", query=question)
        self.read[question] = "\n".join(request.results)
        self.notes[question] = _note(question, self.read[question])
        return self.notes[question]

    def _report(self) -> str:
        sections = (f"## {question}\n\n{note}" for question, note in self.notes.items())
        stray = "Later surveys put the figure nearer 71,400 in most regions [1]."
        return "\n\n".join(["# Findings", *sections, "## Outlook", stray])


def _note(question: str, passages: str) -> str:
    wanted = set(re.findall(r"\w+", question.casefold()))
    cited = [
        f"{sentence[:-1]} [{n}]."
        for n, text in _LABELLED.findall(passages)
        for sentence in _SENTENCE.findall(text)
    ]
    cited.sort(key=lambda sentence: -len(wanted.intersection(re.findall(r"\w+", sentence.lower()))))
    return " ".join(cited[:2]) or "I found nothing on this."


def publish(web: ScriptedWeb, folder: Path) -> tuple[dict[str, str], float]:
    """The path of each article's page, and a page's mean size."""
    articles, paths, sizes = sorted(folder.glob("*.md")), {}, []
    for first in range(0, len(articles), _ARTICLES):
        together, title = articles[first : first + _ARTICLES], f"Reader {len(sizes) + 1}"
        blocks = (block for file in together for block in file.read_text("utf-8").split("\n\n"))
        body = "".join(
            f"<h2>{escape(block[2:])}</h2>" if block.startswith("# ") else f"<p>{escape(block)}</p>"
            for block in blocks
        )
        page = (
            f'<html><head><meta charset="utf-8"><title>{title}</title></head>'
            f"<body><article>{body}</article></body></html>"
        )
        web.page(f"/{first}", page, title=title)
        paths |= dict.fromkeys((file.name for file in together), f"/{first}")
        sizes.append(len(page.encode()))
    return paths, mean(sizes)


async def measure(folder: Path, groups: list[list[dict[str, str]]]) -> None:
    reached = written = fetched = 0
    tokens = []
    async with (
        ScriptedModel() as model,
        ScriptedWeb() as web,
        scripted_client(model, web) as client,
    ):
        paths, size = publish(web, folder)
        for cases in groups:
            model.reset()
            web.visits.clear()
            researcher = Researcher([case["question"].strip() for case in cases])
            model.respond(researcher)
            topics = ", ".join(Path(case["document"]).stem.replace("_", " ") for case in cases)
            run = await client.run(f"Brief me on {topics}", kind="research", memory=False)
            if run.status is not Status.COMPLETED:
                raise RuntimeError(f"A run ended {run.status}: {run.error}")
            for question, case in zip(researcher.questions, cases, strict=True):
                reached += case["answer"] in researcher.read.get(question, "")
                written += case["answer"] in researcher.writer_read
                fetched += paths[case["document"]] in web.visits
            tokens.append(sum(request.input_tokens for request in model.requests))
    asked, pages = sum(map(len, groups)), len({*paths.values()})
    print(
        f"{folder.name}: {len(groups)} runs on {pages} pages of {size / 1000:.0f} KB"
        f"\n  answers in their own question's prompt: {reached} of {asked} ({reached / asked:.1%})"
        f"\n  answers in the report writer's prompt: {written} ({written / asked:.1%})"
        f"\n  answers whose page the run fetched: {fetched} ({fetched / asked:.1%})"
        f"\n  input tokens a run: mean {mean(tokens):,.0f}, most {max(tokens):,}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("xquad", type=Path)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--language", default="en")
    options = parser.parse_args()
    if not (file := options.xquad / f"questions.{options.language}.jsonl").exists():
        parser.error(f"{options.xquad} holds no {file.name}")
    cases = list(map(json.loads, file.read_bytes().splitlines()))
    random.Random(0).shuffle(cases)
    groups = [cases[first : first + _QUESTIONS] for first in range(0, len(cases), _QUESTIONS)]
    uvloop.run(measure(options.xquad / options.language, groups[: options.runs]))


if __name__ == "__main__":
    main()
