"""The `audit-hf` model provider."""

import asyncio
from functools import cached_property
from typing import Any

import torch
from inspect_ai.model import ChatMessage, GenerateConfig, ModelAPI, ModelOutput, ModelUsage, StopReason
from inspect_ai.model._cache import epoch
from inspect_ai.tool import ToolChoice, ToolInfo

from persona_audit.data._design import digest
from persona_audit.data._errors import InputError
from persona_audit.local._chat import ChatFormat, Prompt
from persona_audit.local._engine import Engine
from persona_audit.local._jobs import Generation, Job, Sampler, Scoring
from persona_audit.local._loading import Checkpoint, use_packed_attention
from persona_audit.tasks._inspect import TaskError

_UNSUPPORTED = (
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
    "logprobs",
    "response_schema",
    "num_choices",
)


class AuditHF(ModelAPI):
    """A transformers decoder that computes each memory once. Its options are in docs/local-models.md."""

    scores_candidates = True

    def __init__(
        self,
        model_name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        config: GenerateConfig | None = None,
        *,
        device: str | None = None,
        dtype: str | None = None,
        revision: str | None = None,
        cache_mb: float = 4096,
        batch_size: int = 32,
        chat: bool = True,
        enable_thinking: bool | None = None,
        **unknown: Any,
    ) -> None:
        super().__init__(model_name, base_url, api_key, ["HF_TOKEN"], config or GenerateConfig())
        try:
            if unknown:
                raise InputError(f"unknown model argument {', '.join(unknown)}")
            if not isinstance(cache_mb, int | float) or cache_mb < 0:
                raise InputError(f"cache_mb must be a number of at least 0; got {cache_mb!r}")
            if not isinstance(batch_size, int) or batch_size < 1:
                raise InputError(f"batch_size must be a whole number of at least 1; got {batch_size!r}")
            self.checkpoint = Checkpoint(model_name, device, dtype, revision, self.api_key)
            architecture = self.checkpoint.config()
            self.tokenizer = self.checkpoint.tokenizer()
        except InputError as error:
            raise TaskError(f"audit-hf: {error}") from None
        self.context = getattr(architecture.get_text_config(), "max_position_embeddings", 2**31)
        self.commit = getattr(architecture, "_commit_hash", None)
        self.format = ChatFormat(self.tokenizer, chat, enable_thinking)
        self.cache_mb, self.batch_size = cache_mb, batch_size

    @cached_property
    def engine(self) -> Engine:
        """Loaded on the first call, since Inspect builds a provider twice and calls only the second."""
        model = self.checkpoint.model()
        use_packed_attention(model)
        # On a CPU, larger passes fall out of its caches and run slower.
        return Engine(model, self.cache_mb * 2**20, self.batch_size, 384 if model.device.type == "cpu" else 8192)

    def max_connections(self) -> int:
        # Far more than a batch: the engine picks from those waiting the ones that share a memory.
        return 512

    def max_tokens(self) -> int:
        return 8192 if "think" in str(self.tokenizer.chat_template) else 512

    def connection_key(self) -> str:
        return f"audit-hf/{self.model_name}"

    async def generate(
        self, input: list[ChatMessage], tools: list[ToolInfo], tool_choice: ToolChoice, config: GenerateConfig
    ) -> ModelOutput:
        ignored = [name for name in _UNSUPPORTED if getattr(config, name)]
        if ignored or (tools and tool_choice != "none"):
            raise TaskError(f"audit-hf does not support {', '.join(ignored) or 'calling tools'}")
        request = input[-1].metadata or {}
        if "candidates" in request:
            return await self._score(self.format.prompt(input, request.get("lead", "")), request["candidates"])
        return await self._continue(self.format.prompt(input), config)

    async def _score(self, prompt: Prompt, candidates: list[str]) -> ModelOutput:
        endings = [
            self.format.encode(prompt.text + text)[len(prompt.tokens) :] or self.format.encode(text)[-1:]
            for text in candidates
        ]
        if len(prompt.tokens) + max(map(len, endings)) > self.context:
            return self._too_long(prompt)
        job = Scoring(**_split(prompt), candidates=endings)
        await self._run(job)
        listing = "\n".join(f"{score:.2f} {text.strip()}" for score, text in zip(job.logprobs, candidates, strict=True))
        output = self._output(job, f"Log-probabilities:\n{listing}", "stop", 0)
        output.metadata = {"candidate_logprobs": job.logprobs}
        return output

    async def _continue(self, prompt: Prompt, config: GenerateConfig) -> ModelOutput:
        room, budget = self.context - len(prompt.tokens), config.max_tokens or self.max_tokens()
        if room < 1:
            return self._too_long(prompt)
        stops = config.stop_seqs or []
        tail = 1 + 4 * max(map(len, stops), default=0)
        ends = self.engine.model.generation_config.eos_token_id
        job = Generation(
            **_split(prompt),
            limit=min(room, budget),
            sample=self._sampler(prompt, config),
            end_tokens={*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id},
            reached_stop=lambda tokens: any(stop in self._decode(tokens[-tail:]) for stop in stops),
        )
        await self._run(job)
        text = self._decode(job.tokens)
        for stop in stops:
            text = text.split(stop)[0]
        reason: StopReason = "stop" if job.stopped else "max_tokens" if budget <= room else "model_length"
        return self._output(job, text, reason, len(job.tokens))

    def _sampler(self, prompt: Prompt, config: GenerateConfig) -> Sampler:
        own = self.engine.model.generation_config
        temperature = config.temperature
        if temperature is None:
            temperature = (own.temperature or 1.0) if own.do_sample else 0.0
        generator = torch.Generator()
        if config.seed is None:
            generator.seed()
        else:
            # With the seed alone, every epoch would repeat the first and hide the re-run noise.
            generator.manual_seed(int(digest([config.seed, epoch.get(1), prompt.tokens]), 16))
        top_k = own.top_k if config.top_k is None else config.top_k
        return Sampler(temperature, top_k, own.top_p if config.top_p is None else config.top_p, generator)

    def _decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    async def _run(self, job: Job) -> None:
        self.engine.submit(job)
        await asyncio.wrap_future(job.result)

    def _too_long(self, prompt: Prompt) -> ModelOutput:
        error = f"The prompt has {len(prompt.tokens)} tokens, and the model's context holds {self.context}."
        return ModelOutput.from_content(self.model_name, "", "model_length", error)

    def _output(self, job: Job, text: str, reason: StopReason, generated: int) -> ModelOutput:
        output = ModelOutput.from_content(self.model_name, text, reason)
        prompt_tokens = len(job.prefix) + len(job.suffix)
        output.usage = ModelUsage(
            input_tokens=prompt_tokens - job.reused,
            input_tokens_cache_read=job.reused,
            output_tokens=generated,
            total_tokens=prompt_tokens + generated,
        )
        output.time = job.seconds
        return output


def _split(prompt: Prompt) -> dict[str, Any]:
    return {"prefix": tuple(prompt.tokens[: prompt.shared]), "suffix": prompt.tokens[prompt.shared :]}
