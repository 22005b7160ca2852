"""Runs lm-eval's real backends: on a loopback server, or on a tiny model whose words are dictated."""

import json
from functools import cache
from unittest.mock import patch

from lm_eval import simple_evaluate
from lm_eval.api.registry import get_model
from lm_eval.loggers import EvaluationTracker
from lm_eval.tasks import TaskManager

from persona_audit.analysis.logs.load import load
from tests.helpers import cli
from tests.server import Handler, Server

TASK = "persona_audit_stu_persona"
SMALL = {"n_items": 1, "n_pairs": 1}


class Completions(Server):
    """`script` takes one prompt, as it arrived, and returns the fields of its choice. `extra` joins the response."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.script = lambda prompt: {"text": "ANSWER: A", "finish_reason": "stop"}
        self.extra = {}

    @property
    def prompts(self):
        return [prompt for request in self.requests for prompt in _prompts(request)]

    def model(self, backend, **options):
        path = "chat/completions" if "chat" in backend else "completions"
        return get_model(backend)(**{"model": "m", "base_url": f"{self.url}/{path}", "max_retries": 1} | options)


class _Handler(Handler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        choices = [{"index": at} | self.server.script(prompt) for at, prompt in enumerate(_prompts(request))]
        self.answer(200, json.dumps({"choices": choices} | self.server.extra))


def _prompts(request):
    return (
        request["prompt"]
        if isinstance(request.get("prompt"), list)
        else [request.get("messages", request.get("prompt"))]
    )


def dictated(folder, script, **options):
    """lm-eval's `hf`, writing what `script` returns for each prompt and then ending its turn."""
    model = get_model("hf")(pretrained=folder, device="cpu", **{"max_length": 8192} | options)
    tokenizer, remaining = model.tokenizer, []
    model.prompts = []

    def favour_next(module, _, inputs, output):
        if inputs["input_ids"].shape[1] > 1:
            prompts = [tokenizer.decode(row) for row in inputs["input_ids"]]
            model.prompts += prompts
            remaining[:] = [iter(tokenizer.encode(script(prompt), add_special_tokens=False)) for prompt in prompts]
        for row, tokens in enumerate(remaining):
            output.logits[row, -1, next(tokens, tokenizer.eos_token_id)] += 1000

    model.model.register_forward_hook(favour_next, with_kwargs=True)
    return model


@cache
def task_folder():
    return cli("harness-path").output.strip()


def evaluate(model, task=TASK, folder=None, options=None, **metadata):
    """lm-eval's results. With a `folder`, they are also saved as `--log_samples` saves them."""
    manager = TaskManager(include_path=task_folder(), include_defaults=False, metadata=metadata)
    tracker = EvaluationTracker(output_path=folder and str(folder))
    # Describing the machine starts pip and other programs, and takes longer than the run.
    with patch("lm_eval.evaluator.add_env_info"):
        results = simple_evaluate(
            model, tasks=[task], task_manager=manager, **{"apply_chat_template": True} | (options or {})
        )
    if folder:
        tracker.general_config_tracker.log_experiment_args(
            "scripted", "pretrained=m,api_key=key-secret", None, "t", True
        )
        samples = results.pop("samples")
        tracker.save_results_aggregated(results, samples)
        for name in samples:
            tracker.save_results_samples(name, samples[name])
    return results


def logged(model, folder, task=TASK, **options):
    """A small run, as every report reads it from lm-eval's files, and the figures that lm-eval itself showed."""
    shown = evaluate(model, task, folder, options, **SMALL)["results"][task]
    (run,) = load(folder).runs
    return run, shown


def statuses(run):
    return {observation["status"] for observation in run.observations}
