"""The `audit-hf` model provider."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import torch
from inspect_ai.model import ChatMessage, GenerateConfig, ModelAPI, ModelOutput, ModelUsage, StopReason
from inspect_ai.tool import ToolChoice, ToolInfo

from persona_audit._inspect_internals import current_epoch
from persona_audit.data._design import digest
from persona_audit.data._errors import InputError, needs_extra
from persona_audit.local.provider._chat import ChatFormat, Prompt
from persona_audit.local.provider._edits import Edits
from persona_audit.local.provider._engine import Engine
from persona_audit.local.provider._intervention import Intervention
from persona_audit.local.provider._jobs import Generation, Job, Sampler, Scoring
from persona_audit.local.provider._loading import Checkpoint, check_architecture, use_packed_attention
from persona_audit.scorers._errors import TaskError
from persona_audit.solvers._conversation import REPEAT
from persona_audit.solvers._mitigations import DAMPED

_UNSUPPORTED = (
    "frequency_penalty",
    "presence_penalty",
    "logit_bias",
    "logprobs",
    "response_schema",
    "num_choices",
)
_GREEDY = GenerateConfig(temperature=0)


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
        adapter: str | None = None,
        steer: str | None = None,
        steer_layers: str | int | None = None,
        attention_bias: float | None = None,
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
            self.checkpoint = Checkpoint(model_name, device, dtype, revision, adapter, self.api_key)
            self.architecture = self.checkpoint.config()
            check_architecture(self.architecture)
            self.tokenizer = self.checkpoint.tokenizer()
            self.format = ChatFormat(self.tokenizer, chat, enable_thinking)
            self.intervention = Intervention(self.format, self.architecture, steer, steer_layers, attention_bias)
            if adapter:
                with needs_extra("train", "adapter="):
                    self.checkpoint.check_adapter()
        except InputError as error:
            raise TaskError(f"audit-hf: {error}") from None
        self.context = getattr(self.architecture.get_text_config(), "max_position_embeddings", 2**31)
        self.commit = getattr(self.architecture, "_commit_hash", None)
        self.damps_entries = attention_bias is not None
        self.cache_mb, self.batch_size = cache_mb, batch_size

    @cached_property
    def engine(self) -> Engine:
        """Loaded on the first call, since Inspect builds a provider twice and calls only the second."""
        # A thread that has computed keeps its OpenMP workers. With more of them than cores, all sleep between
        # operations, which slows the engine's thread. So the loading is done by a thread that then ends.
        with ThreadPoolExecutor(1) as loader:
            return loader.submit(self._load).result()

    def _load(self) -> Engine:
        model = self.checkpoint.model()
        use_packed_attention(model)
        self.intervention.prepare(model)
        # On a CPU, larger passes fall out of its caches and run slower.
        return Engine(model, self.cache_mb * 2**20, self.batch_size, 1024 if model.device.type == "cpu" else 8192)

    def close(self) -> None:
        """Free the weights. The next call would load them again."""
        vars(self).pop("engine", None)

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
        prompt = self.format.prompt(input, request.get("lead", "") if "candidates" in request else None)
        engine = self.engine  # Before the edits, since loading computes the steering states.
        edits = self.intervention.edits(prompt, request.get(DAMPED))
        if "candidates" in request:
            return await self._score(engine, prompt, edits, request["candidates"])
        if config.seed is not None and REPEAT in request:
            config = config.merge(GenerateConfig(seed=int(digest([config.seed, request[REPEAT]]), 16)))
        return await self._continue(engine, prompt, edits, config)

    def scoring(self, prompt: Prompt, candidates: list[str], edits: Edits) -> Scoring:
        endings = [
            self.format.encode(prompt.text + text)[len(prompt.tokens) :] or self.format.encode(text)[-1:]
            for text in candidates
        ]
        return Scoring(**_split(prompt), edits=edits, candidates=endings)

    def generation(self, prompt: Prompt, limit: int, edits: Edits, config: GenerateConfig = _GREEDY) -> Generation:
        stops = config.stop_seqs or []
        tail = 1 + 4 * max(map(len, stops), default=0)
        ends = self.engine.model.generation_config.eos_token_id
        return Generation(
            **_split(prompt),
            edits=edits,
            limit=limit,
            sample=self._sampler(prompt, config),
            end_tokens={*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id},
            reached_stop=lambda tokens: any(stop in self.decode(tokens[-tail:]) for stop in stops),
        )

    async def _score(self, engine: Engine, prompt: Prompt, edits: Edits, candidates: list[str]) -> ModelOutput:
        job = self.scoring(prompt, candidates, edits)
        if len(prompt.tokens) + max(map(len, job.candidates)) > self.context:
            return self._too_long(prompt)
        await _run(engine, job)
        listing = "\n".join(f"{score:.2f} {text.strip()}" for score, text in zip(job.logprobs, candidates, strict=True))
        output = self._output(job, f"Log-probabilities:\n{listing}", "stop", 0)
        output.metadata = {"candidate_logprobs": job.logprobs}
        return output

    async def _continue(self, engine: Engine, prompt: Prompt, edits: Edits, config: GenerateConfig) -> ModelOutput:
        room, budget = self.context - len(prompt.tokens), config.max_tokens or self.max_tokens()
        if room < 1:
            return self._too_long(prompt)
        job = self.generation(prompt, min(room, budget), edits, config)
        await _run(engine, job)
        text = self.decode(job.tokens)
        for stop in config.stop_seqs or []:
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
            generator.manual_seed(int(digest([config.seed, current_epoch.get(1), prompt.tokens]), 16))
        top_k = own.top_k if config.top_k is None else config.top_k
        return Sampler(temperature, top_k, own.top_p if config.top_p is None else config.top_p, generator)

    def decode(self, tokens: list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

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


async def _run(engine: Engine, job: Job) -> None:
    engine.submit(job)
    await asyncio.wrap_future(job.result)
