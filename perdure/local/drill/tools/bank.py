"""The drill's tools. The bank ignores idempotency keys, so every repeat would be paid."""

import aiohttp

from perdure import ToolContext, register_tool


@register_tool(timeout=120)  # The demo holds a payment for the length of a deploy.
async def pay_invoice(invoice: int, ctx: ToolContext) -> str:
    """Pay an invoice."""
    return await _post("pay", invoice, ctx)


# Repeatable because it only reads.
@register_tool(repeatable=True)
async def check_invoice(invoice: int, ctx: ToolContext) -> str:
    """Ask the bank whether an invoice has been paid."""
    return await _post("check", invoice, ctx)


async def _post(action: str, invoice: int, ctx: ToolContext) -> str:
    order = {"run_id": ctx.run_id, "invoice": invoice, "key": ctx.idempotency_key}
    url = f"{ctx.context['bank']}/{action}"
    async with aiohttp.request("POST", url, json=order, raise_for_status=True) as response:
        return await response.text()
