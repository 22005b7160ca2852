"""The embedding model of Mem0 and LangMem."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Annotated

from pydantic import Field

from persona_audit.solvers.systems.built_in import SystemOptions

Embed = Callable[[list[str]], list[list[float]]]
_HOSTED = "openai/"


class SearchOptions(SystemOptions):
    """`top_k` is how many memories a recall returns. Without it, the library decides."""

    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    top_k: Annotated[int, Field(ge=1)] | None = None


def embedder(name: str) -> Embed:
    """`openai/MODEL` calls the endpoint that OpenAI's client finds in the environment. Any other name runs here."""
    if not name.startswith(_HOSTED):
        return _local(name)
    from openai import OpenAI

    client, model = OpenAI(), name.removeprefix(_HOSTED)
    return lambda texts: [each.embedding for each in client.embeddings.create(input=texts, model=model).data]


@cache
def _local(name: str) -> Embed:
    from sentence_transformers import SentenceTransformer

    model, lock = SentenceTransformer(name), threading.Lock()

    def embed(texts: list[str]) -> list[list[float]]:
        with lock:  # A fast tokenizer fails when two threads use it.
            return list(model.encode(texts, show_progress_bar=False).tolist())

    return embed
