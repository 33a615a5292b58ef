from contextlib import suppress
from pathlib import Path

from mnemogym.api.serve import serve
from mnemogym.cli.flags import Pairs, names, pairs
from mnemogym.report.commands import command


def main(
    env: str,
    /,
    out: Path,
    condition: tuple[str, ...] = (),
    participants: int | None = None,
    short: bool = False,
    env_set: Pairs = (),
    schedule: Path | None = None,
    seed: int = 0,
    consent: Path | None = None,
    instructions: Path | None = None,
    completion_url: str = "",
    practice: bool = True,
    pace: float = 1.2,
    break_minutes: float = 5.0,
    key: Path | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    simulate: str | None = None,
    set: Pairs = (),
) -> None:
    """Run an experiment in participants' browsers, until Ctrl-C. The same command resumes it.

    Args:
        env: An environment, such as EGO-Flesch-v0.
        out: The run's folder.
        condition: Send people to this one; repeat for more. If left out: those that your options
            define, or else all that the findings need.
        participants: How many are to finish each condition. If left out: as many as a schedule
            lists, or else 500, or 10 when simulated.
        short: Serve the version of a few minutes.
        env_set: One of the environment's options; repeat for more.
        schedule: A table with a hand-made design, as `mnemogym schedule` writes one.
        seed: A condition's nth place has the schedule of participant n in `train` with this seed.
        consent: A UTF-8 text file, to which people agree before anything is stored.
        instructions: A UTF-8 text file, in place of the paradigm's instructions.
        completion_url: The link that people get once they have finished.
        practice: Begin with the few steps that teach the controls.
        pace: Seconds for which feedback stays, and any screen without a question.
        break_minutes: Minutes between breaks; 0 for none.
        key: The CSV file of recruitment IDs; OUT.key.csv, beside the folder, if left out.
        host: The address to listen on. The default is reached from this machine alone.
        port: The port; 0 for any free one.
        simulate: An agent, for a dry run: scripted participants fill every place with its answers,
            and the run is marked as simulated.
        set: One of that agent's settings; repeat for more.
    """
    server = serve(
        env,
        out=out,
        conditions=names(condition),
        participants=participants,
        short=short,
        options=pairs(env_set),
        schedule=schedule,
        seed=seed,
        consent=consent,
        instructions=instructions,
        completion_url=completion_url,
        practice=practice,
        pace=pace,
        break_minutes=break_minutes,
        key=key,
        host=host,
        port=port,
        simulate=simulate,
        settings=pairs(set),
    )
    with server, suppress(KeyboardInterrupt):
        if simulate is None:
            lines = [
                f"Serving {env} at {server.address}",
                f"One person's link: {server.address}?participant=LABEL",
                f"{server.summary()} Ctrl-C stops, and the same command goes on.",
            ]
            if consent is None:
                lines.append("There is no consent page. Give --consent FILE before you recruit.")
            print("\n".join(lines), flush=True)
            server.wait()
    print(f"{out} holds {'simulated participants' if simulate else 'the run'}. {server.summary()}")
    if server.run.conditions:
        print(f"For the findings: {command('evaluate', out)}")
