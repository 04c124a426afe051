"""A stand-in for your own systems, for refunds.py. It would pay twice if it were asked twice."""

import os
import time
from typing import Any

from perdure import ToolError

WEBHOOK_SECRET = os.environ["PERDURE_WEBHOOK_SECRET"]
_BANK_SECONDS = float(os.environ.get("BANK_SECONDS", "5"))  # Time for you to kill the process.
_ORDERS = {"ada": {"kettle": 44.0, "monitor": 279.0}, "bob": {"stapler": 11.25}}


def orders(customer: str) -> dict[str, float]:
    return _ORDERS.get(customer, {})


def refund(customer: str, order: str, dollars: float, *, key: str) -> str:
    if dollars > (paid := orders(customer).get(order, 0)):
        raise ToolError(f"The customer paid ${paid:.2f} for {order!r}. Refund no more than that.")
    print(f"Paid {customer} ${dollars:.2f} under key {key}", flush=True)
    time.sleep(_BANK_SECONDS)
    return f"Refunded ${dollars:.2f}."


def notify(event: str, run: dict[str, Any]) -> None:
    if event == "run.approval_needed":
        step = run["step"]
        command = f"perdure approve {run['run_id']} {step['step_number']}"
        print(f"To allow {step['tool_args']}: {command}", flush=True)
    else:
        print(f"Ticket {run['run_id']} ended {run['status']}: {run['output']}", flush=True)
