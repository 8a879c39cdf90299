from memknack.roles.background import LoopThread, in_background, shared_loop

__all__ = ["LoopThread", "in_background", "shared_loop"]
