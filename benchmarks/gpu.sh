#!/usr/bin/env bash
# The GPU tests, a short training run of each model, and the timings beside mamba-ssm. Needs no network.
# Run it in an environment with the extras [dev] and [mamba].
set -euo pipefail
cd "$(dirname "$0")/.."
python="${PYTHON:-python}"
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT

"$python" -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'PyTorch finds no GPU.')"
"$python" -c "import sys, pathlib; from super_mamba.datasets.synthetic import write_dataset
write_dataset(pathlib.Path(sys.argv[1]), {'train': 320, 'val': 20})" "$scratch/data"

# Most of this part is compiling, so it all runs at once.
declare -A trainings
for name in super-mamba_n super-mamba_s yolov9_t vim_t soar_t; do
  "$python" tools/train.py "$name" --data "$scratch/data" --epochs 10 --work-dir "$scratch/$name" \
    >"$scratch/$name.log" 2>&1 &
  trainings[$name]=$!
done
status=0
"$python" -m pytest -q -m gpu -n 6 --tb=short --disable-warnings || status=1
for name in "${!trainings[@]}"; do
  wait "${trainings[$name]}" || status=1
  echo "$name: $(tail -n 1 "$scratch/$name.log")"
done

"$python" benchmarks/scan_gpu.py
"$python" benchmarks/train_step_gpu.py
exit $status
