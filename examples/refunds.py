"""A refund agent inside a web backend, which is also its worker."""

from contextlib import asynccontextmanager

import shop
from fastapi import FastAPI, HTTPException, Request
from pydantic import BaseModel, PositiveFloat
from standardwebhooks import Webhook, WebhookVerificationError

from perdure import Client, ToolContext, register_tool


class Resolution(BaseModel):
    refunded: float
    reply: str


@register_tool(repeatable=True)
def list_orders(ctx: ToolContext) -> dict[str, float]:
    """What this customer paid for each order."""
    return shop.orders(ctx.context["customer"])


@register_tool(approval=lambda args: args["dollars"] > 50)
def refund(ctx: ToolContext, order: str, dollars: PositiveFloat) -> str:
    """Pay the customer back for an order."""
    return shop.refund(ctx.context["customer"], order, dollars, key=ctx.idempotency_key)


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with Client(tools=[list_orders, refund]) as app.state.perdure:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/tickets")
async def open_ticket(customer: str, message: str) -> str:
    run = await app.state.perdure.start(
        message,
        instructions="Look the order up. Refund damaged or missing goods, and nothing else.",
        tools=["list_orders", "refund"],
        context={"customer": customer},
        output_schema=Resolution.model_json_schema(),
    )
    return run.run_id


@app.post("/webhook")
async def hear_back(request: Request) -> None:
    try:
        event = Webhook(shop.WEBHOOK_SECRET).verify(await request.body(), dict(request.headers))
    except WebhookVerificationError as error:
        raise HTTPException(401, str(error)) from None
    shop.notify(event["type"], event["data"])
