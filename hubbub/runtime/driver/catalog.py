"""The models that a command has met, each under the label that its records and messages use."""

from collections.abc import Iterable

from hubbub.models.prices import Prices
from hubbub.models.spec import Model, model_of


class Catalog:
    def __init__(self, prices: Prices, lines: Iterable[str]) -> None:
        self._prices = prices
        self._labels: dict[str, str] = {}
        self._lines: dict[str, str] = {}
        for line in lines:
            self.label(line)

    def label(self, line: str) -> str:
        """From a model's line of text. Two models that would share a label are numbered."""
        if line not in self._labels:
            model, number = model_of(line), 1
            label = model.label
            while label in self._lines:
                label = f"{model.label} ({(number := number + 1)})"
            self._labels[line], self._lines[label] = label, line
            self._prices.add(label, model)
        return self._labels[line]

    def line(self, label: str) -> str:
        """A message batch of an earlier command may hold a model that this one has not met."""
        return self._lines.get(label, label)

    def __getitem__(self, label: str) -> Model:
        return model_of(self.line(label))
