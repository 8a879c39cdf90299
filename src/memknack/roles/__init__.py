"""The turn loop, and the roles that run on it."""

from memknack.roles.log import keep_notes
from memknack.roles.loop import Conversation, Exchange, Role
from memknack.roles.notebook import Notebook
from memknack.roles.plan import choose_action
from memknack.roles.recall import recall
from memknack.roles.record import OwnRecord

__all__ = ["Conversation", "Exchange", "Notebook", "OwnRecord", "Role", "choose_action", "keep_notes", "recall"]
