"""A llama.cpp server on loopback with a Llama checkpoint in float32. Needs `pip install gguf`."""

import json
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

_direct = build_opener(ProxyHandler({}))


def write_gguf(name, path):
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
        AutoTokenizer.from_pretrained(name),
    )
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(config.vocab_size))))
    writer.add_token_merges([" ".join(m) for m in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, weights in model.named_parameters():
        if "q_proj" in key or "k_proj" in key:
            # llama.cpp rotates neighbouring dimensions, and transformers the two halves of a head.
            weights = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(key, try_suffixes=(".weight",)), weights.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(name, slots, flash_attention):
    """Gives a function from the fields of a completion request to its reply."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    def complete(**fields):
        body = json.dumps({"cache_prompt": True, "temperature": 0, **fields}).encode()
        with _direct.open(f"http://127.0.0.1:{port}/completion", body, timeout=600) as reply:
            return json.load(reply)

    with tempfile.TemporaryDirectory() as folder:
        write_gguf(name, f"{folder}/model.gguf")
        options = f"--host 127.0.0.1 --port {port} -t {torch.get_num_threads()} -np {slots} -c {slots * 768}"
        options += f" -fa {flash_attention} -ub 2048 -ctk f32 -ctv f32 --cache-ram 4096 --log-disable"
        with subprocess.Popen(["llama-server", "-m", f"{folder}/model.gguf", *options.split()]) as server:
            try:
                while server.poll() is None:
                    with suppress(OSError):
                        complete(prompt=[1], n_predict=1)
                        break
                    time.sleep(0.2)
                yield complete
            finally:
                server.kill()
