"""`mnemogym.serve` and `mnemogym.withdraw`."""

from __future__ import annotations

import atexit
import webbrowser
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from mnemogym.agents import AgentLike, agent_name
from mnemogym.api import PathArgument, listed, out_folder
from mnemogym.api.schedule import ScheduleArgument, hand_made
from mnemogym.core.design import Design
from mnemogym.envs import make_paradigm, plain_id
from mnemogym.envs.paradigm import Paradigm
from mnemogym.errors import UsageError, install_hint
from mnemogym.records import Folder
from mnemogym.runs.job import Job
from mnemogym.runs.run import Run
from mnemogym.runs.workers import Workers
from mnemogym.settings import check_whole

if TYPE_CHECKING:
    from mnemogym.people.recording import Recording
    from mnemogym.people.web.roster import Roster

PLACES, SIMULATED_PLACES = 500, 10  # in each condition, unless they are given


class Server:
    """A running experiment server. It stops on `stop()`, or at the end of a `with` block.

    Attributes:
        address: The server's URL. `address + "?participant=LABEL"` is one participant's link.
        folder: The run's folder.
        key: The path of the key file, which maps each pseudonym to a recruitment ID.
    """

    def __init__(self, address: str, roster: Roster, ended: Event, resources: ExitStack):
        self.address, self.folder = address, roster.store.folder
        self.key = roster.store.private.key.path
        self._roster, self._ended, self._resources = roster, ended, resources
        atexit.register(self.stop)  # which also keeps it serving if nobody holds on to it

    @property
    def run(self) -> Run:
        """The `Run` of the participants who have finished so far."""
        return Run(self.folder)

    def wait(self) -> None:
        """Block until the server stops or Ctrl-C is pressed."""
        while not self._ended.wait(0.5):  # Windows cannot interrupt a wait without a limit
            continue

    def stop(self) -> None:
        """Stop the server. Calling `serve` again with the same arguments resumes the experiment."""
        atexit.unregister(self.stop)
        self._resources.close()

    def summary(self) -> str:
        """Return a sentence on how many have finished each condition, and how many have not."""
        return self._roster.summary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.stop()

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        where = "stopped" if self._ended.is_set() else f"at {self.address}"
        return f"<Server of {self.folder}, {where}. {self.summary()}>"


class Sitting(NamedTuple):
    """The result of `play`. `recording` is None if the person never started."""

    folder: Path
    participant: str
    recording: Recording | None


def serve(
    env: str,
    *,
    out: PathArgument,
    conditions: str | Sequence[str] = (),
    participants: int | None = None,
    short: bool = False,
    options: Mapping[str, Any] | None = None,
    schedule: ScheduleArgument | None = None,
    seed: int = 0,
    consent: PathArgument | None = None,
    instructions: PathArgument | None = None,
    completion_url: str = "",
    return_url: str = "",
    id_parameter: str = "",
    keep_labels: bool = False,
    practice: bool = True,
    pace: float = 1.2,
    break_minutes: float = 5.0,
    key: PathArgument | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    simulate: AgentLike | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Server:
    """Run an experiment in participants' web browsers, and store their trials as a run.

    Repeating the same call resumes data collection.

    In Python, it returns a `Server` at once, which runs in the background.

    Args:
        env: The environment ID, such as `EGO-Flesch-v0`.
        out: The run's folder.
        conditions: The conditions to which participants are assigned. Default: the conditions that
            your options define, or else all that the published findings need.
        participants: Number of participants who should finish each condition. Default: as many as
            `schedule=` lists, or else 500 (10 in a dry run).
        short: Use a shortened version of the experiment, which takes a few minutes.
        options: Environment options; `mnemogym list ENV` lists them.
        schedule: A file with your own trial sequence, as for `train`.
        seed: Random seed of the trial sequences. Slot n of a condition gets the same sequence as
            simulated participant n of `train` with this seed.
        consent: A UTF-8 text file with your consent form. Nothing is stored until the participant
            agrees.
        instructions: A UTF-8 text file that replaces the experiment's instructions.
        completion_url: The link shown to participants who finish. A name in braces, as in
            `survey_code={sona_id}`, is replaced by that URL parameter of the link by which they
            arrived.
        return_url: The link shown to participants who decline consent, or who arrive when the study
            is full.
        id_parameter: The URL parameter that holds a participant's recruitment ID, if it is not a
            standard one such as `PROLIFIC_PID`. Links without it are then refused. It is stored
            with the run.
        keep_labels: Store the LABEL of `?participant=LABEL` in the run, instead of a pseudonym. Use
            it only if your labels identify nobody.
        practice: Begin with a few practice trials that teach the controls.
        pace: Display time in seconds of feedback, and of screens that need no response.
        break_minutes: Minutes between breaks; 0 for no breaks.
        key: The key file: a private CSV file that maps each pseudonym to a recruitment ID. Default:
            the file that the run last used, or else `<out>.key.csv` beside the folder.
        host: The network address to listen on. The default accepts connections from this machine
            only.
        port: The port to listen on; 0 picks a free one.
        simulate: An agent for a dry run. Scripted clients fill every slot with its answers, and the
            run is marked as simulated. In Python, the server has stopped by the time that the call
            returns.
        settings: Settings of the dry run's agent.
        progress: Whether to print a line when a participant starts or finishes.
    """
    _require_web()
    from mnemogym.people.importer import people_record
    from mnemogym.people.recording import given_options
    from mnemogym.people.web.app import Page, make_app
    from mnemogym.people.web.links import Recruitment
    from mnemogym.people.web.pooling import Texts
    from mnemogym.people.web.roster import MAX_PEOPLE, Roster
    from mnemogym.people.web.scripted import fill_places
    from mnemogym.people.web.server import address_of, listen, running

    if settings and simulate is None:
        raise UsageError("`settings=` are those of a simulated agent. Name it as `simulate=`.")
    folder = Path(out).expanduser()
    given = given_options(env, options, short, folder)
    if "condition" in given:
        raise UsageError("The condition is no option here. Give it as `conditions=`.")
    if made := hand_made(schedule, env, given, progress):
        given = {**given, **made.options}
    paradigm = make_paradigm(env, given)
    if participants is None:
        usual = PLACES if simulate is None else SIMULATED_PLACES
        participants = made.sessions if made and made.sessions > 1 else usual
    check_whole("participants", participants, 1, MAX_PEOPLE)
    names = listed(conditions) or ([] if made else _own_conditions(env, paradigm))
    (design := Design(env, given, names, participants, seed, made)).check()
    page = Page(pace, break_minutes)
    texts = Texts(_text(consent, "consent"), _text(instructions, "instructions"))
    id_parameter = id_parameter or Folder(folder, "run").check().get("id_parameter", "")
    recruitment = Recruitment(id_parameter, completion_url, return_url)
    if simulate is not None:  # no platform sends scripted participants
        recruitment, keep_labels = Recruitment(), True
    identity = people_record(env, paradigm, given) | {
        "served": True,
        "seed": seed,
        "schedule": made and made.digest,
        "ratings": paradigm.RATED,
        "pace": pace,
        "practice": practice,
        "simulated": None if simulate is None else agent_name(simulate),
    }

    with ExitStack() as resources:
        say = resources.enter_context(_printer(progress))
        if simulate is not None:
            model = _model_run(simulate, settings, design)
            identity["simulated_settings"] = model.settings
        roster = Roster(
            design, identity, folder, say, texts, Path(key) if key else None, keep_labels
        )
        listener = resources.enter_context(listen(host, port if simulate is None else 0))
        resources.enter_context(roster.opened(id_parameter=id_parameter))
        app = make_app(roster, page, recruitment, limited=simulate is None)
        ended = resources.enter_context(running(app, listener))
        if simulate is not None:
            fill_places(address_of(listener), roster, model)
            return Server(address_of(listener), roster, ended, ExitStack())
        return Server(address_of(listener), roster, ended, resources.pop_all())


def withdraw(run: PathArgument, participant: str, *, key: PathArgument | None = None) -> str:
    """Permanently delete one participant's data from a run that `serve` collected.

    The participant is also removed from `RUN.private/` and the key file, and the run's report is
    deleted. Stop the server first. When it restarts, the participant's slot is free again.

    Args:
        run: The run's folder.
        participant: The participant's label in the run, or their recruitment ID.
        key: The key file that maps pseudonyms to recruitment IDs, if it has moved since the run was
            served.

    Returns:
        The participant's label in the run.
    """
    _require_web()
    from mnemogym.people.web.withdrawal import remove

    folder = Path(run).expanduser()
    return remove(folder, participant.strip(), Path(key) if key else None)


def play(
    env: str,
    *,
    out: PathArgument | None = None,
    participant: str | None = None,
    condition: str | None = None,
    short: bool = False,
    options: Mapping[str, Any] | None = None,
    pace: float = 1.2,
    seed: int = 0,
    port: int = 0,
) -> Sitting:
    """Take an experiment yourself in your browser. Each answer is saved.

    Args:
        env: The environment ID, such as `EGO-Flesch-v0`.
        out: The run's folder, which several people can share. Default: a folder under `runs/play`.
        participant: Your participant label. Give the same label again to resume your session.
            Default: the next free `player-N`.
        condition: The condition to take. Default: the experiment's first condition.
        short: Use a shortened version of the experiment, which takes a few minutes.
        options: Environment options; `mnemogym list ENV` lists them.
        pace: Display time in seconds of feedback, and of screens that need no response.
        seed: Random seed, which together with your label determines the trial sequence.
        port: The port of the local server; 0 picks a free one.
    """
    _require_web()
    from mnemogym.people.importer import people_record
    from mnemogym.people.recording import given_options
    from mnemogym.people.web.app import Page, make_app
    from mnemogym.people.web.links import Recruitment
    from mnemogym.people.web.playing import SoloRoster
    from mnemogym.people.web.server import address_of, listen, running

    folder = Path(out or f"runs/play/{plain_id(env)}{'-short' * short}").expanduser()
    given = given_options(env, options, short, folder)
    paradigm = make_paradigm(env, {"condition": condition or ""} | given)
    given.pop("condition", None)
    page = Page(pace, stoppable=True)
    (design := Design(env, given, [paradigm.condition], 1, seed)).check()
    own = {"played": True, "seed": seed, "ratings": paradigm.RATED, "practice": True}
    roster = SoloRoster(design, people_record(env, paradigm, given) | own, folder, participant)
    with listen(port=port) as listener, roster.opened():
        with running(make_app(roster, page, Recruitment()), listener), suppress(KeyboardInterrupt):
            link = f"{address_of(listener)}?participant=you"
            print(f"Take the experiment at {link}", flush=True)
            print("Escape on that page, or Ctrl-C here, stops and keeps your answers.", flush=True)
            webbrowser.open(link)
            while not roster.over.wait(0.5):
                continue
        person = roster.person()
        return Sitting(folder, roster.participant, roster.recording(person) if person else None)


def _require_web() -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise UsageError(f"The page needs FastAPI and Uvicorn. {install_hint('web')}")


def _own_conditions(env: str, paradigm: Paradigm) -> list[str]:
    """Return the custom conditions that the options define, such as those of a `curriculum`."""
    built_in = make_paradigm(env, {}).conditions()
    own = [name for name in paradigm.conditions() if name not in built_in]
    return own if paradigm.condition in own else []


def _text(file: PathArgument | None, name: str) -> str:
    if file is None:
        return ""
    try:
        text = Path(file).expanduser().read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"Cannot read `{name}=` ({str(error)[:300]}). Give a plain text file, saved as UTF-8."
        ) from error
    if not text.strip():
        raise UsageError(f"{file} is empty. Write the text into it, or leave out `{name}=`.")
    return text


def _model_run(agent: AgentLike, settings: Mapping[str, Any] | None, design: Design) -> Run:
    """Play the agent through the sessions that the scripted participants will be served."""
    job = Job(
        design.env,
        agent_name(agent),
        design.participants,
        design.seed,
        design.conditions,
        settings=settings or {},
        options=design.options,
        schedule=design.hand_made,
    ).checked()
    for name in design.conditions:
        served, met = design.schedule(name, 0), job.design.schedule(name, 0)
        if not all(np.array_equal(served[column], met[column]) for column in served):
            usual = ", ".join(f"{k}={getattr(design.base, k)}" for k in job.player.preset.options)
            raise UsageError(
                f"The preset of {job.agent} changes the experiment. Give {usual} as `options=`."
            )

    from mnemogym.runs.train import train

    return train(job, out_folder(None), Workers(1, progress=False))


@contextmanager
def _printer(progress: bool) -> Iterator[Callable[[str], None]]:
    """Print from a thread, so that a terminal that is paused or closed holds up no participant."""
    lines: SimpleQueue[str | None] = SimpleQueue()

    def drain() -> None:
        for line in iter(lines.get, None):
            if progress:
                with suppress(OSError):
                    print(line, flush=True)

    (thread := Thread(target=drain, daemon=True)).start()
    try:
        yield lines.put
    finally:
        lines.put(None)
        thread.join(5)
