#!/bin/sh
# From an expert to a deployed policy. Needs the `minari` extra. Usage: journey.sh FOLDER
set -eu
mkdir -p "$1"
cd "$1"

tfagents-lite train --base_dir=expert --gin_files=ppo_cartpole
tfagents-lite record --base_dir=expert --episodes=20 --dataset=demonstrations

tfagents-lite train --base_dir=clone --gin_files=bc --env=CartPole-v1 \
    --dataset=demonstrations
tfagents-lite eval --base_dir=clone --episodes=100

tfagents-lite train --base_dir=improved --gin_files=ppo_cartpole --steps=30000 \
    --gin_bindings="Runner.warm_start = 'clone'" \
    --gin_bindings="PPOAgent.value_warmup_rollouts = 10"
tfagents-lite eval --base_dir=improved --episodes=100

tfagents-lite export --base_dir=improved --out=policy

# This program has only TensorFlow, and an environment to act in.
python - <<'PYTHON'
import gymnasium as gym
import tensorflow as tf

policy, env = tf.saved_model.load("policy"), gym.make("CartPole-v1")
(observation, _), state = env.reset(seed=0), policy.initial_state(1)
score, first, over = 0.0, True, False
while not over:
    action, state = policy.act(observation[None], tf.constant([first]), state)
    observation, reward, terminated, truncated, _ = env.step(action.numpy()[0])
    score, first, over = score + reward, False, terminated or truncated
print(f"The exported policy scored {score}")
PYTHON
