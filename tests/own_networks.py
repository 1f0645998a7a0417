"""Networks as users write them, on samples of the shape (windows, 2, 32)."""

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn


class Layers(nn.Module):
    """`compute` gives the embedding, or a dict of all the outputs."""

    def __init__(self, compute, *layers):
        super().__init__()
        self.compute, self.layers = compute, nn.ModuleList([*layers, nn.Linear(1, 1)])

    def forward(self, samples):
        made = self.compute(samples, *self.layers[:-1])
        return made if isinstance(made, dict) else {"embedding": made.flatten(1)}


def chain(*layers):
    return Layers(lambda x, f: f(x), nn.Sequential(*layers))


def joined(*computes):
    return Layers(lambda x: torch.cat([compute(x).flatten(1).float() for compute in computes], 1))


def assigned(x):
    y = x.clone()
    y[:, 0, 3:9] = x[:, 1, :6]
    y[y < 0] = 0
    y[:, :, torch.tensor([1, 5])] += 1
    return y


def packed(x, layer):
    lengths = (x[:, 0] > 0).sum(1).clamp(min=1)
    steps = rnn.pack_padded_sequence(x.transpose(1, 2), lengths, batch_first=True, enforce_sorted=False)
    return rnn.pad_packed_sequence(layer(steps)[0], batch_first=True)[0].sum(1)


def unrolled(x, cell):
    state = x.new_zeros(x.size(0), 3)
    for step in range(8):
        state = cell(x[..., step], state)
    return state


def settled(x: torch.Tensor) -> torch.Tensor:
    parts = []
    for row in range(x.size(0)):
        part = x[row]
        while bool(part.abs().max() > 0.5):
            part = part / 2
        parts.append(part)
    return torch.stack(parts)


def with_extras(x, head):
    vectors = x.flatten(1)
    return {
        "embedding": vectors,
        "logits": head(vectors),  # one column, whatever the classes
        "prototypes": head.weight * vectors.mean(),
        "contrast": (x[:, 0] - x[:, 0, :1]).log(),
    }


def spectrum(x):
    return torch.stft(x[:, 0], 8, window=torch.ones(8), return_complex=False)


def grid(x):
    return torch.stack([x[:, 0], x[:, 1]], -1)[:, None].tanh()


ZOO = {
    "autoencoder": lambda: chain(
        nn.Conv1d(2, 4, 4, 2, 1), nn.PReLU(), nn.ConvTranspose1d(4, 2, 4, 2, 1), nn.SiLU(), nn.Softplus()
    ),
    "upsampling": lambda: chain(nn.Upsample(scale_factor=2), nn.Upsample(50, mode="linear"), nn.GLU(1)),
    "norms": lambda: chain(
        nn.Conv1d(2, 4, 3, padding="same", padding_mode="circular"),
        *(nn.GroupNorm(2, 4), nn.GELU(), nn.InstanceNorm1d(4), nn.LayerNorm(32), nn.BatchNorm1d(4)),
    ),
    "pools": lambda: chain(
        nn.AdaptiveMaxPool1d(16),
        nn.AdaptiveAvgPool1d(8),
        nn.MaxPool1d(3, 2, ceil_mode=True),
        nn.LPPool1d(2, 2),
    ),
    "attention": lambda: Layers(lambda x, f: f(x, x, x)[0], nn.MultiheadAttention(32, 2, batch_first=True)),
    "transformer": lambda: chain(nn.TransformerEncoderLayer(32, 2, 8, batch_first=True)),
    "causal attention": lambda: Layers(
        lambda x: functional.scaled_dot_product_attention(*[x[..., None]] * 3, is_causal=True)
    ),
    "packed lstm": lambda: Layers(packed, nn.LSTM(2, 3, batch_first=True, bidirectional=True)),
    "gru": lambda: Layers(lambda x, f: f(x.permute(2, 0, 1))[0][-1], nn.GRU(2, 3, 2, bidirectional=True)),
    "unrolled cell": lambda: Layers(unrolled, nn.GRUCell(2, 3)),
    "scripted loops": lambda: Layers(lambda x: torch.jit.script(settled)(x)),
    "index assignment": lambda: Layers(assigned),
    "masks": lambda: joined(
        lambda x: x.masked_fill(x > 1, 0),
        lambda x: x[x.abs() >= 0].view(x.size(0), -1),
        lambda x: (x > 0).any(2) ^ x.isnan().all(2),
    ),
    "ranks": lambda: joined(
        lambda x: x.topk(3)[0],
        lambda x: x.sort()[0],
        lambda x: x.gather(2, x.argmax(2, keepdim=True)),
        lambda x: functional.one_hot(x.argmin(1), 2),
    ),
    "arithmetic": lambda: joined(
        lambda x: torch.einsum("bct,bdt->bcd", x, x),
        lambda x: torch.atan2(x[:, 1], x[:, 0]),
        lambda x: x * torch.arange(x.size(2)).float().cos(),
        lambda x: (x * 9).abs().long() // (x.abs().long() + 1) % 3,
        lambda x: x.double().std(2) + x.cumsum(2).logsumexp(2),
        lambda x: torch.cdist(x, x.flip(2).roll(3, 2)).triu(),
    ),
    "windows": lambda: joined(
        spectrum,
        lambda x: x.unfold(2, 8, 8),
        lambda x: functional.unfold(x[:, None], 2),
        lambda x: functional.grid_sample(x[:, None], grid(x), align_corners=True),
        lambda x: functional.pixel_shuffle(x.view(-1, 4, 4, 4), 2),
        lambda x: x.repeat_interleave(2, 1),
    ),
    "a lookup": lambda: Layers(lambda x, f: f((x * 2).clamp(0, 3).long()), nn.Embedding(4, 2)),
    "squeeze an axis": lambda: Layers(lambda x: x.view(x.size(0), -1, 64).squeeze(1)),
    "squeeze all": lambda: Layers(lambda x: {"embedding": x.mean(2, keepdim=True).squeeze()}),
    "a batch's mean": lambda: Layers(lambda x: x - x.mean(0, keepdim=True)),
    "odd outputs": lambda: Layers(with_extras, nn.Linear(64, 1)),
}
