"""The models, by name."""

from mnemogym.agents.lift import user_model
from mnemogym.agents.model import Model
from mnemogym.registry import Registry, locate, path_of

AGENTS = Registry(
    "agent",
    "agents",
    {
        "ego": "mnemogym.agents.ego:MODEL",
        "episodic-a2c": "mnemogym.agents.episodic_a2c:MODEL",
        "sparsity": "mnemogym.agents.sparsity:MODEL",
        "winn": "mnemogym.agents.winn:MODEL",
        "random": "mnemogym.agents.baselines.guessing:MODEL",
        "lstm": "mnemogym.agents.baselines.lstm:MODEL",
        "latent-cause": "mnemogym.agents.baselines.latent_cause:MODEL",
        "model-free": "mnemogym.agents.baselines.tabular:MODEL_FREE",
        "model-based": "mnemogym.agents.baselines.tabular:MODEL_BASED",
        "successor": "mnemogym.agents.baselines.tabular:SUCCESSOR",
        "hybrid": "mnemogym.agents.baselines.tabular:HYBRID",
        "mlp": "mnemogym.agents.baselines.gating:MLP",
        "hebbian-gating": "mnemogym.agents.baselines.gating:HEBBIAN",
        "cnn": "mnemogym.agents.winn.controls:MODEL",
        "sb3-a2c": "mnemogym.agents.sb3:A2C_MODEL",
        "sb3-ppo": "mnemogym.agents.sb3:PPO_MODEL",
        "sb3-recurrent-ppo": "mnemogym.agents.sb3:RECURRENT_PPO_MODEL",
    },
)


AgentLike = str | type | Model


def agent_name(agent: AgentLike) -> str:
    """Return the name under which `find_model` finds an agent, in this process and in workers."""
    if isinstance(agent, str):
        return agent
    if not isinstance(agent, Model):
        user_model(agent)  # refuses what is no agent's class
    return path_of(agent)


def find_model(name: str) -> Model:
    """Return a registered model, or the one at `package.module:Class`."""
    found = locate(name) if ":" in name else AGENTS.load(name)
    return found if isinstance(found, Model) else user_model(found)
