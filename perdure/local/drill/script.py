"""What the drill's model says. It decides from the prompt alone, as a real one would."""

import json
import re

from perdure.contracts import Kind, RunRequest, Stage
from perdure.testing import Call, Request, call

PAID, UNPAID = "is paid", "is not paid"
_FACTS = {
    "When was the lighthouse lit": "The lighthouse was lit in 1871 and stands 41 metres high",
    "How many does the ferry carry": "The ferry carries 220 passengers and sails twice daily",
    "Where do the puffins nest": "About 9,000 puffins nest on the northern cliffs each summer",
}
_RUN = re.compile(r"drill-\d+")
_QUESTION = re.compile(r"# Your sub-question\n(.*)")
_QUOTABLE = re.compile(rf"^\[(\d+)\] .*\n+({'|'.join(_FACTS.values())})", re.MULTILINE)

Speech = tuple[str, Call | None]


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
    """The run that a goal or a search is of."""
    return found[0] if (found := _RUN.search(text)) else ""


def turn_of(request: Request) -> tuple[str, str]:
    """The run, and a name for the turn that is the same however often it is asked."""
    run_id = run_in(request.messages[1].text)
    return run_id, f"{_stage(request)} {request.turn + 1} {_question(request)}".strip()


def speak(request: Request) -> Speech:
    match _stage(request):
        case Stage.ACT:
            return _pay_next(request)
        case Stage.PLAN:
            run_id = run_in(request.messages[1].text)
            return "A plan.", call("plan", questions=[f"{q} on {run_id}?" for q in _FACTS])
        case Stage.RESEARCH if not request.results:
            return "Searching.", call("web_search", query=_question(request))
        case Stage.RESEARCH:
            return _quotations(request.results[-1]), None
        case Stage.REFLECT:
            return "Nothing is missing.", call("reflect", gaps=[])
    return f"{_quotations(request.messages[1].text)}\n\nReport", None


def _pay_next(request: Request) -> Speech:
    invoices = int(request.messages[1].text.split()[2])
    calls = [made for message in request.messages for made in message.calls]
    invoice = json.loads(calls[-1].arguments)["invoice"] if calls else 1
    if not calls or PAID in request.results[-1]:
        invoice += bool(calls)
    elif UNPAID not in request.results[-1]:
        return "That may have gone through.", call("check_invoice", invoice=invoice)
    if invoice > invoices:
        return "That was the last.", call("task_complete", answer=f"Paid {invoices} invoices.")
    return f"Paying invoice {invoice}.", call("pay_invoice", invoice=invoice)


def _stage(request: Request) -> Stage:
    if "pay_invoice" in request.tools:
        return Stage.ACT
    for stage in (Stage.PLAN, Stage.REFLECT):
        if stage in request.tools:
            return stage
    return Stage.RESEARCH if _question(request) else Stage.SYNTHESIZE


def _question(request: Request) -> str:
    return found[1] if (found := _QUESTION.search(request.messages[1].text)) else ""


def _quotations(passages: str) -> str:
    return " ".join(f"{fact} [{n}]." for n, fact in _QUOTABLE.findall(passages))
