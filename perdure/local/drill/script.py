"""What the drill's model says. It decides from the prompt alone, as a real one would."""

import json
import re

from perdure.contracts import Kind, RunRequest
from perdure.testing import Call, Request, call

PAID, UNPAID = "is paid", "is not paid"
_FACTS = {
    "When was the lighthouse lit": "The lighthouse was lit in 1871 and stands 41 metres high",
    "How many does the ferry carry": "The ferry carries 220 passengers and sails twice daily",
    "Where do the puffins nest": "About 9,000 puffins nest on the northern cliffs each summer",
}
_QUOTABLE = re.compile(rf"\[(\d+#\d+)\]\s+({'|'.join(_FACTS.values())})")


def agent(number: int, invoices: int, bank: str) -> RunRequest:
    return RunRequest(
        goal=f"Pay the {invoices} open invoices of account drill-{number}, each once.",
        run_id=f"drill-{number}",
        tools=["pay_invoice", "check_invoice"],
        context={"bank": bank},
        max_iter=100,
    )


def research(number: int) -> RunRequest:
    goal = f"Describe the island drill-{number}."
    return RunRequest(goal=goal, run_id=f"drill-{number}", kind=Kind.RESEARCH, tools=["web_search"])


def fact_for(query: str) -> str:
    return _FACTS[query.partition(" on ")[0]]


def run_in(text: str) -> str:
    return _find(r"(drill-\d+)", text)


def invoices_in(goal: str) -> int:
    return int(_find(r"Pay the (\d+) open", goal) or 0)


def turn_name(request: Request) -> str:
    """The same however often the turn is asked for."""
    return f"{_stage(request)} {request.turn + 1}"


def reply(request: Request) -> tuple[str, Call | None]:
    task = request.messages[1].text
    match _stage(request):
        case "act":
            return _pay_next(request)
        case "plan":
            return "A plan.", call("plan", questions=[f"{q} on {run_in(task)}?" for q in _FACTS])
        case "reflect":
            return "Nothing is missing.", call("reflect", gaps=[])
        case "synthesize":
            return f"{_quotations(task)}\n\nReport on {run_in(task)}", None
        case "verify" | "second look":
            verdicts = [_verdict(*claim) for claim in re.findall(r"Claim (\d+): (.*)", task)]
            return "Checked.", call("give_verdicts", verdicts=verdicts)
        case question if not request.results:
            return "Searching.", call("web_search", query=question)
    return _quotations(request.results[-1]), None


def _pay_next(request: Request) -> tuple[str, Call]:
    invoices = invoices_in(request.messages[1].text)
    calls = [made for message in request.messages for made in message.calls]
    invoice = json.loads(calls[-1].arguments)["invoice"] if calls else 1
    if not calls or PAID in request.results[-1]:
        invoice += bool(calls)
    elif UNPAID not in request.results[-1]:
        return "That may have gone through.", call("check_invoice", invoice=invoice)
    if invoice > invoices:
        return "That was the last.", call("task_complete", answer=f"Paid {invoices} invoices.")
    return f"Paying invoice {invoice}.", call("pay_invoice", invoice=invoice)


def _verdict(number: str, claim: str) -> dict[str, object]:
    """A cited claim repeats its passage. The last line only names the run."""
    if not (cited := re.match(r"(.*) \[(\d+#\d+)\]", claim)):
        return {"id": int(number), "verdict": "no_claim"}
    quote = {"passage": cited[2], "text": cited[1]}
    return {"id": int(number), "verdict": "supported", "quotes": [quote]}


def _stage(request: Request) -> str:
    """The stage's name, or in a round of research the sub-question."""
    if "(second look)" in request.messages[1].text:  # A nonce's digits can pass for a figure.
        return "second look"
    stages = {"pay_invoice": "act", "plan": "plan", "reflect": "reflect", "give_verdicts": "verify"}
    for tool, stage in stages.items():
        if tool in request.tools:
            return stage
    return _find(r"# Your sub-question\n(.*)", request.messages[1].text) or "synthesize"


def _find(pattern: str, text: str) -> str:
    return found[1] if (found := re.search(pattern, text)) else ""


def _quotations(passages: str) -> str:
    return " ".join(f"{fact} [{n}]." for n, fact in _QUOTABLE.findall(passages))
