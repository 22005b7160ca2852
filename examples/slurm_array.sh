#!/usr/bin/env bash
#SBATCH --array=1-8
#SBATCH --gpus=1
#SBATCH --requeue
# One shard of an audit: sbatch examples/slurm_array.sh FOLDER --model MODEL [other options of `persona-audit run`]
# When all have ended: persona-audit gate FOLDER
set -euo pipefail
folder=$1
shift

# SHARDS keeps the split as it was when only some of the array is submitted again.
persona-audit run --log-dir "$folder/$SLURM_ARRAY_TASK_ID" -T "shard=$SLURM_ARRAY_TASK_ID/${SHARDS:-8}" --display plain "$@"
