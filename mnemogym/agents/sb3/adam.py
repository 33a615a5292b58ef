"""The optimiser of the PPO agents."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.adam import adam

_USUAL: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0}
_USUAL |= {"amsgrad": False, "maximize": False, "fused": True}


class Adam:
    """PyTorch's fused Adam without `torch.optim.Optimizer`, whose imports take over a second."""

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, eps: float):
        self.parameters = list(parameters)
        self.param_groups: Any = [{"lr": lr, "eps": eps}]  # where the library sets the rate
        self.state: dict[int, dict[str, torch.Tensor]] = {}

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        moving = {i: p for i, p in enumerate(self.parameters) if p.grad is not None}
        for index, parameter in moving.items():
            if index not in self.state:
                zeros = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
                self.state[index] = zeros | {"step": torch.zeros((), device=parameter.device)}
        adam(
            params=list(moving.values()),
            grads=[p.grad for p in moving.values() if p.grad is not None],
            exp_avgs=[self.state[i]["exp_avg"] for i in moving],
            exp_avg_sqs=[self.state[i]["exp_avg_sq"] for i in moving],
            max_exp_avg_sqs=[],
            state_steps=[self.state[i]["step"] for i in moving],
            **_USUAL,
            **self.param_groups[0],
        )

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.state}

    def load_state_dict(self, saved: dict[str, Any], strict: bool = True) -> None:
        self.state = {
            index: {name: value.to(self.parameters[index].device) for name, value in held.items()}
            for index, held in saved["state"].items()
        }
