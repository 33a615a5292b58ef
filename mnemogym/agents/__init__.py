"""The models, by name."""

from dataclasses import replace

from mnemogym.agents.lift import user_model
from mnemogym.agents.model import Model
from mnemogym.errors import unknown
from mnemogym.registry import Registry, locate, path_of

AGENTS = Registry(
    "agent",
    "agents",
    {
        "ego": (
            "mnemogym.agents.ego:MODEL",
            "A recurrent context that guides reads from episodic memory (Giallanza et al. 2024).",
        ),
        "episodic-a2c": (
            "mnemogym.agents.episodic_a2c:MODEL",
            "Actor-critic that learns when to encode and when to retrieve (Lu, Norman & Shohamy).",
        ),
        "sparsity": (
            "mnemogym.agents.sparsity:MODEL",
            "Feed-forward networks that learn pairs under an elastic-net penalty "
            "(Noh, Zhou et al. 2026).",
        ),
        "winn": (
            "mnemogym.agents.winn:MODEL",
            "A frozen CNN whose gains follow a context inferred from errors (Sommers et al.).",
        ),
        "episodic-schema": (
            "mnemogym.agents.episodic_schema:MODEL",
            "Ours, unpublished: latent-cause inference, schemas and familiarity-gated episodes.",
        ),
        "random": (
            "mnemogym.agents.baselines.guessing:MODEL",
            "A uniform guess on every question.",
        ),
        "parrot": (
            "mnemogym.agents.baselines.controls:PARROT",
            "A control: it repeats its earlier answers, and never reads feedback.",
        ),
        "constant": (
            "mnemogym.agents.baselines.controls:CONSTANT",
            "A control: it always takes action 0.",
        ),
        "win-stay": (
            "mnemogym.agents.baselines.controls:WIN_STAY",
            "A control: win-stay, lose-shift.",
        ),
        "answer-key": (
            "mnemogym.agents.baselines.controls:ANSWER_KEY",
            "A privileged reference, and no model: it is told the right answers.",
        ),
        "lstm": (
            "mnemogym.agents.baselines.lstm:MODEL",
            "An LSTM without episodic memory, trained online to predict the feedback.",
        ),
        "latent-cause": (
            "mnemogym.agents.baselines.latent_cause:MODEL",
            "Bayesian inference of which schema a story comes from (Beukers et al. 2024).",
        ),
        "model-free": (
            "mnemogym.agents.baselines.tabular:MODEL_FREE",
            "Temporal-difference learning of each state's value.",
        ),
        "model-based": (
            "mnemogym.agents.baselines.tabular:MODEL_BASED",
            "Planning with a learnt model of transitions and payoffs.",
        ),
        "successor": (
            "mnemogym.agents.baselines.tabular:SUCCESSOR",
            "The successor representation: expected future visits times learnt payoffs.",
        ),
        "hybrid": (
            "mnemogym.agents.baselines.tabular:HYBRID",
            "A mixture of planning and the successor representation (Momennejad et al. 2017).",
        ),
        "mlp": (
            "mnemogym.agents.baselines.gating:MLP",
            "One hidden layer trained by gradient descent, trial by trial (Flesch et al. 2023).",
        ),
        "hebbian-gating": (
            "mnemogym.agents.baselines.gating:HEBBIAN",
            "The same network with Oja's rule and a sluggish context cue (Flesch et al. 2023).",
        ),
        "cnn": (
            "mnemogym.agents.winn:CNN",
            "WiNN's controls: a CNN that follows a rule by changing its weights.",
        ),
        "rlwm": (
            "mnemogym.agents.classic.rlwm:MODEL",
            "A fading working memory of limited capacity, beside a slow habit (Collins 2024).",
        ),
        "feature-rl": (
            "mnemogym.agents.classic.feature_rl:MODEL",
            "Learns each feature's value, and forgets the unchosen ones (Niv et al. 2015).",
        ),
        "two-step": (
            "mnemogym.agents.classic.two_step:MODEL",
            "Planning mixed with temporal-difference learning (Daw et al. 2011; Kool et al. 2016).",
        ),
        "sb3-a2c": (
            "mnemogym.agents.sb3:A2C_MODEL",
            "Stable-Baselines3's A2C on the last few steps.",
        ),
        "sb3-ppo": (
            "mnemogym.agents.sb3:PPO_MODEL",
            "Stable-Baselines3's PPO on the last few steps.",
        ),
        "sb3-recurrent-ppo": (
            "mnemogym.agents.sb3:RECURRENT_PPO_MODEL",
            "Stable-Baselines3's PPO with an LSTM.",
        ),
        "sb3-memory-ppo": (
            "mnemogym.agents.sb3:MEMORY_PPO_MODEL",
            "PPO on whole sessions, with a GRU, an LSTM, a transformer, EGO or your own memory.",
        ),
        "sb3-relational-ppo": (
            "mnemogym.agents.sb3:RELATIONAL_PPO_MODEL",
            "Stable-Baselines3's PPO on a network that compares each step with remembered ones.",
        ),
        "llm": (
            "mnemogym.agents.llm:MODEL",
            "A causal language model that reads the session in words and presses a key.",
        ),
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
    if ":" not in name and name not in AGENTS.paths and name not in AGENTS.names():
        raise unknown("agent", name, AGENTS.names(), "Name your own class as module:Class.")
    found = locate(name) if ":" in name else AGENTS.load(name)
    model = found if isinstance(found, Model) else user_model(found)
    return replace(model, summary=AGENTS.summary(name) or model.summary)
