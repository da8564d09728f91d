"""Additive attention, as in recurrent translation models. It also returns its weights."""

from torch import Tensor, nn


class Attention(nn.Module):
    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.from_query = nn.Linear(hidden_size, hidden_size, bias=False)
        self.from_memory = nn.Linear(hidden_size, hidden_size)
        self.score = nn.Linear(hidden_size, 1, bias=False)

    def forward(self, query: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        energy = self.from_query(query).unsqueeze(2) + self.from_memory(memory).unsqueeze(1)
        weights = self.score(energy.tanh()).squeeze(-1).softmax(dim=-1)
        return weights @ memory, weights
