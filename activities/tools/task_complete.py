"""The tool with which an agent ends its run."""

from perdure.tools.registry import register_tool


# Repeatable because it does nothing but hand back its argument.
@register_tool(terminal=True, repeatable=True)
async def task_complete(answer: str) -> str:
    """Finish, with your whole final answer."""
    return answer
