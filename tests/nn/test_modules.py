"""Each module against a hand calculation or autograd, and a batch against a loop over samples."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from mnemogym import nn
from mnemogym.agents.ego.network import SimpleContext
from mnemogym.agents.sparsity.config import SparsityConfig
from mnemogym.agents.sparsity.network import PairNetwork
from mnemogym.agents.sparsity.training import initial_weights
from mnemogym.agents.winn.config import Architecture
from mnemogym.agents.winn.network import GatedCNN
from mnemogym.errors import UsageError

N = 3  # the size of every axis in the square batches, where a wrong axis raises no error
BATCHES = [(N,), (N, N), (2, 1, 4)]
tensor = torch.tensor


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def randomised(module):
    for values in module.state_dict().values():
        values.normal_()
    return module


def stored(keys, values, encode, cues, retrieve):
    store, episodes = nn.GatedStore(N, N), None
    for t in range(N):
        episodes = store.write(keys[..., t, :], values[..., t, :], encode[..., t], episodes)
    return store(cues, retrieve, episodes)


def cases(batch, dtype=torch.float32, device="cpu"):
    """Return each module as a function, with inputs that have these leading axes."""

    def real(*shape):
        return torch.randn(batch + shape).to(device, dtype)

    def coin(*shape):
        return (torch.rand(batch + shape) < 0.7).to(device)

    def moved(module):
        return randomised(module).to(device, dtype)

    read, attention = nn.EpisodicRead(offset=0.01), moved(nn.ContextAttention(N, [N, (N, N)]))
    keys = coin(N, N).to(dtype)
    return {
        "context": (moved(nn.GatedContext(N, N)), real(N), real(N)),
        "first context": (moved(nn.GatedContext(N, 2)), real(N)),
        "simple context": (moved(SimpleContext(N, N)), real(N), real(N)),
        "read": (
            lambda x, c, xs, cs, values, mask: [read([x, c], [xs, cs], values, mask)],
            *(real(N, N) for _ in range(5)),
            coin(N, N),
        ),
        "store": (stored, keys, real(N, N), coin(N), keys.flip(-2), coin()),
        "credit": (
            lambda *inputs: [nn.add_memory_credit(*inputs)],
            real(N),
            real(N),
            torch.randint(-1, N, (*batch, N, N)).to(device),
        ),
        "attention": (attention, real(N)),
        "penalty": (lambda weights: [nn.SparsityPenalty(0.3, 2)(weights)], real(N)),
    }


NAMES = list(cases(()))


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("name", NAMES)
def test_a_batch_equals_a_loop_over_samples(name, batch):
    function, *inputs = cases(batch)[name]
    together = function(*inputs)
    for index in np.ndindex(batch):
        assert_close([part[index] for part in together], function(*(x[index] for x in inputs)))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", NAMES)
def test_results_have_the_dtype_and_device_of_the_inputs(name, dtype):
    function, *inputs = cases((2,), dtype)[name]
    first = function(*inputs)[0]
    assert first.dtype == dtype and first.isfinite().all()
    if dtype == torch.float64:
        function, *inputs = cases((2,), dtype, "meta")[name]
        assert all(part.is_meta for part in function(*inputs))


@pytest.mark.parametrize("batch", BATCHES)
def test_the_models_networks_take_batches(batch):
    rng, config = np.random.default_rng(0), replace(SparsityConfig(), capacity=N, embedding=N)
    pairs = PairNetwork(config, initial_weights(config.widths(N), rng)).eval()
    for norm in pairs.norms:
        norm.running_mean.uniform_(-1, 0)
    cnn = GatedCNN(Architecture("random", (1, 1, N), (), 0, False, context_size=N), rng)
    items, images = torch.randn(*batch, N), torch.randn(*batch, 1, 1, N)
    for index in np.ndindex(batch):
        assert_close([part[index] for part in pairs(items)], pairs(items[index]))
        assert_close(cnn(images)[index], cnn(images[index]))


def test_the_gated_context_by_hand():
    layer = nn.GatedContext(2, 1, gate_bias=np.log(3))  # keeps 3/4 of its state
    layer.weight.data, layer.bias.data = tensor([[2.0, 4.0]]), tensor([1.0])
    stimulus = tensor([0.8, -0.4]).atanh()
    context, state = layer(stimulus, layer(stimulus)[1])
    assert state.tolist() == pytest.approx([0.75 * 0.2 + 0.2, 0.75 * -0.1 - 0.1])
    assert context.item() == pytest.approx(2 * 0.35 - 4 * 0.175 + 1)


def test_the_read_by_hand():
    # The states' cosines are 1 and 0, and the contexts' -1 and 0.6, so the scores are 1 and 0.3.
    cues = [tensor([[2.0, 0]]), tensor([[0, 5.0]])]
    keys = [tensor([[3.0, 0], [0, 1], [1, 0]]), tensor([[0, -1.0], [4, 3], [0, 1]])]
    read, values = nn.EpisodicRead((0.75, 0.25), 0.5, offset=0.1), tensor([[1.0], [10], [100]])
    share = 1 / (1 + np.exp(-0.7))
    found = read(cues, keys, values, tensor([True, True, False]))
    assert found.item() == pytest.approx(share - 0.1 + 10 * (0.9 - share))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_nothing_to_read_gives_zeros_and_finite_gradients(dtype):
    read, x = nn.EpisodicRead([1.0]), torch.randn(3, 2, dtype=dtype, requires_grad=True)
    found = read([x], [x], x, torch.ones(3, 3, dtype=torch.bool).tril(-1))
    assert found[:2].tolist() == [[0, 0], x[0].tolist()]
    assert torch.autograd.grad(found.sum(), x)[0].isfinite().all()
    assert not read([x], [x[:0]], x[:0]).any()
    assert_close(read([0 * x], [x], x)[0], x.mean(dim=0), atol=1e-2, rtol=0)


def test_the_read_s_gradients_are_the_numerical_ones():
    inputs = [torch.randn(2, 3, 2, dtype=torch.float64, requires_grad=True) for _ in range(3)]
    read, mask = nn.EpisodicRead([1.0], 0.5), torch.ones(3, 3, dtype=torch.bool).tril(-1)
    assert torch.autograd.gradcheck(lambda x, k, v: read([x], [k], v, mask), inputs)


@pytest.mark.parametrize(
    ("capacity", "values", "ago"),
    [(None, [3, 0, 4], [2, -1, 1]), (2, [3, 0, 4], [2, -1, 1]), (1, [0, 0, 4], [-1, -1, 1])],
)
def test_the_store_returns_the_latest_value_that_was_encoded(capacity, values, ago):
    store, episodes, items = nn.GatedStore(3, capacity=capacity), None, torch.eye(3)
    yes, paid = tensor(True), tensor([[1.0], [2], [3], [4]], requires_grad=True)
    assert store(items, yes)[1].tolist() == [-1] * 3
    for item, value, encode in zip([0, 1, 0, 2], paid, [True, False, True, True], strict=True):
        episodes = store.write(items[item], value, tensor(encode), episodes)
    found = store(items, yes, episodes)
    assert (found[0][:, 0].tolist(), found[1].tolist()) == (values, ago)
    assert torch.autograd.grad(found[0].sum(), paid)[0][:, 0].tolist() == [0, 0, values[0] > 0, 1]
    for nothing in store(items, ~yes, episodes), store(items, yes, episodes.forget(yes)):
        assert not nothing[0].any() and (nothing[1] == -1).all()


def test_memory_credit_by_hand():
    # Step 1 retrieves from before the first step. Steps 2 and 3 both retrieve from step 0.
    ago = tensor([[-1, -1], [2, -1], [-1, 2], [3, 2]])
    credited = nn.add_memory_credit(torch.ones(4), tensor([16.0, 32, 4, 8]), ago, discount=0.25)
    assert credited.tolist() == [1 + 1 + 2, 1 + 2, 1, 1]


def test_the_attention_by_hand():
    attention = nn.ContextAttention(1, [1, (2, 1)])
    attention.weight.data, attention.bias.data = tensor([[1.0], [2], [3]]), tensor([0.0, 10, 20])
    assert [gain.tolist() for gain in attention(tensor([2.0]))] == [[3], [[15], [27]]]


def sorter():
    readout = torch.nn.Linear(N, N).double()
    return readout, lambda x: lambda context: readout(x * context)


@pytest.mark.parametrize("batch", [(), (N,), (2, 2)])
def test_the_inner_loop_is_adam_on_each_member_until_it_is_right(batch):
    (readout, responder), limit = sorter(), 4
    loop = nn.InnerLoop(N, batch, learning_rate=0.3, weight_decay=0.1, max_steps=limit).double()
    own = {i: torch.ones(N, dtype=torch.float64, requires_grad=True) for i in np.ndindex(batch)}
    adams = {i: torch.optim.Adam([c], 0.3, weight_decay=0.1) for i, c in own.items()}
    counts = set()
    for _ in range(8):
        x, labels = torch.randn(*batch, N).double(), torch.randint(N, batch)
        with torch.no_grad():  # it needs no help with gradients
            logits, steps = loop(responder(x), labels)
        loop = copy.deepcopy(loop)
        for i, context in own.items():
            taken = 0
            while (answer := readout(x[i] * context)).argmax() != labels[i] and taken < limit:
                loss = functional.cross_entropy(answer, labels[i])
                (context.grad,) = torch.autograd.grad(loss, context)
                adams[i].step()
                taken += 1
            assert steps[i] == taken
            assert_close([logits[i], loop.context[i]], [answer, context])
            counts.add(taken)
    assert {0, limit} < counts
    assert readout.weight.grad is None and not list(loop.parameters())
    logits.sum().backward()
    assert readout.weight.grad.any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_a_shared_context_moves_until_all_its_samples_are_right(dtype):
    # The logits are 0 and context - threshold, and Adam moves about 0.1 a step from 1.
    loop = nn.InnerLoop(1, learning_rate=0.1, weight_decay=0).to(dtype)
    thresholds, labels = tensor([[0], [1.15], [1.35]], dtype=dtype), tensor([1, 1, 1])
    logits, steps = loop(lambda c: functional.pad(c - thresholds, (1, 0)), labels)
    assert steps == 4 and (logits[:, 1] > 0).all() and loop.context.dtype == dtype
    restored = nn.InnerLoop(1).to(dtype)
    restored.load_state_dict(loop.state_dict())
    assert restored.steps == 4 and restored.context == loop.context


def test_the_penalty_by_hand():
    weights = [tensor([[1.0, -2]], requires_grad=True), tensor(3.0, requires_grad=True)]
    penalty = nn.SparsityPenalty(alpha=0.25, strength=2)(iter(weights))
    assert penalty.item() == 2 * (0.25 * 6 + 0.75 * 14)
    assert torch.autograd.grad(penalty, weights)[0].tolist() == [[0.5 + 3, -0.5 - 6]]


X, ONES = torch.ones(N, N), torch.ones(N, dtype=torch.int64)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.EpisodicRead([1])([X], [X.expand(N, N, N)], X.expand(N, N, N)), "unsqueeze"),
        (lambda: nn.EpisodicRead()([X], [X], X), "list of 2"),
        (lambda: nn.EpisodicRead([1] * N)(X, X, X), "list of 3"),
        (lambda: nn.EpisodicRead(temperature=0), "above 0"),
        (lambda: nn.GatedStore(N)(X, ONES), r"\(3, queries, 3\)"),
        (lambda: nn.GatedStore(N).write(X, X[0], ONES), r"value has shape \(3,\)"),
        (lambda: nn.GatedStore(N, capacity=0), "at least 1"),
        (lambda: nn.add_memory_credit(X, X, X.long()), "encoded_ago has shape"),
        (lambda: nn.InnerLoop(N, 2)(lambda c: c, ONES), "batch_shape"),
        (lambda: nn.InnerLoop(N)(lambda c: c, ONES), "need labels of shape"),
        (lambda: nn.SparsityPenalty(alpha=2), "from 0 to 1"),
    ],
)
def test_what_would_broadcast_or_is_out_of_range_is_refused(call, message):
    with pytest.raises(UsageError, match=message):
        call()
