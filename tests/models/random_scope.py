"""One graph, subgraph or function body of a random model, and how it spells small things."""

import math
import random
from dataclasses import dataclass, field

import numpy as np
from onnx import TensorProto as T
from onnx import helper, numpy_helper

from models.gated_models import END, Speller

LARGEST_FREE_SIZE = 7
NUMBERS = np.random.default_rng(0).uniform(-1, 1, 1 << 14).astype(np.float32)


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def permutation(self, count):
        return self.sample(range(count), count)

    def numbers(self, *shape):
        """Between -1 and 1. They are cut from one table, which is much faster than drawing them."""
        count = math.prod(shape)
        start = self.randrange(len(NUMBERS) - count)
        return NUMBERS[start : start + count].reshape(shape)


@dataclass(eq=False)
class Value:
    """A float tensor, with its true shape, which the model may not declare."""

    name: str
    dims: tuple  # each a number or a symbol; a symbol with a "?" may depend on the data
    scale: float = 1.0  # roughly its largest element
    exact: bool = False  # no rounding went into it, so it may be compared or truncated
    used: bool = False

    @property
    def rank(self):
        return len(self.dims)

    def like(self, name, dims=None, **changes):
        """A value whose elements are this one's, moved about, unless `changes` say otherwise."""
        facts = {"scale": self.scale, "exact": self.exact} | changes
        return Value(name, self.dims if dims is None else tuple(dims), **facts)


@dataclass
class Input:
    name: str
    dims: tuple
    kind: int = T.FLOAT
    has_default: bool = False


@dataclass
class Plan:
    """What all the scopes of one model share."""

    rng: Dice
    opset: int
    identity_rate: float  # how often a node's output goes through an Identity
    node_constant_rate: float  # how often a constant is a node, and not an initializer
    names_nodes: bool
    hides_ranks: bool  # some inputs have no declared shape, and may be fed any
    inputs: list = field(default_factory=list)
    initializers: list = field(default_factory=list)
    functions: list = field(default_factory=list)
    domains: set = field(default_factory=set)
    largest: dict = field(default_factory=dict)  # the largest size of each derived symbol

    def largest_size(self, dim):
        return dim if isinstance(dim, int) else self.largest.get(dim, LARGEST_FREE_SIZE)

    def most_elements(self, dims):
        return math.prod(map(self.largest_size, dims))

    def unknown(self, largest):
        """A symbol that equals no other."""
        symbol = f"?{len(self.largest)}"
        self.largest[symbol] = largest
        return symbol

    def combine(self, a, sign, b):
        """The sum or the product of two dimensions."""
        operation = sum if sign == "+" else math.prod
        largest = operation([self.largest_size(a), self.largest_size(b)])
        if isinstance(a, int) and isinstance(b, int):
            return largest
        self.largest[symbol := f"({a}{sign}{b})"] = largest
        return symbol

    def opset_imports(self):
        others = [helper.make_opsetid(domain, 1) for domain in sorted(self.domains)]
        return [helper.make_opsetid("", self.opset), *others]


class Scope(Speller):
    """Names repeat wherever ONNX allows it: in the two branches of an If, and in every function."""

    def __init__(self, plan, parent=None, depth=0, in_function=False):
        # Speller's own constructor is left out: seeding its generator costs as much as 20 nodes.
        self.plan, self.rng, self.opset, self.depth = plan, plan.rng, plan.opset, depth
        self.dtype, self.error, self.made = np.float32, 1, []
        self.prefix, self.nodes, self.inputs = "", [], []
        self.weights = plan.initializers if depth == 0 else []
        self.in_function = in_function
        self.values = list(parent.values) if parent else []
        self.constants = dict(parent.constants) if parent else {}
        self.name_count = parent.name_count if parent else 0
        self.integer_outputs = []

    def subgraph(self):
        return Scope(self.plan, self, self.depth + 1, self.in_function)

    def skip_names_of(self, *subgraphs):
        self.name_count = max(subgraph.name_count for subgraph in subgraphs)

    def new_name(self):
        self.name_count += 1
        return f"v{self.name_count}"

    def pick(self, *choices):
        return self.rng.choice(choices)

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [self.new_name() for _ in range(outputs)]
        label = f"/{kind}/{names[0]}" if self.plan.names_nodes else None
        self.nodes.append(helper.make_node(kind, inputs, names, label, **attributes))
        if "domain" in attributes:
            self.plan.domains.add(attributes["domain"])
        if outputs > 1:
            return names
        return self.op("Identity", *names) if self.rng.chance(self.plan.identity_rate) else names[0]

    def const(self, value, dtype=None):
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self.constants or self.rng.chance(0.3):
            as_node = self.in_function or self.rng.chance(self.plan.node_constant_rate)
            self.constants[key] = self.constant_node(array) if as_node else self.initializer(array)
        return self.constants[key]

    def initializer(self, array):
        """In this graph, or in the main one."""
        if self.rng.chance(0.5):
            name, home = self.new_name(), self.weights
        else:
            name, home = f"w{len(self.plan.initializers)}", self.plan.initializers
        home.append(numpy_helper.from_array(array, name))
        return name

    def constant_node(self, array):
        word = {np.float32: "float", np.int64: "int"}.get(array.dtype.type)
        if word and self.opset >= 12 and array.ndim < 2 and array.size and self.rng.chance(0.3):
            return self.op("Constant", **{f"value_{word}{'s' * array.ndim}": array.tolist()})
        return self.op("Constant", value=numpy_helper.from_array(array))

    def weight(self, *shape):
        return self.const(self.rng.numbers(*shape) * np.float32(1.5 / math.sqrt(shape[0])))

    def model_input(self, dims, kind=T.FLOAT, name=None, default=None):
        """A new input of the model. A function's body cannot read one."""
        name = name or f"x{len(self.plan.inputs)}"
        self.plan.inputs.append(Input(name, tuple(dims), kind, default is not None))
        if default is not None:
            self.plan.initializers.append(numpy_helper.from_array(default, name))
        return name

    def float_input(self, *dims, name=None):
        self.values.append(Value(self.model_input(dims, name=name), dims, 2, exact=True, used=True))
        return self.values[-1]

    def with_axes(self, kind, x, axes, **attributes):
        """Axes were attributes before they became inputs."""
        if self.opset < (13 if kind in ("Squeeze", "Unsqueeze", "ReduceSum") else 18):
            return self.op(kind, x, axes=axes, **attributes)
        return self.op(kind, x, self.ints(axes), **attributes)

    def unsqueeze(self, x, *axes):
        return self.with_axes("Unsqueeze", x, axes)

    def cast(self, x, kind):
        return self.op("Cast", x, to=kind)

    def either_sign(self, axis, rank):
        return self.pick(axis, axis - rank)

    def size(self, dim):
        """A vector of one element: a constant, or read from any value that has this dimension."""
        holders = [value for value in self.values if dim in value.dims]
        if isinstance(dim, int) and (not holders or self.rng.chance(0.8)):
            return self.ints([dim])
        holder = self.rng.choice(holders)
        axis = self.either_sign(holder.dims.index(dim), holder.rank)
        way = self.pick("gather", "gather scalar", "slice", "shape")
        if way == "shape" and self.opset >= 15:
            return self.op("Shape", holder.name, start=axis, end=axis + 1 or None)
        shape = self.op("Shape", holder.name)
        if way == "slice":
            return self.slice(shape, [axis], [axis + 1 or END])
        if way == "gather":
            return self.op("Gather", shape, self.ints([axis]))
        scalar = self.op("Gather", shape, self.ints(axis), axis=0)
        if self.rng.chance(0.3):
            return self.op("Reshape", scalar, self.ints([self.pick(1, -1)]))
        return self.unsqueeze(scalar, 0)

    def scalar_size(self, dim):
        return self.with_axes("Squeeze", self.size(dim), [0])

    def shape(self, dims):
        """A dimension may also be a list that holds the name of a size."""
        if all(isinstance(dim, int) for dim in dims) and self.rng.chance(0.7):
            return self.ints(dims)
        alike = [value for value in self.values if value.dims == tuple(dims)]
        if alike and self.rng.chance(0.5):
            return self.op("Shape", self.rng.choice(alike).name)
        parts = [dim[0] if isinstance(dim, list) else self.size(dim) for dim in dims]
        return self.op("Concat", *parts, axis=0)

    def reshape(self, x, dims):
        keeps_zeros = self.opset >= 14 and 0 not in dims and -1 not in dims and self.rng.chance(0.6)
        return self.op("Reshape", x, self.shape(dims), allowzero=1 if keeps_zeros else None)

    def any_dim(self):
        return self.rng.choice(self.rng.choice(self.values).dims)

    def project(self, x, width):
        """Gives x a last axis of this width."""
        if not isinstance(x.dims[-1], int):
            x = x.like(self.unsqueeze(x.name, -1), (*x.dims, 1))
        product = self.op("MatMul", x.name, self.weight(x.dims[-1], width))
        return x.like(product, (*x.dims[:-1], width), exact=False)
