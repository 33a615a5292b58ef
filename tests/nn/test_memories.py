import math

import pytest
import torch

from mnemogym.errors import UsageError
from mnemogym.nn import (
    EGOMemory,
    GRUMemory,
    LSTMMemory,
    OptionRead,
    TransformerMemory,
    detach,
    sequence,
)

ATTENDING = {
    "transformer": lambda **own: TransformerMemory(7, 16, **own),
    "ego": lambda **own: EGOMemory(7, 4, **own),
    "options": lambda **own: OptionRead(2, 2, 3, **own),
}
KINDS = {"gru": lambda: GRUMemory(7, 4), "lstm": lambda: LSTMMemory(7, 4), **ATTENDING}


def built(kind, **own):
    torch.manual_seed(0)
    memory = KINDS[kind](**own).double()
    for parameter in memory.parameters():  # so that no term hides behind a zero
        parameter.data += 0.05 * torch.randn_like(parameter)
    return memory


def inputs(*shape):
    return torch.randn(*shape, 7, dtype=torch.float64)


def in_pieces(memory, x, start, length):
    outputs, state = [], None
    for at in range(0, x.shape[1], length):
        y, state = memory(x[:, at : at + length], state, start[:, at : at + length])
        outputs.append(y)
    return torch.cat(outputs, 1)


@pytest.mark.parametrize(
    ("kind", "own"), [*((kind, {}) for kind in KINDS), *((k, {"window": 5}) for k in ATTENDING)]
)
def test_stepping_equals_one_pass_and_each_episode_alone(kind, own, monkeypatch):
    monkeypatch.setattr(sequence, "_BLOCK", 16)
    memory, x = built(kind, **own), inputs(3, 50)
    start = torch.zeros(3, 50, dtype=torch.bool)
    start[0, [9, 10, 32]] = start[1, 20] = start[:, 45] = True
    with torch.no_grad():
        whole, _ = memory(x, None, start)
        assert whole.shape == (3, 50, memory.output_size)
        for length in (1, 7):
            torch.testing.assert_close(in_pieces(memory, x, start, length), whole)
        for member, first, end in ((0, 9, 10), (0, 10, 32), (1, 20, 45), (2, 0, 45), (2, 45, 50)):
            torch.testing.assert_close(memory(x[member, first:end])[0], whole[member, first:end])


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_pass_through_the_state_and_stop_at_a_start(kind):
    memory, x = built(kind), inputs(1, 6).requires_grad_()
    start = torch.tensor([[0, 0, 1, 0, 0, 0]])
    stepped, whole = (
        torch.autograd.grad(in_pieces(memory, x, start, length)[0, -1].sin().sum(), x)[0]
        for length in (1, 6)
    )
    torch.testing.assert_close(stepped, whole)
    assert (whole[0].abs().sum(1) > 0).tolist() == [False] * 2 + [True] * 4


@pytest.mark.parametrize("kind", KINDS)
def test_a_detached_state_remembers_and_passes_no_gradient(kind):
    memory, x = built(kind), inputs(2, 6).requires_grad_()
    y, state = memory(x[:, :3])
    y.sum().backward()
    later, _ = memory(x[:, 3:], detach(state))
    torch.testing.assert_close(later, memory(x)[0][:, 3:])
    (gradient,) = torch.autograd.grad(later.sin().sum(), x)
    assert (gradient.abs().sum((0, 2)) > 0).tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_bfloat16_is_close_to_double(kind):
    memory, x = built(kind), inputs(2, 6)
    exact, _ = memory(x)
    rough = in_pieces(memory.bfloat16(), x.bfloat16(), torch.zeros(2, 6), 5)
    torch.testing.assert_close(rough.double(), exact, atol=0.15, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_the_state_of_another_batch_is_refused(kind):
    memory = built(kind)
    with pytest.raises(UsageError, match="of 1 sequences, and x is of 3"):
        memory(inputs(3, 2), memory(inputs(1, 2))[1])


def test_the_gru_has_the_gradients_of_pytorch():
    memory, x, first = built("gru"), inputs(3, 6), inputs(3)[:, :4].requires_grad_()
    target, wanted = inputs(3, 6)[..., :4], [x.requires_grad_(), first, *memory.parameters()]
    ours = memory(x, (first,))[0]
    theirs = torch.nn.functional.layer_norm(memory.layer(x, first[None])[0], (4,))
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad((y * target).sum(), wanted) for y in (ours, theirs))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_a_state_can_be_continued_in_two_ways(kind):
    memory, x = built(kind), inputs(2, 5)
    _, state = memory(reused := x[:, :2].clone())
    reused.zero_()
    _, state = memory(x[:, 2:3], state)
    _, first = memory(x[:, 3:4], state)
    memory(inputs(2, 1), state)
    torch.testing.assert_close(memory(x[:, 4:], first)[0], memory(x)[0][:, 4:])


@pytest.mark.parametrize("kind", KINDS)
def test_any_leading_axes(kind):
    memory, x = built(kind), inputs(2, 3, 4)
    y, _ = memory(x[..., 2:, :], memory(x[..., :2, :])[1])
    torch.testing.assert_close(y[1, 2], memory(x[1, 2])[0][2:])


@torch.no_grad()
def test_a_cache_copies_in_proportion_to_the_steps_and_stays_bounded():
    cache, copied, window = None, 0, 400
    for t in range(2000):
        old = cache
        (rows,), cache = sequence.extend(cache, min(t, window - 1), torch.tensor([[t]]))
        if old and cache.buffers is not old.buffers:
            copied += len(rows)
    assert rows[:, 0].tolist() == list(range(1600, 2000))
    assert copied < 3 * 2000 and len(cache.buffers[0]) <= 1.5 * window


@torch.no_grad()
def test_ego_recalls_what_followed_and_then_what_else_led_there():
    memory = EGOMemory(6)
    for similarity in (memory.recall, memory.chain):
        similarity.sharpness.log += 1
    # 0 and 1 are both followed by 2, and 3 by 4. Then 0 comes again.
    y, _ = memory(torch.eye(6)[[0, 2, 5, 1, 2, 5, 3, 4, 5, 0]])
    followed, _, preceded = y[-1, :18].view(3, 6)
    torch.testing.assert_close(followed, torch.eye(6)[2])
    # The two episodes are 8 and 5 steps old, and weigh (1 + age / 16) ** -0.5.
    share = 1 / (1 + math.sqrt(24 / 21))
    torch.testing.assert_close(preceded, torch.tensor([share, 1 - share, 0, 0, 0, 0]))


@torch.no_grad()
def test_an_option_recalls_its_payoff():
    items, read = torch.eye(3), OptionRead(2, 3, 4)
    first = torch.cat([torch.zeros(6), items[0], torch.tensor([0.75])])
    second = torch.cat([items[1], items[0], items[2], torch.tensor([0.25])])
    new, old = read(torch.stack([first, second]))[0][1].view(2, 2, 2)[:, 0]  # the sharp head
    assert new.tolist() == pytest.approx([0, 0], abs=1e-3)
    assert old.tolist() == pytest.approx([1, 0.75], abs=1e-3)


def test_wrong_shapes_are_refused():
    memory = GRUMemory(7)
    with pytest.raises(UsageError, match=r"must be \(batch, time, 7\)"):
        memory(torch.zeros(2, 3, 6))
    with pytest.raises(UsageError, match=r"start has shape \(2,\), and must be \(2, 1\)"):
        memory(torch.zeros(2, 1, 7), None, torch.zeros(2))
    with pytest.raises(UsageError, match="always 0"):
        GRUMemory(7, 1)
    with pytest.raises(UsageError, match="multiple of 16"):
        TransformerMemory(7, 20)


def test_bfloat16_keeps_long_episodes_apart():
    """Past 256 it holds no odd numbers, so ages must be counted in another type."""
    memory = OptionRead(1, 1, 1).bfloat16()
    x = torch.zeros(2, 400, 2, dtype=torch.bfloat16)
    x[0, :, 0] = x[0, 100, 1] = 1  # one outcome is like the option, just before the next episode
    start = torch.arange(400) == torch.tensor([[101], [0]])
    without = x * torch.tensor([1, 0])
    assert torch.equal(*(memory(each, None, start)[0][0, 101:] for each in (x, without)))
