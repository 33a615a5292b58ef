"""The settings of the episodic-schema model, each with its symbol in the manual's equations."""

from dataclasses import dataclass

from mnemogym.settings import Settings, setting


@dataclass(frozen=True)
class SchemaConfig(Settings):
    # Latent causes
    switch: float = setting(
        0.424,
        "h, the hazard rate: the probability that the latent cause is resampled at an event "
        "boundary.",
        low=0,
        high=1,
    )
    fresh: float = setting(
        0.144,
        "alpha, the concentration of the Chinese restaurant process: the prior count of a new "
        "cause.",
        low=0,
    )
    cue_weight: float = setting(
        2.26,
        "omega, the weight of the stimulus's log-likelihood in inferring the cause (median over "
        "participants).",
        low=0,
    )
    cue_prior: float = setting(
        2.23,
        "n_0, the prior strength, in steps, that shrinks a cause's mean stimulus towards the "
        "overall mean.",
        low=0.001,
    )
    sensitivity: float = setting(
        0.406,
        "d, the weight of the outcome's log-likelihood in inferring the cause (median over "
        "participants).",
        low=0,
    )
    spread: float = setting(
        0.889, "sigma, the between-participant SD of log d (`sensitivity`).", low=0, high=10
    )
    cue_spread: float = setting(
        0.591, "sigma_c, the between-participant SD of log omega (`cue_weight`).", low=0, high=10
    )
    noise: float = setting(
        0.0682, "v, the observation-noise variance that a schema assumes for outcomes.", low=1e-6
    )

    # Schemas
    prior: float = setting(
        1.84, "p_0, the Kalman filter's prior variance of a schema weight.", low=0
    )
    drift: float = setting(
        0.002,
        "q, the Kalman filter's process noise: the variance added to a weight at each use.",
        low=0,
    )
    salience: float = setting(
        1.83,
        "chi, the salience exponent, which down-weights cue features whose sign varies.",
        low=0,
    )
    payoff_rate: float = setting(
        0.645, "eta, the delta-rule learning rate of the payoff weights.", low=0, high=1
    )

    # Episodes
    gain: float = setting(
        4.98,
        "G, the episodic retrieval gain: the weight of an episode relative to the schemas' "
        "prediction.",
        low=0,
    )
    sharpness: float = setting(
        6.16,
        "kappa, the specificity of episodic similarity: its exponential decay with squared "
        "distance.",
        low=0,
    )
    decay: float = setting(
        0.0349,
        "delta, the forgetting rate: the fraction of strength that episodes lose at each write.",
        low=0,
        high=1,
    )
    gate: float = setting(
        0.979,
        "g, the strength of familiarity gating: familiar stimuli favour retrieval, and novel "
        "ones encoding. 0 turns it off.",
        low=0,
        high=1,
    )

    # Chains of retrievals
    onward: float = setting(
        0.851,
        "gamma, the continuation probability of a chain of retrievals, after each retrieval.",
        low=0,
        high=1,
    )
    optimism: float = setting(
        1.34,
        "theta, the optimism bias: how strongly a chain of retrievals favours successor states "
        "of higher value.",
        low=0,
        high=50,
    )

    # Attention and choice
    beta: float = setting(20.4, "beta, the softmax inverse temperature at full attention.", low=0)
    relative: bool = setting(
        True,
        "Whether an option's match score is normalised by the squared distance between the "
        "options.",
    )
    guess: float = setting(
        0.0372,
        "epsilon, the lapse rate: the probability of a uniformly random answer.",
        low=0,
        high=1,
    )
    blur: float = setting(
        2.74,
        "psi, the effect of inattention (blur): the drop in log inverse temperature from full "
        "attention to none.",
        low=0,
    )
    focus: float = setting(
        2.26,
        "phi_l, the log prior odds against the most inattentive (blurred) state, apart from "
        "`coupling`.",
        low=-100,
        high=100,
    )
    tracking: float = setting(
        -2.67,
        "phi_m, the log prior odds against the state that relies fully on the lagging belief, "
        "apart from `coupling`.",
        low=-100,
        high=100,
    )
    coupling: float = setting(
        0.136,
        "phi_lm, the prior coupling of blur and lag: a penalty on their squared difference.",
        low=0,
        high=100,
    )
    shift: float = setting(
        0.000676,
        "tau, the hazard rate of the attention state: the probability that it is resampled from "
        "its prior after a question.",
        low=0,
        high=1,
    )
    follow: float = setting(
        0.0521,
        "lambda, the update rate of the lagging belief, an exponential moving average of the "
        "posterior over causes. 1 is no lag.",
        low=0,
        high=1,
    )
    blur_up: float = setting(
        0.00788,
        "The transition probability to a higher level of blur (inattention) after an error.",
        low=0,
        high=1,
    )
    blur_down: float = setting(
        0.0072,
        "The transition probability to a lower level of blur (inattention) after a correct answer.",
        low=0,
        high=1,
    )
    lag_up: float = setting(
        0.0165,
        "The transition probability to a higher level of lag (reliance on the lagging belief) "
        "after an error.",
        low=0,
        high=1,
    )
    lag_down: float = setting(
        0.0178,
        "The transition probability to a lower level of lag (reliance on the lagging belief) "
        "after a correct answer.",
        low=0,
        high=1,
    )

    # Habit
    habit_rate: float = setting(
        0.858,
        "mu, the learning rate of the habit (a choice kernel) from the participant's choices.",
        low=0,
    )
    correction: float = setting(
        0.2, "nu, the learning rate of the habit from the correct answer in the feedback.", low=0
    )
    width: float = setting(
        0.446,
        "k, the specificity of a habit: its exponential decay with squared distance between "
        "stimuli. Larger values generalise less.",
        low=0,
    )
    fade: float = setting(
        0.000526,
        "zeta, the decay rate of habits: the fraction lost at each question.",
        low=0,
        high=1,
    )
