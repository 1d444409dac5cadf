#!/usr/bin/env bash
# Runs a job or a plan on a Slurm cluster, over as many time limits as it takes: sbatch configs/slurm.sh job.toml
#
# One task on each machine reads the data once and feeds all of that machine's GPUs. Five minutes before the limit,
# Slurm sends the tasks SIGUSR1. They save and exit with 138, and the script puts itself back in the queue.
#
#SBATCH --job-name=flowtrain
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=32
#SBATCH --time=24:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Work that outlasts every time limit without a save would otherwise go round for ever.
most_restarts=${FLOWTRAIN_MOST_RESTARTS:-30}

status=0
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit flowtrain run "$@" || status=$?

# Only the time limit's signal gives 138. After scancel, or a failure on one node, Slurm stops the tasks with others.
((status == 138)) || exit "$status"
if ((${SLURM_RESTART_COUNT:-0} >= most_restarts)); then
  echo "error: the job has been restarted $most_restarts times. Submit it again to go on." >&2
  exit "$status"
fi
scontrol requeue "$SLURM_JOB_ID"
