#!/usr/bin/env bash
# Train one run with 256 seeds per GPU, on any number of nodes: sbatch --nodes=8 scripts/slurm.sh
# To resume, submit it again with the same number of nodes, or let Slurm requeue it.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=TERM@120
seeds=$((256 * SLURM_NTASKS))
srun gemjax train dms seeds=$seeds train.steps=1e7 --distributed --out runs/dms-$seeds
