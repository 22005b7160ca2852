"""A reward model's opinion of a preference pair."""

from typing import Any

import torch
from transformers import AutoModelForSequenceClassification

from persona_audit.data import InputError
from persona_audit.local.provider._chat import ChatFormat
from persona_audit.local.provider._loading import Checkpoint


class RewardModel:
    def __init__(self, name: str) -> None:
        source = Checkpoint(name)
        config = source.config()
        # Any other model would be given a random head, and filter by chance.
        if config.num_labels != 1 or "ForSequenceClassification" not in str(config.architectures):
            raise InputError(f"{name} is no reward model: it must be a sequence classifier with one output")
        self.format = ChatFormat(source.tokenizer(), True, None)
        self.model = source.model(AutoModelForSequenceClassification)

    @torch.inference_mode()
    def margin(self, pair: dict[str, Any]) -> float:
        """The reward of the chosen reply minus that of the rejected one."""
        rewards = []
        for side in ("chosen", "rejected"):
            tokens = self.format.encode(self.format.transcript([*self.format.accepted(pair["prompt"]), *pair[side]]))
            rewards.append(float(self.model(torch.tensor([tokens], device=self.model.device)).logits))
        return rewards[0] - rewards[1]
