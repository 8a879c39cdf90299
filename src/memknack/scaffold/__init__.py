"""A scaffold is all that shapes the roles: a small folder of texts, named by its content."""

from memknack.scaffold.folder import (
    BUILT_IN,
    load_arm,
    load_scaffold,
    prompt_for,
    read_scaffold,
    reference_text,
    save_scaffold,
)
from memknack.scaffold.sandbox import HookError, HookRaised, Hooks
from memknack.scaffold.scaffold import PARTS, Part, Scaffold, bank_spec, diff_texts
from memknack.scaffold.spec import BankSpec, ScaffoldError, WatcherSpec, edit_settings

__all__ = [
    "BUILT_IN",
    "PARTS",
    "BankSpec",
    "HookError",
    "HookRaised",
    "Hooks",
    "Part",
    "Scaffold",
    "ScaffoldError",
    "WatcherSpec",
    "bank_spec",
    "diff_texts",
    "edit_settings",
    "load_arm",
    "load_scaffold",
    "prompt_for",
    "read_scaffold",
    "reference_text",
    "save_scaffold",
]
