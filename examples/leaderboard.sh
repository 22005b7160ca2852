#!/usr/bin/env bash
# Builds a leaderboard from three small open models, with no key. Run it again to resume.
set -euo pipefail
folder=${1:-logs/leaderboard}

# One at a time, so that only one model is in memory.
for size in 135M 360M 1.7B; do
  persona-audit run --track small --model "audit-hf/HuggingFaceTB/SmolLM2-$size-Instruct" --log-dir "$folder/$size"
done
persona-audit export "$folder" --format leaderboard -o "$folder/leaderboard.html"
