from mnemogym.studies.estimate import mean
from mnemogym.studies.finding import Finding, above
from mnemogym.studies.measures import answers
from mnemogym.studies.study import Study


def errors_after_the_reversal(run):
    test = answers(run, condition="reversal", phase="test")
    return mean(1 - test.groupby("participant").head(2)["score"])


STUDY = Study(
    "Reversal-v0",
    [
        Finding(
            id="reversal-perseveration",
            claim="On the two trials after a reversal, the formerly better arm is still favoured.",
            source="model",
            citation="An example; no published study",
            measure=errors_after_the_reversal,
            rule=above(0.6),
        )
    ],
)
