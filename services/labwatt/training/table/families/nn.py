"""Neural networks, and their quantized, pruned and slimmed forms."""

from labwatt.training.table.family import Family, LabelledRows, Settings, Variant, grid
from labwatt.training.table.network import Network
from labwatt.training.table.quantized import QuantizedNetwork


class NetworkFamily(Family):
    """Networks of `depth` hidden layers, tuned for their epochs and input dropout."""

    def __init__(self, depth: int, description: str, *, in_default_set: bool = False) -> None:
        self.name, self.description, self.in_default_set = f"nn{depth}", description, in_default_set
        self._depth = depth

    def candidates(self, rows: LabelledRows, quick: bool) -> list[Settings]:
        width = 128 if rows.features.shape[1] > 64 else 64
        if quick:
            return grid(width=[width // 2], epochs=[12], input_dropout=[0.0])
        return grid(width=[width], epochs=[10, 30], input_dropout=[0.0, 0.15, 0.3])

    def fit(self, rows: LabelledRows, settings: Settings) -> Network:
        widths = [settings["width"]] * self._depth
        return Network.train(rows, widths, settings["epochs"], settings["input_dropout"])


class Quantized(Variant):
    """The parent network in 8-bit integers."""

    def __init__(self, parent: Family, *, in_default_set: bool = False) -> None:
        self.name, self.parent, self.in_default_set = f"{parent.name}-int8", parent, in_default_set
        self.description = f"{parent.description}, in 8-bit integers"

    def derive(self, fitted: Network, rows: LabelledRows) -> QuantizedNetwork:
        return QuantizedNetwork.of(fitted, rows)


class Pruned(Variant):
    """The parent network with its smallest weights set to zero.

    It compresses well, but is no cheaper to run, since dense kernels multiply by zeros too.
    """

    def __init__(self, parent: Family, percent: int, *, in_default_set: bool = False) -> None:
        self.name, self.parent = f"{parent.name}-prune{percent}", parent
        self.description = f"{parent.description}, {percent}% of its weights pruned"
        self.in_default_set = in_default_set
        self._share = percent / 100

    def derive(self, fitted: Network, rows: LabelledRows) -> Network:
        return fitted.pruned(rows, self._share)


class Slim(Variant):
    """The parent network with most of its units removed, which does make it cheaper to run."""

    def __init__(self, parent: Family) -> None:
        self.name, self.parent = f"{parent.name}-slim", parent
        self.description = f"{parent.description}, three quarters of its units removed"

    def derive(self, fitted: Network, rows: LabelledRows) -> Network:
        return fitted.slimmed(rows, 0.75)


_SHALLOW = NetworkFamily(1, "Neural network of one hidden layer")
_DEEP = NetworkFamily(5, "Neural network of five hidden layers", in_default_set=True)

FAMILIES = [
    _SHALLOW,
    Quantized(_SHALLOW),
    *(Pruned(_SHALLOW, percent) for percent in (25, 50, 75)),
    _DEEP,
    Quantized(_DEEP, in_default_set=True),
    *(Pruned(_DEEP, percent, in_default_set=percent == 50) for percent in (25, 50, 75)),
    Slim(_DEEP),
]
