"""The record of a run: episodes, their steps, and every model call. It lives in the store, beside the memory."""

from memknack.episodes.reader import EpisodeReader, find_episode, list_episodes
from memknack.episodes.recorder import Recorder
from memknack.episodes.records import Decision, EpisodeInfo, Status, Step

__all__ = ["Decision", "EpisodeInfo", "EpisodeReader", "Recorder", "Status", "Step", "find_episode", "list_episodes"]
