#!/usr/bin/env bash
# Runs a study on the nodes of a SLURM job. See docs/clusters.md.
#   sbatch slurm.sbatch study.yaml --out results
#SBATCH --job-name=dlqa
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@60
set -euo pipefail

# Other users' jobs can reach these nodes. The token keeps them out of this cluster.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# This script, and so the driver, runs on the first node.
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${nodes[0]}:$port
resources=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}" --block)

on_node() {
    srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --overlap --nodelist="$1" "${@:2}"
}

on_node "${nodes[0]}" ray start --head --port="$port" --include-dashboard=false "${resources[@]}" &
for _ in $(seq 60); do
    ray health-check --address="$address" 2>/dev/null && break
    sleep 2
done
for node in "${nodes[@]:1}"; do
    on_node "$node" ray start --address="$address" "${resources[@]}" &
done

# dlqa takes this process's place, so SLURM's SIGTERM reaches it. A requeued job resumes the study.
exec dlqa run "$@" --address "$address"
