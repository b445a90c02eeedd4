"""Published models with real weights, converted by coremltools and checked against PyTorch."""

from . import quiet  # noqa: F401
from .distilgpt2 import DistilGpt2
from .minilm import MiniLm
from .resnet import ResNet
from .task import Task
from .whisper import Whisper

TASKS: dict[str, type[Task]] = {task.name: task for task in (ResNet, MiniLm, Whisper, DistilGpt2)}
