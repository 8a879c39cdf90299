"""The Model protocol and its back ends, the text syntax for tools, and budgets."""

from memknack.models.base import (
    BudgetSpent,
    Message,
    Model,
    ModelError,
    Reply,
    Request,
    Tool,
    ToolCall,
    Usage,
    estimated_tokens,
)
from memknack.models.budget import Budget, metered
from memknack.models.options import ModelOptions
from memknack.models.registry import open_model, price_of, register_backend, runs_in_one_process
from memknack.models.rules import is_rules, open_unless_rules, opened_unless_rules
from memknack.models.settings import RULES, model_for, resolve
from memknack.models.syntax.reading import parse_calls
from memknack.models.syntax.signatures import checked_call
from memknack.models.syntax.writing import format_call, frame, spell_out

__all__ = [
    "RULES",
    "Budget",
    "BudgetSpent",
    "Message",
    "Model",
    "ModelError",
    "ModelOptions",
    "Reply",
    "Request",
    "Tool",
    "ToolCall",
    "Usage",
    "checked_call",
    "estimated_tokens",
    "format_call",
    "frame",
    "is_rules",
    "metered",
    "model_for",
    "open_model",
    "open_unless_rules",
    "opened_unless_rules",
    "parse_calls",
    "price_of",
    "register_backend",
    "resolve",
    "runs_in_one_process",
    "spell_out",
]
