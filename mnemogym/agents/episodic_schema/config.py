"""The settings of the episodic-schema model, each with its symbol in the manual's equations."""

from dataclasses import dataclass

from mnemogym.settings import Settings, setting


@dataclass(frozen=True)
class SchemaConfig(Settings):
    # Hidden causes
    switch: float = setting(
        0.424, "h, the chance that the cause is redrawn when an event starts.", low=0, high=1
    )
    fresh: float = setting(0.144, "alpha, the prior count of a new cause.", low=0)
    cue_weight: float = setting(
        2.26, "omega, the median weight of the stimulus as evidence.", low=0
    )
    cue_prior: float = setting(
        2.23, "n_0, the steps for which a cause's stimuli count as average ones.", low=0.001
    )
    sensitivity: float = setting(0.406, "d, the median weight of the outcome as evidence.", low=0)
    spread: float = setting(0.889, "sigma, the SD of log d between participants.", low=0, high=10)
    cue_spread: float = setting(
        0.591, "sigma_c, the SD of log omega between participants.", low=0, high=10
    )
    noise: float = setting(0.0682, "v, the squared error that a schema expects.", low=1e-6)

    # Schemas
    prior: float = setting(1.84, "p_0, the starting variance of a weight.", low=0)
    drift: float = setting(0.002, "q, the variance that a weight regains with each use.", low=0)
    salience: float = setting(
        1.83, "chi, how steeply a schema discounts entries whose sign varies.", low=0
    )
    payoff_rate: float = setting(0.645, "eta, the learning rate of payoffs.", low=0, high=1)

    # Episodes
    gain: float = setting(4.98, "G, the weight of an episode against the schemas.", low=0)
    sharpness: float = setting(6.16, "kappa, the fall of similarity with squared distance.", low=0)
    decay: float = setting(
        0.0349,
        "delta, the share of its strength that an episode loses at each write.",
        low=0,
        high=1,
    )
    gate: float = setting(
        0.979, "g, how far familiarity trades encoding for retrieval.", low=0, high=1
    )

    # Chains of reads
    onward: float = setting(0.851, "gamma, the chance that a chain goes on.", low=0, high=1)
    optimism: float = setting(
        1.34, "theta, how strongly a chain leans towards the states that pay more.", low=0, high=50
    )

    # Attention and choice
    beta: float = setting(20.4, "beta, the inverse temperature at full attention.", low=0)
    relative: bool = setting(
        True, "Whether a match is scaled by the squared distance between the options."
    )
    guess: float = setting(0.0372, "epsilon, the chance of a guess.", low=0, high=1)
    blur: float = setting(2.74, "psi, the fall of log beta from full attention to none.", low=0)
    focus: float = setting(2.26, "phi_l, how rare blurred states are.", low=-100, high=100)
    tracking: float = setting(-2.67, "phi_m, how rare lagging states are.", low=-100, high=100)
    coupling: float = setting(
        0.136, "phi_lm, how closely blur and lag go together.", low=0, high=100
    )
    shift: float = setting(
        0.000676, "tau, the chance that attention is redrawn after a question.", low=0, high=1
    )
    follow: float = setting(
        0.0521, "lambda, the rate at which the lagging belief follows. 1 is no lag.", low=0, high=1
    )
    blur_up: float = setting(
        0.00788, "The chance that an error adds a level of blur.", low=0, high=1
    )
    blur_down: float = setting(
        0.0072, "The chance that a success removes a level of blur.", low=0, high=1
    )
    lag_up: float = setting(0.0165, "The chance that an error adds a level of lag.", low=0, high=1)
    lag_down: float = setting(
        0.0178, "The chance that a success removes a level of lag.", low=0, high=1
    )

    # Habit
    habit_rate: float = setting(0.858, "mu, the learning rate from one's own choices.", low=0)
    correction: float = setting(0.2, "nu, the learning rate from feedback.", low=0)
    width: float = setting(0.446, "k, the fall of a habit's pull with squared distance.", low=0)
    fade: float = setting(
        0.000526, "zeta, the share of every habit that is lost at each question.", low=0, high=1
    )
