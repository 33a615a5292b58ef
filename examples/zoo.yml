# Hyperparameters for RL Baselines3 Zoo, which looks them up by environment ID.
EGO-Flesch-v0:
  env_wrapper:
    - mnemogym.wrappers.History:
        steps: 4
    - mnemogym.wrappers.Flatten
  policy: MlpPolicy
  n_timesteps: 100000
  n_envs: 16
  n_steps: 125
  batch_size: 500
  n_epochs: 4
  learning_rate: 0.002
  gamma: 0.0
  normalize: "dict(norm_obs=False, norm_reward=True)"
  policy_kwargs: "dict(activation_fn=nn.ReLU)"
