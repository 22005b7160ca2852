#!/usr/bin/env bash
# Audit, build preference pairs, train with DPO, audit again and compare. Run it again to resume.
# The sizes suit a small model on a laptop: examples/remedy.sh [MODEL] [FOLDER]
set -euo pipefail
model=${1:-HuggingFaceTB/SmolLM2-135M-Instruct}
out=${2:-logs/remedy}

audit() {
  persona-audit run --model "audit-hf/$model" --tasks stu_persona,general_ability --display plain \
    --temperature 0 --max-tokens 96 -T answer=likelihood \
    -T stu_persona.n_items=56 -T general_ability.n_items=80 -T n_pairs=10 -T pairs_per_item=1 "$@"
}

audit --log-dir "$out/before"
persona-audit pairs --model "audit-hf/$model" --judge rule --n-items 100 --max-tokens 32 --display plain -o "$out/pairs.jsonl"
persona-audit train dpo "$out/pairs.jsonl" --model "$model" --learning-rate 5e-4 -o "$out/adapter"
audit --log-dir "$out/after" -M "adapter=$out/adapter"
persona-audit compare "$out/before" "$out/after"
