"""What each paradigm tells and shows a person, read from the page on a small phone."""

import pytest

CARDS = {"trials": 3, "lead_in": 2, "min_lag": 1}
JOURNEYS = {"learning_trajectories": 2, "relearning_trajectories": 1}
ROOMS = {"sequences": 1, "rules_per_factor": 1, "block_trials": 2}
# Keeps every page of text and every step, in order, and notes whatever leaves the screen.
READER = """() => {
  window.read = [];
  window.overflowing = [];
  const $ = (selector) => document.querySelector(selector);
  const look = () => {
    const [trial, last] = [$("#trial:not([hidden])"), read.at(-1)];
    const key = trial?.dataset.step ?? $("#notice").textContent;
    if (last?.key !== key) read.push(trial ? { key, step: Number(key) } : { key, page: key });
    if (!trial) return;
    const text = (selector) => $(selector)?.textContent;
    Object.assign(read.at(-1), {
      prompt: text("#prompt"), symbol: text("#stage .arrow"), outcome: text("#outcome"),
      width: $("#stage img")?.naturalWidth, picture: $("#stage img")?.src,
    });
    for (const part of trial.querySelectorAll("#prompt, .tile")) {
      const { left, right, top, bottom } = part.getBoundingClientRect();
      if (left < 0 || top < 0 || right > innerWidth || bottom > innerHeight) overflowing.push(key);
    }
  };
  look();
  new MutationObserver(look).observe(document, { subtree: true, childList: true });
}"""
DUE = """() => document.querySelector("#trial.asking") ? "question"
    : document.querySelector("#notice").hidden ? null
    : document.querySelector("#title").textContent === "Thank you" ? "end"
    : document.querySelector("#notice button:enabled") && "page"
"""


@pytest.fixture
def take(served, tab):
    """Take a session by the left key. Return its instructions, steps and later pages by step."""

    def session(env, options, **given):
        page = tab(served(env, options=options, **given).address + "?participant=a", phone=True)
        page.get_by_role("button", name="Begin").wait_for()
        page.evaluate(READER)
        while (due := page.wait_for_function(DUE).json_value()) != "end":
            if due == "question":
                page.keyboard.press("ArrowLeft")
            if due == "page" or page.locator("#rating").is_visible():
                page.keyboard.press("Enter")
        assert not page.evaluate("overflowing")
        instructions, *rest, _ = page.evaluate("read")
        pages = {rest[i + 1]["step"]: each["page"] for i, each in enumerate(rest) if "page" in each}
        return instructions["page"], [each for each in rest if "step" in each], pages

    return session


def test_a_rejected_tree_pays_nothing_and_the_test_is_announced(take):
    options = {"curriculum": "tiny=A2 B2", "test_trials": 2}
    instructions, steps, pages = take("EGO-Flesch-v0", options)
    assert "Rejecting pays 0" in instructions
    assert [step["outcome"][:15] for step in steps] == ["If rejected: 0."] * 4 + [""] * 2
    assert list(pages) == [4] and "no longer see" in pages[4]


def test_the_stories_have_the_length_that_is_told_and_no_announced_test(take):
    options = {"curriculum": "tiny=A1", "test_stories": 1, "story_states": 4}
    instructions, steps, pages = take("EGO-Beukers-v0", options)
    assert "four events" in instructions and not pages
    assert [step["step"] for step in steps if "begins" in step["prompt"]] == [0, 4]


def test_a_journey_has_a_start_and_an_end_and_no_doors(take):
    instructions, steps, pages = take("EGO-Momennejad-v0", JOURNEYS | {"experiment": 2})
    prompts = [step["prompt"] for step in steps]
    assert prompts[:3] == [
        "A new journey starts at...",
        "It goes on to...",
        "The journey ends at...",
    ]
    assert "two ways onward" in instructions and "choose the way" in prompts[-1]
    assert "door" not in " ".join([instructions, *prompts, *pages.values()])
    assert list(pages) == [6, 7, 8]


def test_the_lucky_colour_is_the_frames_and_the_choices_are_announced(take):
    instructions, steps, pages = take("EpisodicPolicy-LuckyColor-v0", CARDS)
    assert "blue or an orange frame" in instructions
    assert list(pages) == [2] and "two cards" in pages[2]
    assert steps[0]["picture"] != steps[1]["picture"] and steps[0]["width"] == 480


def test_the_graphs_links_have_no_direction_and_the_test_is_announced(take):
    options = {"graph": [(0, 1), (1, 2), (2, 3)], "repetitions": 1, "judgments": 1}
    instructions, steps, pages = take("Sparsity-GraphDistance-v0", options | {"mini_blocks": 2})
    assert "both ways" in instructions and {step["symbol"] for step in steps[:3]} == {"—"}
    assert list(pages) == [3] and "fewer links" in pages[3]


def test_the_triads_test_is_announced(take):
    _, steps, pages = take("Sparsity-Triads-v0", {"triads": 2, "repetitions": 1})
    assert steps[0]["symbol"] == "+" and list(pages) == [4] and "they share" in pages[4]


def test_card_sorting_is_sharp_and_tells_of_colour_vision_and_two_part_rules(take):
    instructions, steps, pages = take("WiNN-WCST-v0", ROOMS, conditions=["compositional"])
    assert "colour vision" in instructions and "two of these" in instructions
    assert {step["width"] for step in steps} == {384} and not pages
