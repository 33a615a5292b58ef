import numpy as np


class DeltaRule:
    """Track each action's payoff, and favour the higher."""

    def __init__(self, learning_rate=0.3, temperature=0.2):
        self.learning_rate, self.temperature = learning_rate, temperature
        self.values = np.zeros(2)

    def act(self, observation):
        weights = np.exp((self.values - self.values.max()) / self.temperature)
        return weights / weights.sum()

    def learn(self, observation, action, after):
        payoff = after["feedback"][-1]
        self.values[action] += self.learning_rate * (payoff - self.values[action])
