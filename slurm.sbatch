#!/usr/bin/env bash
# Runs a study on the nodes of a SLURM job. See docs/guides/clusters.md.
#   sbatch slurm.sbatch study.yaml --out results
#SBATCH --job-name=dlqa
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=3G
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
# Left alone, Ray would size its store of objects by the node's memory, and not by the job's.
megabytes=${SLURM_MEM_PER_NODE:-$((SLURM_MEM_PER_CPU * SLURM_CPUS_PER_TASK))}
resources=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}")
resources+=(--object-store-memory=$((megabytes * 200000)) --block)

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

# SLURM signals this script, which passes the signal on. A requeued job resumes the study.
dlqa run "$@" --address "$address" &
study=$!
# A requeue ends Ray at the same moment, and the driver may go with it before it can speak.
trap 'echo "SLURM is stopping the study. To resume, submit the job again." >&2; kill -TERM $study || true' TERM
status=0
wait $study || status=$?
if kill -0 $study 2>/dev/null; then  # the signal ended the wait
    status=0
    wait $study || status=$?
fi

# Ray's processes ignore SLURM's first request to end, and would hold the nodes for half a minute.
scancel --signal=KILL $(squeue --steps --noheader --format=%i --jobs="$SLURM_JOB_ID" | grep '\.[0-9]') || true
exit $status
