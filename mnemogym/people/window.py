"""The window in which a person takes an experiment. It needs the extra `play`."""

import os
import time
from typing import Self

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

import pygame

from mnemogym.envs.paradigm import Tile, View
from mnemogym.errors import UsageError
from mnemogym.people.recording import Quit

WIDTH, HEIGHT = 960, 720
KEYS = {pygame.K_LEFT: 0, pygame.K_RIGHT: 1}
_PAPER, _INK, _FAINT, _EDGE, _ACCENT = "#faf9f6", "#1e2228", "#667080", "#bec0c4", "#0072b2"
_HOW = (
    "Answer with the left and right arrow keys. Screens without a question move on by themselves."
)
_POLL_MS = 100  # so that Ctrl-C is noticed


class Window:
    """A `Screen`. `pace` is the seconds for which feedback, or a step without a question, stays."""

    def __init__(self, title: str, pace: float):
        if not 0 <= pace <= 60:
            raise UsageError(f"pace={pace} is out of range. It must be from 0 to 60 seconds.")
        self.title, self.pace = title, pace

    def __enter__(self) -> Self:
        try:
            pygame.display.init()
            # Without a display SDL falls back on one that nobody can see, and would wait for ever.
            if pygame.display.get_driver() == "offscreen":
                raise pygame.error("no display")
            self.surface = pygame.display.set_mode(
                (WIDTH, HEIGHT), pygame.SCALED | pygame.RESIZABLE
            )
        except pygame.error as error:
            pygame.quit()
            raise UsageError(f"Cannot open a window ({error}). Play on a desktop.") from error
        pygame.font.init()
        pygame.display.set_caption(self.title)
        return self

    def __exit__(self, *stopped: object) -> None:
        pygame.quit()

    def instruct(self, title: str, text: str) -> None:
        self.surface.fill(_PAPER)
        self._write(title, (WIDTH // 2, 150), 52)
        self._write(text, (WIDTH // 2, 320), 34, 760)
        self._write(
            "Press the left or right arrow key to go on.", (WIDTH // 2, 540), 30, ink=_ACCENT
        )
        self._write(
            f"{_HOW} Escape stops, and keeps your answers.", (WIDTH // 2, 630), 24, 620, _FAINT
        )
        self._await_key()

    def ask(self, view: View, done: float) -> tuple[int, float]:
        self._draw(view, done, None, None)
        return self._await_key()

    def show(self, view: View, done: float, action: int | None) -> None:
        self._draw(view, done, action, view.feedback)
        # With nothing to read, an answer needs only to be acknowledged.
        self._pause(self.pace / 4 if action is not None and not view.feedback else self.pace)
        self.surface.fill(_PAPER, (0, 90, WIDTH, HEIGHT - 100))  # a gap marks a repeated stimulus
        self._pause(self.pace / 8)

    def _draw(self, view: View, done: float, action: int | None, feedback: Tile | None) -> None:
        self.surface.fill(_PAPER)
        self._write(view.prompt, (WIDTH // 2, 50), 38, 900)
        if view.stimulus:
            self._place(view.stimulus, (WIDTH // 2, 245), 300)
        if feedback:
            self._place(feedback, (795, 245), 240, _ACCENT)
            pygame.draw.polygon(self.surface, _ACCENT, [(643, 233), (643, 257), (663, 245)])
        for side, tile in enumerate(view.options or ()):
            x, towards = 320 + 320 * side, 2 * side - 1
            self._place(tile, (x, 535), 220, _INK if side == action else _EDGE)
            arrow = [(x - 9 * towards, 662), (x - 9 * towards, 686), (x + 11 * towards, 674)]
            pygame.draw.polygon(self.surface, _INK if side == action else _EDGE, arrow)
        self.surface.fill(_ACCENT, (0, HEIGHT - 6, round(done * WIDTH), 6))

    def _place(self, tile: Tile, centre: tuple[int, int], side: int, edge: str = _EDGE) -> None:
        box = pygame.Rect(0, 0, side, side).move_to(center=centre)
        pygame.draw.rect(self.surface, "white", box, border_radius=10)
        pygame.draw.rect(self.surface, edge, box, 1 if edge == _EDGE else 4, 10)
        if tile.image is None:
            self._write(tile.text, centre, 40, side - 24)
            return
        picture = pygame.surfarray.make_surface(tile.image.swapaxes(0, 1))
        inside = picture.get_rect().fit(box.inflate(-20, -20))
        self.surface.blit(pygame.transform.smoothscale(picture, inside.size), inside)

    def _write(
        self, text: str, centre: tuple[int, int], size: int, width: int = 0, ink: str = _INK
    ) -> None:
        font = pygame.font.Font(None, size)
        font.align = pygame.FONT_CENTER
        font.set_linesize(size)
        words = font.render(text, True, ink, wraplength=width)
        self.surface.blit(words, words.get_rect(center=centre))

    def _await_key(self) -> tuple[int, float]:
        pygame.display.flip()
        shown = time.perf_counter()
        for event in pygame.event.get():  # keys from before the screen appeared answer nothing
            self._key(event)
        while (action := self._key(pygame.event.wait(_POLL_MS))) is None:
            continue
        return action, time.perf_counter() - shown

    def _pause(self, seconds: float) -> None:
        pygame.display.flip()
        end = time.perf_counter() + seconds
        while (left := round(1000 * (end - time.perf_counter()))) > 0:
            self._key(pygame.event.wait(min(left, _POLL_MS)))

    def _key(self, event: pygame.event.Event) -> int | None:
        pressed = event.key if event.type == pygame.KEYDOWN else None
        if event.type == pygame.QUIT or pressed == pygame.K_ESCAPE:
            raise Quit
        if event.type == pygame.WINDOWEXPOSED:
            pygame.display.flip()
        return None if pressed is None else KEYS.get(pressed)
