"""Tell a shop owner what to reorder, by a rule learned from their own past decisions.

  python perceptron_reponer.py                        the files in the directory datos
  python perceptron_reponer.py datos/tienda           a shop's stock and sales exports
  python perceptron_reponer.py past.csv --decide this_week.csv
  python perceptron_reponer.py --ask 120 50 20        monthly sales, stock, lead time
  python perceptron_reponer.py datos/suma.csv --target sum --ask 10 20

The sections, each of which uses only those above it:

  1 Perceptron      the learning algorithm itself, which is all that a student needs
  2 Training        feature scaling, estimators and cross-validation
  3 Replenishment   demand, open orders, the reorder policy and order lines
  4 CSV parsing     from a file to rows, and from rows to values
  5 Shop import     header aliases; products, sales and supplier terms, joined
  6 Order sheets    the current sheet, its overrides, and earlier orders
  7 Output          sections, tables and charts, as console text, CSV or HTML
  8 Commands        replenishment, and training on any table
  9 Command line

Eight identifiers are Spanish:

  SEMILLA  seed            normalizar   normalize
  TASA     learning rate   suma_pesada  weighted sum
  EPOCAS   epoch count     predecir     predict
  ENTRADAS input names     entrenar     train
"""

from __future__ import annotations  # as text, annotations compile faster

import argparse
import codecs
import csv
import errno
import gc
import hashlib
import io
import math
import os
import re
import signal
import sys
import textwrap
from bisect import bisect
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum, Flag, StrEnum, auto
from functools import cache, cached_property, lru_cache, partial, reduce
from itertools import (
    accumulate,
    batched,
    chain,
    combinations,
    compress,
    count,
    islice,
    pairwise,
    repeat,
    takewhile,
)
from math import fsum, isnan, nan, sumprod
from operator import add, attrgetter, eq, iadd, is_, is_not, itemgetter, ne, not_, sub
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, Protocol, Self

# An older Python reports the next line as a syntax error, and so prints its comment.
lazy import calendar  # Python 3.15 or later is required: https://www.python.org/downloads/
lazy import html
lazy import shlex
lazy import unicodedata
lazy from array import array

__version__ = "5.0.0"

SEMILLA = 7  # random seed: the same seed always gives the same weights
TASA = 0.1  # learning rate: how far one error moves the weights. Write 0.05, not 0,05
EPOCAS = 30  # epoch count: how many passes training makes through the table


# ======================================================================================
# 1. Perceptron
# ======================================================================================
# A perceptron is a list of weights: one for each feature, and last the bias. Every
# feature vector ends with a constant 1, so the bias is learned like any other weight.

ENTRADAS = ("monthly_sales", "stock", "supplier_lead_time")

type Vector = Sequence[float]
type Sample = tuple[Vector, float]  # features, target
type UpdateRule = Callable[[list[float], Vector, float, float], float]


def normalizar(values: Iterable[float], minimum: float, maximum: float) -> list[float]:
    """Scale `values` so that `minimum` is 0 and `maximum` is 1. If they are equal, return 0s.

    >>> normalizar([10, 20, 50], 10, 50)
    [0.0, 0.25, 1.0]
    """
    value_range = (maximum - minimum) or math.inf
    return [(value - minimum) / value_range for value in values]


def suma_pesada(weights: Vector, features: Vector) -> float:
    """Return the weighted sum: each feature times its weight, added up.

    >>> suma_pesada([2, -1, 0.5], [1, 3, 1])
    -0.5
    """
    return sumprod(weights, features)


def predecir(weights: Vector, features: Vector) -> int:
    """Return 1 (reorder) if the weighted sum is above zero, and otherwise 0 (wait).

    >>> predecir([2, -1, 0.5], [1, 3, 1]), predecir([2, -1, 0.5], [1, 0, 1])
    (0, 1)
    """
    return 1 if suma_pesada(weights, features) > 0 else 0


def update_weights(weights: list[float], features: Vector, step: float) -> None:
    """Add `step` times each feature to its weight, in place."""
    weights[:] = [weight + step * feature for weight, feature in zip(weights, features)]


def apply_perceptron_rule(
    weights: list[float], features: Vector, target: float, learning_rate: float
) -> float:
    """If the prediction is not `target`, move `weights` toward it. Return the error count."""
    error = target - predecir(weights, features)
    if error:
        update_weights(weights, features, learning_rate * error)
    return abs(error)


def entrenar(
    weights: list[float],
    samples: list[Sample],
    learning_rates: Vector,
    rng: Random,
    update_rule: UpdateRule = apply_perceptron_rule,
) -> list[float]:
    """Train `weights` in place, one epoch for each learning rate. Return each epoch's errors.

    >>> weights, logical_and = [0, 0, 0], [((0, 1, 1), 0), ((1, 0, 1), 0), ((1, 1, 1), 1)]
    >>> entrenar(weights, logical_and, [0.1] * 30, Random(7))[-1]
    0.0
    >>> predecir(weights, (1, 1, 1)), predecir(weights, (1, 0, 1))
    (1, 0)
    """
    epoch_errors = []
    for rate in learning_rates:
        rng.shuffle(samples)
        errors = [update_rule(weights, features, target, rate) for features, target in samples]
        epoch_errors.append(fsum(errors))
    return epoch_errors


# ======================================================================================
# 2. Training
# ======================================================================================

EPSILON = 1e-9  # a smaller difference is floating-point rounding
MIN_SAMPLE_COUNT = 30  # a model that is trained on fewer samples is never trusted
MIN_MCNEMAR_Z = 0.5  # a smaller lead does not justify a more complex model
MAX_RMSE_RATIO = 0.9  # the same criterion for regression
MIN_CORRELATION_Z = 4.2  # random labels exceed this in under 1 table of 200
GOOD_ERROR_RATIO = 1 / 2  # of a constant prediction's error
COMPARISON_SEEDS = range(1, 11)  # to see whether the weights depend on the seed
FOLD_COUNT = 5
MAX_VALIDATION_ROWS = 6000
STABLE_ROW_COUNT, STABLE_GROUP_COUNT = 1000, 200  # further folds hardly change the score
TRAINING_ROWS_PER_FEATURE = 100  # cross-validation trains on half as many

type Columns = Sequence[Vector]  # one vector for each feature
type Layer = list[list[float]]  # for each feature, its weight in every hidden unit
type Fold = tuple[list[int], list[int]]  # training indexes, validation indexes


class ScaleMode(StrEnum):
    """Whether features are log-transformed before min-max scaling. AUTO tries both."""

    AUTO = auto()
    PLAIN = auto()
    LOG = auto()


class Hyperparameters(NamedTuple):
    seed: int = SEMILLA
    learning_rate: float = TASA
    epoch_count: int = EPOCAS
    scale_mode: ScaleMode = ScaleMode.AUTO
    hidden_unit_count: int = 0


class Dataset(NamedTuple):
    """Labelled samples, stored by column."""

    features: Columns
    targets: Vector
    groups: Sequence[Hashable]  # a group is never split between training and validation

    def select_rows(self, indexes: Sequence[int]) -> Dataset:
        return Dataset(
            [select_items(column, indexes) for column in self.features],
            select_items(self.targets, indexes),
            select_items(self.groups, indexes),
        )


def select_items[T](values: Sequence[T], indexes: Iterable[int]) -> list[T]:
    return [values[index] for index in indexes]


def find_indexes[T](values: Iterable[T], predicate: Callable[[T], object]) -> list[int]:
    return list(compress(count(), map(predicate, values)))


def group_by[T, K](items: Iterable[T], get_key: Callable[[T], K]) -> dict[K, list[T]]:
    """Return `items` by key, in order. A missing key gives an empty list."""
    groups = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return groups


def sample_indexes(indexes: Sequence[int], limit: int, seed: int = SEMILLA) -> list[int]:
    """Return all `indexes` if there are at most `limit`, and otherwise a sorted sample."""
    if len(indexes) <= limit:
        return list(indexes)
    return sorted(Random(seed).sample(indexes, limit))


def calculate_mean(values: Vector) -> float:
    return fsum(values) / len(values)


def calculate_median_high(values: Vector) -> float:
    """Return the median of `values`; for an even count, the higher of the middle pair."""
    return sorted(values)[len(values) // 2]


# ---- Tasks


class Regression:
    """The target is a number, and the prediction is the model's score."""

    classes: Vector = ()

    def decode_score(self, score: float) -> float:
        return score

    def apply_activation(self, score: float) -> float:
        return score

    def calculate_baseline(self, targets: Vector) -> float:
        """Return the best constant prediction of `targets`."""
        return calculate_mean(targets)

    def calculate_error(self, targets: Vector, predictions: Vector) -> float:
        """Return the root mean squared error (RMSE)."""
        return math.dist(targets, predictions) / math.sqrt(len(targets) or 1)

    def is_better(self, targets: Vector, candidate: Vector, baseline: Vector) -> bool:
        """Return whether `candidate` predicts `targets` better than `baseline`, by a margin."""
        baseline_error = self.calculate_error(targets, baseline)
        return self.calculate_error(targets, candidate) < MAX_RMSE_RATIO * baseline_error


class BinaryClassification:
    """The target is 1 or 0, and the prediction is whether the model's score is above zero."""

    classes: Vector = (0, 1)

    def decode_score(self, score: float) -> float:
        """Return the class for `score`, or NaN if `score` is NaN."""
        return 1.0 if score > 0 else 0.0 if score <= 0 else nan

    def apply_activation(self, score: float) -> float:
        """Return the logistic sigmoid of `score`, in a form that cannot overflow."""
        return (1 + math.tanh(score / 2)) / 2

    def calculate_baseline(self, targets: Vector) -> float:
        """Return the majority class of `targets`."""
        return round(calculate_mean(targets))

    def calculate_error(self, targets: Vector, predictions: Vector) -> float:
        """Return the misclassification rate."""
        return sum(map(ne, targets, predictions)) / (len(targets) or 1)

    def is_better(self, targets: Vector, candidate: Vector, baseline: Vector) -> bool:
        return calculate_mcnemar_z(targets, candidate, baseline) > MIN_MCNEMAR_Z


type Task = Regression | BinaryClassification

CLASSIFICATION = BinaryClassification()


def calculate_mcnemar_z(targets: Vector, candidate: Vector, baseline: Vector) -> float:
    """Return McNemar's z statistic for two sets of binary predictions of `targets`.

    It is positive if `candidate` is more accurate than `baseline`, and 0 if they are identical.

    >>> calculate_mcnemar_z([1, 1, 1, 1, 0], [1, 1, 1, 1, 0], [0, 0, 0, 0, 0])
    2.0
    """
    correct_difference: int = sum(map(eq, targets, candidate)) - sum(map(eq, targets, baseline))
    discordant_count = sum(map(ne, candidate, baseline))
    return correct_difference / math.sqrt(discordant_count or 1)


def is_chance_agreement(targets: Vector, predictions: Vector) -> bool:
    """Return whether independent binary `predictions` could match `targets` this well.

    This is Pearson's test: the covariance is compared with its standard error.
    """
    target_rate, prediction_rate = calculate_mean(targets), calculate_mean(predictions)
    covariance = sumprod(targets, predictions) / len(targets) - target_rate * prediction_rate
    variance = target_rate * (1 - target_rate) * prediction_rate * (1 - prediction_rate)
    return covariance <= MIN_CORRELATION_Z * math.sqrt(variance / len(targets))


# ---- Feature scaling


class MinMaxScaler(NamedTuple):
    """Maps one feature to the range 0 to 1, optionally through a logarithm."""

    minimum: float
    maximum: float
    log_offset: float  # added before the logarithm; 0 means no logarithm

    @property
    def is_constant(self) -> bool:
        minimum, maximum = self.get_bounds()
        return minimum == maximum

    def apply_log(self, values: Vector) -> Iterable[float]:
        """Return log(value + `log_offset`) of each value. A negative value counts as 0."""
        if not (offset := self.log_offset):
            return values
        return map(math.log, (offset if value < 0 else value + offset for value in values))

    def get_bounds(self) -> Vector:
        return list(self.apply_log([self.minimum, self.maximum]))

    def transform_values(self, values: Vector) -> Vector:
        return normalizar(self.apply_log(values), *self.get_bounds())


def scale_features(features: Columns, log_offsets: Vector) -> tuple[list[MinMaxScaler], Columns]:
    """Fit a scaler to each column of `features`. Return the scalers and the scaled columns."""
    scalers = [
        MinMaxScaler(min(column), max(column), offset)
        for column, offset in zip(features, log_offsets)
    ]
    return scalers, list(map(MinMaxScaler.transform_values, scalers, features))


def calculate_log_offset(values: Vector) -> float:
    """Return a hundredth of the smallest positive value, so that 0 has a logarithm."""
    return min((value for value in values if value > 0), default=1) / 100


def standardize_values(values: Vector, scale_factor: float = 1) -> tuple[float, float, Vector]:
    """Return the center (median), the scale (mean absolute deviation) and the scaled `values`.

    >>> standardize_values([1, 2, 6, 2])
    (2, 1.25, [-0.8, 0.0, 3.2, 0.0])
    """
    center = calculate_median_high(values)
    scale = scale_factor * calculate_mean([abs(value - center) for value in values]) or 1
    return center, scale, [(value - center) / scale for value in values]


def unstandardize_weights(weights: Vector, centers: Vector, scales: Vector) -> list[float]:
    """Convert `weights` and their final bias from standardized to original features.

    >>> unstandardize_weights([6, 1], centers=[10], scales=[2])
    [3.0, -29.0]
    """
    coefficients = [weight / scale for weight, scale in zip(weights, scales)]
    return [*coefficients, weights[-1] - suma_pesada(coefficients, centers)]


# ---- A trained network


class Network(NamedTuple):
    """One output unit, optionally behind a hidden layer, on min-max scaled features."""

    scalers: list[MinMaxScaler]
    hidden_layer: Layer
    weights: list[float]
    epoch_errors: list[float]  # sums of squared errors; for classification, error counts

    def calculate_scores(self, features: Columns) -> Vector:
        """Return the output unit's weighted sum for each row of `features`."""
        if not self.hidden_layer:  # the min-max scaling is folded into the coefficients
            rows = zip(*map(MinMaxScaler.apply_log, self.scalers, features), repeat(1.0))
            return list(map(sumprod, repeat(self.calculate_coefficients()), rows))
        rows = zip(*map(MinMaxScaler.transform_values, self.scalers, features), repeat(1.0))
        return [sumprod(self.weights, activate_layer(self.hidden_layer, row)) for row in rows]

    def calculate_coefficients(self) -> list[float]:
        """Return the weights and bias for unscaled features. Requires no hidden layer."""
        minimums, maximums = zip(*(scaler.get_bounds() for scaler in self.scalers))
        ranges = [maximum - minimum or math.inf for minimum, maximum in zip(minimums, maximums)]
        return unstandardize_weights(self.weights, minimums, ranges)


def activate_layer(layer: Layer, features: Vector) -> Vector:
    """Return the ReLU outputs of `layer` and a constant 1; `features` if `layer` is empty.

    >>> activate_layer([[2.0, -2.0], [1.0, 1.0]], [3, 1])
    [7.0, 0.0, 1.0]
    """
    if not layer:
        return features
    scores = map(sumprod, zip(*layer), repeat(features))
    return [0.0 if score < 0 else score for score in scores] + [1.0]


def calculate_permutation_importance(network: Network, features: Columns) -> list[float]:
    """Return each feature's share of the change in score when it alone is shuffled."""
    rng, row_count = Random(SEMILLA), 150
    indexes = rng.choices(range(len(features[0])), k=row_count)
    sample = [select_items(column, indexes) for column in features]
    original_scores, changes = network.calculate_scores(sample), []
    for index, column in enumerate(sample):
        shuffled = replace_column(sample, index, rng.sample(column, row_count))
        changes.append(
            fsum(map(abs, map(sub, original_scores, network.calculate_scores(shuffled))))
        )
    return [change / (fsum(changes) or 1) for change in changes]


def replace_column(features: Columns, index: int, column: Vector) -> Columns:
    return [*features[:index], column, *features[index + 1 :]]


# ---- Training algorithms

MAX_SCORE = 1e6  # gradient descent has diverged beyond this
MIN_GRADIENT_ERROR = 1e-13  # a smaller error is floating-point rounding
MIN_STEPS_PER_EPOCH = 200  # gradient descent repeats a smaller dataset within each epoch
INITIAL_HIDDEN_WEIGHT = 0.3


def fit_perceptron(parameters: Hyperparameters, log_offsets: Vector, dataset: Dataset) -> Network:
    """Fit the classic perceptron: random initial weights, constant learning rate."""
    rng = Random(parameters.seed)
    scalers, columns = scale_features(dataset.features, log_offsets)
    samples: list[Sample] = list(zip(zip(*columns, repeat(1.0)), dataset.targets))
    weights = [rng.uniform(-1, 1) for _ in range(len(columns) + 1)]
    learning_rates = [parameters.learning_rate] * parameters.epoch_count
    return Network(scalers, [], weights, entrenar(weights, samples, learning_rates, rng))


class FixedPermutationRandom(Random):
    """A faster `shuffle`, which draws one permutation and applies it on every call."""

    permutation: Sequence[int] = ()

    def shuffle(self, items: Any) -> None:
        self.permutation = self.permutation or self.sample(range(len(items)), len(items))
        items[:] = select_items(items, self.permutation)


def build_decay_schedule(initial_rate: float, epoch_count: int) -> Vector:
    """Return learning rates that decay linearly from `initial_rate` toward zero."""
    return [initial_rate * (1 - epoch / epoch_count) for epoch in range(epoch_count)]


def make_thermal_rule(initial_rate: float) -> UpdateRule:
    """Return Frean's thermal perceptron rule, with a margin.

    The step decays exponentially with the distance from the decision boundary, so a
    mislabelled sample has little effect.
    """

    def apply_thermal_rule(
        weights: list[float], features: Vector, target: float, learning_rate: float
    ) -> float:
        score, temperature = sumprod(weights, features), learning_rate / initial_rate
        if (score if target else -score) < temperature * 0.5:
            step = learning_rate * math.exp(-abs(score) / temperature)
            update_weights(weights, features, step if target else -step)
            return 1.0 if (score > 0.0) != target else 0.0
        return 0.0

    return apply_thermal_rule


def fit_thermal_perceptron(
    parameters: Hyperparameters, log_offsets: Vector, dataset: Dataset
) -> Network:
    """Fit the thermal perceptron, which converges even if `dataset` is not linearly separable."""
    scalers, columns = scale_features(dataset.features, log_offsets)
    centers, scales, standardized = zip(*map(standardize_values, columns))
    samples: list[Sample] = []
    for features, target in zip(zip(*standardized, repeat(1.0)), dataset.targets):
        norm = math.sqrt(sumprod(features, features))  # so that outliers weigh no more
        samples.append(([value / norm for value in features], target))
    weights = [0.0] * (len(columns) + 1)
    learning_rates = build_decay_schedule(parameters.learning_rate, parameters.epoch_count)
    update_rule = make_thermal_rule(parameters.learning_rate)
    rng = FixedPermutationRandom(parameters.seed)
    epoch_errors = entrenar(weights, samples, learning_rates, rng, update_rule)
    return Network(scalers, [], unstandardize_weights(weights, centers, scales), epoch_errors)


def apply_gradient_step(
    task: Task,
    hidden_layer: Layer,
    weights: list[float],
    features: Vector,
    target: float,
    learning_rate: float,
) -> float:
    """Backpropagate log loss or squared error for one sample. Return the squared error.

    Each layer's step is divided by the squared norm of its inputs, to suit any width.
    Raise `FloatingPointError` if training has diverged.
    """
    activations = activate_layer(hidden_layer, features)
    score = sumprod(weights, activations)
    if not abs(score) < MAX_SCORE:
        raise FloatingPointError
    error = target - task.apply_activation(score)
    if abs(error) > MIN_GRADIENT_ERROR:
        gradients = [weight if active else 0.0 for weight, active in zip(weights, activations)]
        step = learning_rate * error / sumprod(features, features)
        for feature_weights, feature in zip(hidden_layer, features):
            if feature:
                feature_weights[:] = map(
                    math.fma, gradients, repeat(step * feature), feature_weights
                )
        output_step = learning_rate * error / sumprod(activations, activations)
        weights[:] = map(math.fma, activations, repeat(output_step), weights)
    return (target - task.decode_score(score)) ** 2


def initialize_weights(feature_count: int, width: int, rng: Random) -> tuple[Layer, list[float]]:
    """Return a hidden layer of `width` active units, and output weights of alternating sign."""
    if not width:
        return [], [0.0] * (feature_count + 1)
    limit = INITIAL_HIDDEN_WEIGHT
    layer = [[rng.uniform(-limit, limit) for _ in range(width)] for _ in range(feature_count)]
    weights = [(-1) ** index / math.sqrt(width) for index in range(width)]
    return [*layer, [limit] * width], [*weights, 0.0]


def fit_sgd(
    task: Task, parameters: Hyperparameters, log_offsets: Vector, dataset: Dataset
) -> Network:
    """Fit a linear regression or a hidden layer by stochastic gradient descent."""
    rng = Random(parameters.seed)
    scalers, columns = scale_features(dataset.features, log_offsets)
    scale_factor = math.sqrt(len(columns))
    centers, scales, standardized = zip(*map(standardize_values, columns, repeat(scale_factor)))
    target_center, target_scale, targets = 0.0, 1.0, dataset.targets
    if not task.classes:
        target_center, target_scale, targets = standardize_values(targets)
    repeat_count = math.ceil(MIN_STEPS_PER_EPOCH / len(targets))
    samples: list[Sample] = list(zip(zip(*standardized, repeat(1.0)), targets))
    layer, weights = initialize_weights(len(columns), parameters.hidden_unit_count, rng)
    learning_rates = build_decay_schedule(2 * parameters.learning_rate, parameters.epoch_count)
    update_rule = partial(apply_gradient_step, task, layer)
    errors = entrenar(weights, samples * repeat_count, learning_rates, rng, update_rule)

    if layer:
        units = [unstandardize_weights(unit, centers, scales) for unit in zip(*layer)]
        layer = [list(feature_weights) for feature_weights in zip(*units)]
    else:
        weights = unstandardize_weights(weights, centers, scales)
    weights = [weight * target_scale for weight in weights]
    weights[-1] += target_center
    errors = [error * target_scale**2 / repeat_count for error in errors]
    return Network(scalers, layer, weights, errors)


# ---- Model selection by cross-validation


class Model(Protocol):
    def calculate_scores(self, features: Columns) -> Vector: ...


class Algorithm(Enum):
    BASELINE = auto()  # a fixed model
    DECISION_STUMP = auto()
    PERCEPTRON = auto()
    THERMAL_PERCEPTRON = auto()
    LINEAR_REGRESSION = auto()
    HIDDEN_LAYER = auto()


class ValidationFailure(Enum):
    """Why a model is not trusted."""

    TOO_FEW_SAMPLES = auto()
    SINGLE_GROUP = auto()
    CHANCE_LEVEL = auto()
    NOT_SIGNIFICANT = auto()  # a good score, on too few rows to rule out chance
    NOT_MONOTONIC = auto()
    WORSE_THAN_BASELINE = auto()


class Estimator[M: Model](NamedTuple):
    algorithm: Algorithm
    fit: Callable[[Dataset], M]
    scale_mode: ScaleMode = ScaleMode.PLAIN

    @property
    def is_network(self) -> bool:
        return self.algorithm not in (Algorithm.BASELINE, Algorithm.DECISION_STUMP)


class FitResult[M: Model](NamedTuple):
    """A trained model, and its estimator's cross-validation score."""

    model: M
    estimator: Estimator[M]
    candidates: Sequence[Estimator[M]]  # all that were cross-validated
    available_row_count: int  # before sampling
    training_set: Dataset
    validation_set: Dataset
    validation_predictions: Vector  # each by a model that was not trained on that row
    validation_error: float
    validation_failure: ValidationFailure | None = None


def predict_targets(task: Task, model: Model, features: Columns) -> list[float]:
    return list(map(task.decode_score, model.calculate_scores(features)))


def calculate_error_rate(dataset: Dataset, model: Model) -> float:
    predictions = predict_targets(CLASSIFICATION, model, dataset.features)
    return CLASSIFICATION.calculate_error(dataset.targets, predictions)


def sample_dataset(
    task: Task, dataset: Dataset, seed: int, rows_per_feature: int = TRAINING_ROWS_PER_FEATURE
) -> Dataset:
    """Sample `dataset` as if it had at least 20 features. Top a rare class up to 5%."""
    limit = rows_per_feature * max(20, len(dataset.features))
    indexes = sample_indexes(range(len(dataset.targets)), limit, seed)
    min_class_size = limit // 20
    for label in task.classes:
        if select_items(dataset.targets, indexes).count(label) < min_class_size:
            class_indexes = find_indexes(dataset.targets, partial(eq, label))
            indexes = sorted({*indexes, *sample_indexes(class_indexes, min_class_size, seed)})
    return dataset.select_rows(indexes)


def fit_network(
    task: Task,
    algorithm: Algorithm,
    parameters: Hyperparameters,
    log_offsets: Vector,
    dataset: Dataset,
) -> Network:
    if algorithm is Algorithm.PERCEPTRON:
        return fit_perceptron(parameters, log_offsets, dataset)
    if algorithm is Algorithm.THERMAL_PERCEPTRON:
        return fit_thermal_perceptron(parameters, log_offsets, dataset)
    return fit_sgd(task, parameters, log_offsets, dataset)


def build_estimators(
    task: Task, parameters: Hyperparameters, log_offsets: Vector, algorithm: Algorithm
) -> list[Estimator[Network]]:
    """Return one estimator for each scaling that `parameters.scale_mode` allows."""
    fit = partial(fit_network, task, algorithm, parameters)
    plain = Estimator(algorithm, partial(fit, [0.0] * len(log_offsets)))
    logarithmic = Estimator(algorithm, partial(fit, log_offsets), ScaleMode.LOG)
    if parameters.scale_mode is ScaleMode.PLAIN or not any(log_offsets):
        return [plain]
    return [logarithmic] if parameters.scale_mode is ScaleMode.LOG else [plain, logarithmic]


def list_network_estimators(
    task: Task, training_set: Dataset, log_offsets: Vector, parameters: Hyperparameters
) -> list[Estimator[Network]]:
    """Return the candidates. The classic perceptron is one only if it fits every sample."""
    build = partial(build_estimators, task, parameters, log_offsets)
    if parameters.hidden_unit_count:
        return build(Algorithm.HIDDEN_LAYER)
    if not task.classes:
        return build(Algorithm.LINEAR_REGRESSION)
    classic = build(Algorithm.PERCEPTRON)[0]
    thermal = build(Algorithm.THERMAL_PERCEPTRON)
    small_sample = sample_dataset(task, training_set, parameters.seed, rows_per_feature=5)
    for dataset in small_sample, training_set:  # the small sample fails fast
        if calculate_error_rate(dataset, classic.fit(dataset)):
            return thermal
    return [classic] if len(training_set.targets) < MIN_SAMPLE_COUNT else [classic, *thermal]


def split_group_folds(
    training_set: Dataset, dataset: Dataset, parameters: Hyperparameters
) -> tuple[Dataset, list[Fold]]:
    """Return a validation sample of `dataset`, and folds with no group on both sides."""
    indexes = sample_indexes(range(len(dataset.targets)), MAX_VALIDATION_ROWS, parameters.seed)
    sample = dataset.select_rows(indexes)
    groups = list(dict.fromkeys(sample.groups))
    Random(parameters.seed).shuffle(groups)
    cost_factor = max(1, parameters.hidden_unit_count / 4)  # a wide layer gets fewer folds
    folds, row_count = [], 0
    for fold_index in range(min(FOLD_COUNT, len(groups))):
        held_out = set(groups[fold_index::FOLD_COUNT])
        validation_indexes = find_indexes(sample.groups, held_out.__contains__)
        training_indexes = [
            index for index, group in enumerate(training_set.groups) if group not in held_out
        ]
        if training_indexes:
            folds.append((training_indexes, validation_indexes))
        row_count += len(validation_indexes)
        has_enough_groups = len(folds) * len(held_out) * cost_factor >= STABLE_GROUP_COUNT
        if has_enough_groups and row_count * cost_factor >= STABLE_ROW_COUNT:
            break
    return sample, folds


def cross_validate[M: Model](
    task: Task,
    dataset: Dataset,
    training_set: Dataset,
    estimators: list[Estimator[M]],
    parameters: Hyperparameters,
) -> tuple[Dataset, dict[Estimator[M], list[float]]]:
    """Return the validation set, and each estimator's out-of-fold predictions for it."""
    sample, folds = split_group_folds(training_set, dataset, parameters)
    predictions: dict[Estimator[M], list[float]] = {estimator: [] for estimator in estimators}
    for training_indexes, validation_indexes in folds:
        fold_set = training_set.select_rows(training_indexes)
        fold_set = sample_dataset(task, fold_set, parameters.seed, TRAINING_ROWS_PER_FEATURE // 2)
        features = sample.select_rows(validation_indexes).features
        for estimator in estimators:
            predictions[estimator] += predict_targets(task, estimator.fit(fold_set), features)
    return sample.select_rows([*indexes for _, indexes in folds]), predictions


def select_models[M: Model](
    task: Task,
    dataset: Dataset,
    training_set: Dataset,
    estimators: list[Estimator[M]],
    parameters: Hyperparameters,
) -> list[FitResult[M]]:
    """Fit the best network. Unless it beats the best simpler model, list that one first."""
    validation_set, predictions = cross_validate(
        task, dataset, training_set, estimators, parameters
    )
    targets = validation_set.targets
    errors = {each: task.calculate_error(targets, predictions[each]) for each in estimators}
    ranking = sorted(estimators, key=errors.__getitem__)
    selected = [next(estimator for estimator in ranking if estimator.is_network)]
    simpler = next((estimator for estimator in ranking if not estimator.is_network), None)
    if simpler and not task.is_better(targets, predictions[selected[0]], predictions[simpler]):
        selected.insert(0, simpler)
    results = []
    for estimator in selected:
        model, row_count = estimator.fit(training_set), len(dataset.targets)
        scores = validation_set, predictions[estimator], errors[estimator]
        result = FitResult(model, estimator, estimators, row_count, training_set, *scores)
        results.append(result._replace(validation_failure=find_validation_failure(task, result)))
    return results


def find_validation_failure(task: Task, fit_result: FitResult[Any]) -> ValidationFailure | None:
    """Return the first validation check that `fit_result` fails. Duplicate rows count once."""
    features, all_targets, groups = fit_result.validation_set
    if len(fit_result.training_set.targets) < MIN_SAMPLE_COUNT:
        return ValidationFailure.TOO_FEW_SAMPLES
    if not all_targets:
        return ValidationFailure.SINGLE_GROUP
    rows = zip(all_targets, fit_result.validation_predictions, groups, *features)
    targets, predictions, *_ = zip(*dict.fromkeys(rows))
    baseline = [task.calculate_baseline(all_targets)] * len(targets)
    is_insignificant = task.classes and is_chance_agreement(targets, predictions)
    if not is_insignificant and task.is_better(targets, predictions, baseline):
        return None
    good_error = GOOD_ERROR_RATIO * task.calculate_error(targets, baseline)
    if task.calculate_error(targets, predictions) <= good_error > 0:
        return ValidationFailure.NOT_SIGNIFICANT
    return ValidationFailure.CHANCE_LEVEL


def calculate_strengths(network: Network) -> list[float]:
    """Return each weight's magnitude relative to the largest; 0 for a constant feature."""
    pairs = zip(network.weights, network.scalers)
    magnitudes = [0 if scaler.is_constant else abs(weight) for weight, scaler in pairs]
    return normalizar(magnitudes, 0, max(magnitudes))


def summarize_weights(network: Network) -> tuple[list[bool], int]:
    """Return whether each varying feature's weight is positive, and the strongest's index."""
    strengths = calculate_strengths(network)
    pairs = zip(network.weights, strengths)
    signs = [weight > 0 and strength > EPSILON for weight, strength in pairs]
    return signs, strengths.index(max(strengths))


def is_seed_sensitive(
    task: Task, fit_result: FitResult[Any], network: Network, parameters: Hyperparameters
) -> bool:
    """Return whether another seed flips a weight of `network`, or changes the strongest."""
    log_offsets = [scaler.log_offset for scaler in network.scalers]
    fit = partial(fit_network, task, fit_result.estimator.algorithm)
    networks = (
        fit(parameters._replace(seed=seed), log_offsets, fit_result.training_set)
        for seed in COMPARISON_SEEDS
    )
    return any(summarize_weights(other) != summarize_weights(network) for other in networks)


def find_outlier_indexes(values: Vector) -> list[int]:
    """Return the indexes of up to 2% of `values` at each end that a wide gap isolates.

    The gap must be over three times the range of the remaining values.

    >>> find_outlier_indexes([*range(20), 999]), find_outlier_indexes([2**n for n in range(20)])
    ([20], [])
    """
    if len(values) < 10:
        return []
    tail_size = len(values) // 50 + 1
    sample = sorted(values[: 10 * tail_size])  # its trimmed range is a lower bound
    if max(values) - min(values) <= 4 * (sample[-1 - tail_size] - sample[tail_size]):
        return []
    sorted_values = sorted(values)
    if not (min_gap := 3 * (sorted_values[-1 - tail_size] - sorted_values[tail_size])):
        return []
    lower_gaps = pairwise(sorted_values[: tail_size + 1])
    upper_gaps = pairwise(sorted_values[-1 - tail_size :])
    low = max((above for below, above in lower_gaps if above - below > min_gap), default=-math.inf)
    high = min((below for below, above in upper_gaps if above - below > min_gap), default=math.inf)
    return find_indexes(values, lambda value: not low <= value <= high)


# ======================================================================================
# 3. Replenishment
# ======================================================================================

SALES, STOCK, LEAD_TIME = range(3)  # the feature index of each name in ENTRADAS
DAYS_PER_MONTH = 30
NO_DATE = date.min  # so that undated rows sort first

type ProductKey = tuple[str, str, str]  # code, casefolded name, casefolded location
type DailyUnits = dict[date, float]


class Field(StrEnum):
    """What a column holds. The values are the roles that --column accepts."""

    PRODUCT = auto()
    CODE = auto()
    LOCATION = auto()
    DATE = auto()
    MONTHLY_SALES = auto()
    STOCK = auto()
    SUPPLIER_LEAD_TIME = auto()
    ON_ORDER = auto()
    REORDER = auto()
    ORDER_QUANTITY = auto()
    SUPPLIER = auto()
    UNIT_COST = auto()
    PACK = auto()
    MIN_STOCK = auto()
    QUANTITY = auto()  # of a sales line
    STATUS = auto()
    ACTIVE = auto()
    VARIANT = auto()
    RECEIPT_ID = "order"
    HANDLE = auto()  # shared by the variants of one product
    LOT = auto()
    COMPONENT = "part"
    COMPONENT_QUANTITY = "part_quantity"
    NOTE = auto()
    SUGGESTED = auto()


class DemandFlag(Enum):
    """A sales pattern that makes a demand estimate unreliable."""

    AMBIGUOUS_SALES = auto()
    FEW_SELLING_DAYS = auto()
    STOPPED_SELLING = auto()
    NEW_PRODUCT = auto()


class DemandEstimate(NamedTuple):
    monthly_sales: float = nan
    total_units: float = nan
    outlier_cap: float = nan  # the units that an outlier day was reduced to
    flag: DemandFlag | None = None
    active_monthly_sales: float = nan  # of a new or stopped product, while it was selling
    stockout_days: int = 0  # excluded from the rate
    has_fractions: bool = False  # it is sold by weight or length
    excess_return: float = 0  # returned units that no earlier sales can account for


NO_DEMAND_ESTIMATE = DemandEstimate()


class Product(NamedTuple):
    """A product's stock, demand and supplier terms on one date. NaN is a missing value."""

    name: str = ""
    monthly_sales: float = nan
    stock: float = nan
    supplier_lead_time: float = nan  # in days
    on_order: float = 0
    min_stock: float = nan
    pack: float = nan
    unit_cost: float = nan
    supplier: str = ""
    code: str = ""
    location: str = ""
    date: date = NO_DATE
    key: ProductKey = ("", "", "")
    line_number: int = 0
    invalid_field: Field | None = None  # one that the order depends on, and did not parse
    is_inactive: bool = False  # archived, untracked or a kit, and so never ordered
    demand: DemandEstimate = NO_DEMAND_ESTIMATE

    @property
    def inventory_position(self) -> float:
        return self.stock + self.on_order

    @property
    def days_of_cover(self) -> float:
        if self.monthly_sales > 0:
            return (self.stock + self.on_order) * DAYS_PER_MONTH / self.monthly_sales
        return nan

    @property
    def has_stockout_risk(self) -> bool:
        """Whether the inventory position is below the demand over the lead time."""
        lead_time_demand = self.monthly_sales * self.supplier_lead_time / DAYS_PER_MONTH
        return self.stock + self.on_order < lead_time_demand - EPSILON

    @property
    def pack_size(self) -> float:
        return self.pack if self.pack > 0 else 1

    @property
    def is_complete(self) -> bool:
        """Whether every feature has a value."""
        return not isnan(self.monthly_sales + self.stock + self.on_order + self.supplier_lead_time)

    def is_divisible_into(self, quantity: float) -> bool:
        """Return whether `quantity` is whole, or the product is stocked or sold in fractions."""
        if quantity.is_integer():
            return True
        return bool(self.stock % 1 or self.pack_size % 1 or self.demand.has_fractions)


class Proposal(Enum):
    """What the program proposed on the sheet row that a decision comes from."""

    REORDER = auto()
    CHECK = auto()
    WAIT = auto()
    AWAIT_DELIVERY = auto()  # check, because an earlier order might still arrive


class Decision(NamedTuple):
    """The buyer's answer about `product`. It is NaN while undecided."""

    product: Product
    reorder: float = nan
    order_quantity: float = nan
    proposal: Proposal | None = None
    is_override: bool = False  # the buyer changed the proposal
    is_confirmed: bool = False  # the proposal stands on this week's filed sheet

    def replace_product(self, product: Product) -> Decision:
        return Decision(product, *self[1:])


type DecisionsByProduct = dict[ProductKey, list[Decision]]


class Reason(Enum):
    """Why an order line is not the plain result of the reorder policy."""

    BUYER_ORDERED = auto()
    BUYER_WAITED = auto()
    FIXED_QUANTITY = auto()
    DISCONTINUED = auto()
    REJECTED = auto()
    ORDER_OVERDUE = auto()
    ORDER_UNCONFIRMED = auto()
    ORDER_QUANTITY_UNKNOWN = auto()
    ORDER_COPIES_DIFFER = auto()
    ORDER_PRODUCT_AMBIGUOUS = auto()
    ORDER_NOT_IN_STOCK_FILE = auto()
    CONFIRMED = auto()
    CONFIRMED_BLANK = auto()
    FRACTIONAL_QUANTITY = auto()
    AMBIGUOUS_SALES = auto()
    FEW_SELLING_DAYS = auto()
    NEW_PRODUCT = auto()
    STOPPED_SELLING = auto()
    SOLD_OUT = auto()
    NO_SUPPLIER = auto()
    NOT_ON_SHEET = auto()
    MISSING_VALUE = auto()
    INVALID_VALUE = auto()
    DUPLICATE_ROWS = auto()
    IMPLAUSIBLE_LEAD_TIME = auto()
    NEGATIVE_STOCK = auto()
    STOCKOUT_RISK = auto()
    EXCESSIVE_QUANTITY = auto()
    ABOVE_TRAINING_RANGE = auto()
    ZERO_DEMAND_NEGATIVE_STOCK = auto()
    ZERO_DEMAND_BELOW_MINIMUM = auto()
    ZERO_DEMAND_BELOW_FLOOR = auto()


class SheetRecord(NamedTuple):
    """What an earlier sheet says about one product: its stock, and any order."""

    date: date
    stock: float
    units: float = 0  # if the quantity is unknown, a presumed one
    uncertainty: Reason | None = None  # why the order may not be as recorded
    is_draft: bool = False  # neither confirmed nor edited, so it may never have been sent


class Review(NamedTuple):
    """A reason to check a product by hand, should the policy reorder it."""

    reason: Reason
    earlier_order: SheetRecord | None = None


def is_same_quantity(first: float, second: float) -> bool:
    """Return whether two quantities are equal or both blank."""
    return first == second or (isnan(first) and isnan(second))


def build_records[R: tuple[Any, ...]](record_type: type[R], rows: Iterable[Any]) -> list[R]:
    """Return `rows`, each of which has every field, as named tuples. It avoids a call per row."""
    return list(map(tuple.__new__, repeat(record_type), rows))


def list_products(decisions: Iterable[Decision]) -> list[Product]:
    return [decision.product for decision in decisions]


def group_by_product(decisions: Iterable[Decision]) -> DecisionsByProduct:
    return group_by(decisions, attrgetter("product.key"))


def build_features(products: Sequence[Product]) -> Columns:
    """Return the columns of ENTRADAS. The stock feature is the inventory position."""
    return (
        [product.monthly_sales for product in products],
        [product.stock + product.on_order for product in products],
        [product.supplier_lead_time for product in products],
    )


def build_dataset(decisions: Sequence[Decision]) -> Dataset:
    products = list_products(decisions)
    targets = [decision.reorder for decision in decisions]
    return Dataset(build_features(products), targets, [product.key for product in products])


# ---- The trading calendar

MONTHLY_PERIODS = range(28, 32)  # days between the dates of monthly totals
HALF_LIFE_DAYS = 30  # of the exponential weighting of sales
MIN_CLOSURE_DAYS, MIN_CLOSURE_GAP_RATIO = 5, 4  # a longer gap in all sales is a closure
WRONG_YEAR_DAYS = 300  # a few dates so far after the rest have a mistyped year


class TradingCalendar(NamedTuple):
    """The dates of a shop's sales. Closures count as no time."""

    ages: dict[date, int]  # trading days from each date to the last
    weights: dict[date, float]
    total_weight: float  # of all trading days, with or without sales
    period_days: float  # the days that each date stands for
    last_date: date  # of any sale, even in an excluded period
    is_daily: bool = False  # receipts or daily totals, as opposed to longer periods
    excluded_dates: Collection[date] = ()  # outliers, and an incomplete last period


def calculate_span_weight(ages: range, period_days: float) -> float:
    """Return the total weight of the periods whose age is in `ages`, by the geometric series."""
    first, stop = math.ceil(ages.start / period_days), math.ceil(ages.stop / period_days)
    ratio: float = 0.5 ** (period_days / HALF_LIFE_DAYS)
    return period_days * (ratio**first - ratio**stop) / (1 - ratio)


def calculate_gaps(dates: Iterable[date]) -> list[int]:
    return [(later - earlier).days for earlier, later in pairwise(dates)]


def count_days_in_month(day: date) -> int:
    return calendar.monthrange(day.year, day.month)[1]


def infer_period_days(dates: Sequence[date]) -> int:
    """Return the spacing of the sorted `dates` if it is a regular 7 days or more, or else 1."""
    gaps = calculate_gaps(dates)
    period = int(calculate_median_high(gaps or [1]))
    regular_count = sum(abs(gap - period) <= period / 7 for gap in gaps)
    return period if period >= 7 and 3 * regular_count >= 2 * len(gaps) else 1


def split_trading_periods(dates: Sequence[date]) -> list[list[date]]:
    """Split the sorted `dates` at each closure: a gap far above the 80th percentile of gaps."""
    gaps = calculate_gaps(dates)
    usual_gap = sorted(gaps)[4 * (len(gaps) - 1) // 5] if gaps else 1
    periods = [[dates[0]]]
    for day, gap in zip(dates[1:], gaps):
        if gap > max(MIN_CLOSURE_DAYS, MIN_CLOSURE_GAP_RATIO * usual_gap):
            periods.append([])
        periods[-1].append(day)
    return periods


def find_outlier_dates(product_counts: Counter[date]) -> list[date]:
    """Return the short, isolated runs of dates that have few products or the wrong year."""
    usual_count = calculate_median_high(list(product_counts.values()))
    periods = split_trading_periods(sorted(product_counts))
    min_length = min(7, max(map(len, periods)))
    outliers, last_valid_date = [], date.max
    for period in periods:
        total_count = sum(product_counts[day] for day in period)
        is_sparse = total_count <= max(1, len(period) * usual_count / 2)
        has_wrong_year = (period[0] - last_valid_date).days > WRONG_YEAR_DAYS
        if len(period) < min_length and (is_sparse or has_wrong_year):
            outliers += period
        else:
            last_valid_date = period[-1]
    return outliers


def build_trading_calendar(
    dates: Sequence[date], period_days: int, last_date: date, is_daily: bool
) -> TradingCalendar:
    """Return the calendar of the sorted `dates`, each of which stands for `period_days`."""
    ages, max_age = dict[date, int](), -period_days
    for period in reversed(split_trading_periods(dates)):
        ages |= {day: max_age + period_days + (period[-1] - day).days for day in period}
        max_age = ages[period[0]]
    weights = {day: 0.5 ** (age / HALF_LIFE_DAYS) for day, age in ages.items()}
    if period_days in MONTHLY_PERIODS:
        total_weight = fsum(count_days_in_month(day) * weights[day] for day in dates)
    else:
        period_count = round(max_age / period_days) + 1
        total_weight = calculate_span_weight(range(period_count * period_days), period_days)
    return TradingCalendar(ages, weights, total_weight, period_days, last_date, is_daily)


# ---- Demand

SPIKE_RATIO = 3  # one day above this multiple of the next largest is an outlier
ENTRY_ERROR_RATIO = 50  # and so are two or three days above this multiple
MIN_SELLING_DAYS = 3  # sales on fewer days may never be repeated
NEW_PRODUCT_DAYS = 30  # a younger product's rate is diluted by the days before its launch
REGULAR_SELLING_DAYS = 6  # the mean gap between sales is meaningful from this many days
STOPPED_DAYS, STOPPED_GAP_RATIO = 28, 5  # with no sale for both, a product has stopped
STOCKOUT_DAYS, STOCKOUT_GAP_RATIO = 7, 8  # a gap in sales above both is a stockout
OBSOLETE_DAYS = 180  # with no sale for this long, a product has no demand

type Returns = list[tuple[date, float]]  # the units are negative


def subtract_returns(sales: DailyUnits, returns: Returns) -> tuple[DailyUnits, float]:
    """Return the net sales, and the returned units that exceed all earlier sales.

    The largest return goes first. It is subtracted from the latest day that sold at least
    as much, or else across the latest days. One that exceeds all earlier sales belongs to
    a sale before the export, and is not subtracted.

    >>> days = [date(2026, 9, day) for day in (1, 2, 3)]
    >>> [*subtract_returns(dict(zip(days, [9, 3, 3])), [(days[2], -8), (days[2], -4)])[0].values()]
    [1, 2, 0]
    """
    days, net_sales, excess = sorted(sales), dict(sales), 0.0
    for return_date, negative_units in sorted(returns, key=itemgetter(1, 0)):
        units, earlier_days = -negative_units, days[: bisect(days, return_date)][::-1]
        if sale_day := next((d for d in earlier_days if net_sales[d] >= units - EPSILON), None):
            net_sales[sale_day] -= units
        elif sum(map(net_sales.__getitem__, earlier_days)) < units - EPSILON:
            excess += units
        else:
            for day in earlier_days:
                net_sales[day], units = (
                    max(0, net_sales[day] - units),
                    max(0, units - net_sales[day]),
                )
    return net_sales, excess


def find_stockouts(selling_ages: list[int], is_out_of_stock: bool) -> list[range]:
    """Return the ages of each run of days without sales that is too long to be chance.

    `selling_ages` is ascending. The run up to today counts only if `is_out_of_stock`.

    >>> find_stockouts([10, 11, 12, 30, 31, 32], False), find_stockouts([*range(9, 15)], True)
    ([range(13, 30)], [range(0, 9)])
    """
    if len(selling_ages) < REGULAR_SELLING_DAYS:
        return []
    last_age, span = selling_ages[0], selling_ages[-1] - selling_ages[0]
    gaps = list(map(sub, selling_ages[1:], selling_ages))
    # Solved for gap: gap > STOCKOUT_GAP_RATIO * (span - gap) / (len(gaps) - 1).
    max_gap = max(STOCKOUT_DAYS, STOCKOUT_GAP_RATIO * span / (len(gaps) - 1 + STOCKOUT_GAP_RATIO))
    stockouts = []
    if is_out_of_stock and last_age > max(STOCKOUT_DAYS, STOCKOUT_GAP_RATIO * span / len(gaps)):
        stockouts.append(range(last_age))
    if max(gaps) > max_gap:
        pairs = zip(selling_ages, gaps)
        stockouts += [range(age + 1, age + gap) for age, gap in pairs if gap > max_gap]
    return stockouts


def calculate_outlier_cap(daily_units: Vector) -> float:
    """Return the most that one day's sales may count as, or NaN if no day is an outlier.

    >>> [calculate_outlier_cap(units) for units in ([2, 500, 1], [2, 6, 1], [2, 1, 2, 900, 901])]
    [6, nan, 6]
    """
    largest = sorted(daily_units, reverse=True)
    for outlier_count, ratio in (3, ENTRY_ERROR_RATIO), (2, ENTRY_ERROR_RATIO), (1, SPIKE_RATIO):
        has_enough_days = len(largest) > 3 * outlier_count - 2
        if has_enough_days and largest[outlier_count - 1] > ratio * largest[outlier_count]:
            return SPIKE_RATIO * largest[outlier_count]
    return nan


def select_selling_days(sales: DailyUnits) -> DailyUnits:
    if min(sales.values(), default=1) > EPSILON:
        return sales
    return {day: units for day, units in sales.items() if units > EPSILON}


def estimate_demand(
    sales: DailyUnits, returns: Returns, trading_calendar: TradingCalendar, is_out_of_stock: bool
) -> DemandEstimate:
    """Return the exponentially weighted monthly rate of net `sales`, over the days in stock."""
    ages, weights, total_weight, period_days, _, is_daily, _ = trading_calendar
    net_sales, excess = subtract_returns(sales, returns) if returns else (sales, 0)
    net_sales = select_selling_days(net_sales)
    if not net_sales or (is_daily and ages[max(net_sales)] >= OBSOLETE_DAYS):
        return DemandEstimate(0)
    daily_units, cap, stockouts = list(net_sales.values()), nan, []
    flag, active_sales = None, nan
    if is_daily:
        if (cap := calculate_outlier_cap(daily_units)) > 0:
            daily_units = [min(units, cap) for units in daily_units]
        selling_days = select_selling_days(sales) if returns else net_sales
        selling_ages = sorted(map(ages.__getitem__, selling_days))
        stockouts = find_stockouts(selling_ages, is_out_of_stock)
        flag, active_sales = classify_demand(daily_units, selling_ages[-1], selling_ages[0])
    total_weight -= sum(calculate_span_weight(stockout, period_days) for stockout in stockouts)
    weighted_units = sumprod(map(weights.__getitem__, net_sales), daily_units)
    monthly_sales = round(DAYS_PER_MONTH * weighted_units / total_weight, 2)
    total_units, stockout_days = sum(net_sales.values()), sum(map(len, stockouts))
    has_fractions = not all(map(float.is_integer, sales.values()))
    return DemandEstimate(
        monthly_sales, total_units, cap, flag, active_sales, stockout_days, has_fractions, excess
    )


def classify_demand(
    daily_units: Vector, first_age: int, last_age: int
) -> tuple[DemandFlag | None, float]:
    """Return any flag for a product's selling days, and its monthly sales while it sold."""
    if len(daily_units) < MIN_SELLING_DAYS:
        return DemandFlag.FEW_SELLING_DAYS, nan
    mean_gap = (first_age - last_age) / (len(daily_units) - 1)
    is_regular = len(daily_units) >= REGULAR_SELLING_DAYS
    if is_regular and last_age >= max(STOPPED_DAYS, STOPPED_GAP_RATIO * mean_gap):
        return DemandFlag.STOPPED_SELLING, DAYS_PER_MONTH * calculate_mean(daily_units) / mean_gap
    if first_age < NEW_PRODUCT_DAYS:
        return DemandFlag.NEW_PRODUCT, DAYS_PER_MONTH * fsum(daily_units) / (first_age + 1)
    return None, nan


# ---- The order ledger

MAX_LEAD_TIME_DAYS = 365  # a longer one is more likely an entry error
GRACE_PERIOD_DAYS = 7  # after this many days overdue, a new order replaces the old one
WRITE_OFF_DAYS = 60  # after this many days overdue, an order is lost
RECEIPT_TOLERANCE = 1 / 5  # of an order; a smaller shortfall is written off, not overdue


class OrderState(Enum):
    RECEIVED = auto()
    ON_ORDER = auto()
    OVERDUE = auto()
    WRITTEN_OFF = auto()


class LedgerEntry(NamedTuple):
    """One order. Its units are either received or `outstanding`, and those are in `state`."""

    order: SheetRecord
    due_date: date
    outstanding: float
    state: OrderState

    @property
    def is_open(self) -> bool:
        return self.state in (OrderState.ON_ORDER, OrderState.OVERDUE)


class CumulativeSales(NamedTuple):
    """A product's running total of sales minus returns."""

    start_date: date = date.max  # earlier sales are unknown
    dates: Sequence[date] = ()
    totals: Vector = (0,)  # before each of `dates`, and after the last

    def sum_between(self, after: date, through: date) -> float:
        return self.totals[bisect(self.dates, through)] - self.totals[bisect(self.dates, after)]


def estimate_received_units(
    earlier: SheetRecord, later: SheetRecord, monthly_sales: float, sales: CumulativeSales
) -> float:
    """Return the units received between two stock counts: the rise in stock plus the sales.

    Days before `sales` starts count at `monthly_sales`, but only if something was received,
    since a product that is out of stock sells nothing.
    """
    received = later.stock - earlier.stock + sales.sum_between(earlier.date, later.date)
    if not received > 0:
        return 0
    unknown_days = min((later.date - earlier.date).days, (sales.start_date - earlier.date).days - 1)
    if unknown_days > 0 and monthly_sales > 0:
        received += round(monthly_sales * unknown_days / DAYS_PER_MONTH)
    return received


def count_lead_days(product: Product) -> int:
    lead_time = product.supplier_lead_time
    return int(min(lead_time, MAX_LEAD_TIME_DAYS)) if lead_time > 0 else 0


def is_short_delivery(order: SheetRecord, outstanding: float) -> bool:
    return outstanding <= RECEIPT_TOLERANCE * order.units


def apply_receipt(entry: LedgerEntry, units: float) -> tuple[LedgerEntry, float]:
    """Return `entry` after receiving `units`, and any of them that it did not need."""
    order, due_date, outstanding, state = entry
    if units > outstanding - EPSILON:
        return LedgerEntry(order, due_date, 0, OrderState.RECEIVED), units - outstanding
    return LedgerEntry(order, due_date, outstanding - units, state), 0


def is_written_off(entry: LedgerEntry, record: SheetRecord) -> bool:
    """Return whether `entry` is no longer expected, as of the later `record`."""
    if (late_days := (record.date - entry.due_date).days) <= GRACE_PERIOD_DAYS:
        return False
    if record.units > 0 or entry.order.is_draft or late_days >= WRITE_OFF_DAYS:
        return True
    return is_short_delivery(entry.order, entry.outstanding)


def classify_open_entry(entry: LedgerEntry, today: date) -> LedgerEntry:
    if today <= entry.due_date:
        return entry
    is_short = is_short_delivery(entry.order, entry.outstanding)
    return entry._replace(state=OrderState.WRITTEN_OFF if is_short else OrderState.OVERDUE)


def build_ledger(
    records: Iterable[SheetRecord], product: Product, today: date, sales: CumulativeSales
) -> list[LedgerEntry]:
    """Return an entry for each order in the date-sorted `records`. Receipts fill the oldest."""
    lead_time, entries = timedelta(count_lead_days(product)), list[LedgerEntry]()
    open_entries, last_count = list[LedgerEntry](), SheetRecord(NO_DATE, nan)
    for record in chain(records, [SheetRecord(today, product.stock)]):
        if open_entries:
            received = estimate_received_units(last_count, record, product.monthly_sales, sales)
            previous_entries, open_entries = open_entries, []
            for entry in previous_entries:
                if received > 0:
                    entry, received = apply_receipt(entry, received)
                if not entry.outstanding:
                    entries.append(entry)
                elif record.date > entry.due_date and is_written_off(entry, record):
                    entries.append(LedgerEntry(*entry[:-1], OrderState.WRITTEN_OFF))
                else:
                    open_entries.append(entry)
        if record.units > 0:
            due_date = record.date + lead_time
            open_entries.append(LedgerEntry(record, due_date, record.units, OrderState.ON_ORDER))
        if not isnan(record.stock):
            last_count = record
    return entries + [classify_open_entry(entry, today) for entry in open_entries]


def sum_outstanding(entries: Iterable[LedgerEntry], state: OrderState) -> float:
    return fsum(entry.outstanding for entry in entries if entry.state is state)


def sum_open_units(entries: Iterable[LedgerEntry]) -> float:
    return fsum(entry.outstanding for entry in entries if entry.is_open)


def sum_ledger(entries: Sequence[LedgerEntry]) -> dict[OrderState, float]:
    """Return the units in each state. They add up to the units ordered."""
    totals = {state: sum_outstanding(entries, state) for state in OrderState}
    totals[OrderState.RECEIVED] = fsum(entry.order.units - entry.outstanding for entry in entries)
    return totals


class OpenOrders(NamedTuple):
    """One product's ledger, and what follows for this week's line."""

    entries: list[LedgerEntry]
    on_order: float  # of the certain orders that are not yet due
    review: Review | None


def reconcile_orders(
    records: list[SheetRecord], product: Product, today: date, sales: CumulativeSales
) -> OpenOrders:
    """Build the ledger of the certain orders, and review any that the uncertain ones would add."""
    uncertain = [record for record in records if record.uncertainty]
    certain = (
        [r._replace(units=0) if r.uncertainty else r for r in records] if uncertain else records
    )
    entries, review = build_ledger(certain, product, today, sales), None
    on_order = sum_outstanding(entries, OrderState.ON_ORDER)
    if overdue := [entry for entry in entries if entry.state is OrderState.OVERDUE]:
        review = Review(Reason.ORDER_OVERDUE, overdue[-1].order)
    if uncertain and (reason := (latest := uncertain[-1]).uncertainty):
        all_entries = build_ledger(records, product, today, sales)
        extra_units = sum_open_units(all_entries) - sum_open_units(entries)
        if not is_short_delivery(latest, extra_units):
            review = Review(reason, latest)
        entries += [entry for entry in all_entries if entry.order.uncertainty]
    return OpenOrders(entries, on_order, review)


# ---- The reorder policy

SAFETY_DAYS = 7  # of stock beyond the lead time, since the review period is a week
MIN_FLOOR_REORDER_RATE = 0.8  # a stock floor is kept if the buyer reorders this often below it
BISECTION_STEPS = 26


class DaysOfCoverModel(NamedTuple):
    """Reorder below `lead_time_multiple` lead times plus `safety_days` days of sales."""

    lead_time_multiple: float
    safety_days: float

    def calculate_reorder_points(self, features: Columns) -> Vector:
        """Return the reorder point of each row. Negative sales count as 0.

        >>> BASELINE_MODEL.calculate_reorder_points([[120], [50], [20]])
        [108.0]
        """
        multiple, safety_days = self
        return [
            (0 if sales < 0 else sales) * (multiple * lead_time + safety_days) / DAYS_PER_MONTH
            for sales, lead_time in zip(features[SALES], features[LEAD_TIME])
        ]

    def calculate_scores(self, features: Columns) -> Vector:
        """Return each row's shortfall: its reorder point minus its stock."""
        points = self.calculate_reorder_points(features)
        return [point - stock - EPSILON for point, stock in zip(points, features[STOCK])]


BASELINE_MODEL = DaysOfCoverModel(1, SAFETY_DAYS)  # users know it as the textbook rule


class NetworkModel(Network):
    """A network on ENTRADAS. The reorder point is the stock at which its score is 0."""

    def calculate_reorder_points(self, features: Columns) -> Vector:
        if self.hidden_layer:
            return self.bisect_reorder_points(features)
        scaler, slope = self.scalers[STOCK], self.calculate_coefficients()[STOCK]
        lowest_stocks = [scaler.minimum] * len(features[STOCK])
        scores = self.calculate_scores(replace_column(features, STOCK, lowest_stocks))
        origin = scaler.get_bounds()[0]
        points = [origin - score / slope for score in scores]
        if scaler.log_offset:  # the limit of 99 prevents an overflow
            return [math.exp(min(point, 99)) - scaler.log_offset for point in points]
        return points

    def bisect_reorder_points(self, features: Columns) -> Vector:
        """Search up to two years of sales above the stock if it reorders, and else below."""
        intervals = [
            (stock, stock + 24 * sales + 100) if score > 0 else (0, stock)
            for sales, stock, _, score in zip(*features, self.calculate_scores(features))
        ]
        for _ in range(BISECTION_STEPS):
            midpoints = [(low + high) / 2 for low, high in intervals]
            scores = self.calculate_scores(replace_column(features, STOCK, midpoints))
            intervals = [
                (midpoint, high) if score > 0 else (low, midpoint)
                for (low, high), midpoint, score in zip(intervals, midpoints, scores)
            ]
        return [high for _, high in intervals]


class ReorderPolicy(NamedTuple):
    """A model, and any stock floor below which to reorder regardless of sales."""

    model: DaysOfCoverModel | NetworkModel
    stock_floor: float | None = None

    def calculate_reorder_points(self, features: Columns) -> Vector:
        floor = max(self.stock_floor or 0, 0)
        points = self.model.calculate_reorder_points(features)
        return [floor if point < floor else point for point in points]

    def calculate_scores(self, features: Columns) -> Vector:
        scores = self.model.calculate_scores(features)
        if (floor := self.stock_floor) is None:
            return scores
        pairs = zip(scores, features[STOCK])
        return [max(score, EPSILON) if stock < floor else score for score, stock in pairs]


BASELINE_POLICY = ReorderPolicy(BASELINE_MODEL)


def fit_decision_stump(values: Vector, targets: Vector, min_gain: float = 0) -> float | None:
    """Return the threshold below which `targets` are mostly 1.

    Return None unless the 1s below some threshold outnumber the 0s by more than `min_gain`.
    Near-optimal thresholds are weighted in, so that label noise cannot move the result far.

    >>> fit_decision_stump([1, 2, 4, 6], [1, 1, 1, 0]), fit_decision_stump([1, 2, 4], [0, 0, 1])
    (5.0, None)
    """
    votes: dict[float, float] = defaultdict(float)
    for value, target in zip(values, targets):
        votes[value] += 2 * target - 1
    sorted_values = sorted(votes)
    gains = list(accumulate(map(votes.__getitem__, sorted_values)))
    if (max_gain := max(gains, default=0)) <= min_gain:
        return None
    cumulative_weights = list(accumulate([math.exp(gain - max_gain) for gain in gains]))
    index = bisect(cumulative_weights, cumulative_weights[-1] / 2)
    sorted_values.append(sorted_values[-1] + 1)
    return (sorted_values[index] + sorted_values[index + 1]) / 2


def fit_days_of_cover(dataset: Dataset) -> DaysOfCoverModel:
    """Fit one parameter: the safety days, or a multiple of the lead time or of the baseline."""
    selling = dataset.select_rows(find_indexes(dataset.features[SALES], lambda sales: sales > 0))
    monthly_sales, stocks, lead_times = selling.features
    cover_days = [stock * DAYS_PER_MONTH / sales for stock, sales in zip(stocks, monthly_sales)]
    safety_days = fit_decision_stump(list(map(sub, cover_days, lead_times)), selling.targets)
    models = [DaysOfCoverModel(1, round(safety_days or 0, 1))]
    for base_days in SAFETY_DAYS, 0:
        ratios = [days / (lead + base_days or 1) for days, lead in zip(cover_days, lead_times)]
        multiple = round(max(fit_decision_stump(ratios, selling.targets) or 0, 0), 2)
        models.append(DaysOfCoverModel(multiple, round(multiple * base_days, 2)))
    return min(models, key=partial(calculate_error_rate, dataset))


def fit_stock_floor(model: Model, dataset: Dataset) -> float | None:
    """Return the stock below which the buyer nearly always reorders although `model` waits."""
    scores = model.calculate_scores(dataset.features)
    waiting = dataset.select_rows(find_indexes(scores, lambda score: score <= 0))
    stocks, min_gain = waiting.features[STOCK], max(2, len(dataset.targets) / 150)
    if (threshold := fit_decision_stump(stocks, waiting.targets, min_gain)) is None:
        return None
    below = waiting.select_rows(find_indexes(stocks, lambda stock: stock < threshold))
    if not below.targets or calculate_mean(below.targets) < MIN_FLOOR_REORDER_RATE:
        return None
    highest_reordered = max(compress(below.features[STOCK], below.targets))
    higher_stocks = (stock for stock in dataset.features[STOCK] if stock > highest_reordered)
    return round((highest_reordered + min(higher_stocks, default=threshold)) / 2, 6)


def build_policy(model: DaysOfCoverModel | Network, floor: float | None = None) -> ReorderPolicy:
    return ReorderPolicy(NetworkModel(*model) if isinstance(model, Network) else model, floor)


def fit_with_stock_floor(
    fit: Callable[[Dataset], DaysOfCoverModel | Network], dataset: Dataset
) -> ReorderPolicy:
    """Fit a model. If a stock floor improves it, fit it again on the rows above that floor."""
    model, stocks = fit(dataset), dataset.features[STOCK]
    if isinstance(model, Network) and model.hidden_layer:  # it can represent a floor itself
        return build_policy(model)
    floor = fit_stock_floor(model, dataset)
    if floor is not None and max(stocks) >= floor:
        model = fit(dataset.select_rows(find_indexes(stocks, lambda stock: stock >= floor)))
    return build_policy(model, floor)


# ---- Training data for the policy

MAX_TRAINING_ROWS = 2000  # more would slow the training, and hardly change the policy
REJECTION_LIMIT = 3  # consecutive rejections; one or two may only mean "not yet"
CHANGE_POINT_Z = 3  # a McNemar z that none of many candidate dates reaches by chance
MAX_CHANGE_POINT_CANDIDATES = 12


def select_decided_rows(decisions: Iterable[Decision]) -> list[Decision]:
    """Return the `decisions` that have an answer, oldest first."""
    decided = [decision for decision in decisions if not isnan(decision.reorder)]
    return sorted(decided, key=attrgetter("product.date"))


def select_labeled_rows(decisions: Iterable[Decision]) -> list[Decision]:
    """Return the `decisions` that have an answer and every feature, oldest first."""
    return select_decided_rows([decision for decision in decisions if decision.product.is_complete])


def is_rejection(decision: Decision) -> bool:
    """Return whether the buyer set a listed line to 0, with no earlier order to wait for."""
    return decision.reorder == 0 and decision.proposal in (Proposal.REORDER, Proposal.CHECK)


def find_last_rejections(sheets: list[list[Decision]]) -> dict[ProductKey, int]:
    """Return the index of the last sheet on which each product stood at `REJECTION_LIMIT`."""
    rejection_counts, last_indexes = Counter[ProductKey](), dict[ProductKey, int]()
    for index, sheet in enumerate(sheets):
        for decision in sheet:
            if decision.reorder == 1:
                rejection_counts.pop(decision.product.key, None)
            elif is_rejection(decision):
                rejection_counts[decision.product.key] += 1
        for key, rejection_count in rejection_counts.items():
            if rejection_count >= REJECTION_LIMIT:
                last_indexes[key] = index
    return last_indexes


def select_training_rows(sheets: list[list[Decision]], product_count: int) -> Iterator[Decision]:
    """Yield the rows of `sheets` that are evidence of the buyer's policy.

    Excluded are repeatedly rejected products, a 0 on a line to check (which may mean "it is
    on order"), sheets with no other override, and sheets with under half of `product_count`.
    """
    last_rejections = find_last_rejections(sheets)
    unsettled = Proposal.CHECK, Proposal.AWAIT_DELIVERY
    for index, sheet in enumerate(sheets):
        rows = [row for row in sheet if last_rejections.get(row.product.key, -1) < index]
        rows = [row for row in rows if row.reorder or row.proposal not in unsettled]
        is_partial = sheet[0].proposal and len(sheet) < product_count / 2
        if not is_partial and any(row.is_override and not isnan(row.reorder) for row in rows):
            yield from rows


def select_after_change_point(history: list[Decision]) -> list[Decision]:
    """Return the part of the date-sorted `history` since the buyer's policy last changed.

    A date is a change point if a model fitted after it significantly beats one fitted before.
    """
    dates = [decision.product.date for decision in history]
    splits = list(compress(count(1), map(ne, dates, dates[1:])))
    if early_splits := [index for index in splits if len(history) - index >= MAX_TRAINING_ROWS]:
        return select_after_change_point(history[early_splits[-1] :])
    last_split = len(history) - MIN_SAMPLE_COUNT
    splits, z_scores = [index for index in splits if MIN_SAMPLE_COUNT <= index <= last_split], {}
    for index in splits[:: -(len(splits) // MAX_CHANGE_POINT_CANDIDATES + 1)]:
        before = build_dataset(history[:index][-MAX_TRAINING_ROWS // 2 :])
        after = build_dataset(history[index:])
        current = predict_targets(CLASSIFICATION, fit_days_of_cover(after), after.features)
        stale = predict_targets(CLASSIFICATION, fit_days_of_cover(before), after.features)
        z_scores[index] = calculate_mcnemar_z(after.targets, current, stale)
    if max(z_scores.values(), default=0) <= CHANGE_POINT_Z:
        return history
    return select_after_change_point(history[max(z_scores, key=z_scores.__getitem__) :])


# ---- Fitting and validating the policy

MIN_SLOW_SUPPLIER_RATIO = 0.85  # of the reorders at the shortest lead time


class ModelSelection(NamedTuple):
    perceptron: FitResult[ReorderPolicy]
    best: FitResult[ReorderPolicy]  # a simpler model that is trusted, or else the perceptron


def has_both_classes(decisions: Iterable[Decision]) -> bool:
    return len({decision.reorder for decision in decisions}) > 1


def list_policy_estimators(
    training_set: Dataset, parameters: Hyperparameters
) -> list[Estimator[ReorderPolicy]]:
    """Return the candidates. A small table gets the classic perceptron, with no stock floor."""
    is_small = len(training_set.targets) < MIN_SAMPLE_COUNT
    if is_small and parameters.scale_mode is not ScaleMode.LOG and not parameters.hidden_unit_count:
        fit_classic = partial(fit_perceptron, parameters, [0.0] * len(ENTRADAS))
        return [Estimator(Algorithm.PERCEPTRON, lambda rows: build_policy(fit_classic(rows)))]
    log_offsets = list(map(calculate_log_offset, training_set.features))
    log_offsets[LEAD_TIME] = 1  # so that same-day delivery is close to next-day delivery
    networks = list_network_estimators(CLASSIFICATION, training_set, log_offsets, parameters)
    estimators = [
        Estimator(algorithm, partial(fit_with_stock_floor, fit), scale_mode)
        for algorithm, fit, scale_mode in networks
    ]
    if parameters.scale_mode is not ScaleMode.AUTO or parameters.hidden_unit_count:
        return estimators
    baseline = Estimator(Algorithm.BASELINE, lambda _: BASELINE_POLICY)
    stump = Estimator(Algorithm.DECISION_STUMP, partial(fit_with_stock_floor, fit_days_of_cover))
    return [baseline, stump, *estimators]


def fit_reorder_policy(
    history: list[Decision], parameters: Hyperparameters
) -> ModelSelection | None:
    """Fit the buyer's policy to `history`. Return None unless it has both classes."""
    # An order below the product's own min_stock is no evidence of the buyer's policy.
    rows = [row for row in history if not row.product.inventory_position < row.product.min_stock]
    if len(history) < MIN_SAMPLE_COUNT or not has_both_classes(rows):
        rows = history
    if not has_both_classes(rows):
        return None
    dataset = build_dataset(rows)
    training_set = sample_dataset(CLASSIFICATION, dataset, parameters.seed)
    estimators = list_policy_estimators(training_set, parameters)
    results = [
        result._replace(validation_failure=find_policy_failure(result))
        for result in select_models(CLASSIFICATION, dataset, training_set, estimators, parameters)
    ]
    trusted = (result for result in results if not result.validation_failure)
    return ModelSelection(results[-1], next(trusted, results[-1]))


def is_monotonic(fit_result: FitResult[ReorderPolicy]) -> bool:
    """Return whether reordering falls with stock, and does not fall with sales or lead time."""
    model, features = fit_result.model.model, fit_result.training_set.features

    def calculate_effect(index: int) -> float:
        increased = [value + abs(value) + 1 for value in features[index]]
        scores = model.calculate_scores(replace_column(features, index, increased))
        return fsum(map(sub, scores, model.calculate_scores(features)))

    def count_reorders(lead_time: float) -> float:
        constant = replace_column(features, LEAD_TIME, [lead_time] * len(features[LEAD_TIME]))
        return sum(predict_targets(CLASSIFICATION, model, constant))

    slow_count = count_reorders(max(features[LEAD_TIME]))
    fast_count = count_reorders(min(features[LEAD_TIME]))
    has_expected_signs = calculate_effect(STOCK) < 0 <= calculate_effect(SALES)
    return has_expected_signs and slow_count >= MIN_SLOW_SUPPLIER_RATIO * fast_count


def find_policy_failure(fit_result: FitResult[ReorderPolicy]) -> ValidationFailure | None:
    """Return any validation failure: a policy must also be monotonic and match the baseline."""
    if fit_result.validation_failure:
        return fit_result.validation_failure
    if not is_monotonic(fit_result):
        return ValidationFailure.NOT_MONOTONIC
    baseline_error = calculate_error_rate(fit_result.validation_set, BASELINE_MODEL)
    if fit_result.validation_error > baseline_error:
        return ValidationFailure.WORSE_THAN_BASELINE
    return None


# ---- Lot sizing

DEFAULT_COVER_DAYS = 30
MIN_SIZING_ORDERS = 10  # with fewer, one unusual order would set the size
RECENT_SIZING_ORDERS, MAX_SIZING_ORDERS = 50, 1000
MAX_RELATIVE_ERROR = 0.5  # the most that one order adds to a lot-sizing rule's loss


class SizingBase(Enum):
    REORDER_POINT = auto()
    ZERO = auto()
    INVENTORY_POSITION = auto()


class LotSizingRule(NamedTuple):
    """Order up to `cover_days` days of sales above `base`."""

    base: SizingBase
    cover_days: float
    is_learned: bool = False

    def calculate_order_up_to_level(self, product: Product, reorder_point: float) -> float:
        units = self.cover_days * max(product.monthly_sales, 0) / DAYS_PER_MONTH
        if self.base is SizingBase.REORDER_POINT:
            return reorder_point + units
        return units if self.base is SizingBase.ZERO else product.inventory_position + units


def round_up_to_packs(product: Product, units: float) -> float:
    """Return `units` rounded up to whole packs of `product`, and at least one pack."""
    pack_size = product.pack_size
    return pack_size * math.ceil(max(1, units / pack_size - EPSILON))


def round_up_to_hundredths(value: float) -> float:
    return math.ceil(value * 100 - 1e-7) / 100


def calculate_order_quantity(product: Product, reorder_point: float, rule: LotSizingRule) -> float:
    level = max(reorder_point, rule.calculate_order_up_to_level(product, reorder_point))
    return round_up_to_packs(product, level - product.inventory_position)


def calculate_product_points(policy: ReorderPolicy, products: Sequence[Product]) -> Vector:
    """Return the reorder points of `policy`, each raised to its product's `min_stock`."""
    pairs = zip(policy.calculate_reorder_points(build_features(products)), products)
    return [product.min_stock if product.min_stock > point else point for point, product in pairs]


def fit_cover_days(base: SizingBase, orders: list[Decision], points: Vector) -> LotSizingRule:
    """Return the rule on `base` whose cover is the median over `orders`.

    A quantity was rounded up from anywhere in its last pack. Both ends of that pack are
    counted, or the cover would drift upward week after week.
    """
    cover_days, base_rule = [], LotSizingRule(base, 0)
    for order, point in zip(orders, points):
        product = order.product
        level = product.inventory_position + order.order_quantity
        units = level - base_rule.calculate_order_up_to_level(product, point)
        for rounding in 0, product.pack_size:
            cover_days.append((units - rounding) * DAYS_PER_MONTH / product.monthly_sales)
    median = calculate_mean(sorted(cover_days)[len(orders) - 1 : len(orders) + 1])
    return LotSizingRule(base, max(0, round(median, 1)), is_learned=True)


def fit_lot_sizing(history: list[Decision], policy: ReorderPolicy) -> LotSizingRule | None:
    """Return the rule that best explains the latest quantities, or None if they are too few."""
    orders = [
        row
        for row in history
        if row.order_quantity > 0 and row.reorder and row.product.monthly_sales > 0
    ]
    if len(orders) < MIN_SIZING_ORDERS:
        return None
    start_date = orders[-RECENT_SIZING_ORDERS:][0].product.date
    recent_indexes = find_indexes(orders, lambda order: order.product.date >= start_date)
    orders = select_items(orders, sample_indexes(recent_indexes, MAX_SIZING_ORDERS))
    points = calculate_product_points(policy, list_products(orders))

    def calculate_loss(rule: LotSizingRule) -> float:
        ratios = (
            calculate_order_quantity(order.product, point, rule) / order.order_quantity
            for order, point in zip(orders, points)
        )
        return fsum(min(abs(ratio - 1), MAX_RELATIVE_ERROR) for ratio in ratios)

    return min((fit_cover_days(base, orders, points) for base in SizingBase), key=calculate_loss)


# ---- The planning context

MAX_COVER_MONTHS, ALWAYS_ALLOWED_UNITS = 12, 12  # a firm order may not exceed both
EXTRAPOLATION_FACTOR = 2  # a learned policy applies this far beyond its training range


class TrainingRange(NamedTuple):
    """The sales and lead times to which a policy applies."""

    min_sales: float = -math.inf
    max_sales: float = math.inf
    min_lead_time: float = -math.inf
    max_lead_time: float = math.inf

    def is_exceeded(self, product: Product) -> bool:
        is_too_slow = product.supplier_lead_time > self.max_lead_time
        return is_too_slow or product.monthly_sales > self.max_sales

    def find_outside_indexes(self, products: Sequence[Product]) -> list[int]:
        """Return the indexes of the selling `products` that are outside the range."""
        min_sales, max_sales, min_lead_time, max_lead_time = self
        min_lead_time = min_lead_time if min_lead_time > 1 else 0  # same-day is like next-day
        get_values = attrgetter("monthly_sales", "supplier_lead_time")
        return [
            index
            for index, (sales, lead_time) in enumerate(map(get_values, products))
            if sales > 0
            and not (
                min_sales <= sales <= max_sales and min_lead_time <= lead_time <= max_lead_time
            )
            and not isnan(lead_time)
        ]


class PlanningContext(NamedTuple):
    """What past decisions contribute to this week's order."""

    policy: ReorderPolicy
    training_range: TrainingRange
    lot_sizing: LotSizingRule
    max_cover_months: float
    zero_demand_floor: float | None  # the stock below which the buyer orders without sales
    past_decisions: DecisionsByProduct  # oldest first


def calculate_training_range(features: Columns) -> TrainingRange:
    bounds = []
    for index in SALES, LEAD_TIME:
        positives = [value for value in features[index] if value > 0] or [1]
        bounds += [min(positives) / EXTRAPOLATION_FACTOR, max(positives) * EXTRAPOLATION_FACTOR]
    return TrainingRange(*bounds)


def build_planning_context(
    history: list[Decision],
    past_decisions: list[Decision],
    selection: ModelSelection | None,
    cover_days: float | None,
) -> PlanningContext:
    """Use the best model of `selection` if it is trusted, and otherwise the baseline."""
    policy, training_range = BASELINE_POLICY, TrainingRange()
    if selection and not selection.best.validation_failure:
        policy = selection.best.model
        training_range = calculate_training_range(selection.best.training_set.features)
    if cover_days is None:
        default_sizing = LotSizingRule(SizingBase.REORDER_POINT, DEFAULT_COVER_DAYS)
        lot_sizing = fit_lot_sizing(history, policy) or default_sizing
    else:
        lot_sizing = LotSizingRule(SizingBase.REORDER_POINT, cover_days)
    cover_months = (cover_days or 0) / DAYS_PER_MONTH
    max_cover_months = max(MAX_COVER_MONTHS, cover_months + MAX_COVER_MONTHS / 2)
    unsold = [decision for decision in history if decision.product.monthly_sales <= 0]
    unsold_set = build_dataset(unsold[-MAX_TRAINING_ROWS:])
    floor = fit_decision_stump(unsold_set.features[STOCK], unsold_set.targets)
    by_product = group_by_product(past_decisions)
    return PlanningContext(policy, training_range, lot_sizing, max_cover_months, floor, by_product)


def list_decisions_since_order(past_decisions: Sequence[Decision]) -> list[Decision]:
    """Return a product's decisions to wait since it was last ordered, latest first."""
    return list(takewhile(lambda decision: not decision.reorder, reversed(past_decisions)))


def is_repeatedly_rejected(past_decisions: Sequence[Decision], policy: ReorderPolicy) -> bool:
    """Return whether a product has had `REJECTION_LIMIT` rejections since its last order.

    A decision with no proposal is a rejection if `policy` would have reordered.
    """
    if len(rows := list_decisions_since_order(past_decisions)) < REJECTION_LIMIT:
        return False
    points = calculate_product_points(policy, list_products(rows))
    implicit_count = sum(
        not row.proposal and row.product.inventory_position < point - EPSILON
        for row, point in zip(rows, points)
    )
    return sum(map(is_rejection, rows)) + implicit_count >= REJECTION_LIMIT


def is_discontinued(product: Product, past_decisions: Sequence[Decision]) -> bool:
    """Return whether the buyer rejected `product` until it ran out, and has not restocked it."""
    rejections = list(filter(is_rejection, list_decisions_since_order(past_decisions)))
    if len(rejections) < REJECTION_LIMIT:
        return False
    last_rejected = rejections[0].product
    return last_rejected.has_stockout_risk and not product.stock > last_rejected.stock


def find_fixed_quantity(past_decisions: Sequence[Decision]) -> float | None:
    """Return a quantity that the buyer has chosen in two overrides, and kept since."""
    quantity, override_count = None, 0
    for decision in past_decisions:
        if decision.order_quantity > 0:
            if decision.order_quantity != quantity:
                quantity, override_count = decision.order_quantity, 0
            override_count += decision.is_override
    return quantity if override_count >= 2 else None


def calculate_max_quantity(product: Product, context: PlanningContext) -> float:
    """Return the largest quantity that the program may order without a check."""
    to_min_stock = round_up_to_packs(product, product.min_stock - product.inventory_position)
    return max(context.max_cover_months * product.monthly_sales, ALWAYS_ALLOWED_UNITS, to_min_stock)


def calculate_baseline_quantity(product: Product, context: PlanningContext) -> float:
    """Return what the baseline would order, or NaN if that is nothing or too much."""
    [point] = BASELINE_MODEL.calculate_reorder_points(build_features([product]))
    quantity = calculate_order_quantity(product, round_up_to_hundredths(point), context.lot_sizing)
    if product.inventory_position < point and quantity <= calculate_max_quantity(product, context):
        return quantity
    return nan


def calculate_active_quantity(product: Product, lot_sizing: LotSizingRule) -> float:
    """Return the quantity for the lead time and the cover, at `active_monthly_sales`."""
    sales = product.demand.active_monthly_sales
    point = sales * product.supplier_lead_time / DAYS_PER_MONTH
    return calculate_order_quantity(product._replace(monthly_sales=sales), point, lot_sizing)


# ---- Order lines


class Status(StrEnum):
    REORDER = auto()
    CHECK = auto()
    WAIT = auto()


FIRM_REASONS = None, Reason.FIXED_QUANTITY


class OrderLine(NamedTuple):
    """What to do about one product."""

    product: Product
    status: Status
    reorder_point: float | None = None
    quantity: float = nan  # for CHECK, only a suggestion
    reason: Reason | None = None
    earlier_order: SheetRecord | None = None  # the one that `reason` refers to
    proposed_line: OrderLine | None = None  # the program's line, if the buyer replaced it
    is_extrapolated: bool = False  # outside the training range, so the baseline decided it
    active_quantity: float = nan  # a larger need of a new product, at its rate since its launch

    @property
    def order_quantity(self) -> float:
        """The units that are ordered: NaN for CHECK."""
        return nan if self.status is Status.CHECK else self.quantity

    @property
    def rounded_reorder_point(self) -> float | None:
        return self.reorder_point and round_up_to_hundredths(self.reorder_point)

    @property
    def amount(self) -> float:
        return round(self.order_quantity * self.product.unit_cost + EPSILON, 2)


def calculate_slack_days(line: OrderLine) -> float:
    """Return the days of cover minus the lead time, or infinity if that is unknown."""
    slack_days = line.product.days_of_cover - line.product.supplier_lead_time
    return math.inf if isnan(slack_days) else slack_days


def plan_override_line(
    decision: Decision, point: float | None, context: PlanningContext
) -> OrderLine:
    """Return the line that the buyer decided. A 1 with no quantity gets a calculated one."""
    product = decision.product
    if decision.reorder != 1:  # 0, or blank for "not this week"
        return OrderLine(product, Status.WAIT, point, decision.reorder, Reason.BUYER_WAITED)
    if not (quantity := decision.order_quantity) > 0:
        if point is None:
            return OrderLine(product, Status.CHECK, reason=Reason.MISSING_VALUE)
        level = max(point, product.inventory_position)
        quantity = calculate_order_quantity(product, level, context.lot_sizing)
        max_packs = calculate_max_quantity(product, context) / product.pack_size
        quantity = min(quantity, math.floor(max_packs + EPSILON) * product.pack_size)
    elif not product.is_divisible_into(quantity):
        return OrderLine(product, Status.CHECK, point, reason=Reason.FRACTIONAL_QUANTITY)
    return OrderLine(product, Status.REORDER, point, quantity, Reason.BUYER_ORDERED)


def plan_confirmed_line(line: OrderLine, quantity: float) -> OrderLine:
    """Return the program's `line`, with the `quantity` that was confirmed if that differs."""
    if is_same_quantity(line.order_quantity, quantity):
        return line
    if isnan(quantity):
        return line._replace(status=Status.CHECK, reason=Reason.CONFIRMED_BLANK, earlier_order=None)
    status = Status.REORDER if quantity else Status.WAIT
    return OrderLine(line.product, status, line.reorder_point, quantity, Reason.CONFIRMED)


def plan_zero_demand_line(product: Product, stock_floor: float | None) -> OrderLine:
    """Return the line for a product with no sales, which is never a firm order."""
    position, min_stock = product.inventory_position, product.min_stock
    if position < min_stock > 0:
        quantity = round_up_to_packs(product, min_stock - position)
        reason = Reason.ZERO_DEMAND_BELOW_MINIMUM
        return OrderLine(product, Status.CHECK, min_stock, quantity, reason)
    if position < 0:
        return OrderLine(product, Status.CHECK, reason=Reason.ZERO_DEMAND_NEGATIVE_STOCK)
    if product.invalid_field is Field.ORDER_QUANTITY:
        return OrderLine(product, Status.CHECK, reason=Reason.INVALID_VALUE)
    if stock_floor is not None and position < stock_floor:
        return OrderLine(product, Status.CHECK, reason=Reason.ZERO_DEMAND_BELOW_FLOOR)
    return OrderLine(product, Status.WAIT, quantity=0)


def calculate_shortage_quantity(
    product: Product, point: float, context: PlanningContext
) -> tuple[float, Reason | None]:
    """Return the quantity for a product below its reorder `point`, and any reason to note."""
    if fixed_quantity := find_fixed_quantity(context.past_decisions.get(product.key, ())):
        return fixed_quantity, Reason.FIXED_QUANTITY
    quantity = calculate_order_quantity(product, round_up_to_hundredths(point), context.lot_sizing)
    if point == product.min_stock and quantity > calculate_max_quantity(product, context):
        quantity = round_up_to_packs(product, point - product.inventory_position)
    if product.demand.flag is DemandFlag.FEW_SELLING_DAYS:
        max_units = max(product.demand.total_units, product.min_stock - product.inventory_position)
        quantity = min(quantity, round_up_to_packs(product, max_units))
        if quantity > max(ALWAYS_ALLOWED_UNITS, product.pack_size):
            return quantity, Reason.FEW_SELLING_DAYS
    if context.training_range.is_exceeded(product):
        return quantity, Reason.ABOVE_TRAINING_RANGE
    return quantity, None


def plan_shortage_line(
    product: Product, point: float, review: Review | None, context: PlanningContext
) -> OrderLine:
    """Return the line for a product below its reorder `point`: firm, unless a guard applies."""
    quantity, reason = calculate_shortage_quantity(product, point, context)
    has_stopped = product.demand.flag is DemandFlag.STOPPED_SELLING and not review
    if has_stopped and product.inventory_position <= 0:
        quantity, reason = calculate_active_quantity(product, context.lot_sizing), Reason.SOLD_OUT
    elif quantity > calculate_max_quantity(product, context):
        quantity, reason = calculate_baseline_quantity(product, context), Reason.EXCESSIVE_QUANTITY
    elif review:
        return OrderLine(product, Status.CHECK, point, quantity, *review)
    elif has_stopped:
        reason = Reason.STOPPED_SELLING
    elif product.invalid_field:
        reason = Reason.INVALID_VALUE
    elif is_repeatedly_rejected(context.past_decisions.get(product.key, ()), context.policy):
        reason = Reason.REJECTED
    status = Status.REORDER if reason in FIRM_REASONS else Status.CHECK
    line = OrderLine(product, status, point, quantity, reason)
    demand = product.demand
    if demand.flag is DemandFlag.NEW_PRODUCT and demand.active_monthly_sales > demand.monthly_sales:
        active_quantity = calculate_active_quantity(product, context.lot_sizing)
        return (
            line._replace(active_quantity=active_quantity) if active_quantity > quantity else line
        )
    return line


def plan_surplus_line(product: Product, point: float, context: PlanningContext) -> OrderLine:
    """Return the line for a product at or above its reorder `point`: wait, unless at risk."""
    if product.monthly_sales >= 1 and product.has_stockout_risk:
        quantity = calculate_baseline_quantity(product, context)
        return OrderLine(product, Status.CHECK, point, quantity, Reason.STOCKOUT_RISK)
    if product.demand.flag is DemandFlag.NEW_PRODUCT:
        active_product = product._replace(monthly_sales=product.demand.active_monthly_sales)
        if active_product.has_stockout_risk:
            quantity = calculate_active_quantity(product, context.lot_sizing)
            return OrderLine(product, Status.CHECK, point, quantity, Reason.NEW_PRODUCT)
    if product.invalid_field:
        return OrderLine(product, Status.CHECK, point, reason=Reason.INVALID_VALUE)
    return OrderLine(product, Status.WAIT, point, 0)


def plan_order_line(
    product: Product, point: float | None, review: Review | None, context: PlanningContext
) -> OrderLine:
    """Return the program's line for `product`. `point` is None if a feature is missing."""
    past_decisions = context.past_decisions.get(product.key)
    if past_decisions and is_discontinued(product, past_decisions):
        return OrderLine(product, Status.WAIT, point, 0, Reason.DISCONTINUED)
    if product.monthly_sales <= 0:
        return plan_zero_demand_line(product, context.zero_demand_floor)
    if product.demand.flag is DemandFlag.AMBIGUOUS_SALES:
        return OrderLine(product, Status.CHECK, reason=Reason.AMBIGUOUS_SALES)
    if point is None:
        return OrderLine(product, Status.CHECK, reason=Reason.MISSING_VALUE)
    if product.supplier_lead_time > MAX_LEAD_TIME_DAYS:
        return OrderLine(product, Status.CHECK, reason=Reason.IMPLAUSIBLE_LEAD_TIME)
    if (position := product.inventory_position) < -product.monthly_sales:
        return OrderLine(product, Status.CHECK, point, reason=Reason.NEGATIVE_STOCK)
    if position < point - EPSILON:
        return plan_shortage_line(product, point, review, context)
    return plan_surplus_line(product, point, context)


def select_reorder_points(
    products: list[Product], policy: ReorderPolicy, baseline_indexes: Collection[int]
) -> list[float | None]:
    """Return the points of `policy`, or of the baseline; None for an incomplete product."""
    points = list(calculate_product_points(policy, products))
    baseline_products = select_items(products, baseline_indexes)
    for index, point in zip(
        baseline_indexes, calculate_product_points(BASELINE_POLICY, baseline_products)
    ):
        points[index] = point
    return [point if product.is_complete else None for point, product in zip(points, products)]


def plan_order(
    decisions: Sequence[Decision], reviews: Mapping[ProductKey, Review], context: PlanningContext
) -> list[OrderLine]:
    """Return one line for each product: the most urgent first, and those that wait last."""
    lines: dict[ProductKey, OrderLine] = {}
    products = list_products(decisions)
    outside_indexes = set(context.training_range.find_outside_indexes(products))
    points = select_reorder_points(products, context.policy, outside_indexes)
    for index, decision, product, point in zip(count(), decisions, products, points):
        line = plan_order_line(product, point, reviews.get(product.key), context)
        if decision.is_confirmed:
            line = plan_confirmed_line(line, decision.order_quantity)
        elif decision.is_override or not isnan(decision.reorder):
            line = plan_override_line(decision, point, context)._replace(proposed_line=line)
        elif index in outside_indexes and point is not None:
            line = line._replace(is_extrapolated=True)
        if (first_line := lines.setdefault(product.key, line)) is not line:
            is_same = decision.is_override and first_line.order_quantity == line.order_quantity
            if not (is_same or first_line.status is line.status is Status.WAIT):
                unknown = product._replace(stock=nan)
                lines[product.key] = OrderLine(unknown, Status.CHECK, reason=Reason.DUPLICATE_ROWS)
    listed = [line for line in lines.values() if line.status is not Status.WAIT]
    waiting = [line for line in lines.values() if line.status is Status.WAIT]
    return sorted(listed, key=calculate_slack_days) + waiting


# ======================================================================================
# 4. CSV parsing
# ======================================================================================

MAX_MEGABYTES, MAX_ROWS, MAX_FEATURES, MAX_LINE_LENGTH = 200, 2_000_000, 200, 200_000
MAX_DISPLAY_ROWS = 20  # of a table on the console, and of cells in an error message
TYPE_INFERENCE_ROWS = 20  # enough to tell whether a column is numeric
SAVE_AS_CSV_HINT = 'In Excel choose File > Save As > "CSV UTF-8", and use that file.'
EXAMPLE_TABLE = (
    "A table looks like this:",
    "  product,monthly_sales,stock,supplier_lead_time,reorder",
    "  Gray cement 50 kg,120,50,20,1",
)


class InputError(Exception):
    """An error that the user can correct. Each argument is one line of the message."""


# ---- Text

CELL_START_PATTERN = "(?<![^,;\t\r\n])"  # under any delimiter
FORMULA_PATTERN = r'[ "]*[=＝＋－＠@]|"*[+-]'  # how a spreadsheet formula starts
MAX_COMPARED_LENGTH = 300


def sanitize_text(text: str) -> str:
    """Return `text` with a space for each non-printable character."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def truncate_text(text: str, max_length: int = 40) -> str:
    """Return `text` sanitized, and cut to `max_length` characters.

    >>> truncate_text("Self-drilling screw", 10)
    'Self-dril…'
    """
    return sanitize_text(text if len(text) <= max_length else text[: max_length - 1] + "…")


def format_list(items: Sequence[str], max_count: int = 5) -> str:
    text = ", ".join(map(truncate_text, items[:max_count]))
    if len(items) > max_count:
        text += f" and {len(items) - max_count:,} more"
    return text


def format_count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def normalize_text(text: str) -> str:
    """Return the start of `text` without case, accents or outer whitespace, for comparison."""
    text = text.strip()[:MAX_COMPARED_LENGTH].casefold()
    if text.isascii():
        return text
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))


@lru_cache(4096)
def normalize_header(header: str) -> str:
    """Return only the normalized letters and digits of a header or a file name.

    >>> normalize_header(" Días_de entrega ") == normalize_header("DIAS DE ENTREGA")
    True
    """
    return re.sub(r"[\W_]", "", normalize_text(header))


@lru_cache(4096)
def tokenize_text(text: str) -> str:
    """Return the normalized words, numbers and unit symbols of `text`, joined by spaces.

    >>> tokenize_text("diasLeadtime (Últimos_30)")
    'dias leadtime ultimos 30'
    """
    text = normalize_text(re.sub("(?<=[a-z])(?=[A-Z])", " ", text[:MAX_COMPARED_LENGTH]))
    return " ".join(re.findall(r"[^\W\d_]+|\d+|[$€£%?]", text))


# ---- Cells. Each parse function returns None for an invalid cell.


class FormatOption(StrEnum):
    """An option that can be given for one file or for all."""

    ENCODING = "--encoding"
    DECIMAL = "--decimal"
    DATES = "--dates"


class CellFormat(StrEnum):
    POINT = auto()
    COMMA = auto()
    DMY = auto()
    MDY = auto()


FORMAT_CHOICES = frozendict(
    {
        FormatOption.DECIMAL: (CellFormat.POINT, CellFormat.COMMA),
        FormatOption.DATES: (CellFormat.DMY, CellFormat.MDY),
    }
)
AMBIGUITY_MESSAGES = frozendict(
    {
        FormatOption.DECIMAL: "may be a decimal or thousands",
        FormatOption.DATES: "may have the day or the month first",
    }
)
MAX_NUMBER_LENGTH = 400
MAX_PLAIN_DIGITS = 30
MAX_MAGNITUDE = 1e30  # and its reciprocal, so that no later sum or division overflows
INVISIBLE_PATTERN = r"\x1b\[[\d;]*[A-Za-z]|\u200b|\ufffd+$"  # ANSI escapes, and padding
CONTROL_PATTERN = r"[^\S\t\r\n]|[\0-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]"
ASCII_DIGITS = str.maketrans("０１２３４５６７８９．\xa0\u202f\u2009", "0123456789.   ")
SWAP_POINT_AND_COMMA = str.maketrans(".,", ",.")
DASHES = ("-", "–", "—")
BLANKS = ("", *DASHES)
NULL_TOKENS = frozenset(
    {*BLANKS, "0", "?", "na", "n/a", "#n/a", "n/d", "none", "null", "s/c", "s/n", "sin codigo"}
    | {"0000-00-00", "0000-00-00 00:00:00"}
)
MISSING_VALUE_PATTERN = (
    r"(?i)'-|n/?[ad]|nan|not stocked|not tracked|parent|#n/[ad]|#[¡¿]?[\w/]+[!?]|err:\d+"
)
BOOLEAN_TOKENS = frozendict(
    dict.fromkeys(["yes", "y", "si", "s", "true", "verdadero"], 1.0)
    | dict.fromkeys(["no", "n", "false", "falso"], 0.0)
)
MONTH_NUMBERS = frozendict(
    dict(zip(re.findall("...", "janfebmaraprmayjunjulaugsepoctnovdec"), count(1)))
    | {"ene": 1, "abr": 4, "ago": 8, "set": 9, "dic": 12}
)


def parse_text(cell: str, _: CellFormat | None = None) -> str:
    """Return `cell` in NFC, without control characters or a formula-escaping apostrophe."""
    if not (cell.isascii() and cell.isprintable()):
        cell = re.sub(INVISIBLE_PATTERN, "", unicodedata.normalize("NFC", cell))
        cell = re.sub(CONTROL_PATTERN, " ", cell)
    if "'" in cell:
        cell = re.sub(f"{CELL_START_PATTERN}'(?={FORMULA_PATTERN})", "", cell)
    return cell.strip()


@lru_cache(65536)
def parse_number(cell: str, decimal_separator: CellFormat | None = None) -> float | None:
    """Return the number in `cell`, or NaN for a missing value. The default is a decimal point.

    >>> parse_number("1.234,5", CellFormat.COMMA), parse_number("(1 234)")
    (1234.5, -1234.0)
    >>> parse_number("n/a"), parse_number("$5")
    (nan, None)
    """
    if len(text := cell.strip()) > MAX_NUMBER_LENGTH:
        return None
    if decimal_separator is CellFormat.COMMA:
        text = text.translate(SWAP_POINT_AND_COMMA)
    if not (text.isascii() and text.replace(".", "", 1).isdigit()):
        if text in BLANKS or re.fullmatch(MISSING_VALUE_PATTERN, text):
            return nan
        text = text.translate(ASCII_DIGITS)
        text = re.sub(r"^'?[-−] *|^\( *(?=.*\)$)(.*)\)$", r"-\1", text).rstrip()
        if re.fullmatch(r"[+-]?[1-9]\d{0,2}([, '])\d{3}(\1\d{3})*(\.\d*)?", text):
            text = re.sub("[, ']", "", text)
        if not re.fullmatch(r"[+-]?(\d++\.?\d*|\.\d+)([eE][+-]?\d+)?", text, re.ASCII):
            return None
    if abs(value := float(text)) > MAX_MAGNITUDE:
        return None
    return value if abs(value) > 1 / MAX_MAGNITUDE else 0.0


def parse_non_negative(cell: str, decimal_separator: CellFormat | None) -> float | None:
    value = parse_number(cell, decimal_separator)
    return None if value is None or value < 0 else value


def parse_money(cell: str, decimal_separator: CellFormat | None) -> float | None:
    """Return the amount in `cell`, ignoring a currency. Exports write 0 for a missing value."""
    currency = r"(?i)(us|mx|r)?[$€£¥₡₲₱]|\b(usd|eur|mxn|gbp|ars|clp|cop|pen|bs|s/)\.?"
    amount = parse_non_negative(re.sub(currency, "", cell), decimal_separator)
    return nan if amount == 0 else amount


def parse_boolean(cell: str, _: CellFormat | None = None) -> float | None:
    """Return 1 or 0 for a yes or a no in English, Spanish or digits; NaN for an empty cell."""
    if not cell.strip():
        return nan
    numbers: dict[float | None, float] = {1: 1.0, 0: 0.0, -1: 0.0}
    number = parse_number(cell.replace(",", "."))
    return BOOLEAN_TOKENS.get(normalize_text(cell), numbers.get(number))


@cache
def build_date_patterns(date_format: CellFormat | None) -> list[str]:
    year, any_year = r"(?P<y>\d{4})", r"(?P<y>\d{4}|\d\d)"
    month, month_name, day = r"(?P<m>\d\d?)", "(?P<m>[a-z]{3,10})", r"(?P<d>\d\d?)"
    weekday, gap, time = r"([a-z]+\W+)?", r"\W+(del? )?", r"([\s,tz+].*|-(\d\d:\d\d)?)?"
    first, second = (month, day) if date_format is CellFormat.MDY else (day, month)
    return [
        f"{year}[-/.]{month}([-/.]{day})?{time}",  # 2026-09-17
        f"{first}[-/.]{second}[-/.]{any_year}{time}",  # 17/09/2026
        rf"{year}(?=\d{{4}}){month}{day}{time}",  # 20260917
        f"{weekday}{day}{gap}{month_name}{gap}{any_year}{time}",  # 17-Sep-26
        f"{weekday}{month_name}{gap}{day}{gap}{any_year}{time}",  # Sep 17, 2026
        f"{year}{gap}{month_name}({gap}{day})?{time}",  # 2026-Sep-17
        rf"{month_name}(\.?-|{gap}(?=\d{{4}})){any_year}",  # Sep-26, or septiembre de 2026
    ]


def parse_date(cell: str, date_format: CellFormat | None = None) -> date | None:
    """Return the date in `cell`, ignoring a time. A month alone is its first day.

    >>> parse_date("9/30/26 4:05 PM", CellFormat.MDY), parse_date("9/30/26"), parse_date("ago-26")
    (datetime.date(2026, 9, 30), None, datetime.date(2026, 8, 1))
    """
    if (text := normalize_text(cell)) in BLANKS:
        return NO_DATE
    for pattern in build_date_patterns(date_format):
        if match := re.fullmatch(pattern, text, re.ASCII):
            year, day = int(f"20{match['y']}"[-4:]), int(match.groupdict().get("d") or 1)
            with suppress(ValueError):
                if 1900 <= year < 3000:
                    return date(year, int(MONTH_NUMBERS.get(match["m"][:3], match["m"])), day)
    return None


def parse_code(cell: str, _: CellFormat | None = None) -> str | None:
    """Return the code in `cell`. One that Excel has rounded, as in 7.50123E+12, is invalid."""
    if "E+" in cell and is_number(cell):
        return None
    code = parse_text(cell)
    return code.lstrip("'") if code[1:2].isdigit() else code  # Shopify writes '30235


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal separator."""
    values = (parse_number(cell, choice) for choice in FORMAT_CHOICES[FormatOption.DECIMAL])
    return any(value is not None and not isnan(value) for value in values)


def is_numeric_column(cells: Iterable[str]) -> bool:
    """Return whether at least half of the `cells` that have a value are numbers."""
    filled = [cell.strip("$€£% ") for cell in cells if not isnan(parse_number(cell) or 0)]
    return 2 * sum(map(is_number, filled)) >= max(1, len(filled))


def parse_plain_texts(cells: list[str], _: CellFormat | None = None) -> list[str] | None:
    """Return `cells` stripped, or None if any needs more of `parse_text` or `parse_code`."""
    text = "".join(cells)
    if not text.isprintable() or "'" in text or "E+" in text or "\ufffd" in text:
        return None
    is_normalized = text.isascii() or unicodedata.is_normalized("NFC", text)
    return list(map(str.strip, cells)) if is_normalized else None


def parse_plain_numbers(
    cells: list[str], decimal_separator: CellFormat | None
) -> list[float] | None:
    """Return `cells` as numbers, or None unless they are only digits and a known decimal point."""
    text = "".join(cells)
    digits = text.replace(".", "") if decimal_separator is CellFormat.POINT else text
    if digits.isascii() and digits.encode().isdigit() and max(map(len, cells)) <= MAX_PLAIN_DIGITS:
        with suppress(ValueError):
            return list(map(float, cells))
    return None


class CellParser(NamedTuple):
    """How to parse one type of cell."""

    parse: Callable[[str, CellFormat | None], Any]
    option: FormatOption | None = None  # the one that chooses its format
    error_message: str = ""
    # Parses a whole column at once, or returns None if any cell needs `parse`.
    parse_plain: Callable[[list[str], CellFormat | None], list[Any] | None] | None = None

    def list_valid_formats(self, cell: str) -> list[CellFormat]:
        """Return the formats in which `cell` is valid; none if they all give one result."""
        if not self.option or cell.isdigit():
            return []
        values = {choice: self.parse(cell, choice) for choice in FORMAT_CHOICES[self.option]}
        if len(set(values.values())) == 1:
            return []
        return [choice for choice, value in values.items() if value is not None]


TEXT_PARSER = CellParser(parse_text, parse_plain=parse_plain_texts)
CODE_PARSER = CellParser(
    parse_code,
    None,
    "is a code that Excel has rounded. Export it again, not via Excel.",
    parse_plain_texts,
)
BOOLEAN_PARSER = CellParser(
    parse_boolean, None, "is not a yes or a no. Write 1 or 0, or leave it empty."
)
NUMBER_PARSER = CellParser(
    parse_number,
    FormatOption.DECIMAL,
    "is not a valid number. Give no unit or currency.",
    parse_plain_numbers,
)
NON_NEGATIVE_PARSER = CellParser(
    parse_non_negative,
    FormatOption.DECIMAL,
    "is negative or not a number. Write digits only.",
    parse_plain_numbers,
)
MONEY_PARSER = CellParser(
    parse_money, FormatOption.DECIMAL, "is not an amount of money. Write it in digits."
)
DATE_PARSER = CellParser(parse_date, FormatOption.DATES, "is not a date. Write it like 2026-09-30.")


# ---- From a file to its layout

DELIMITERS = ",;\t"
SAMPLE_LINE_COUNT, MAX_HEADER_ROW = 300, 100
CERTAIN_HEADER_MATCHES = 6  # no title row has this many known headers
CHUNK_LENGTH = 30_000
# Whitespace around a quoted cell, which the csv module rejects.
QUOTE_PADDING_PATTERN = r'(^|[,;\t])[ \xa0]*+("(?:[^"]|"")*+")[ \xa0]*(?=[,;\t\r\n]|$)'


class ReadOptions(NamedTuple):
    """The options that affect how files are parsed."""

    # By option and normalized file name. The name "" stands for all files.
    formats: frozendict[tuple[FormatOption, str], str] = frozendict()
    column_headers: Sequence[tuple[str, str]] = ()  # from --column: field, header
    has_multiple_files: bool = False

    def replace_default(self, option: FormatOption, value: str) -> Self:
        return self._replace(formats=self.formats | {(option, ""): value})

    def get_value(self, option: FormatOption, path: Path) -> str:
        """Return the value of `option` for `path`, or else for all files, or else ""."""
        return self.get_specific_value(option, path) or self.formats.get((option, ""), "")

    def get_specific_value(self, option: FormatOption, path: Path) -> str:
        return self.formats.get((option, normalize_header(path.name)), "")

    def get_encoding(self, path: Path) -> str:
        return codecs.lookup(self.get_value(FormatOption.ENCODING, path) or "utf-8").name

    def format_option(self, option: FormatOption, path: Path, value: str) -> str:
        """Return what the user should type to set `option` to `value` for `path`."""
        if self.has_multiple_files and option is not FormatOption.DATES:
            return f'{option} "{path.name}={value}"'
        return f"{option} {value}"


class CsvFile(NamedTuple):
    """A file's dialect, header and first rows."""

    path: Path
    options: ReadOptions
    delimiter: str
    header_line_number: int
    header: list[str]
    sample_rows: list[list[str]]
    title_rows: list[list[str]]  # the filled cells of each row above the header
    outer_delimiter: str  # of a spreadsheet that saved each line in one cell; or empty

    def get_sample_cells(self, index: int, max_count: int = SAMPLE_LINE_COUNT) -> list[str]:
        return [row[index].strip() for row in self.sample_rows[:max_count] if index < len(row)]

    def find_columns(self, header: str) -> list[int]:
        """Return the indexes of the exact matches of `header`, or else the normalized ones."""
        key = normalize_header(header)
        exact_indexes = find_indexes(self.header, header.__eq__)
        return exact_indexes or find_indexes(
            self.header, lambda h: normalize_header(h) == key != ""
        )

    def format_headers(self) -> str:
        return f"{self.path} has these headers: {format_list(self.header, 60)}"


def is_among_files(path: Path, others: Iterable[Path]) -> bool:
    return path.exists() and any(path.samefile(other) for other in others)


def get_modification_date(path: Path) -> date:
    return date.fromtimestamp(path.stat().st_mtime)


def build_encoding_error(path: Path, options: ReadOptions) -> InputError:
    """Return the error for a file that does not decode, with the other encodings to try."""
    encoding = options.get_encoding(path)
    others = {"cp1252": "Excel's plain CSV", "utf-16": "its Unicode text", "utf-8": "UTF-8"}
    if encoding == "utf-16":
        others = {"utf-16-le": "Unicode text with no byte-order mark"} | others
    others.pop(encoding.removesuffix("-sig"), None)
    hints = [
        f"  {options.format_option(FormatOption.ENCODING, path, other)} for {description}"
        for other, description in others.items()
    ]
    return InputError(f"{path} is not encoded as {encoding}. {SAVE_AS_CSV_HINT} Or add:", *hints)


def validate_input_file(path: Path, options: ReadOptions) -> None:
    """Raise `InputError` if `path` is missing, too large or not text."""
    if not path.is_file():
        raise InputError(f"There is no file at {path}. Give your table's path.", *EXAMPLE_TABLE)
    if path.stat().st_size > MAX_MEGABYTES * 1_000_000:
        raise InputError(f"{path} exceeds the size limit of {MAX_MEGABYTES} MB. Export less.")
    with open(path, "rb") as file:
        signature = file.read(4)
    workbook_signatures = [b"PK\3\4", b"\xd0\xcf\x11\xe0"]
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        workbook_signatures += [b"PK", b"<"]
    if signature.startswith(tuple(workbook_signatures)):
        raise InputError(f"{path} is a workbook, and a CSV file is required.", SAVE_AS_CSV_HINT)
    encoding = options.get_encoding(path)
    if signature.startswith(codecs.BOM_UTF8) and "utf-8" not in encoding:
        raise InputError(
            f"{path} starts with UTF-8's byte-order mark, so it is not {encoding}.",
            f"Use {options.format_option(FormatOption.ENCODING, path, 'utf-8')}",
        )


def split_lines(text: str) -> list[str]:
    """Split `text` at CR and LF only, keeping the line ends."""
    lines = text.splitlines(keepends=True)  # faster, but it also splits at a form feed and others
    if len(lines) == text.count("\n") + (not text.endswith("\n")):
        return lines
    return io.StringIO(text, newline="").readlines()


def read_line_chunks(path: Path, options: ReadOptions) -> Iterator[list[str]]:
    """Yield the lines of `path` in chunks, without NULs or padding around quotes."""
    try:
        with open(path, encoding=options.get_encoding(path), newline="") as file:
            while text := file.read(CHUNK_LENGTH) + file.readline(MAX_LINE_LENGTH + 1):
                text = text.removeprefix("\ufeff").replace("\0", "\ufffd")
                lines = split_lines(text)
                if lines and len(lines[-1]) > MAX_LINE_LENGTH:
                    raise InputError(
                        f"{path} has a line over the limit of {MAX_LINE_LENGTH:,} characters. "
                        "Shorten it."
                    )
                if ('"' in text and '" ' in text) or "\xa0" in text:
                    for index in find_indexes(lines, lambda line: '" ' in line or "\xa0" in line):
                        lines[index] = re.sub(QUOTE_PADDING_PATTERN, r"\1\2", lines[index])
                yield lines
    except UnicodeError:
        raise build_encoding_error(path, options) from None


def unwrap_lines(lines: Iterable[str], outer_delimiter: str) -> Iterator[str]:
    """Restore the `lines` that a spreadsheet split at `outer_delimiter`, if any, and saved."""
    if not outer_delimiter:
        return iter(lines)
    rows = csv.reader(lines, delimiter=outer_delimiter)
    return (outer_delimiter.join(cells).rstrip(outer_delimiter) + "\n" for cells in rows)


def read_data_lines(csv_file: CsvFile) -> Iterator[str]:
    lines = chain.from_iterable(read_line_chunks(csv_file.path, csv_file.options))
    return unwrap_lines(islice(lines, csv_file.header_line_number, None), csv_file.outer_delimiter)


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's last line number and cells. Stop silently at a syntax error."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):
        for cells in reader:
            yield reader.line_num, cells


def validate_row_count(path: Path, row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise InputError(f"{path} exceeds the row limit of {MAX_ROWS:,}. Split it.")


def validate_estimated_row_count(csv_file: CsvFile, sample_lines: list[str]) -> None:
    """Count the rows before any is parsed, if `sample_lines` suggest that they near the limit."""
    mean_length = sum(map(len, sample_lines)) / len(sample_lines)
    if csv_file.path.stat().st_size / mean_length > 0.8 * MAX_ROWS:
        rows = split_rows(read_data_lines(csv_file), csv_file.delimiter)
        validate_row_count(csv_file.path, sum(1 for _ in islice(rows, MAX_ROWS + 1)))


def list_filled_cells(cells: Iterable[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip().removeprefix("\ufeff"))]


def find_header_row(lines: list[str], known_headers: set[str]) -> tuple[str, int, list[str]]:
    """Return the delimiter, line number and cells of the row with most `known_headers`."""
    declaration = re.match(r'(?i)"?sep=([^\r\n"])', lines[0])
    best_score, best_row = (0, 0), (",", 0, list[str]())
    for delimiter in declaration[1] if declaration else DELIMITERS:
        for line_number, cells in islice(split_rows(lines, delimiter), MAX_HEADER_ROW):
            filled = list_filled_cells(cells)
            matches = (
                known_headers.intersection(map(normalize_header, filled)) if filled[1:] else ()
            )
            if (score := (len(matches), len(filled))) > best_score:
                best_score, best_row = score, (delimiter, line_number, list(map(str.strip, cells)))
            if len(matches) >= CERTAIN_HEADER_MATCHES:
                return best_row
    return best_row


def open_csv_file(path: Path, options: ReadOptions, expected_headers: Iterable[str]) -> CsvFile:
    """Validate `path`, and detect its delimiter and header row by `expected_headers`."""
    csv.field_size_limit(MAX_LINE_LENGTH)
    validate_input_file(path, options)
    all_lines = chain.from_iterable(read_line_chunks(path, options))
    lines = list(islice(all_lines, SAMPLE_LINE_COUNT)) or [""]
    if lines[0].count("\ufffd") > len(lines[0]) / 4:
        raise build_encoding_error(path, options)
    headers = chain(expected_headers, (header for _, header in options.column_headers))
    delimiter, line_number, header = find_header_row(lines, set(map(normalize_header, headers)))
    if not header:
        raise InputError(f"{path} is an empty file.", *EXAMPLE_TABLE)
    outer_delimiter = header[-1][-1:] if header[-1][-1:] in {",", ";"} - {delimiter} else ""
    header[-1] = header[-1].rstrip(outer_delimiter)
    data_rows = split_rows(unwrap_lines(lines[line_number:], outer_delimiter), delimiter)
    rows = [cells for _, cells in data_rows if any(cells)]
    titles = [
        list_filled_cells(cells) for _, cells in split_rows(lines[: line_number - 1], delimiter)
    ]
    csv_file = CsvFile(path, options, delimiter, line_number, header, rows, titles, outer_delimiter)
    validate_estimated_row_count(csv_file, lines)
    return csv_file


def validate_option_targets(csv_files: Sequence[CsvFile]) -> None:
    """Raise `InputError` if an option names a header or a file that is not in `csv_files`."""
    options, names = csv_files[0].options, [csv_file.path.name for csv_file in csv_files]
    for field, header in options.column_headers:
        if not any(csv_file.find_columns(header) for csv_file in csv_files):
            headers = dict.fromkeys([*csv_file.header for csv_file in csv_files])
            raise InputError(
                f'--column {field}: no file has the header "{header}".',
                f"The headers are: {format_list(list(headers), 60)}",
            )
    if {name for _, name in options.formats} - {"", *map(normalize_header, names)}:
        raise InputError(f"An option's FILE=VALUE names none of these files: {format_list(names)}")


# ---- From the layout to rows

BATCH_ROW_COUNT = 300  # small enough to stay in the processor's cache
PAGE_NUMBER_PATTERN = r"(?i)\b(page|p[aá]g(ina|\.)?|hoja(?= \d+ de))[ :]*\d+( ?(of|de|/) ?\d+)?$"


class RowLayout(NamedTuple):
    """What a regular row of a file looks like."""

    width: int  # the most common cell count
    titled_width: int  # the cell count up to the last header
    numeric_flags: list[bool]  # by column
    probe_index: int  # a column in which a regular row has a number

    @property
    def batch_width(self) -> int:
        return max(self.width, self.titled_width)


class RowType(Enum):
    HEADING = auto()
    REPEATED_HEADER = auto()
    PAGE_NUMBER = auto()


class SkippedRow(NamedTuple):
    """A row that is neither data nor blank."""

    line_number: int
    cells: list[str]
    row_type: RowType
    label: str


class RowBatch(NamedTuple):
    """Consecutive data rows of equal `width`, flattened into `cells`."""

    line_numbers: Sequence[int]
    cells: list[str]
    width: int
    skipped_rows: Sequence[SkippedRow] = ()
    blank_row_count: int = 0

    def get_column(self, index: int) -> list[str]:
        return self.cells[index :: self.width]

    def get_row(self, index: int) -> list[str]:
        return self.cells[index * self.width : (index + 1) * self.width]


def infer_row_layout(csv_file: CsvFile) -> RowLayout:
    [(width, _)] = Counter(map(len, [csv_file.header, *csv_file.sample_rows])).most_common(1)
    titled_width = find_indexes(csv_file.header, bool)[-1] + 1
    samples = [
        csv_file.get_sample_cells(index, TYPE_INFERENCE_ROWS)
        for index in range(len(csv_file.header))
    ]
    numeric_flags = list(map(is_numeric_column, samples))
    candidates = [index for index in range(1, titled_width) if numeric_flags[index]]
    probe_index = min(candidates, key=lambda i: samples[i].count(""), default=titled_width - 1)
    return RowLayout(width, titled_width, numeric_flags, probe_index)


def has_swallowed_row(cells: list[str], delimiter: str, layout: RowLayout) -> bool:
    """Return whether a multi-line cell's last and first lines make a valid row together."""
    for index, cell in enumerate(cells):
        if cell.count(delimiter) >= layout.titled_width - 1 and (lines := cell.splitlines())[1:]:
            row = (lines[-1].split(delimiter) + [""] * index)[:index] + lines[0].split(delimiter)
            numeric_cells = compress(row, layout.numeric_flags)
            numbers = [parse_number(each.replace(",", ".")) for each in numeric_cells]
            if layout.titled_width <= len(row) <= layout.width and None not in numbers:
                return True
    return False


def validate_row(csv_file: CsvFile, layout: RowLayout, line_number: int, cells: list[str]) -> None:
    """Raise `InputError` if `cells` may be misaligned with the header."""
    delimiter, (width, titled_width, numeric_flags, _) = csv_file.delimiter, layout
    prefix = f"{csv_file.path}, line {line_number}:"
    for other in DELIMITERS.replace(delimiter, ""):
        parts = delimiter.join(cells).split(other)
        if len(cells) < titled_width <= len(parts) and any(map(is_number, parts)):
            raise InputError(
                f"{prefix} its separator is {other!r} and the header's is {delimiter!r}, which "
                "leaves the whole row in one cell. Use one separator in the whole file."
            )
    if has_swallowed_row(cells, delimiter, layout):
        raise InputError(f"{prefix} an open quote includes the next row. Close or remove it.")
    hint = f"as if shifted by a separator ({delimiter}) in a cell. Put that cell in quotes"
    is_too_long = len(cells) > max(width, len(csv_file.header))
    if any(cells[titled_width - is_too_long :]):
        raise InputError(f"{prefix} it runs beyond the last header, {hint}, or add a header.")
    if len(cells) > width:
        for cell, is_after_number, is_numeric in zip(cells[1:-1], numeric_flags, numeric_flags[1:]):
            is_text = parse_number(cell) is None and not is_numeric_column([cell])
            if is_text and is_numeric and not is_after_number:
                raise InputError(
                    f'{prefix} "{truncate_text(cell)}" is in a numeric column, {hint}.'
                )


def repair_row(csv_file: CsvFile, cells: list[str]) -> list[str]:
    """Return `cells` stripped, and split again if the whole row is in the first cell."""
    cells = [cell.strip() for cell in cells]
    if cells and csv_file.delimiter in cells[0] and not any(cells[1:]):
        for _, parts in split_rows(cells[:1], csv_file.delimiter):
            if len(parts) == len(csv_file.header) and any(map(is_number, parts)):
                return [part.strip() for part in parts]
    return cells


def classify_row(
    csv_file: CsvFile, layout: RowLayout, cells: list[str]
) -> tuple[RowType, str] | None:
    """Return the type and label of a row that is not data, such as a printed page's footer."""
    filled = list_filled_cells(cells)
    if filled == list_filled_cells(csv_file.header):
        return RowType.REPEATED_HEADER, filled[0]
    if not any(map(is_number, compress(cells, layout.numeric_flags))):
        for cell in filled:
            if page_number := re.search(PAGE_NUMBER_PATTERN, cell):
                return RowType.PAGE_NUMBER, page_number[0]
    is_single_text = len(filled) == 1 and not is_number(filled[0])
    return (RowType.HEADING, filled[0]) if is_single_text or filled in csv_file.title_rows else None


def is_regular_batch(batch: RowBatch, layout: RowLayout) -> bool:
    """Return whether every row has a number in the probe column, and no untitled cell."""
    probes = batch.get_column(layout.probe_index)
    untitled = map(batch.get_column, range(layout.titled_width, batch.width))
    return min(probes) > "-" and max(probes) < ":" and not any(map(any, untitled))


def is_regular_row(cells: list[str], layout: RowLayout) -> bool:
    if len(cells) != layout.batch_width or any(cells[layout.titled_width :]):
        return False
    return "-" < cells[layout.probe_index] < ":"


def build_row_batch(
    csv_file: CsvFile, layout: RowLayout, rows: list[list[str]], line_numbers: Sequence[int]
) -> RowBatch:
    """Validate and repair `rows`. `line_numbers` has each row's first line, and one more."""
    width = layout.batch_width
    if set(map(len, rows)) == {width} and line_numbers[-1] - line_numbers[0] == len(rows):
        batch = RowBatch(line_numbers[:-1], reduce(iadd, rows, []), width)
        if is_regular_batch(batch, layout):
            return batch
    kept_line_numbers, cells, skipped_rows, blank_count = [], list[str](), [], 0
    for row, (line_number, next_line_number) in zip(rows, pairwise(line_numbers)):
        if next_line_number > line_number + 1 or not is_regular_row(row, layout):
            if not list_filled_cells(row := repair_row(csv_file, row)):
                blank_count += 1
                continue
            classification = classify_row(csv_file, layout, row)
            if not classification or classification[0] is RowType.HEADING:
                validate_row(csv_file, layout, line_number, row)
            row = (row + [""] * width)[:width]
            if classification:
                skipped_rows.append(SkippedRow(line_number, row, *classification))
                continue
        kept_line_numbers.append(line_number)
        cells += row
    return RowBatch(kept_line_numbers, cells, width, skipped_rows, blank_count)


def count_row_lines(cells: list[str]) -> int:
    text = ",".join(cells)
    return 1 + text.count("\n") + text.count("\r") - text.count("\r\n")


def read_row_batches(csv_file: CsvFile) -> Iterator[RowBatch]:
    """Yield the rows below the header. Every file is parsed here."""
    layout, lines = infer_row_layout(csv_file), read_data_lines(csv_file)
    reader = csv.reader(lines, delimiter=csv_file.delimiter, skipinitialspace=True, strict=True)
    for previous_row_count in count(0, BATCH_ROW_COUNT):
        rows, start, has_syntax_error = list[list[str]](), reader.line_num, False
        try:
            rows.extend(islice(reader, BATCH_ROW_COUNT))
        except csv.Error:
            has_syntax_error = True
        validate_row_count(csv_file.path, previous_row_count + len(rows))
        first = csv_file.header_line_number + start + 1
        line_numbers: Sequence[int] = range(first, first + len(rows) + 1)
        if reader.line_num - start != len(rows):
            line_numbers = list(accumulate(map(count_row_lines, rows), initial=first))
        yield build_row_batch(csv_file, layout, rows, line_numbers)
        if has_syntax_error:
            raise InputError(
                f"{csv_file.path}, line {line_numbers[-1]}: a quote is not closed where its "
                "cell ends. Close or remove it."
            )
        if len(rows) < BATCH_ROW_COUNT:
            return


def read_column_cells(csv_file: CsvFile, index: int) -> Iterator[str]:
    return (*batch.get_column(index) for batch in read_row_batches(csv_file))


def forward_fill_rows(
    batches: Iterable[RowBatch], group_index: int, column_indexes: Sequence[int]
) -> Iterator[RowBatch]:
    """Fill the blanks in `column_indexes` from the first row with the same group value.

    A row with no group value and a blank in the first of those columns continues a group.
    """
    first_row: list[str] = []
    for batch in batches:
        cells, width = batch.cells, batch.width
        first_row = first_row or [""] * width
        if cells and all(all(batch.get_column(index)) for index in column_indexes):
            first_row = cells[-width:]
        else:
            for start, group in zip(count(0, width), batch.get_column(group_index)):
                if (
                    group == first_row[group_index]
                    if group
                    else not cells[start + column_indexes[0]]
                ):
                    for index in column_indexes:
                        cells[start + index] = cells[start + index] or first_row[index]
                else:
                    first_row = cells[start : start + width]
        yield batch


# ---- From rows to values


class ColumnMapping(NamedTuple):
    """Which columns hold each field, and how to parse them."""

    columns: Mapping[str, list[int]]
    parsers: Mapping[str, CellParser]
    strict_fields: Collection[str]  # an invalid cell in one of these stops the run
    ambiguous_columns: Mapping[str, list[int]] = frozendict()  # equally good candidates


class Diagnostics(NamedTuple):
    """What reading a file found that the user should know."""

    warnings: list[str]
    skipped_rows: dict[int, str]  # labels, by line number


class CellError(NamedTuple):
    line_number: int
    field: str
    cell: str


class ResolvedFormat(NamedTuple):
    cell_format: CellFormat | None
    evidence: str = ""


class Table:
    """A CSV file with mapped columns. It infers the file's cell formats when first needed."""

    def __init__(self, file: CsvFile, mapping: ColumnMapping, diagnostics: Diagnostics) -> None:
        self.file, self.mapping, self.diagnostics = file, mapping, diagnostics
        self.path = file.path
        self.formats: dict[FormatOption, ResolvedFormat] = {}
        self.parsers = {field: ColumnParser(self, field) for field in mapping.parsers}

    def __contains__(self, field: str) -> bool:
        return field in self.mapping.columns

    def get_header(self, field: str) -> str:
        return self.file.header[self.mapping.columns[field][0]]

    def get_column_indexes(self, *fields: str) -> list[int]:
        return [*self.mapping.columns.get(field, ()) for field in fields]

    def get_sample_cells(self, field: str) -> list[str]:
        return [*self.file.get_sample_cells(index) for index in self.get_column_indexes(field)[:1]]

    def get_text(self, cells: Sequence[str], field: str) -> str:
        """Return the text of `field` in the row `cells`, or "" if it is not mapped."""
        return parse_text(cells[self.mapping.columns[field][0]]) if field in self else ""

    def get_decimal_separator(self) -> CellFormat:
        """Return the separator as resolved, or as requested, or as usual for the delimiter."""
        resolved = self.formats.get(FormatOption.DECIMAL, ResolvedFormat(None)).cell_format
        usual = CellFormat.COMMA if self.file.delimiter == ";" else CellFormat.POINT
        return resolved or self.get_requested_format(FormatOption.DECIMAL) or usual

    def get_requested_format(self, option: FormatOption) -> CellFormat | None:
        value = self.file.options.get_value(option, self.path)
        return CellFormat(value) if value else None

    def set_default_format(self, option: FormatOption, cell_format: CellFormat) -> None:
        self.file = self.file._replace(
            options=self.file.options.replace_default(option, cell_format)
        )

    def find_unused_columns(self) -> list[int]:
        used = set(self.get_column_indexes(*self.mapping.columns))
        return [index for index in find_indexes(self.file.header, bool) if index not in used]

    def format_cell_location(self, line_number: int, field: str, cell: str) -> str:
        header = truncate_text(self.get_header(field))
        return f'line {line_number}, column "{header}": "{truncate_text(cell.strip())}"'

    def add_warning(self, message: str) -> None:
        self.diagnostics.warnings.append(message)

    def read_batches(
        self, group_field: str = "", filled_indexes: Sequence[int] = ()
    ) -> Iterator[RowBatch]:
        """Yield the rows, with `filled_indexes` forward-filled within each `group_field`."""
        batches = read_row_batches(self.file)
        if group_field in self and filled_indexes:
            return forward_fill_rows(batches, self.mapping.columns[group_field][0], filled_indexes)
        return batches

    def record_skipped_rows(self, rows: Iterable[SkippedRow]) -> None:
        self.diagnostics.skipped_rows.update((row.line_number, row.label) for row in rows)


def infer_cell_format(
    table: Table, option: FormatOption, fields: Iterable[str]
) -> ResolvedFormat | None:
    """Return the format of the first cell in `fields` that is valid in only one, such as 1,5."""
    parsers = table.mapping.parsers
    if not (fields := [field for field in fields if parsers[field].option is option]):
        return None
    format_listers = [cache(parsers[field].list_valid_formats) for field in fields]
    for batch in read_row_batches(table.file):
        columns = [batch.get_column(table.mapping.columns[field][0]) for field in fields]
        for line_number, *cells in zip(batch.line_numbers, *columns):
            for field, list_formats, cell in zip(fields, format_listers, cells):
                if len(formats := list_formats(cell)) == 1:
                    location = table.format_cell_location(line_number, field, cell)
                    return ResolvedFormat(formats[0], location)
    return None


def infer_decimal_separator(table: Table, cell: str) -> ResolvedFormat:
    """Resolve an ambiguous `cell`, such as 1.200, by the unused columns or the delimiter."""
    as_decimal, as_thousands = CellFormat.POINT, CellFormat.COMMA
    if "." not in cell:
        as_decimal, as_thousands = as_thousands, as_decimal
    columns = map(table.file.get_sample_cells, table.find_unused_columns())
    other_cells = [*cells for cells in columns if is_numeric_column(cells)]
    formats = map(NUMBER_PARSER.list_valid_formats, other_cells)
    evidence = {choices[0] for choices in formats if len(choices) == 1}
    usual = table.get_decimal_separator()
    if evidence == {as_decimal} == {usual}:
        return ResolvedFormat(as_decimal, "the other columns")
    if as_thousands is usual and table.file.delimiter != "\t" and evidence != {as_decimal}:
        hint = table.file.options.format_option(FormatOption.DECIMAL, table.path, as_decimal)
        table.add_warning(f'"{truncate_text(cell)}" is read as thousands; if not, add {hint}')
        return ResolvedFormat(as_thousands, "the separator")
    return ResolvedFormat(None)


def resolve_cell_format(table: Table, option: FormatOption, cell: str) -> CellFormat | None:
    """Return the format in which to parse `cell`, or None if it is ambiguous.

    An option for this file decides first, then the file's cells, then an option for all files.
    """
    if option not in table.formats:
        options, (_, parsers, strict_fields, _) = table.file.options, table.mapping
        resolved = ResolvedFormat(table.get_requested_format(option), "that option")
        is_shared = options.has_multiple_files and not options.get_specific_value(
            option, table.path
        )
        if is_shared or not resolved.cell_format:
            resolved = (
                infer_cell_format(table, option, sorted(parsers.keys() & strict_fields))
                or infer_cell_format(table, option, parsers)
                or resolved
            )
        table.formats[option] = resolved
    if option is FormatOption.DECIMAL and not table.formats[option].cell_format:
        table.formats[option] = infer_decimal_separator(table, cell)
    return table.formats[option].cell_format


class ColumnParser(dict[str, Any]):
    """One field's values by cell, parsed on first lookup. An invalid cell gives None."""

    def __init__(self, table: Table, field: str) -> None:
        self.table, self.cell_parser = table, table.mapping.parsers[field]
        self.is_strict = field in table.mapping.strict_fields
        self.has_invalid_cell = False

    def __missing__(self, cell: str) -> Any:
        value = self[cell] = self.parse_cell(cell)
        if value is None:
            self.has_invalid_cell = True
        return value

    def parse_cell(self, cell: str) -> Any:
        """Parse `cell` in the file's format; in a lenient field, else in any valid format."""
        parser = self.cell_parser
        if not parser.option:
            return parser.parse(cell, None)
        cell_format = self.get_cell_format()
        if not cell_format and parser.list_valid_formats(cell):
            cell_format = resolve_cell_format(self.table, parser.option, cell)
            if not cell_format:
                return None
        value = parser.parse(cell, cell_format)
        if value is None and not self.is_strict and (formats := parser.list_valid_formats(cell)):
            return parser.parse(cell, formats[-1])
        return value

    def get_cell_format(self) -> CellFormat | None:
        resolved = self.cell_parser.option and self.table.formats.get(self.cell_parser.option)
        return resolved.cell_format if resolved else None

    def parse_cells(self, cells: list[str]) -> list[Any]:
        parse_plain = self.cell_parser.parse_plain
        values = parse_plain and parse_plain(cells, self.get_cell_format())
        return values or list(map(self.__getitem__, cells))


def parse_column(table: Table, batch: RowBatch, field: str, errors: list[CellError]) -> list[Any]:
    """Return the values of `field`. An invalid cell is added to `errors`, and counts as blank.

    If a numeric field has several columns, a missing value is taken from the next one.
    """
    parser, (first_index, *other_indexes) = table.parsers[field], table.mapping.columns[field]
    values = parser.parse_cells(cells := batch.get_column(first_index))
    for index in other_indexes if parser.cell_parser.option else ():
        pairs = zip(values, batch.get_column(index))
        values = [parser[cell] or nan if value is nan else value for value, cell in pairs]
    if parser.has_invalid_cell:
        for index in find_indexes(values, partial(is_, None)):
            errors.append(CellError(batch.line_numbers[index], field, cells[index]))
            values[index] = parser[""]
    return values


# ---- Diagnostics


def format_cell_error(table: Table, error: CellError) -> str:
    parser = table.mapping.parsers[error.field]
    message, formats = parser.error_message, parser.list_valid_formats(error.cell)
    if parser.option and len(formats) > 1:
        format_option = partial(table.file.options.format_option, parser.option, table.path)
        hint = " or ".join(map(format_option, formats))
        message = f"{AMBIGUITY_MESSAGES[parser.option]}, and no other cell tells. Add {hint}"
    elif parser.option and formats:
        cell_format, evidence = table.formats[parser.option]
        message = f"does not fit {parser.option} {cell_format}, set by {evidence}."
    return f"{table.format_cell_location(*error)} {message}"


def report_cell_errors(table: Table, errors: Iterable[CellError]) -> None:
    """Raise `InputError` for `errors` in strict fields, and add a warning for the others."""
    errors = sorted(errors, key=attrgetter("line_number"))
    if fatal := [error for error in errors if error.field in table.mapping.strict_fields]:
        if len(table.mapping.parsers[fatal[0].field].list_valid_formats(fatal[0].cell)) > 1:
            del fatal[1:]  # one option resolves every ambiguous cell
        raise InputError(
            f"Fix these cells in {table.path} and run again (at most {MAX_DISPLAY_ROWS} shown):",
            *(f"  {format_cell_error(table, error)}" for error in fatal[:MAX_DISPLAY_ROWS]),
        )
    for field, field_errors in group_by(errors, attrgetter("field")).items():
        rows = format_count(len(field_errors), "row")
        table.add_warning(f"ignored {field} on {rows}: {format_cell_error(table, field_errors[0])}")


def warn_missing_values(table: Table, field: str, row_names: list[str]) -> None:
    if row_names:
        rows = format_count(len(row_names), "row")
        table.add_warning(f"set aside {rows} with no {field}: {format_list(row_names)}")


def warn_column_mapping(table: Table) -> None:
    """Add a warning that names the header of each field, and the unused columns."""
    descriptions = []
    for field, indexes in table.mapping.columns.items():
        headers = format_list(select_items(table.file.header, indexes))
        descriptions.append(field if headers == field else f'{field or "names"} from "{headers}"')
    if unused := format_list(select_items(table.file.header, table.find_unused_columns()), 12):
        table.add_warning(f"reads {', '.join(descriptions)}; does not use {unused}")
    elif table.file.options.has_multiple_files or descriptions != list(table.mapping.columns):
        table.add_warning(f"reads {', '.join(descriptions)}")


def format_diagnostics(tables: Iterable[Table]) -> Iterator[str]:
    for table in tables:
        warnings, skipped_rows = table.diagnostics
        yield from (f"{table.path.name}: {warning}" for warning in dict.fromkeys(warnings))
        rows = [
            f"{truncate_text(label, 26)} (line {n})" for n, label in sorted(skipped_rows.items())
        ]
        if labels := format_list(rows, MAX_DISPLAY_ROWS):
            yield f"{table.path.name}: skipped {format_count(len(rows), 'row')}: {labels}"


# ---- Feature tables, for --target

ROW_NAME_FIELD = ""  # no header is empty, so this collides with none
ROW_ID_PATTERN = (
    r"(.* )?(id|no|nro|num|number|numero|code|codigo|sku)|(id|unnamed)\b.*"
    r"|n?|idx|index|indice|row|fila|line|linea|record|registro|folio|ticket|serial"
)


class FeatureTable(NamedTuple):
    """Any table. Each feature's field, and the target's, is its header."""

    table: Table
    row_names: list[str]
    features: dict[str, array[float]]
    target_header: str
    target_cells: list[str]
    line_numbers: list[int]


def is_row_id_column(csv_file: CsvFile, index: int, target_index: int) -> bool:
    """Return whether the numeric column `index` only numbers the rows."""
    cells = csv_file.get_sample_cells(index)
    if not all(cell.isdecimal() for cell in cells) or len(set(cells)) < len(cells):
        return False
    if re.fullmatch(ROW_ID_PATTERN, tokenize_text(csv_file.header[index])):
        return True
    is_consecutive = all(float(later) - float(earlier) == 1 for earlier, later in pairwise(cells))
    is_binary = len(set(csv_file.get_sample_cells(target_index)) - {""}) <= 2
    return is_consecutive and is_binary and len(cells) >= MIN_SAMPLE_COUNT


def find_unique_column(csv_file: CsvFile, header: str) -> int:
    """Return the index of the column named `header`. Raise `InputError` unless there is one."""
    if len(indexes := csv_file.find_columns(header)) != 1:
        raise InputError(
            csv_file.format_headers(),
            f'Expected 1 column with the header "{header}", found {len(indexes)}.',
        )
    return indexes[0]


def map_feature_columns(csv_file: CsvFile, inputs: Sequence[str], target: str) -> ColumnMapping:
    """Map the `inputs` (by default, the numeric columns), the `target` and the row names."""
    targets = [find_unique_column(csv_file, target)] if target else []
    names = [*csv_file.find_columns(header) for _, header in csv_file.options.column_headers]
    free = [index for index in find_indexes(csv_file.header, bool) if index not in targets + names]
    numeric = [index for index in free if is_numeric_column(csv_file.get_sample_cells(index))]
    names += [i for i in free if i not in numeric and any(csv_file.get_sample_cells(i))]
    if not (features := [find_unique_column(csv_file, header) for header in inputs]):
        features = [i for i in numeric if not is_row_id_column(csv_file, i, targets[0])] or numeric
        names += numeric
    if not 0 < len(features) <= MAX_FEATURES:
        raise InputError(
            f"{csv_file.path} has {len(features)} input columns. At least 1 is required, and the "
            f"limit is {MAX_FEATURES}. Choose numeric columns with --inputs."
        )
    columns = {csv_file.header[index]: [index] for index in features + targets}
    if len(columns) < len(features + targets):
        raise InputError(f"{csv_file.path}: a column is named twice. Use each header once.")
    parsers = dict.fromkeys(columns, NUMBER_PARSER)
    if names := [index for index in names if index not in features]:
        columns[ROW_NAME_FIELD] = names[:1]
    return ColumnMapping(columns, parsers, set(columns))


def read_texts(table: Table, batch: RowBatch, field: str) -> list[str]:
    """Return the text of `field` in each row of `batch`; blanks if it is not mapped."""
    if field not in table:
        return [""] * len(batch.line_numbers)
    cells = batch.get_column(table.mapping.columns[field][0])
    return parse_plain_texts(cells) or list(map(parse_text, cells))


def read_feature_table(
    path: Path, options: ReadOptions, inputs: Sequence[str], target: str
) -> FeatureTable:
    """Read the features of `path` as numbers, and its `target`, if any, as text."""
    csv_file = open_csv_file(path, options, filter(None, [target, *inputs]))
    table = Table(csv_file, map_feature_columns(csv_file, inputs, target), Diagnostics([], {}))
    headers, errors = list(table.parsers), list[CellError]()
    target = target and headers.pop()
    result = FeatureTable(table, [], {header: array("d") for header in headers}, target, [], [])
    for batch in table.read_batches():
        table.record_skipped_rows(batch.skipped_rows)
        names = enumerate(read_texts(table, batch, ROW_NAME_FIELD), len(result.row_names) + 1)
        result.row_names.extend([name or str(number) for number, name in names])
        result.target_cells.extend(read_texts(table, batch, target))
        result.line_numbers.extend(batch.line_numbers)
        for header, values in result.features.items():
            values.fromlist(parse_column(table, batch, header, errors))
    report_cell_errors(table, errors)
    if table.find_unused_columns():
        warn_column_mapping(table)
    if ROW_NAME_FIELD in table and is_numeric_column(result.row_names[:TYPE_INFERENCE_ROWS]):
        header = table.get_header(ROW_NAME_FIELD)
        table.add_warning(f'"{header}" names the rows; to learn from it, see --inputs')
    for header, values in result.features.items():
        if isnan(sum(values)):
            missing_names = select_items(result.row_names, find_indexes(values, isnan))
            warn_missing_values(table, truncate_text(header), missing_names)
    return result


def parse_targets(feature_table: FeatureTable) -> tuple[list[float], list[str]]:
    """Return the target values and, if there are at most two, their labels as spelled."""
    table, _, _, header, cells, line_numbers = feature_table
    numbers, values, labels = table.parsers[header], {}, dict[float | str, str]()
    for cell in dict.fromkeys(cells):
        values[cell] = numbers[cell]
        if numbers[cell] is None:
            values[cell] = BOOLEAN_TOKENS.get(normalize_text(cell), normalize_text(cell))
        if not isnan(numbers[cell] or 0):
            labels.setdefault(values[cell], cell)
    if len(labels) <= 2:
        classes = sorted(labels, key=lambda value: (isinstance(value, str), value))
        class_numbers = {value: float(index) for index, value in enumerate(classes)}
        targets = [class_numbers.get(values[cell], nan) for cell in cells]
        return targets, [labels[value] for value in classes]
    if not is_numeric_column(examples := list(labels.values())[:TYPE_INFERENCE_ROWS]):
        raise InputError(
            f'{table.path}: "{header}" holds three or more classes: {format_list(examples)}',
            "The target must have two classes, or be a number. Fix any typo, or merge classes.",
        )
    rows = zip(line_numbers, cells)
    report_cell_errors(table, [CellError(n, header, c) for n, c in rows if numbers[c] is None])
    return [numbers[cell] for cell in cells], []


# ======================================================================================
# 5. Shop import
# ======================================================================================

# ---- Header aliases

# Each field's headers, besides its own name. Each ";" starts a lower rank.
HEADER_ALIASES = frozendict(
    {
        Field.PRODUCT: "lineitem name, order lines/product; producto, productos, artículo, "
        "nombre, nombre producto, name, item, item name, product name, title; "
        "product title, product / variation title, producto y descripción, "
        "nombre del producto, nombre artículo, product variant, variante del producto; "
        "descripción, description, desc_prod, descripc",
        Field.CODE: "; sku, código, clave, ref, cod, cve_prod, internal reference, "
        "referencia interna, stock code, lineitem sku, variant sku, item code, "
        "product code, referencia, CodProducto, código producto, product variant sku, "
        "product variant sku at time of sale, custom sku; barcode, código de barras, "
        "variant barcode; "
        "clave artículo, prod_id",
        Field.LOCATION: "; descripción local; store, warehouse, tienda, almacén, "
        "sucursal, local; warehouse name, ubicación, outlet",
        Field.DATE: "; fecha, invoice date, fecha factura, order date, day, día, sale date, "
        "created at, fecha de venta, emisión, fecha de emisión, posting date, "
        "fecha del pedido, fecha venta, fecha y hora, transaction date, fecha de la orden",
        Field.MONTHLY_SALES: "; ventas mes, ventas mensuales, promedio vta mes, sales 1 month; "
        "units sold, unidades vendidas; items sold, artículos vendidos, salidas; ventas, "
        "vta, sales",
        Field.STOCK: "; forecasted quantity, projected qty, cantidad pronosticada, "
        "cantidad prevista; available, disponible; existencia, existencias, inventario, "
        "inv, stock actual, on hand, quantity on hand, cantidad a la mano, in stock, "
        "stock on hand, stock quantity, current stock, SActual, end inventory; "
        "en inventario, udsStock, "
        "cantidad a mano, variant inventory qty, inventory quantity, current quantity, "
        "cantidad actual, suma de existencia; cantidad, quantity, qty",
        Field.SUPPLIER_LEAD_TIME: "; lead time, lead time (days), días proveedor, "
        "días de entrega, tiempo de entrega (días), plazo de entrega; lead time in days, "
        "diasLeadtime",
        Field.ON_ORDER: "; en camino, en tránsito, incoming, in transit qty, units on order; "
        "por recibir, pendiente de recibir",
        Field.REORDER: "; reponer, reabastecer, reorder flag",
        Field.ORDER_QUANTITY: "; cantidad pedida",
        Field.SUPPLIER: "; vendor, proveedor, default vendor name, preferred vendor, "
        "supplier name, vendor name",
        Field.UNIT_COST: "; costo de compra, coste de compra, purchase cost, precio costo, "
        "precio coste, default unit cost, default cost, supply price, purchase price, "
        "precio de compra; cost, costo, coste, cost per item",
        Field.PACK: "; pack size, pack quantity, packaging, empaque, múltiplo, unidades por caja, "
        "uds/caja",
        Field.MIN_STOCK: "; min, mínimo, minimum stock, stock mínimo, inv. mínimo, low stock, "
        "low stock amount, existencias bajas, reorder level, stock alert count; "
        "cantidad de bajo inventario, safety stock, stock seguridad, stock de seguridad",
        Field.QUANTITY: "stock qty; qty, cantidad, unidades, units, piezas, lineitem quantity, "
        "net items sold, units sold, unidades vendidas, udsVenta, venta (pza), "
        "qty ordered; items sold, artículos vendidos, cantidad del producto, "
        "product quantity, order quantity, cant. pedida, order lines/quantity; salidas, "
        "monthly_sales, ventas mes, ventas mensuales; ventas, vta, sales",
        Field.STATUS: "estado, estatus, financial status, order status, estado del pedido, "
        "estado de la orden, type, tipo, receipt type, tipo de recibo, event type, "
        "transaction type, tipo de documento, cancelled, canceled, cancelled at, "
        "is cancelled, voided, deleted, cancelado, cancelada, anulado, anulada, archived, "
        "archivado, discontinued, descatalogado, inactive, inactivo, disabled, void, is void, "
        "is voided, voided at, canceled at, is canceled, is deleted, is refund, is return, "
        "payment status, sale status, invoice status, document type, estado de pago, "
        "estado del pago, estado de la venta, estado de la factura, tipo documento, "
        "tipo de comprobante, tipo de transacción, fecha de anulación",
        Field.ACTIVE: "activo, activa, is active, track stock, track inventory, "
        "seguir el inventario, variant inventory tracker, inventory tracker",
        Field.VARIANT: "variante, variation name, item variation, variant title, "
        "price point name, product variant title, option 1 value, option 2 value, "
        "option 3 value, opción 1 valor, opción 2 valor, opción 3 valor, "
        "variant option one value, variant option two value, variant option three value",
        Field.RECEIPT_ID: "order id, order number, order reference, ticket, receipt, "
        "receipt number, invoice, invoice no, transaction id, pedido, "
        "referencia del pedido, número de orden, folio, número de recibo, name",
        Field.HANDLE: "url handle",
        Field.LOT: "lote, batch, batch no, lot number, lot/serial number, número de lote",
        Field.COMPONENT: "sku of included item, composite sku, ref del componente, "
        "ref del artículo incluido",
        Field.COMPONENT_QUANTITY: "quantity of included item, cantidad del componente, "
        "cantidad del artículo incluido, composite quantity",
    }
)


class FileType(Enum):
    PRODUCTS = auto()
    SALES = auto()
    SUPPLIERS = auto()
    SHEET = auto()  # or any other table of decisions


def parse_fields(names: str) -> tuple[Field, ...]:
    return tuple(map(Field, names.split()))


IDENTITY_FIELDS = parse_fields("code product location")
SUPPLIER_TERM_FIELDS = parse_fields("supplier supplier_lead_time unit_cost pack min_stock")
PRODUCT_FIELDS = (
    *IDENTITY_FIELDS,
    *parse_fields("date monthly_sales stock on_order"),
    *SUPPLIER_TERM_FIELDS,
    *parse_fields("reorder order_quantity status"),
)
FILE_FIELDS = frozendict(
    {  # in the order in which they claim columns
        FileType.PRODUCTS: PRODUCT_FIELDS
        + parse_fields("active variant handle lot part part_quantity"),
        FileType.SALES: IDENTITY_FIELDS + parse_fields("date quantity status variant order"),
        FileType.SUPPLIERS: IDENTITY_FIELDS[:2]
        + SUPPLIER_TERM_FIELDS
        + parse_fields("status active variant"),
        FileType.SHEET: PRODUCT_FIELDS + parse_fields("note suggested variant"),
    }
)
SHEET_SIGNATURE = frozenset(parse_fields("date status order_quantity"))
MULTI_COLUMN_FIELDS = frozenset(parse_fields("status active variant order"))
UNIT_COUNT_FIELDS = frozenset(parse_fields("monthly_sales stock on_order quantity"))
PERIOD_FIELDS = frozenset(parse_fields("monthly_sales quantity supplier_lead_time"))
DECISION_FIELDS = frozenset({Field.REORDER, Field.ORDER_QUANTITY})
STRICT_FIELDS = UNIT_COUNT_FIELDS | {Field.SUPPLIER_LEAD_TIME, Field.REORDER}
REVIEW_FIELDS = frozenset({Field.PACK, Field.MIN_STOCK})  # an invalid cell gives `check`
FIELD_PARSERS = frozendict(
    dict.fromkeys([*UNIT_COUNT_FIELDS, Field.MIN_STOCK], NUMBER_PARSER)
    | dict.fromkeys(
        parse_fields("supplier_lead_time pack order_quantity suggested part_quantity"),
        NON_NEGATIVE_PARSER,
    )
    | {Field.CODE: CODE_PARSER, Field.DATE: DATE_PARSER}
    | {Field.REORDER: BOOLEAN_PARSER, Field.UNIT_COST: MONEY_PARSER}
)


@cache
def get_ranked_aliases(field: Field) -> list[dict[str, str]]:
    """Return the aliases of `field` by normalized header, one mapping for each rank."""
    ranks = f"{field}, {HEADER_ALIASES.get(field, '')}".split("; ")
    return [{normalize_header(name): name for name in rank.split(", ") if name} for rank in ranks]


# ---- Units and periods in headers

PERIOD_DAYS = frozendict(
    {
        word: days
        for words, days in {
            "hora horas hour hours hrs": 1 / 24,
            "dia dias day days diaria diarias diario daily": 1,
            "habiles laborables business working": 7 / 5,
            "semana semanas semanal semanales sem week weeks weekly wk wks": 7,
            "quincena quincenas quincenal quincenales fortnight fortnightly biweekly": 15,
            "mes meses mensual mensuales month months monthly": 30,
            "bimestre bimestral bimestrales": 60,
            "trimestre trimestral trimestrales quarter quarterly": 90,
            "semestre semestral semestrales": 180,
            "ano anos anual anuales year years yearly annual yr": 365,
        }.items()
        for word in words.split()
    }
)
STOP_WORDS = ("last", "ultimo", "ultimos", "ultimas", "per", "por", "in", "en", "de", "del", "al")
UNKNOWN_PERIOD_PATTERN = (
    r"sold|vendid|salidas|qty|quantity|cantidad|unidades|uds|pza|ytd|acum|total|\d"
)
FORECAST_PATTERN = "forecast|projected|pronostic|previst"
CENTS_PATTERN = r"[.,](?!00)\d\d?\b"
HEADER_LOCATION_PATTERN = (
    r"(?i)\[(?!in |en |last )[^]]* [^]]*\]|((?<=current quantity)|(?<=alert count)) .*"
)


class Measure(StrEnum):
    """What a header can measure, other than units."""

    MONEY = auto()
    TIME = auto()
    CASES = auto()


MEASURE_PATTERNS = frozendict(
    {
        Measure.MONEY: r"[$€£%?]|\b(usd|eur|mxn|gbp|pesos|euros|dollars|price|precio|costo?|coste"
        r"|importe|monto|revenue|ingresos|value|valor\w*|sales amount)\b"
        r"|(net|gross) sales|sales (net|gross)|ventas? (net|brut)a",
        Measure.TIME: r"\b(days|dias|weeks|semanas|months|meses)\b",
        Measure.CASES: r"\b(caja|box|case|docena|dozen|pallet|paquete"
        r"|pack|mil|thousand|kg|kilo)e?s?\b",
    }
)
MEASURE_FIELDS: Mapping[Measure, Collection[Field]] = frozendict(
    {Measure.MONEY: [Field.UNIT_COST], Measure.TIME: PERIOD_FIELDS, Measure.CASES: [Field.PACK]}
)


def tokenize_header(header: str) -> str:
    """Return the words of `header`, without a location's name such as [Value Mart]."""
    return tokenize_text(re.sub(HEADER_LOCATION_PATTERN, "", header[:MAX_COMPARED_LENGTH]))


def split_header_location(header: str) -> tuple[str, str]:
    """Return `header` without its bracketed suffix, and any location that it names.

    >>> split_header_location("In stock [Acme (Mall)]"), split_header_location("On hand (new)")
    (('In stock', 'Acme (Mall)'), ('On hand', ''))
    """
    match = re.match(r"(?i)(current quantity|stock alert count)(.*)", header)
    if match := match or re.match(r"([^(\[]+)\[(.*)\]", header):
        return match[1].strip(), match[2].strip()
    return header.partition("(")[0].strip(), ""


def find_header_periods(header: str) -> set[float]:
    """Return the periods that `header` states, in days.

    >>> list(map(find_header_periods, ["Ventas anuales", "sales_3_month", "Stock"]))
    [{365}, {90}, set()]
    """
    return {
        PERIOD_DAYS[word] * (int(previous) if re.fullmatch(r"[1-9]\d?\d?", previous) else 1)
        for previous, word in pairwise(["", *tokenize_header(header).split()])
        if word in PERIOD_DAYS
    }


def strip_period_words(header: str) -> list[str]:
    words = [word for word in tokenize_header(header).split() if not word.isdigit()]
    return [word for word in words if word not in PERIOD_DAYS and word not in STOP_WORDS]


def infer_sales_days(header: str, sales_days: float | None) -> float | None:
    """Return the days that a sales column covers: by `header`, by `sales_days`, or a month."""
    if len(periods := find_header_periods(header)) == 1:
        return periods.pop()
    if periods or re.search(UNKNOWN_PERIOD_PATTERN, tokenize_header(header)):
        return sales_days
    return sales_days or DAYS_PER_MONTH


def find_wrong_measure(header: str, field: Field, counterpart_header: str) -> Measure | None:
    """Return what `header` measures, if `field` cannot be in it.

    Cases and kilos are valid if `counterpart_header` is in the same ones.
    """
    if FIELD_PARSERS.get(field, TEXT_PARSER).option is not FormatOption.DECIMAL:
        return None
    for measure, pattern in MEASURE_PATTERNS.items():
        matches = set(re.findall(pattern, tokenize_header(header)))
        if matches and measure is Measure.CASES:
            matches -= set(re.findall(pattern, tokenize_header(counterpart_header)))
        if matches and field not in MEASURE_FIELDS[measure]:
            return measure
    return None


def find_unit_errors(csv_file: CsvFile, columns: Mapping[str, list[int]]) -> dict[Field, str]:
    """Return a message for each field whose header is in the wrong measure."""
    headers = {Field(field): csv_file.header[indexes[0]] for field, indexes in columns.items()}
    messages = {}
    for field, header in headers.items():
        counterpart = headers.get(Field.MONTHLY_SALES if field is Field.STOCK else Field.STOCK, "")
        if measure := find_wrong_measure(header, field, counterpart):
            messages[field] = f'"{header}" is in {measure}, and not in units as {field} must be.'
    return messages


# ---- Mapping columns to fields

MIN_BOOLEAN_SAMPLE = 10  # with fewer rows, a stock of only 0s and 1s is plausible


@lru_cache(4096)
def rank_fields(header: str, is_numeric: bool, file_type: FileType) -> dict[Field, float]:
    """Return the fields that `header` may hold, each with its rank. The lowest is best."""
    base_header, exact_ranks, near_ranks = split_header_location(header)[0], {}, {}
    has_period = bool(find_header_periods(header))
    for field in FILE_FIELDS[file_type]:
        ranked_aliases = get_ranked_aliases(field)
        for rank, aliases in reversed(list(enumerate(ranked_aliases))):
            is_near = normalize_header(base_header) in aliases
            if has_period and field in PERIOD_FIELDS and not is_near:
                stems = map(strip_period_words, aliases.values())
                is_near = strip_period_words(base_header) in stems
            if normalize_header(header) in aliases:
                exact_ranks[field] = float(rank)
            elif is_near and (is_numeric or field not in STRICT_FIELDS):
                near_ranks[field] = (rank or len(ranked_aliases) - 2) + 0.5
    return {
        field: rank
        for field, rank in (exact_ranks or near_ranks).items()
        if not (field in STRICT_FIELDS and find_wrong_measure(header, field, header))
    }


def is_eligible_column(
    csv_file: CsvFile, index: int, file_type: FileType, mapped_fields: Collection[str]
) -> bool:
    """Return whether the column `index` means here what its header usually means."""
    header = normalize_header(csv_file.header[index])
    if "metafields" in header:  # data of a Shopify app
        return False
    if header == "createdat":
        return file_type is FileType.SALES
    if header in ("available", "disponible"):  # it may be a Boolean
        cells = csv_file.get_sample_cells(index)
        is_boolean = len(cells) >= MIN_BOOLEAN_SAMPLE and set(cells) <= {"0", "1"}
        return is_numeric_column(cells) and not is_boolean
    if header in ("min", "minimo") and file_type is FileType.SUPPLIERS:  # or a minimum order
        return Field.CODE in mapped_fields or Field.PRODUCT in mapped_fields
    return True


def select_best_columns(csv_file: CsvFile, field: Field, ranks: dict[int, float]) -> list[int]:
    """Return the non-empty columns of the best rank; for a cost, then its fallbacks too."""
    candidates = sorted(ranks, key=ranks.__getitem__)
    if field in MULTI_COLUMN_FIELDS or len(candidates) < 2:
        return candidates
    filled = [i for i in candidates if any(map(str.strip, read_column_cells(csv_file, i)))]
    best = [index for index in filled if ranks[index] == ranks[filled[0]]]
    if field is Field.UNIT_COST and len(best) == 1:
        return filled
    return best or candidates[:1]


def map_columns(
    csv_file: CsvFile, file_type: FileType
) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """Return each field's columns, by --column or else by alias; and the tied candidates."""
    fields, headers = FILE_FIELDS[file_type], csv_file.options.column_headers
    named = {field: found for field, header in headers if (found := csv_file.find_columns(header))}
    if SHEET_SIGNATURE.issubset(csv_file.header):  # this program wrote these headers
        named = {field: named[field] for field in named if field not in csv_file.header}
    reserved, free_columns = {*named.get(field, ()) for field in fields}, {}
    for index in find_indexes(csv_file.header, bool):
        cells = csv_file.get_sample_cells(index, TYPE_INFERENCE_ROWS)
        is_numeric = is_numeric_column(cells) or set(cells) <= set(BLANKS)
        if index not in reserved:
            free_columns[index] = rank_fields(csv_file.header[index], is_numeric, file_type)
    columns, ambiguous_columns = dict[str, list[int]](), dict[str, list[int]]()
    for field in fields:
        ranks = dict.fromkeys(named.get(field, ()), 0.0) or {
            index: field_ranks[field]
            for index, field_ranks in free_columns.items()
            if field in field_ranks and is_eligible_column(csv_file, index, file_type, columns)
        }
        best = select_best_columns(csv_file, field, ranks)
        if field not in MULTI_COLUMN_FIELDS and best[1:] and ranks[best[0]] == ranks[best[1]]:
            ambiguous_columns[field] = best
        elif best:
            columns[field] = best
            free_columns = {i: free_columns[i] for i in free_columns if i not in best}
    return columns, ambiguous_columns


def format_column_option(field: str) -> str:
    """Return the option that maps a header to `field`. Its quotes allow spaces."""
    return f'--column "{field}=HEADER"'


def infer_unit_factor(header: str, field: Field, sales_days: float | None) -> tuple[float, str]:
    """Return the factor that converts a column to days or to a month, and a message about it."""
    if field is Field.SUPPLIER_LEAD_TIME:
        factor = max(find_header_periods(header), default=1)
        return factor, f'"{header}" is converted to days: each 1 of it is {factor:.3g} days'
    if field is Field.MONTHLY_SALES:
        days = infer_sales_days(header, sales_days) or DAYS_PER_MONTH
        message = f'"{header}" covers {days:g} days, and is converted to a month'
        return DAYS_PER_MONTH / days, message
    return 1, ""


def build_cell_parser(
    csv_file: CsvFile, field: Field, index: int, sales_days: float | None, warnings: list[str]
) -> CellParser:
    """Return the parser for `field` in the column `index`. It reports conversions to `warnings`."""
    parser, header = FIELD_PARSERS.get(field, TEXT_PARSER), csv_file.header[index]
    factor, message = infer_unit_factor(header, field, sales_days)
    if factor != 1:
        warnings.append(message)
    is_option_unused = field is Field.MONTHLY_SALES and sales_days and find_header_periods(header)
    if is_option_unused and not csv_file.options.has_multiple_files:
        warnings.append(f'"{header}" states its own period, so --sales-days is not used')

    @cache
    def is_dash_zero() -> bool:  # Excel's accounting format writes every zero as a dash
        cells = set(read_column_cells(csv_file, index))
        if any(parse_number(cell.replace(",", ".")) == 0 for cell in cells):
            return False
        warnings.append(f'"-" is read as zero in "{header}", which has no 0')
        return True

    def parse_cell(cell: str, cell_format: CellFormat | None) -> Any:
        value = parser.parse(cell, cell_format)
        if field is Field.ON_ORDER:
            return 0.0 if cell.strip() in BLANKS else nan if value and value < 0 else value
        if field in UNIT_COUNT_FIELDS and cell.strip() in DASHES and is_dash_zero():
            return 0.0
        return round(value * factor, 2) if value and factor != 1 else value

    if field not in STRICT_FIELDS:
        return parser
    return parser._replace(
        parse=parse_cell, parse_plain=parser.parse_plain if factor == 1 else None
    )


def parse_required_date(cell: str, date_format: CellFormat | None) -> date | None:
    return parse_date(cell, date_format) if cell.strip() else None


def has_strict_dates(csv_file: CsvFile, columns: Mapping[str, list[int]]) -> bool:
    """Return whether a table of decisions has statuses, or a format-dependent first date."""
    cells = [*csv_file.get_sample_cells(index)[:1] for index in columns.get(Field.DATE, ())]
    return Field.STATUS in columns or any(map(DATE_PARSER.list_valid_formats, cells))


@cache
def list_expected_headers(file_type: FileType) -> list[str]:
    """Return the aliases that identify a header row. Title rows have dates and locations too."""
    fields = set(FILE_FIELDS[file_type]) - {Field.DATE, Field.LOCATION, *MULTI_COLUMN_FIELDS}
    return [*aliases for field in fields for aliases in get_ranked_aliases(field)]


def find_redundant_fields(
    csv_file: CsvFile, columns: Mapping[str, list[int]], has_sales_file: bool
) -> Iterator[Field]:
    """Yield the mapped or tied fields that another column or file gives better."""
    headers = {field: csv_file.header[indexes[0]] for field, indexes in columns.items()}
    if re.search(FORECAST_PATTERN, normalize_text(headers.get(Field.STOCK, ""))):
        yield Field.ON_ORDER  # a forecast already includes it
    is_named = Field.MONTHLY_SALES in dict(csv_file.options.column_headers)
    if has_sales_file and not (
        is_named or find_header_periods(headers.get(Field.MONTHLY_SALES, ""))
    ):
        yield Field.MONTHLY_SALES  # it may be money, and of any period


def open_shop_table(
    path: Path,
    file_type: FileType,
    options: ReadOptions,
    sales_days: float | None = None,
    strict_fields: frozenset[Field] = STRICT_FIELDS,
    has_sales_file: bool = False,
) -> Table:
    """Open `path`, and map its columns to the fields of `file_type`."""
    csv_file = open_csv_file(path, options, list_expected_headers(file_type))
    columns, ambiguous = map_columns(csv_file, file_type)
    for field in list(find_redundant_fields(csv_file, columns | ambiguous, has_sales_file)):
        columns.pop(field, None)
        ambiguous.pop(field, None)
    warnings = [
        f"ignored {f}, as columns tie for it. Add {format_column_option(f)}" for f in ambiguous
    ]
    for field, message in find_unit_errors(csv_file, columns).items():
        if field not in STRICT_FIELDS:
            warnings.append(f"{message} It is not used.")
            del columns[field]
    parsers = {
        field: build_cell_parser(csv_file, Field(field), indexes[0], sales_days, warnings)
        for field, indexes in columns.items()
    }
    if file_type is FileType.SALES and Field.DATE in columns:
        parsers[Field.DATE] = DATE_PARSER._replace(parse=parse_required_date)
    if file_type is FileType.SHEET and has_strict_dates(csv_file, columns):
        strict_fields |= {Field.DATE}
    mapping = ColumnMapping(columns, parsers, strict_fields, ambiguous)
    return Table(csv_file, mapping, Diagnostics(warnings, {}))


# ---- Schema validation

type Requirement = tuple[Field, ...]  # any one of these fields satisfies it

MISSING_FIELD_MESSAGES = frozendict(
    {
        Field.MONTHLY_SALES: "No column holds units sold (monthly_sales). Save your sales lines "
        "(date, code or product, quantity) as ventas.csv beside productos.csv, and give "
        "their directory. Or, if a column does count units sold, add {}",
        Field.SUPPLIER_LEAD_TIME: "No column is known as supplier_lead_time. Give your usual "
        "days of delivery, as in --lead-time 14, or list them in proveedores.csv. Or add {}",
        Field.REORDER: "No column holds decisions. Name one reorder or order_quantity, or add {}",
    }
)
SALES_DAYS_HINT = 'Say how many days "{}" covers, as in --sales-days 30'
SALES_LAYOUT_HINT = (
    "Sales need a line for each product and date. A column for each week or month, or a "
    "date split over two columns, cannot be read."
)


def find_schema_errors(
    table: Table, requirements: Sequence[Requirement], sales_days: float | None
) -> Iterator[str]:
    """Yield a message for each missing, ambiguous or wrongly measured column of `table`."""
    missing = [fields[0] for fields in requirements if not any(f in table for f in fields)]
    essential = {*missing, *STRICT_FIELDS}
    if (Field.STOCK,) in requirements:
        essential.add(Field.PRODUCT)
    for name, indexes in table.mapping.ambiguous_columns.items():
        if name in essential:
            headers = format_list(select_items(table.file.header, indexes))
            yield f"Several columns could be {name}: {headers}. Add {format_column_option(name)}"
    for field in missing:
        if field not in table.mapping.ambiguous_columns:
            template = MISSING_FIELD_MESSAGES.get(field, f"No column is known as {field}. Add {{}}")
            yield template.format(format_column_option(field))
    for message in find_unit_errors(table.file, table.mapping.columns).values():
        yield f"{message} Export it in units."
    if Field.MONTHLY_SALES in table:
        header = table.get_header(Field.MONTHLY_SALES)
        if not infer_sales_days(header, sales_days):
            yield SALES_DAYS_HINT.format(header)
    if Field.QUANTITY in missing:
        yield "If each line is one unit, add a column headed quantity with 1 on every line."
        yield SALES_LAYOUT_HINT
    elif Field.QUANTITY in table and Field.QUANTITY not in dict(table.file.options.column_headers):
        header, cells = table.get_header(Field.QUANTITY), table.get_sample_cells(Field.QUANTITY)
        has_cents = re.search(CENTS_PATTERN, " ".join(cells))
        if has_cents and normalize_header(header) in ("sales", "ventas"):
            yield f'"{header}" looks like money. Add {format_column_option(Field.QUANTITY)}'


# ---- Statuses


class RowStatus(Enum):
    """What a status cell says about its row."""

    CANCELLED_OR_PAID = auto()  # "cancelado" means paid in some countries
    CANCELLED = auto()
    DELETED = auto()
    REFUNDED = auto()  # the sale itself, as opposed to a separate return line
    RETURN = auto()
    INACTIVE = auto()


# Words that give a status wherever they are in a cell. The first row that matches decides.
STATUS_ALIASES = frozendict(
    {
        RowStatus.CANCELLED: "cancel(l?ed|l?ation|acion)?|void(ed)?|anulad[oa]|anulacion|failed"
        "|failure|fallid[oa]|declined|denied|rejected|rechazad[oa]|denegad[oa]|expired|expirad[oa]"
        "|caducad[oa]|abandoned|abandonad[oa]|draft|borrador|quotation|quote|estimate|presupuesto"
        "|cotizacion|pro ?forma",
        RowStatus.CANCELLED_OR_PAID: "cancelad[oa]",
        RowStatus.DELETED: "deleted|trash(ed)?|eliminad[oa]|borrad[oa]|papelera",
        RowStatus.REFUNDED: "refunded|returned|reembolsad[oa]|devuelt[oa]",
        RowStatus.RETURN: "refunds?|returns?|credit ?(note|memo)|reembolsos?|devolucion(es)?"
        "|nota (de )?(credito|abono)|rectificativa|abono",
        RowStatus.INACTIVE: "archived|archivad[oa]|inactive|inactiv[oa]|discontinued|disabled"
        "|descatalogad[oa]|descontinuad[oa]|de baja",
    }
)
# A status word that is negated, partial or only requested says nothing.
QUALIFIED_WORD_PATTERN = (
    r"\b(not?|non|never|sin|partial(ly)?|partly|parcialmente|solicitud de)( yet| been| fue)* \w+"
    r"|\b(?!credito)\w+ (partial(ly)?|parcial(mente)?|requested|solicitad[oa])\b"
)
FALSE_FLAG_PATTERN = r"(not?|sin)\b.*|active|activ[oa]|vigente"
# What may accompany a return under a bare Type, where "Return air vents" is a category.
DOCUMENT_WORDS_PATTERN = r"\b(sales?|customer|receipt|de|del|venta|cliente|factura)\b"
UNTRACKED_STOCK_TOKENS = ("parent", "not tracked", "'-")


@lru_cache(4096)
def find_status(text: str) -> RowStatus | None:
    """Return the status that the words of `text` give.

    >>> find_status("Cancelled (customer)").name, find_status("Not cancelled")
    ('CANCELLED', None)
    """
    words = re.sub(QUALIFIED_WORD_PATTERN, "", tokenize_text(text))
    matches = (s for s, aliases in STATUS_ALIASES.items() if re.search(rf"\b({aliases})\b", words))
    return next(matches, None)


def find_flag_status(header: str) -> RowStatus | None:
    """Return the status that any true cell under `header` gives, as under "Voided"."""
    if re.search("status|estado|type|tipo", normalize_text(header)):
        return None
    return find_status(header)


def parse_column_status(csv_file: CsvFile, index: int, cell: str) -> RowStatus | None:
    """Return the status in `cell`. A bare Type may be a category, so it only marks returns."""
    header, cell = csv_file.header[index], parse_text(cell)
    if normalize_text(cell) in NULL_TOKENS or parse_boolean(cell) == 0:
        return None
    if flag_status := find_flag_status(header):
        return None if re.fullmatch(FALSE_FLAG_PATTERN, tokenize_text(cell)) else flag_status
    named = [normalize_header(name) for _, name in csv_file.options.column_headers]
    if normalize_header(header) not in {"type", "tipo"}.difference(named):
        return find_status(cell)
    words = " ".join(re.sub(DOCUMENT_WORDS_PATTERN, "", tokenize_text(cell)).split())
    for status in RowStatus.RETURN, RowStatus.REFUNDED:
        if re.fullmatch(STATUS_ALIASES[status], words) and words != "abono":  # also fertilizer
            return status
    return None


def is_checkbox_column(csv_file: CsvFile, index: int) -> bool:
    """Return whether a blank means false, as in a column whose only other value is True."""
    values = set(map(normalize_text, set(read_column_cells(csv_file, index)))) - {""}
    is_tracker = "tracker" in normalize_text(csv_file.header[index])
    return is_tracker or values in ({"true"}, {"verdadero"})


def build_inactive_predicates(
    table: Table, checkbox_indexes: Collection[int]
) -> dict[int, Callable[[str], bool]]:
    """Return, by column index, the test for a cell that marks its product as inactive."""

    def is_untracked(cell: str) -> bool:
        return normalize_text(cell) in UNTRACKED_STOCK_TOKENS

    def is_false(index: int, cell: str) -> bool:
        if not cell.strip():
            return index in checkbox_indexes
        return parse_boolean(cell) == 0 or bool(find_status(cell))

    def is_archived(index: int, cell: str) -> bool:
        status = parse_column_status(table.file, index, cell)
        return status in (RowStatus.INACTIVE, RowStatus.DELETED)

    predicates: dict[int, Callable[[str], bool]] = {}
    predicates |= dict.fromkeys(table.get_column_indexes(Field.STOCK), is_untracked)
    predicates |= {i: partial(is_false, i) for i in table.get_column_indexes(Field.ACTIVE)}
    predicates |= {i: partial(is_archived, i) for i in table.get_column_indexes(Field.STATUS)}
    return {index: cache(predicate) for index, predicate in predicates.items()}


# ---- Total rows

SUBTOTAL_TOLERANCE = 1 / 200  # a subtotal may differ this much from its rounded rows
MAX_SUBTOTAL_GROUPS = 20  # the preceding groups that one subtotal may span
TOTAL_PATTERN = r"(?i)(grand? |sub[- ]?)?total(es|s| general)? ?:?"
TOTAL_LIKE_PATTERN = re.compile(
    r"(?is)$|(gran\w? |sub.?)?(total|sum)(es|s|as?)?\b|.*+((?<=total)|(?<=\d\)))"
)
DEFAULT_VARIANT_PATTERN = re.compile(r"(?i) - (default title|regular)$")

type CountRow = tuple[int, Vector]  # line number; units sold and stock


def normalize_identifier(text: str) -> str:
    """Return a code or name for matching. Excel drops the leading zeros of a numeric one."""
    if text.isdigit():
        return text.lstrip("0") or "0"
    text = normalize_text(text)
    return DEFAULT_VARIANT_PATTERN.sub("", text) if " - " in text else text


def is_total_like(code: str, name: str) -> bool:
    """Return whether a row's label is like a total's: none, "Suma", "A total" or "Tools (4)"."""
    return not (code and name) and bool(TOTAL_LIKE_PATTERN.match(code + name))


def find_total_like_indexes(codes: Sequence[str], names: Sequence[str]) -> list[int]:
    """Apply `is_total_like` to each row, unless no label in the columns could satisfy it."""
    text = "\n".join(chain(codes, names)).lower()
    if (all(codes) or all(names)) and not any(part in text for part in ("total", "sum", ")")):
        return []
    return list(compress(count(), map(is_total_like, codes, names)))


def is_sum_between(counts: Vector, end: Vector, start: Vector) -> bool:
    """Return whether `counts` equal the running totals `end` minus `start`, but for rounding.

    >>> is_sum_between([30, nan], [130, 9], [100, 2]), is_sum_between([31, 7], [130, 9], [100, 2])
    (True, False)
    """
    pairs = [pair for pair in zip(counts, map(sub, end, start)) if not isnan(pair[0])]
    is_close = all(abs(value - total) <= SUBTOTAL_TOLERANCE * abs(value) for value, total in pairs)
    return is_close and any(value for value, _ in pairs)


def find_subtotals(rows: Iterable[CountRow], labels: Mapping[int, str]) -> Iterator[int]:
    """Yield the line numbers in `labels` whose counts are the sum of the preceding `rows`."""
    running_totals: list[Vector] = [[0.0, 0.0]]
    group_starts, previous_line_number = [0], 0
    for line_number, counts in rows:
        end = len(running_totals) - 1
        if abs(line_number - previous_line_number) > 1:  # a heading or a gap starts a group
            group_starts.append(end)
        previous_line_number, totals = line_number, running_totals[end]
        if line_number in labels:
            starts = {0, *group_starts[-MAX_SUBTOTAL_GROUPS:]}
            if group_size := re.search(r"\((\d{1,7})\)$", labels[line_number]):
                starts = {end - int(group_size[1])}
            if any(i >= 0 and is_sum_between(counts, totals, running_totals[i]) for i in starts):
                group_starts.append(end)
                yield line_number
                continue
        running_totals.append([a if isnan(b) else a + b for a, b in zip(totals, counts)])


def find_total_rows(
    line_numbers: Sequence[int],
    codes: Sequence[str],
    names: Sequence[str],
    counts: Columns,
    sold_names: Collection[str] = (),
) -> dict[int, str]:
    """Return the labels of the total and empty rows, by line number.

    `counts` has the units sold and the stock. A subtotal may be above or below its group.
    A row whose label is in `sold_names` is not a subtotal.
    """
    labels, totals = {}, set()
    for index in find_total_like_indexes(codes, names):
        label = labels[line_numbers[index]] = codes[index] + names[index]
        is_empty = not (label or counts[0][index] > 0 or abs(counts[1][index]) > 0)
        if is_empty or re.fullmatch(TOTAL_PATTERN, label):
            totals.add(line_numbers[index])
    candidates = {
        n: text for n, text in labels.items() if normalize_identifier(text) not in sold_names
    }
    if candidates.keys() - totals:
        rows = list(zip(line_numbers, zip(*counts)))
        for ordered_rows in rows, rows[::-1]:
            remaining = [row for row in ordered_rows if row[0] not in totals]
            totals.update(find_subtotals(remaining, candidates))
    return {line_number: labels[line_number] or "no name" for line_number in totals}


# ---- From rows to product columns

BLANK_VALUES: Mapping[str, object] = frozendict(
    {field: nan if field in FIELD_PARSERS else "" for field in Field}
    | {Field.CODE: "", Field.DATE: NO_DATE, Field.ON_ORDER: 0}
)

type Components = dict[ProductKey, list[tuple[str, float]]]  # each kit's codes and quantities


class ProductColumns(NamedTuple):
    """A table of products, terms or decisions, parsed but not yet made into records."""

    values: dict[str, list[Any]]  # by field
    line_numbers: list[int]
    keys: list[ProductKey]
    inactive_lines: set[int]
    invalid_fields: dict[int, Field]  # by line number

    def get_column(self, field: Field) -> list[Any]:
        return self.values.get(field) or [BLANK_VALUES[field]] * len(self.line_numbers)

    def get_identities(self) -> list[list[str]]:
        return list(map(self.get_column, IDENTITY_FIELDS))

    def remove_lines(self, line_numbers: Collection[int]) -> Self:
        if not line_numbers:
            return self
        kept = [line_number not in line_numbers for line_number in self.line_numbers]
        return self._replace(
            values={field: list(compress(column, kept)) for field, column in self.values.items()},
            line_numbers=list(compress(self.line_numbers, kept)),
            keys=list(compress(self.keys, kept)),
        )


def format_variant_name(name: str, options: Iterable[str]) -> str:
    """Return `name` with its variant's `options`, as in "Saw - L / Red"."""
    if name and (variant := " / ".join(filter(None, map(parse_text, options)))):
        return DEFAULT_VARIANT_PATTERN.sub("", f"{name.removesuffix(f' - {variant}')} - {variant}")
    return name


def parse_product_batches(
    table: Table, batches: Iterable[RowBatch], checkbox_indexes: Collection[int]
) -> tuple[ProductColumns, list[CellError]]:
    """Parse every field of `batches`. The variant column gets each row's option cells."""
    values: dict[str, list[Any]] = {field: [] for field in table.parsers if field != Field.ACTIVE}
    columns, errors = ProductColumns(values, [], [], set(), {}), list[CellError]()
    predicates = build_inactive_predicates(table, checkbox_indexes)
    for batch in batches:
        table.record_skipped_rows(batch.skipped_rows)
        columns.line_numbers.extend(batch.line_numbers)
        for field, column in values.items():
            if field == Field.VARIANT:
                column += zip(*map(batch.get_column, table.get_column_indexes(field)))
            else:
                column += parse_column(table, batch, field, errors)
        for index, is_inactive in predicates.items():
            flags = map(is_inactive, batch.get_column(index))
            columns.inactive_lines.update(compress(batch.line_numbers, flags))
    return columns, errors


def find_continuation_lines(columns: ProductColumns) -> dict[int, int]:
    """Return the rows that only add an image or a component, each with its product's line."""
    if not columns.values.keys() & {Field.HANDLE, Field.COMPONENT}:
        return {}
    fields = Field.STOCK, Field.CODE, Field.PRODUCT, Field.VARIANT, Field.HANDLE, Field.COMPONENT
    owners, owner_line_number, owner_handle = {}, 0, ""
    for line_number, *values in zip(columns.line_numbers, *map(columns.get_column, fields)):
        stock, code, name, options, handle, component = values
        is_bare = isnan(stock) and not code and format_variant_name(name, options) == name
        if owner_line_number and is_bare and (component or handle == owner_handle != ""):
            owners[line_number] = owner_line_number
        else:
            owner_line_number, owner_handle = line_number, handle
    return owners


def collect_components(
    columns: ProductColumns, owners: Mapping[int, int]
) -> dict[int, list[tuple[str, float]]]:
    """Return each kit's component codes and quantities, by its line number."""
    components = defaultdict(list)
    codes = columns.values.get(Field.COMPONENT, ())
    quantities = columns.get_column(Field.COMPONENT_QUANTITY)
    for line_number, code, quantity in zip(columns.line_numbers, codes, quantities):
        if code:
            owner = owners.get(line_number, line_number)
            components[owner].append((code, quantity if quantity > 0 else 1))
    return components


def find_invalid_fields(
    columns: ProductColumns, errors: list[CellError], review_fields: Collection[Field]
) -> dict[int, Field]:
    """Return, by line number, the `review_fields` that have `errors`.

    A column of terms that has no number at all, such as packs of "box", is just ignored.
    """
    fields = {error.field for error in errors if error.field in review_fields}
    if len(errors) > TYPE_INFERENCE_ROWS:
        fields -= {f for f in fields & REVIEW_FIELDS if all(map(isnan, columns.values[f]))}
    return {error.line_number: Field(error.field) for error in errors if error.field in fields}


def assign_names_and_keys(columns: ProductColumns, is_name_required: bool) -> ProductColumns:
    """Name each row by its name or else its code, and build its key."""
    codes, names, locations = columns.get_identities()
    names, invalid_fields = [name or code for name, code in zip(names, codes)], {}
    if is_name_required and not all(names):
        for index in find_indexes(names, not_):
            names[index] = f"(line {columns.line_numbers[index]})"
            invalid_fields[columns.line_numbers[index]] = Field.PRODUCT
    return columns._replace(
        values=columns.values | {Field.PRODUCT: names},
        keys=list(zip(codes, map(str.casefold, names), map(str.casefold, locations))),
        invalid_fields=columns.invalid_fields | invalid_fields,
    )


def read_product_columns(
    table: Table,
    review_fields: Collection[Field] = REVIEW_FIELDS,
    sold_names: Collection[str] = (),
) -> tuple[ProductColumns, Components]:
    """Read `table`, without total rows and continuation rows."""
    active_indexes = table.get_column_indexes(Field.ACTIVE)
    checkboxes = [index for index in active_indexes if is_checkbox_column(table.file, index)]
    shared = table.get_column_indexes(Field.PRODUCT, Field.SUPPLIER, Field.STATUS, Field.ACTIVE)
    batches = table.read_batches(Field.HANDLE, [i for i in shared if i not in checkboxes])
    columns, errors = parse_product_batches(table, batches, checkboxes)
    components = collect_components(columns, owners := find_continuation_lines(columns))
    columns = columns.remove_lines(owners)
    columns.inactive_lines.update(components)
    if options := columns.values.pop(Field.VARIANT, None):
        names = columns.get_column(Field.PRODUCT)
        columns.values[Field.PRODUCT] = list(map(format_variant_name, names, options))
    if Field.STOCK in table:
        codes, names, _ = columns.get_identities()
        counts = columns.get_column(Field.MONTHLY_SALES), columns.get_column(Field.STOCK)
        totals = find_total_rows(columns.line_numbers, codes, names, counts, sold_names)
        table.diagnostics.skipped_rows.update(totals)
        columns = columns.remove_lines(totals)
        errors = [error for error in errors if error.line_number not in totals]
    report_cell_errors(table, errors)
    columns.invalid_fields.update(find_invalid_fields(columns, errors, review_fields))
    columns = assign_names_and_keys(columns, Field.STOCK in table)
    kits: Components = {}
    for line_number, key in zip(columns.line_numbers if components else (), columns.keys):
        if line_number in components:
            kits.setdefault(key, []).extend(components[line_number])
    return columns, kits


# ---- From columns to records

PERSISTED_NOTES = frozendict(
    {  # written on a sheet, and recognised when it is read back
        Reason.BUYER_ORDERED: "your own decision",
        Reason.BUYER_WAITED: "you chose to wait",
        Reason.ORDER_OVERDUE: "may not have come yet",
        Reason.ORDER_UNCONFIRMED: "were on the unfiled sheet",
    }
)
PRODUCT_RECORD_FIELDS = (
    Field.PRODUCT,
    *map(Field, Product._fields[1 : Product._fields.index("key")]),
)

type Answer = tuple[float, float, Proposal | None, bool, bool]  # a `Decision` without its product


def infer_reorder(reorder: float, quantity: float) -> float:
    """Return `reorder`, or if it is blank, whether a given `quantity` is above zero."""
    return float(quantity > 0) if quantity >= 0 and isnan(reorder) else reorder


def detect_override(
    reorder: float, quantity: float, status: str, note: str, suggested: float | None
) -> Answer:
    """Interpret a sheet row. `suggested` is None if the sheet has no such column."""
    proposals = {"": None, "reorder": Proposal.REORDER, "check": Proposal.CHECK}
    proposal = proposals.get(normalize_text(status), Proposal.WAIT)
    is_override = quantity >= 0 or reorder >= 0 or status == Status.REORDER
    if suggested is not None:
        was_listed = suggested != 0 or note.startswith(PERSISTED_NOTES[Reason.BUYER_ORDERED])
        was_waiting = note.startswith(PERSISTED_NOTES[Reason.BUYER_WAITED])
        if normalize_text(status) == Status.WAIT and was_listed and not was_waiting:
            quantity = 0.0
        is_override = reorder >= 0 or not is_same_quantity(quantity, suggested)
        proposal = Proposal.REORDER if suggested else Proposal.WAIT
        if isnan(suggested):
            proposal = Proposal.CHECK
    if any(PERSISTED_NOTES[r] in note for r in (Reason.ORDER_OVERDUE, Reason.ORDER_UNCONFIRMED)):
        proposal = Proposal.AWAIT_DELIVERY
    return infer_reorder(reorder, quantity), quantity, proposal, is_override, False


def build_products(columns: ProductColumns) -> list[Product]:
    rows = zip(
        *map(columns.get_column, PRODUCT_RECORD_FIELDS),
        columns.keys,
        columns.line_numbers,
        map(columns.invalid_fields.get, columns.line_numbers),
        map(columns.inactive_lines.__contains__, columns.line_numbers),
        repeat(NO_DEMAND_ESTIMATE),
    )
    return build_records(Product, rows)


def build_past_decisions(columns: ProductColumns) -> list[Decision]:
    """Return the rows of a products file, whose answers follow no proposal."""
    quantities = columns.get_column(Field.ORDER_QUANTITY)
    answers = map(infer_reorder, columns.get_column(Field.REORDER), quantities)
    defaults = map(repeat, Decision(Product())[3:])
    return build_records(Decision, zip(build_products(columns), answers, quantities, *defaults))


def build_sheet_decisions(columns: ProductColumns) -> list[Decision]:
    """Return the rows of a sheet or of --decide, whose answers may override a proposal."""
    fields = Field.REORDER, Field.ORDER_QUANTITY, Field.STATUS, Field.NOTE
    suggestions = columns.values.get(Field.SUGGESTED) or repeat(None)
    answers = map(cache(detect_override), *map(columns.get_column, fields), suggestions)
    return build_records(Decision, map(add, zip(build_products(columns)), answers))


def sum_known_values(values: Iterable[float]) -> float:
    """Return the sum of the `values` that are not missing, or NaN if all are."""
    known = [value for value in values if not isnan(value)]
    return round(fsum(known), 6) if known else nan


def merge_products(products: Sequence[Product]) -> Product:
    """Return the first of `products` with the total of their counts, and their latest date."""
    return apply_supplier_terms(products[0], products[1:])._replace(
        stock=sum_known_values(product.stock for product in products),
        on_order=sum_known_values(product.on_order for product in products),
        monthly_sales=sum_known_values(product.monthly_sales for product in products),
        date=max(product.date for product in products),
    )


def group_stock_counts(rows: list[Decision], lots: Iterable[str]) -> Iterator[list[Decision]]:
    """Yield each product's active `rows`, one for each of `lots`, keeping stock counts apart.

    The file has several counts if some lot has several dates, and most products are on
    the last date and on another.
    """
    last_date = max((row.product.date for row in rows), default=NO_DATE)
    groups: Collection[list[Decision]] = group_by_product(rows).values()
    recounted = sum({row.product.date for row in group} > {last_date} for group in groups)
    counts = {(row.product.key, lot, row.product.date) for row, lot in zip(rows, lots)}
    if len(counts) > len({entry[:2] for entry in counts}) and recounted > len(groups) / 2:
        groups = group_by(rows, attrgetter("product.key", "product.date")).values()
    return (select_active_rows(group) or group for group in groups)


def select_active_rows(rows: Iterable[Decision]) -> list[Decision]:
    return [row for row in rows if not row.product.is_inactive]


def merge_lots(rows: list[Decision], lots: Sequence[str]) -> list[Decision]:
    """Merge each product's `lots`. Sales or units on order that every lot repeats count once."""
    merged = []
    for group in group_stock_counts(rows, lots):
        products, totals = list_products(group), {}
        for field in Field.ON_ORDER, Field.MONTHLY_SALES:
            if len(values := {getattr(product, field) for product in products}) == 1:
                totals[field.value] = values.pop()
        stock = round(fsum(product.stock for product in products), 6)  # NaN if one is uncounted
        merged.append(
            group[0].replace_product(merge_products(products)._replace(stock=stock, **totals))
        )
    return merged


def remove_location(row: Decision) -> Decision:
    code, name, _ = row.product.key
    return row.replace_product(row.product._replace(location="", key=(code, name, "")))


def merge_locations(rows: list[Decision]) -> list[Decision]:
    """Merge each product's undecided rows across locations. Past decisions stay apart."""
    decided = [remove_location(row) for row in rows if not isnan(row.reorder)]
    undecided = [row for row in rows if isnan(row.reorder)]
    locations = [row.product.location for row in undecided]
    groups = group_stock_counts(list(map(remove_location, undecided)), locations)
    return decided + [Decision(merge_products(list_products(group))) for group in groups]


def recover_sold_headings(
    table: Table, names: Iterable[str], sold_names: Collection[str]
) -> list[Decision]:
    """Return as products the skipped rows that hold only a name, if that name was sold."""
    skipped_rows, recovered = table.diagnostics.skipped_rows, []
    if not any(normalize_identifier(label) in sold_names for label in skipped_rows.values()):
        return []
    known_names = set(map(str.casefold, names))
    for line_number, cells, *_ in (*batch.skipped_rows for batch in table.read_batches()):
        code = table.get_text(cells, Field.CODE)
        name = table.get_text(cells, Field.PRODUCT) or code
        if normalize_identifier(name) in sold_names and name.casefold() not in known_names:
            key = code, name.casefold(), ""
            recovered.append(Decision(Product(name, code=code, key=key, line_number=line_number)))
            del skipped_rows[line_number]
    return recovered


def read_products(table: Table, sold_names: Collection[str]) -> tuple[list[Decision], Components]:
    """Read the products file. Raise `InputError` if every product is inactive."""
    columns, components = read_product_columns(table, sold_names=sold_names)
    rows = build_past_decisions(columns)
    if rows and Field.LOT in table:
        rows = merge_lots(rows, columns.get_column(Field.LOT))
    rows += recover_sold_headings(table, columns.get_column(Field.PRODUCT), sold_names)
    if rows and all(row.product.is_inactive for row in rows):
        raise InputError(
            f"Nothing in {table.path} can be ordered: every product is inactive, or its stock is "
            "not tracked. Turn on stock tracking in your point of sale, count, and export again."
        )
    return rows, components


def clear_standard_quantities(table: Table, rows: list[Decision]) -> list[Decision]:
    """Clear an order_quantity column that has no 0: it holds lot sizes, not decisions."""
    has_only_quantities = Field.ORDER_QUANTITY in table and Field.REORDER not in table
    if not has_only_quantities or any(row.order_quantity == 0 for row in rows):
        return rows
    table.add_warning("order_quantity has no 0, so it is a usual size, and no decision")
    return [Decision(row.product) for row in rows]


def list_missing_fields(product: Product) -> list[str]:
    return [field for field in (*ENTRADAS, Field.ON_ORDER) if isnan(getattr(product, field))]


def apply_default_lead_time(rows: list[Decision], lead_time: float | None) -> list[Decision]:
    if lead_time is None:
        return rows
    return [
        row.replace_product(row.product._replace(supplier_lead_time=lead_time))
        if isnan(row.product.supplier_lead_time) and not row.product.is_inactive
        else row
        for row in rows
    ]


def warn_incomplete_products(table: Table, products: Iterable[Product]) -> None:
    names = defaultdict(list)
    for product in products:
        if not (product.is_complete or product.is_inactive):
            for field in list_missing_fields(product):
                names[field].append(product.name)
    for field in *ENTRADAS, Field.ON_ORDER:
        warn_missing_values(table, field, names[field])
    if names[Field.SUPPLIER_LEAD_TIME]:
        table.add_warning("for rows with no lead time, give your usual one: --lead-time 14")


# ---- Joins

MAX_PRODUCTS_PER_CODE = 20  # a code that more products share, such as MISC, is a placeholder
CODED_NAME_PATTERN = r"\[([^]]*)\] (.*?)(?: \(([^()]*)\))?"  # Odoo's "[code] name (variant)"


def has_tracked_stock(product: Product) -> bool:
    return not (product.is_inactive or isnan(product.stock))


class ProductIndex:
    """Finds the products that a code, a name and a location may refer to.

    >>> index = ProductIndex([Product("Nail", code="007"), Product("Glue", code="a")], "code")
    >>> find = index.find_products
    >>> find("7", "", "")[0].name, find("", "GLUE", "")[0].code, find("b", "Glue", "")
    ('Nail', 'a', [])
    """

    def __init__(self, products: list[Product], unique_attribute: str = "key") -> None:
        self.products, self.unique_attribute = products, unique_attribute
        self.select_matches = cache(self.select_best_matches)

    @cached_property
    def entries(self) -> dict[Hashable, list[Product]]:
        """The products by code and name, where None matches any; and by those and location."""
        entries: dict[Hashable, list[Product]] = defaultdict(list)
        for product in self.list_unique_products():
            code, name = normalize_identifier(product.code), normalize_identifier(product.name)
            code = "" if code in NULL_TOKENS else code
            for entry in (code, name), (code, None), (None, name):
                entries[entry].append(product)
                if product.location:
                    entries[entry, normalize_identifier(product.location)].append(product)
        return entries

    @cached_property
    def exact_entries(self) -> dict[Hashable, list[Product]]:
        """The products by code, name and location as spelled, which most lookups give."""
        has_locations = any(product.location for product in self.products)
        products = (p for p in self.list_unique_products() if p.location or not has_locations)
        return group_by(products, attrgetter("code", "name", "location"))

    def list_unique_products(self) -> Iterable[Product]:
        unique_values = map(attrgetter(self.unique_attribute), self.products)
        return dict(zip(unique_values, self.products)).values()

    def select_best_matches(
        self, entry: Hashable, code: str | None, name: str | None, location: str
    ) -> list[Product]:
        """Among the matches of `entry`, prefer exact ones, and then those with a stock."""
        matches = self.entries[entry]
        if location:
            located = self.entries.get((entry, normalize_identifier(location)))
            matches = located or [product for product in matches if not product.location]
        if len(matches) > 1:
            for attribute, text in ("code", code), ("name", name), ("location", location):
                matches = [p for p in matches if getattr(p, attribute) == text != ""] or matches
            matches = list(filter(has_tracked_stock, matches)) or matches
        return matches

    def look_up(self, code: str | None, name: str | None, location: str) -> list[Product]:
        entry = code and normalize_identifier(code), name and normalize_identifier(name)
        return self.select_matches(entry, code, name, location) if entry in self.entries else []

    def find_by_code(self, code: str, name: str, location: str) -> list[Product]:
        """Match by `code`; or by `name` if the product has no code, or `code` is its parent's."""
        if matches := self.exact_entries.get((code, name, location)):
            return matches
        if matches := self.look_up(code, name, location):
            return matches
        matches = self.look_up(code, None, location)
        if name and len(matches) > MAX_PRODUCTS_PER_CODE:
            matches = []
        if matches and not any(map(has_tracked_stock, matches)):
            variants = self.look_up(None, name, location)
            return variants if len(variants) == 1 and has_tracked_stock(variants[0]) else matches
        return matches or self.look_up("", name or code, location)

    def find_products(self, code: str, name: str, location: str) -> list[Product]:
        if code and normalize_identifier(code) not in NULL_TOKENS:
            return self.find_by_code(code, name, location)
        matches = self.look_up(None, name, location) if name else []
        if (
            not matches
            and name.startswith("[")
            and (parts := re.fullmatch(CODED_NAME_PATTERN, name))
        ):
            code, base_name, variant = parts.groups()
            names = name.partition("] ")[2], f"{base_name} - {variant}", base_name
            return next(filter(None, (self.find_products(code, n, location) for n in names)), [])
        return matches

    def find_unique(self, code: str, name: str, location: str) -> Product | None:
        matches = self.find_products(code, name, location)
        return matches[0] if len(matches) == 1 else None


def is_blank_value(value: object) -> bool:
    return not value if isinstance(value, str | None) else isinstance(value, float) and isnan(value)


def fill_blanks(column: list[Any], matches: list[tuple[int, Product]], field: Field) -> list[Any]:
    """Return `column`, with each blank at an index in `matches` taken from that product."""
    filled, get_value = list(column), attrgetter(field)
    is_blank: Callable[[Any], bool] = isnan if field in FIELD_PARSERS else not_
    for index, product in matches:
        if is_blank(filled[index]):
            filled[index] = get_value(product)
    return filled


def join_products(
    columns: ProductColumns,
    matches: Sequence[Product | None],
    inherited_fields: Iterable[Field],
    is_code_required: bool = False,
) -> ProductColumns:
    """Give each row the key and code of its match, and fill its blank `inherited_fields`.

    Distinct rows that match one product keep their own keys. If `is_code_required`, a row
    with no code is not distinct, since the buyer may have added it by hand.
    """
    values, keys = dict(columns.values), list(columns.keys)
    codes = list(columns.get_column(Field.CODE))
    pairs = [(index, match) for index, match in enumerate(matches) if match]
    for field in inherited_fields:
        values[field] = fill_blanks(columns.get_column(field), pairs, field)
    claims = {keys[i]: match.key for i, match in pairs if codes[i] or not is_code_required}
    claim_counts = Counter(claims.values())
    for index, match in pairs:
        if claim_counts[match.key] <= 1:
            keys[index], codes[index] = match.key, match.code or codes[index]
    return columns._replace(values=values | {Field.CODE: codes}, keys=keys)


def select_supplier_terms(
    product: Product, named_terms: ProductIndex, general_terms: dict[str, list[Product]]
) -> list[Product]:
    """Return the row of terms that names `product`, then the one that names only its supplier.

    A product takes its own supplier's row, or if it has none, the first.
    """
    offers = named_terms.products and named_terms.find_products(product.code, product.name, "")
    if not product.code and len({offer.key for offer in offers[:MAX_PRODUCTS_PER_CODE]}) > 1:
        offers = []  # several products have this name
    if supplier := normalize_text(product.supplier):
        offers = [offer for offer in offers if normalize_text(offer.supplier) in ("", supplier)]
    elif offers:
        supplier = normalize_text(offers[0].supplier)
    return offers[:1] + general_terms[supplier][:1]


def apply_supplier_terms(product: Product, terms: Iterable[Product]) -> Product:
    for row in terms:
        blanks = {
            name: getattr(row, name)
            for name in (*SUPPLIER_TERM_FIELDS, "invalid_field")
            if is_blank_value(getattr(product, name))
        }
        product = product._replace(**blanks, is_inactive=product.is_inactive or row.is_inactive)
    return product


def join_supplier_terms(rows: list[Decision], table: Table) -> list[Decision]:
    """Fill the blank terms of `rows` from the suppliers' `table`."""
    columns, _ = read_product_columns(table)
    all_terms = sorted(build_products(columns), key=attrgetter("is_inactive"))
    named_terms = ProductIndex([terms for terms in all_terms if terms.name], "line_number")
    unnamed_terms = (terms for terms in all_terms if not terms.name)
    general_terms = group_by(unnamed_terms, lambda terms: normalize_text(terms.supplier))
    joined, match_count = [], 0
    for row in rows:
        terms = select_supplier_terms(row.product, named_terms, general_terms)
        joined.append(row.replace_product(apply_supplier_terms(row.product, terms)))
        match_count += bool(terms)
    table.add_warning(f"has terms for {match_count:,} of {format_count(len(rows), 'product')}")
    return joined


# ---- Aggregating sales lines


class SalesCategory(Enum):
    """Every line of the sales file is in exactly one."""

    SALE = auto()
    RETURN = auto()
    CANCELLED = auto()
    OTHER_LOCATION = auto()
    UNMATCHED = auto()
    OUTSIDE_PERIOD = auto()
    NOT_DATA = auto()


class SalesLabel(NamedTuple):
    """What a group of sales lines has in common: all but their dates and units."""

    line_number: int  # of the first
    code: str
    name: str
    location: str
    statuses: frozenset[RowStatus]
    status_texts: tuple[str, ...]


class SalesLines(NamedTuple):
    """Sales lines with one label. Invalid or blank units are NaN."""

    label: SalesLabel
    dates: list[date]
    units: list[float]
    errors: list[CellError]
    is_return: bool = False
    category: SalesCategory = SalesCategory.SALE
    products: Sequence[Product] = ()  # those that the label may refer to

    def select_lines(self, flags: Sequence[bool]) -> Self:
        dates, units = compress(self.dates, flags), compress(self.units, flags)
        return self._replace(dates=list(dates), units=list(units))

    def reclassify_lines(self, flags: Sequence[bool], category: SalesCategory) -> list[Self]:
        """Return these lines in up to two parts, with the flagged ones in `category`."""
        kept = self.select_lines(list(map(not_, flags)))
        moved = self.select_lines(flags)._replace(category=category)
        return [part for part in (kept, moved) if part.units]


class SalesAggregate(NamedTuple):
    groups: list[SalesLines]
    restart_lines: list[int]  # where a second export may have been appended
    non_data_count: int  # of the rows in no group: titles, headers, footers and blanks


def strip_time(cell: str) -> str:
    return cell[: cell.index(":") - 2] if ":" in cell else cell


def parse_sales_dates(table: Table, batch: RowBatch) -> list[Any]:
    """Return each line's date, or None if invalid. Each distinct day is parsed once."""
    if Field.DATE not in table:
        return [NO_DATE] * len(batch.line_numbers)
    parser = table.parsers[Field.DATE]
    cells = batch.get_column(table.mapping.columns[Field.DATE][0])
    prefix = strip_time(cells[0]) if cells else ""
    if prefix.endswith((" ", "T")) and all(map(str.startswith, cells, repeat(prefix))):
        return [parser[prefix]] * len(cells)  # every line is a time of one day
    dates = {cell: parser[strip_time(cell)] for cell in dict.fromkeys(cells)}
    return list(map(dates.__getitem__, cells))


def parse_sales_label(table: Table, line_number: int, cells: list[str]) -> SalesLabel:
    options = select_items(cells, table.get_column_indexes(Field.VARIANT))
    name = format_variant_name(table.get_text(cells, Field.PRODUCT), options)
    indexes = table.get_column_indexes(Field.STATUS)
    statuses = (parse_column_status(table.file, index, cells[index]) for index in indexes)
    code, location = table.get_text(cells, Field.CODE), table.get_text(cells, Field.LOCATION)
    texts = (parse_text(cells[i]) for i in indexes if not find_flag_status(table.file.header[i]))
    return SalesLabel(
        line_number,
        code,
        name,
        location,
        frozenset(filter(None, statuses)),
        tuple(filter(None, texts)),
    )


class DateOrderTracker:
    """Finds the line at which sorted dates start over, if they do so exactly once."""

    def __init__(self) -> None:
        self.last_date: date | None = None
        self.steps: tuple[list[int], list[int]] = [], []  # the first backward and forward lines

    def add_dates(self, dates: list[date], line_numbers: Sequence[int]) -> None:
        if not dates or min(map(len, self.steps)) > 1:
            return
        if dates[0] is self.last_date and dates.count(dates[0]) == len(dates):
            return
        previous_dates = [self.last_date, *dates]
        for index in compress(count(), map(is_not, dates, previous_dates)):
            day, previous = dates[index], previous_dates[index]
            if day and previous and day != previous and len(self.steps[day > previous]) < 2:
                self.steps[day > previous].append(line_numbers[index])
        self.last_date = dates[-1]

    def get_restart_lines(self) -> list[int]:
        fewer, more = sorted(self.steps, key=len)
        return fewer if len(fewer) < len(more) else []


class SalesGrouper:
    """Collects the dates and units of sales lines by the raw cells of their label."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.label_indexes = table.get_column_indexes(*IDENTITY_FIELDS, Field.STATUS, Field.VARIANT)
        self.values: dict[Hashable, list[Any]] = defaultdict(list)  # date, units, date, units...
        self.labels: dict[Hashable, SalesLabel] = {}
        self.errors: dict[Hashable, list[CellError]] = defaultdict(list)

    def add_batch(self, batch: RowBatch, dates: list[Any]) -> None:
        columns = list(map(batch.get_column, self.label_indexes))
        keys: Sequence[Hashable] = list(zip(*columns)) if columns[1:] else columns[0]
        groups = list(map(self.values.__getitem__, keys))
        if len(self.values) > len(self.labels):
            for index in find_indexes(groups, not_):
                if keys[index] not in self.labels:
                    row = batch.line_numbers[index], batch.get_row(index)
                    self.labels[keys[index]] = parse_sales_label(self.table, *row)
        parsers, [index] = self.table.parsers, self.table.get_column_indexes(Field.QUANTITY)
        units = list(map(parsers[Field.QUANTITY].__getitem__, batch.get_column(index)))
        if any(parser.has_invalid_cell for parser in parsers.values()) or isnan(sum(units)):
            self.record_invalid_lines(batch, keys, dates, units)
        deque(map(iadd, groups, zip(dates, units)), maxlen=0)  # the loop runs in C

    def record_invalid_lines(
        self, batch: RowBatch, keys: Sequence[Hashable], dates: list[Any], units: list[Any]
    ) -> None:
        """Record the invalid cells and blank units of `batch`, and make them NO_DATE or NaN."""
        for index, (key, line_number) in enumerate(zip(keys, batch.line_numbers)):
            if dates[index] is None or units[index] is None:
                field = Field.DATE if dates[index] is None else Field.QUANTITY
                cell = self.table.get_text(batch.get_row(index), field)
                self.errors[key][MAX_DISPLAY_ROWS:] = [CellError(line_number, field, cell)]
                dates[index] = dates[index] or NO_DATE
                units[index] = nan if units[index] is None else units[index]
            elif isnan(units[index]):
                name = self.labels[key].name or self.labels[key].code
                self.table.diagnostics.skipped_rows[line_number] = f"no units of {name}"

    def build_groups(self) -> Iterator[SalesLines]:
        for key, label in self.labels.items():
            values = self.values.pop(key)
            yield from split_by_sign(SalesLines(label, values[::2], values[1::2], self.errors[key]))


def find_appended_headers(skipped_rows: list[SkippedRow]) -> list[int]:
    """Return the lines of the repeated headers, unless they head distinctly numbered pages."""
    by_type = group_by(skipped_rows, attrgetter("row_type"))
    page_numbers = [row.label for row in by_type[RowType.PAGE_NUMBER]]
    if page_numbers and len(set(page_numbers)) == len(page_numbers):
        return []
    return [row.line_number for row in by_type[RowType.REPEATED_HEADER]]


def aggregate_sales(table: Table) -> SalesAggregate:
    """Group the lines of `table` by label, parsing each distinct label and cell once."""
    receipt_indexes = table.get_column_indexes(Field.DATE, Field.LOCATION, Field.STATUS)
    grouper, tracker = SalesGrouper(table), DateOrderTracker()
    skipped_rows, blank_count = list[SkippedRow](), 0
    for batch in table.read_batches(Field.RECEIPT_ID, receipt_indexes):
        skipped_rows += batch.skipped_rows
        blank_count += batch.blank_row_count
        tracker.add_dates(dates := parse_sales_dates(table, batch), batch.line_numbers)
        grouper.add_batch(batch, dates)
    table.record_skipped_rows(skipped_rows)
    return SalesAggregate(
        list(grouper.build_groups()),
        find_appended_headers(skipped_rows) or tracker.get_restart_lines(),
        table.file.header_line_number + len(skipped_rows) + blank_count,
    )


def split_by_sign(lines: SalesLines) -> Iterator[SalesLines]:
    """Split `lines` into those with positive or zero units, with negative units, and with none.

    If a refunded label has positive lines, its negative ones are part of the same refund.
    """
    is_return = RowStatus.RETURN in lines.label.statuses
    if min(lines.units) >= 0 and not isnan(sum(lines.units)):
        yield lines._replace(is_return=True) if is_return else lines
        return
    positive = lines.select_lines([units >= 0 for units in lines.units])
    negative = lines.select_lines([units < 0 for units in lines.units])
    blank = lines.select_lines(list(map(isnan, lines.units)))
    if not positive.units:
        label = lines.label._replace(statuses=lines.label.statuses - {RowStatus.REFUNDED})
        negative = negative._replace(label=label)
    parts = (
        positive._replace(is_return=is_return),
        negative._replace(is_return=True),
        blank._replace(category=SalesCategory.NOT_DATA),
    )
    yield from (part for part in parts if part.units)


def validate_not_movements(table: Table, groups: list[SalesLines]) -> None:
    negative_count = sum(len(lines.units) for lines in groups if lines.units[0] < 0)
    positives = (lines.units for lines in groups if lines.units[0] >= 0)
    if negative_count and negative_count > sum(len(units) - units.count(0) for units in positives):
        raise InputError(
            f"{table.path} has more negative lines than positive ones, so it lists stock "
            "movements, and no sales. Export the sales alone, as positive units."
        )


def find_sold_names(table: Table, groups: list[SalesLines]) -> set[str]:
    """Return the normalized codes and names in `groups`, except an undated report's totals."""
    selling = [lines for lines in groups if lines.units[0] >= 0 and not lines.errors]
    labels = [lines.label for lines in selling]
    if labels and Field.DATE not in table:
        line_numbers, codes, names, *_ = zip(*labels)
        counts = [fsum(lines.units) for lines in selling], [nan] * len(selling)
        totals = find_total_rows(line_numbers, codes, names, counts)
        labels = [label for label in labels if label.line_number not in totals]
    texts = {*(label.code, label.name) for label in labels}
    return set(map(normalize_identifier, filter(None, texts)))


# ---- Locations

MAX_UNLOCATED_RATIO = 1 / 5  # of the units sold; with more, the locations are merged


class LocationMode(StrEnum):
    MERGE = auto()
    SEPARATE = auto()


def has_several_locations(products: Iterable[Product]) -> bool:
    keys = {product.key for product in products}
    return len({key[:2] for key in keys}) < len(keys)


def find_stock_locations(
    stock_table: Table, products: list[Product], selling_locations: Iterable[str]
) -> dict[str, float]:
    """Return the units in each location, which a column or the stock's header may name."""
    header = stock_table.get_header(Field.STOCK)
    words = f" {tokenize_text(header)}"
    suffixes = [name for name in selling_locations if words.endswith(f" {tokenize_text(name)}")]
    header_location = split_header_location(header)[1] or max(suffixes, key=len, default="")
    units: dict[str, float] = defaultdict(float)
    for product in products:
        if not isnan(product.stock) and (location := product.location or header_location):
            units[location] += max(product.stock, 0)
    return units


def validate_locations(
    stock_table: Table, stock_units: dict[str, float], selling_locations: list[str], is_merged: bool
) -> None:
    """Raise `InputError` if a location has stock but no sales, and so may serve another."""
    selling_keys = set(map(normalize_identifier, selling_locations))
    stocked_keys = set(map(normalize_identifier, stock_units))
    unstocked = [
        name for name in selling_locations if normalize_identifier(name) not in stocked_keys
    ]
    unsold = sorted(name for name in stock_units if normalize_identifier(name) not in selling_keys)
    if not unstocked:
        unsold = [name for name in unsold if stock_units[name] and not is_merged]
    if unsold and selling_locations:
        hint = f"There are sales in {format_list(unstocked)}, which has no stock. If that is the "
        hint += "same store, give it the same name in both files."
        raise InputError(
            f"{stock_table.path} has stock in {format_list(unsold)}, which has no sales.",
            *([hint] if unstocked else []),
            "If it is a stockroom or a shelf, add --locations merge. If it is a store with its "
            "own orders, add --locations separate.",
        )


def resolve_locations(
    stock_table: Table,
    products: list[Product],
    groups: list[SalesLines],
    requested_mode: LocationMode | None,
) -> tuple[LocationMode, set[str]]:
    """Return the mode, and the normalized locations whose sales count; none means all."""
    if requested_mode is LocationMode.MERGE:
        return requested_mode, set()
    selling = list(dict.fromkeys(lines.label.location for lines in groups if lines.label.location))
    stock_units = find_stock_locations(stock_table, products, selling)
    stocked_keys, mode = set(map(normalize_identifier, stock_units)), LocationMode.SEPARATE
    if not requested_mode:
        if (
            has_several_locations(products)
            and calculate_unlocated_ratio(groups) > MAX_UNLOCATED_RATIO
        ):
            mode = LocationMode.MERGE
        validate_locations(stock_table, stock_units, selling, mode is LocationMode.MERGE)
    return mode, stocked_keys


def calculate_unlocated_ratio(groups: list[SalesLines]) -> float:
    """Return the fraction of the units sold that name no location."""
    cancelling_statuses = find_cancelling_statuses(groups)
    sales = [
        lines
        for lines in select_demand_lines(groups)
        if not (lines.label.statuses & cancelling_statuses or has_total_label(lines))
    ]
    return sum_units(lines for lines in sales if not lines.label.location) / (sum_units(sales) or 1)


# ---- Classifying sales lines


class SalesRules(NamedTuple):
    """The facts about a whole export that classify its lines."""

    stocked_locations: Collection[str]  # normalized; empty if every location counts
    is_matched_by_location: bool
    cancelling_statuses: frozenset[RowStatus]


class SalesReconciliation(NamedTuple):
    """The lines of the sales file, and their units as written there, by category."""

    line_counts: Mapping[SalesCategory, int]
    units: Mapping[SalesCategory, float]
    sale_statuses: list[str]


def count_lines(groups: Iterable[SalesLines]) -> int:
    return sum(len(lines.units) for lines in groups)


def sum_units(groups: Iterable[SalesLines]) -> float:
    return fsum(sum(lines.units) for lines in groups if not isnan(lines.units[0]))


def find_cancelling_statuses(groups: list[SalesLines]) -> frozenset[RowStatus]:
    """Return the statuses that cancel a line. On most lines, "cancelado" means paid."""
    statuses = frozenset({RowStatus.CANCELLED, RowStatus.DELETED, RowStatus.REFUNDED})
    ambiguous = (lines for lines in groups if RowStatus.CANCELLED_OR_PAID in lines.label.statuses)
    if count_lines(ambiguous) > count_lines(groups) / 2:
        return statuses
    return statuses | {RowStatus.CANCELLED_OR_PAID}


def has_total_label(lines: SalesLines) -> bool:
    """Return whether `lines` are labelled like a total or a page number."""
    _, code, name, *_ = lines.label
    return bool(code or name) and (
        is_total_like(code, name) or bool(re.match(PAGE_NUMBER_PATTERN, code + name))
    )


def classify_nameless_totals(groups: list[SalesLines]) -> list[SalesLines]:
    """Return `groups`, with the nameless lines that are sums or have no valid date as NOT_DATA."""
    if not (nameless := [each for each in groups if not (each.label.code or each.label.name)]):
        return groups
    named = [lines for lines in groups if lines.label.code or lines.label.name]
    named_units = sum_units(lines for lines in named if not has_total_label(lines))
    nameless_units = sum_units(nameless)
    is_close = partial(math.isclose, rel_tol=SUBTOTAL_TOLERANCE)
    are_all_totals = any(is_close(nameless_units, levels * named_units) for levels in (1, 2))
    grand_total = (named_units + nameless_units) / 2  # if one of the nameless lines is it
    for lines in nameless:
        flags = [
            are_all_totals
            or is_close(units, grand_total)
            or (day == NO_DATE and bool(lines.errors))
            for day, units in zip(lines.dates, lines.units)
        ]
        named += lines._replace(errors=[]).reclassify_lines(flags, SalesCategory.NOT_DATA)
    return named


def classify_lines(lines: SalesLines, index: ProductIndex, rules: SalesRules) -> SalesLines:
    """Return `lines` with their category, and the products that they may refer to."""
    _, code, name, location, statuses, _ = lines.label
    stocked_locations, is_matched_by_location, cancelling_statuses = rules
    if location and stocked_locations and normalize_identifier(location) not in stocked_locations:
        return lines._replace(category=SalesCategory.OTHER_LOCATION, errors=[])
    if statuses & cancelling_statuses:
        return lines._replace(category=SalesCategory.CANCELLED, errors=[])
    parsed_code, errors = parse_code(code), lines.errors
    products = index.find_products(parsed_code or "", name, location * is_matched_by_location)
    if not products and has_total_label(lines):
        return lines._replace(category=SalesCategory.NOT_DATA, errors=[])
    if parsed_code is None:
        errors = [CellError(lines.label.line_number, Field.CODE, code), *errors]
    category = SalesCategory.RETURN if lines.is_return else SalesCategory.SALE
    if lines.category is SalesCategory.NOT_DATA:
        category = lines.category
    elif len(products) != 1:
        category = SalesCategory.UNMATCHED
    return lines._replace(category=category, products=products, errors=errors)


def classify_outside_period(
    groups: list[SalesLines], trading_calendar: TradingCalendar
) -> list[SalesLines]:
    """Return `groups`, with the sales and returns that the calendar excludes as OUTSIDE_PERIOD.

    A return may fall on a day without sales, or just after the last.
    """
    outside_dates = set(trading_calendar.excluded_dates)
    first_date, last_date = min(trading_calendar.ages), max(trading_calendar.ages)
    for day in {*lines.dates for lines in groups if lines.is_return}:
        if day < first_date or (day - last_date).days > MIN_CLOSURE_DAYS:
            outside_dates.add(day)
    classified = []
    for lines in groups:
        is_demand = lines.category in (SalesCategory.SALE, SalesCategory.RETURN)
        if outside_dates and is_demand and not outside_dates.isdisjoint(lines.dates):
            flags = list(map(outside_dates.__contains__, lines.dates))
            classified += lines.reclassify_lines(flags, SalesCategory.OUTSIDE_PERIOD)
        else:
            classified.append(lines)
    return classified


def reconcile_sales(groups: list[SalesLines], non_data_count: int) -> SalesReconciliation:
    by_category = group_by(groups, attrgetter("category"))
    line_counts = {category: count_lines(by_category[category]) for category in SalesCategory}
    line_counts[SalesCategory.NOT_DATA] += non_data_count
    units = {category: sum_units(by_category[category]) for category in SalesCategory}
    statuses = {*lines.label.status_texts for lines in by_category[SalesCategory.SALE]}
    return SalesReconciliation(line_counts, units, sorted(statuses))


def report_sales_diagnostics(table: Table, groups: list[SalesLines]) -> None:
    """Report the invalid cells of the lines that count, and the labels of total rows."""
    for lines in groups:
        if lines.category is SalesCategory.NOT_DATA and not lines.products:
            line_number, code, name, *_ = lines.label
            table.diagnostics.skipped_rows.setdefault(line_number, code + name or "no name")
    report_cell_errors(table, dict.fromkeys([*lines.errors for lines in groups]))


def select_demand_lines(groups: list[SalesLines]) -> list[SalesLines]:
    """Return the lines that show the shop trading: sales, whether matched or not."""
    categories = SalesCategory.SALE, SalesCategory.UNMATCHED
    return [lines for lines in groups if lines.category in categories and not lines.is_return]


# ---- The period of the sales

MIN_SALES_SPAN_DAYS = 7
MAX_SALES_AGE_DAYS = 30  # sales that end longer before the stock's date are an old export
MIN_FINAL_PERIOD_RATIO = 1 / 2  # of the median; a smaller final period is incomplete


def build_undated_calendar(
    table: Table, groups: list[SalesLines], day: date, sales_days: float | None
) -> TradingCalendar:
    """Return the calendar of totals that have no dates, or only `day`."""
    file, header = table.file, table.get_header(Field.QUANTITY)
    texts = [*[file.header[i], *file.get_sample_cells(i, 1)] for i in table.find_unused_columns()]
    period_count = sum(
        bool(find_header_periods(text) or parse_date(f"{text} 2000") or parse_date(text))
        for text in filter(None, texts)
    )
    has_repeated_product = count_lines(groups) > len({lines.label for lines in groups})
    if not sales_days and (period_count > 2 or has_repeated_product):
        raise InputError(
            file.format_headers(),
            "No column is known as date. If one holds whole dates, add "
            f"{format_column_option(Field.DATE)}",
            SALES_LAYOUT_HINT if period_count else SALES_DAYS_HINT.format(header),
        )
    if not (days := infer_sales_days(header, sales_days)):
        raise InputError(f"{table.path} has undated totals. {SALES_DAYS_HINT.format(header)}")
    table.add_warning(f"totals of {days:g} days")
    return TradingCalendar({day: 0}, {day: 1}, days, days, day)


def sum_daily_units(groups: Iterable[tuple[SalesLines, float]]) -> DailyUnits:
    """Return the units of `groups` by date, each multiplied by its factor."""
    daily_units: DailyUnits = {}
    for lines, factor in groups:
        all_units = lines.units if factor == 1 else [factor * units for units in lines.units]
        for day, units in zip(lines.dates, all_units):
            daily_units[day] = daily_units[day] + units if day in daily_units else units
    return daily_units


def describe_incomplete_period(
    groups: list[SalesLines], dates: list[date], period_days: int, stock_date: date
) -> str:
    """Return why the last period of `dates` is incomplete, or "" if it is complete."""
    last_date, remaining_days = dates[-1], period_days - 1
    if period_days in MONTHLY_PERIODS:
        remaining_days = count_days_in_month(last_date) - last_date.day
    if (stock_date - last_date).days < remaining_days:
        return "had not ended"
    *earlier_totals, last_total = map(sum_daily_units(zip(groups, repeat(1))).__getitem__, dates)
    if last_total < MIN_FINAL_PERIOD_RATIO * calculate_median_high(earlier_totals):
        return "is under half the usual"
    return ""


def infer_trading_calendar(
    table: Table, groups: list[SalesLines], stock_date: date, sales_days: float | None
) -> TradingCalendar:
    """Return the calendar of `groups`, without outlier dates or an incomplete last period."""
    if not (product_counts := Counter(chain.from_iterable(set(each.dates) for each in groups))):
        raise InputError(f"{table.path} has no sales. Any lines in it are negative or cancelled.")
    if len(product_counts) == 1 and (NO_DATE in product_counts or sales_days):
        return build_undated_calendar(table, groups, min(product_counts), sales_days)
    if outliers := find_outlier_dates(product_counts):
        table.add_warning(f"left out dates far from the rest: {format_list([*map(str, outliers)])}")
    period_days = infer_period_days(dates := sorted(product_counts.keys() - outliers))
    span = f"from {dates[0]} to {(last_date := dates[-1])}"
    if (last_date - dates[0]).days + 1 < MIN_SALES_SPAN_DAYS:
        hints = [] if dates[1:] else [SALES_DAYS_HINT.format(table.get_header(Field.QUANTITY))]
        raise InputError(
            f"{table.path} spans under {MIN_SALES_SPAN_DAYS} days, {span}. Export a few months.",
            *hints,
        )
    # Weekly totals have one line for each product and date; a weekly market has more.
    is_weekly_market = period_days == 7 and count_lines(groups) > 2 * product_counts.total()
    if not (is_daily := period_days == 1 or is_weekly_market):
        span += f", as totals every {period_days} days"
        if reason := describe_incomplete_period(groups, dates, period_days, stock_date):
            span += f"; that of {dates.pop()} {reason}, and is left out"
    table.add_warning(f"sales {span}")
    trading_calendar = build_trading_calendar(dates, period_days, last_date, is_daily)
    return trading_calendar._replace(excluded_dates=product_counts.keys() - dates)


def validate_no_overlap(table: Table, restart_lines: list[int], is_daily: bool) -> None:
    """Raise `InputError` if a date has the same lines on both sides of a restart.

    In a daily file one line is not enough, since a page break may separate two equal lines.
    """
    fields, segments = (*IDENTITY_FIELDS, Field.RECEIPT_ID, Field.QUANTITY), defaultdict(set)
    for batch in table.read_batches(Field.RECEIPT_ID, table.get_column_indexes(Field.DATE)):
        days = map(strip_time, read_texts(table, batch, Field.DATE))
        rows = zip(*(read_texts(table, batch, field) for field in fields))
        for line_number, day, row in zip(batch.line_numbers, days, rows):
            segments[bisect(restart_lines, line_number), day].add(hash(row))
    repeat_counts, seen = Counter[int](), set()
    for (segment, day), hashes in segments.items():
        if (day, frozenset(hashes)) in seen:
            repeat_counts[segment] += len(hashes)
        seen.add((day, frozenset(hashes)))
        if repeat_counts[segment] > is_daily:
            raise InputError(
                f"{table.path}, line {restart_lines[segment - 1]}: the header is repeated or the "
                "dates start over, and the same days follow again. Export the sales in one go."
            )


def validate_sales_recency(
    table: Table, trading_calendar: TradingCalendar, stock_date: date
) -> None:
    last_date = trading_calendar.last_date
    max_age_days = MAX_SALES_AGE_DAYS + trading_calendar.period_days
    if last_date != NO_DATE and (stock_date - last_date).days >= max_age_days:
        raise InputError(
            f"{table.path} ends on {last_date}, over {MAX_SALES_AGE_DAYS} days before the stock's "
            f"own date, {stock_date}. Export the sales again."
        )


# ---- From sales to demand

MATCH_WINDOW_DAYS = 90  # only these days must match the products, since the range changes
MIN_MATCH_PERCENT = 50  # of the units
MAX_AMBIGUOUS_RATIO = 1 / 5  # of a product's sales
MAX_PLAUSIBLE_UNITS = 1e7  # more is a barcode that was scanned as a quantity
MAX_KIT_DEPTH = 3  # a kit may wrongly contain itself

type RecentUnits = list[tuple[SalesLines, float]]


class SalesHistory(NamedTuple):
    """Each product's sales and returns."""

    trading_calendar: TradingCalendar
    sales: Mapping[ProductKey, DailyUnits]
    returns: Mapping[ProductKey, Returns]
    reconciliation: SalesReconciliation

    def accumulate_sales(self, key: ProductKey) -> CumulativeSales:
        """Return a product's running net sales. They are unknown unless the file is daily."""
        if not self.trading_calendar.is_daily:
            return CumulativeSales()
        movements = sorted([*self.sales.get(key, {}).items(), *self.returns.get(key, ())])
        totals = list(accumulate(map(itemgetter(1), movements), initial=0.0))
        dates = list(map(itemgetter(0), movements))
        return CumulativeSales(min(self.trading_calendar.ages), dates, totals)


def sum_recent_units(groups: list[SalesLines], trading_calendar: TradingCalendar) -> RecentUnits:
    days = {day for day, age in trading_calendar.ages.items() if age < MATCH_WINDOW_DAYS}
    totals = []
    for lines in groups:
        recent_units = compress(lines.units, map(days.__contains__, lines.dates))
        totals.append((lines, sum([n for n in recent_units if n < MAX_PLAUSIBLE_UNITS])))
    return totals


def validate_match_rate(table: Table, stock_table: Table, recent_units: RecentUnits) -> None:
    """Report the percentage of `recent_units` that match one product, and require half."""
    matched = [(lines, units) for lines, units in recent_units if len(lines.products) == 1]
    unmatched = [(lines, units) for lines, units in recent_units if len(lines.products) != 1]
    unmatched.sort(key=itemgetter(1), reverse=True)
    labels = [lines.label for lines, units in unmatched if units]
    names = [f"{label.code} {label.name}".strip() or "(no code or name)" for label in labels]
    largest = format_list(list(dict.fromkeys(names)), 3)
    total_units = sum(units for _, units in recent_units) or 1
    percent = math.floor(100 * sum(units for _, units in matched) / total_units + EPSILON)
    if percent < MIN_MATCH_PERCENT:
        raise InputError(
            f"Under half of the latest units in {table.path} match one product "
            f"({percent}%). The largest sales that do not: {largest or 'none'}.",
            table.file.format_headers(),
            stock_table.file.format_headers(),
            f"If a code is under a header that was not read, add {format_column_option('code')}. "
            "Or export both files again, with the same codes, names and stores.",
        )
    products = format_count(len({lines.products[0].key for lines, _ in matched}), "product")
    table.add_warning(f"{percent}% of the latest units matched {products}")
    if names:
        table.add_warning(f"the largest sales that matched no one product: {largest}")


def find_ambiguous_products(recent_units: RecentUnits) -> Iterator[ProductKey]:
    """Yield the products for which too many units could also be another product's."""
    own_units, shared_groups = defaultdict[ProductKey, float](float), defaultdict(list)
    for lines, units in recent_units:
        if len(lines.products) == 1:
            own_units[lines.products[0].key] += units
        elif lines.products:  # `ProductIndex` caches, so equal matches are one list
            shared_groups[id(lines.products)].append((lines.products, units))
    for group in shared_groups.values():
        keys = [product.key for product in group[0][0]]
        shared_units = sum(units for _, units in group)
        if shared_units > MAX_AMBIGUOUS_RATIO * (shared_units + sum(own_units[k] for k in keys)):
            yield from keys


def explode_components(
    product: Product, components: Components, index: ProductIndex, depth: int = MAX_KIT_DEPTH
) -> Iterator[tuple[ProductKey, float]]:
    """Yield `product` and its components, each with the units that one sale takes."""
    yield product.key, 1
    for code, quantity in components.get(product.key, ()) if depth else ():
        for component in index.find_products(code, "", product.location)[:1]:
            for key, units in explode_components(component, components, index, depth - 1):
                yield key, units * quantity


def build_sales_history(
    groups: list[SalesLines],
    trading_calendar: TradingCalendar,
    components: Components,
    index: ProductIndex,
    non_data_count: int,
) -> SalesHistory:
    sold, returns = defaultdict(list), defaultdict[ProductKey, Returns](list)
    for lines in groups:
        if lines.category is SalesCategory.SALE:
            for key, factor in explode_components(lines.products[0], components, index):
                sold[key].append((lines, factor))
        elif lines.category is SalesCategory.RETURN:
            for key, factor in explode_components(lines.products[0], components, index):
                returns[key] += [
                    (day, -factor * abs(n)) for day, n in zip(lines.dates, lines.units)
                ]
    sales = {key: sum_daily_units(product_groups) for key, product_groups in sold.items()}
    return SalesHistory(trading_calendar, sales, returns, reconcile_sales(groups, non_data_count))


def apply_demand(
    table: Table,
    rows: list[Decision],
    history: SalesHistory,
    ambiguous_keys: Collection[ProductKey],
) -> list[Decision]:
    """Give each product its estimated demand, unless it has its own monthly sales."""
    if has_own_sales := any(row.product.monthly_sales > 0 for row in rows):
        table.add_warning("used only for products that have no sales of their own")

    def apply_estimate(row: Decision) -> Decision:
        product = row.product
        if has_own_sales and not isnan(product.monthly_sales):
            return row
        sales, returns = history.sales.get(product.key, {}), history.returns.get(product.key, [])
        demand = estimate_demand(sales, returns, history.trading_calendar, product.stock <= 0)
        if product.key in ambiguous_keys:
            demand = DemandEstimate(flag=DemandFlag.AMBIGUOUS_SALES)
        return row.replace_product(
            product._replace(monthly_sales=demand.monthly_sales, demand=demand)
        )

    return list(map(apply_estimate, rows))


class StockImport(NamedTuple):
    rows: list[Decision]
    location_mode: LocationMode
    sales_history: SalesHistory | None = None


def import_stock(table: Table, requested_mode: LocationMode | None) -> StockImport:
    """Read a products file that has no sales file beside it."""
    rows, _ = read_products(table, ())
    if requested_mode is LocationMode.MERGE:
        return StockImport(merge_locations(rows), requested_mode)
    return StockImport(rows, LocationMode.SEPARATE)


def classify_sales(
    table: Table, groups: list[SalesLines], index: ProductIndex, locations: Collection[str]
) -> list[SalesLines]:
    """Classify `groups` by everything but their dates. Raise `InputError` for invalid cells."""
    is_matched_by_location = has_several_locations(index.products)
    if is_matched_by_location and Field.LOCATION not in table:
        raise InputError(
            f"{table.path} has no location, so locations cannot be separate. Add --locations "
            f"merge, or name the store's header with {format_column_option(Field.LOCATION)}"
        )
    rules = SalesRules(locations, is_matched_by_location, find_cancelling_statuses(groups))
    groups = [classify_lines(lines, index, rules) for lines in groups]
    report_sales_diagnostics(table, groups)
    return groups


def import_stock_and_sales(
    stock_table: Table, table: Table, sales_days: float | None, requested_mode: LocationMode | None
) -> StockImport:
    """Read both files, classify each sales line, and estimate each product's demand."""
    groups, restart_lines, non_data_count = aggregate_sales(table)
    validate_not_movements(table, groups)
    rows, components = read_products(stock_table, find_sold_names(table, groups))
    if not rows:
        return StockImport(rows, LocationMode.SEPARATE)
    groups = classify_nameless_totals(groups)
    mode, locations = resolve_locations(stock_table, list_products(rows), groups, requested_mode)
    if mode is LocationMode.MERGE:
        rows = merge_locations(rows)
        components = {(code, name, ""): parts for (code, name, _), parts in components.items()}
    index = ProductIndex(list_products(rows))
    groups = classify_sales(table, groups, index, locations)
    stated_date = max(product.date for product in index.products)
    stock_date = get_modification_date(stock_table.path) if stated_date == NO_DATE else stated_date
    demand_lines = select_demand_lines(groups)
    trading_calendar = infer_trading_calendar(table, demand_lines, stock_date, sales_days)
    recent_units = sum_recent_units(demand_lines, trading_calendar)
    validate_match_rate(table, stock_table, recent_units)
    if restart_lines:
        validate_no_overlap(table, restart_lines, trading_calendar.is_daily)
    validate_sales_recency(table, trading_calendar, stated_date)
    groups = classify_outside_period(groups, trading_calendar)
    history = build_sales_history(groups, trading_calendar, components, index, non_data_count)
    rows = apply_demand(table, rows, history, set(find_ambiguous_products(recent_units)))
    return StockImport(rows, mode, history)


# ---- A shop's directory

PRODUCTS_FILE, SALES_FILE, SUPPLIERS_FILE = "productos.csv", "ventas.csv", "proveedores.csv"
OPTIONS_FILE, DECISIONS_DIRECTORY = "opciones.txt", "decisiones"


class ImportOptions(NamedTuple):
    """The options that say which files make up a shop, and what they leave unsaid."""

    input_path: Path  # a directory, or one table
    output_directory: Path
    decide_path: Path | None = None
    lead_time: float | None = None
    sales_days: float | None = None
    read_options: ReadOptions = ReadOptions()
    location_mode: LocationMode | None = None
    sheet_decimal_separator: CellFormat | None = None  # of the sheets that are written


class InputFiles(NamedTuple):
    input_path: Path  # their directory, or the one table
    products: Table
    decide: Table | None
    sales: Table | None
    suppliers: Table | None
    confirmed_sheets: list[Table]  # in the decisions directory
    unconfirmed_sheets: list[Table]  # in the output directory

    def list_exports(self) -> list[Table]:
        return [
            table for table in (self.products, self.decide, self.sales, self.suppliers) if table
        ]


def validate_file_names(paths: Mapping[str, Path]) -> None:
    """Raise `InputError` for an input file that a browser or Windows has renamed."""
    for expected in PRODUCTS_FILE, SALES_FILE, SUPPLIERS_FILE, OPTIONS_FILE:
        suffix_pattern = r"( ?\(\d+\))?(\.\w+)*"
        if expected in paths:  # then a workbook or a backup beside it is no mistake
            suffix_pattern = r"( ?\(\d+\)|\.csv|\.txt)\.(csv|txt)"
        for name, path in sorted(paths.items()):
            if re.fullmatch(Path(expected).stem + suffix_pattern, name):
                raise InputError(f"{path} is not read. Save it as {expected}, or move it away.")


def has_sheet_header(path: Path) -> bool:
    """Return whether `path`, which may be any file, starts like an order sheet."""
    if path.suffix.lower() != ".csv" or path.name[0] in ".~" or not path.is_file():
        return False
    with open(path, "rb") as file:
        header = file.readline(1000)
    return all(field.encode() in header for field in SHEET_SIGNATURE)


def is_order_sheet(table: Table) -> bool:
    return all(field in table for field in SHEET_SIGNATURE)


def find_decisions_directory(shop_directory: Path) -> Path:
    matches = shop_directory.glob(DECISIONS_DIRECTORY, case_sensitive=False)
    return next(matches, shop_directory / DECISIONS_DIRECTORY)


def find_sheet_paths(
    shop_directory: Path, output_directory: Path, other_inputs: list[Path]
) -> tuple[list[Path], list[Path]]:
    """Return the confirmed and unconfirmed sheets. Raise `InputError` for a misplaced one."""
    decisions_directory = find_decisions_directory(shop_directory)
    confirmed = sorted(decisions_directory.rglob("[!.~]*.csv", case_sensitive=False))
    in_output = sorted(filter(has_sheet_header, output_directory.glob("*")))
    for path in sorted(filter(has_sheet_header, shop_directory.iterdir())):
        if not is_among_files(path, other_inputs + in_output):
            raise InputError(
                f"{path} is an order sheet, and is not read where it is.",
                f"Move it into {decisions_directory}, or delete it if it is no order to send.",
            )
    unconfirmed = [path for path in in_output if not is_among_files(path, other_inputs)]
    return confirmed, [path for path in unconfirmed if "-edited-" not in path.name]


def build_sheet_options(options: ReadOptions, decimal_separator: CellFormat | None) -> ReadOptions:
    """Return the options for sheets, which this program wrote: not in the exports' encoding."""
    options = options.replace_default(FormatOption.ENCODING, "utf-8")
    if decimal_separator:
        options = options.replace_default(FormatOption.DECIMAL, decimal_separator)
    return options._replace(has_multiple_files=True)


def open_input_files(options: ImportOptions) -> InputFiles:
    """Open a single table, or the files of a directory whatever the case of their names."""
    path, output_directory, decide_path, _, sales_days, read_options, *_ = options
    paths, confirmed, unconfirmed = dict[str, Path](), list[Path](), list[Path]()
    if path.is_dir():
        validate_file_names(paths := {each.name.lower(): each for each in path.iterdir()})
        path = paths.get(PRODUCTS_FILE, path / PRODUCTS_FILE)
        others = [each for each in (path, decide_path) if each and each.exists()]
        confirmed, unconfirmed = find_sheet_paths(options.input_path, output_directory, others)
    has_multiple_files = bool(
        decide_path or confirmed or paths.keys() & {SALES_FILE, SUPPLIERS_FILE}
    )
    read_options = read_options._replace(has_multiple_files=has_multiple_files)
    sheet_options = build_sheet_options(read_options, options.sheet_decimal_separator)
    open_table = partial(open_shop_table, options=read_options, sales_days=sales_days)
    open_sheet = partial(open_table, file_type=FileType.SHEET, options=sheet_options)
    sales = decide = suppliers = None
    with_code = STRICT_FIELDS | {Field.CODE}
    if SALES_FILE in paths:
        sales = open_table(
            paths[SALES_FILE], FileType.SALES, strict_fields=with_code | {Field.DATE}
        )
    strict_fields = with_code if sales and Field.CODE in sales else STRICT_FIELDS
    products = open_table(
        path, FileType.PRODUCTS, strict_fields=strict_fields, has_sales_file=bool(sales)
    )
    if decide_path:
        is_own = is_among_files(decide_path, [*confirmed, *output_directory.glob("semana*.csv")])
        open_decide = partial(open_sheet, options=sheet_options if is_own else read_options)
        decide = open_decide(decide_path, strict_fields=STRICT_FIELDS - {Field.REORDER})
        confirmed = [each for each in confirmed if not is_among_files(each, [decide_path])]
    if SUPPLIERS_FILE in paths:
        suppliers = open_table(paths[SUPPLIERS_FILE], FileType.SUPPLIERS)
    sheets = (
        list(map(open_sheet, confirmed)),
        list(filter(is_order_sheet, map(open_sheet, unconfirmed))),
    )
    return InputFiles(options.input_path, products, decide, sales, suppliers, *sheets)


def list_product_requirements(files: InputFiles, has_default_lead_time: bool) -> list[Requirement]:
    requirements: list[Requirement] = [(Field.PRODUCT, Field.CODE), (Field.STOCK,)]
    if not files.sales:
        requirements.append((Field.MONTHLY_SALES,))
    if not has_default_lead_time:
        if not files.suppliers or Field.SUPPLIER_LEAD_TIME not in files.suppliers:
            requirements.append((Field.SUPPLIER_LEAD_TIME,))
        elif not files.suppliers.get_column_indexes(Field.PRODUCT, Field.CODE):
            requirements.append((Field.SUPPLIER, Field.SUPPLIER_LEAD_TIME))
    return requirements


def validate_schemas(
    files: InputFiles, inherited_fields: Collection[Field], options: ImportOptions
) -> None:
    """Raise one `InputError` for all the required columns that any of `files` lacks."""
    identity = Field.PRODUCT, Field.CODE
    required = list_product_requirements(files, options.lead_time is not None)
    schemas: list[tuple[Table | None, Sequence[Requirement]]] = [
        (files.products, required),
        (files.decide, [fields for fields in required if fields[0] not in inherited_fields]),
        (files.sales, [identity, (Field.QUANTITY,)]),
        (files.suppliers, [(Field.SUPPLIER, *identity)]),
        *zip(files.confirmed_sheets, repeat([identity, (Field.REORDER, Field.ORDER_QUANTITY)])),
    ]
    messages = []
    for table, requirements in schemas:
        if table and (errors := list(find_schema_errors(table, requirements, options.sales_days))):
            messages += [table.file.format_headers(), *errors]
    if messages:
        raise InputError(*messages)
    tables = files.list_exports() + files.confirmed_sheets + files.unconfirmed_sheets
    validate_option_targets([table.file for table in tables])


# ---- The shop

MAX_NO_SUPPLIER_RATIO = 1 / 10  # if so few products lack a supplier, they may be fees


class DateSource(Enum):
    """What gives the order's date."""

    SALES = auto()
    STOCK = auto()
    MODIFICATION_TIME = auto()


class Shop(NamedTuple):
    """Everything that was read about a shop, except its order sheets."""

    files: InputFiles
    product_rows: list[Decision]
    decide_rows: list[Decision]
    undecided_rows: list[Decision]  # of both, at each product's latest date
    product_index: ProductIndex
    sales_history: SalesHistory | None
    location_mode: LocationMode
    explicit_sheet: Table | None  # the current sheet, if --decide names it
    order_date: date
    date_source: DateSource

    def list_mapped_fields(self) -> set[str]:
        """Return the fields for which the files give the products a value."""
        files = self.files
        fields = {*table.mapping.columns for table in (files.products, files.decide) if table}
        if files.suppliers:
            fields |= files.suppliers.mapping.columns.keys() & SUPPLIER_TERM_FIELDS
        if self.location_mode is LocationMode.MERGE:
            fields.discard(Field.LOCATION)
        return fields


def is_sheet_for_products(table: Table, rows: list[Decision]) -> bool:
    """Return whether `table` is an order sheet, mostly of the undecided products in `rows`."""
    if not is_order_sheet(table):
        return False
    names = {row.product.name for row in rows if isnan(row.reorder)}
    matches = [parse_text(cell) in names for cell in table.get_sample_cells(Field.PRODUCT)]
    return 2 * sum(matches) >= len(matches)


def read_decide_rows(
    table: Table,
    product_rows: list[Decision],
    inherited_fields: Collection[Field],
    location_mode: LocationMode,
) -> list[Decision]:
    columns, _ = read_product_columns(table, REVIEW_FIELDS | DECISION_FIELDS)
    index = ProductIndex(list_products(product_rows))
    matches = list(map(index.find_unique, *columns.get_identities()))
    rows = build_sheet_decisions(join_products(columns, matches, inherited_fields))
    return merge_locations(rows) if location_mode is LocationMode.MERGE else rows


def select_latest_rows(rows: list[Decision]) -> list[Decision]:
    """Return `rows` without those of a product that has a later date."""
    dated = [row.product for row in rows if row.product.date != NO_DATE]
    if not dated:
        return rows
    last_dates = {product.key: product.date for product in sorted(dated, key=attrgetter("date"))}
    return [row for row in rows if row.product.date in (NO_DATE, last_dates.get(row.product.key))]


def select_undecided_rows(
    product_rows: list[Decision], decide_rows: list[Decision]
) -> list[Decision]:
    """Return the `decide_rows`, and the other products' rows that have no answer."""
    rows = [row for row in select_latest_rows(product_rows) if isnan(row.reorder)]
    if rows and decide_rows:
        keys = {row.product.key for row in decide_rows}
        rows = [row for row in rows if row.product.key not in keys]
    return rows + select_latest_rows(decide_rows)


def review_missing_suppliers(rows: list[Decision]) -> dict[ProductKey, Review]:
    """Return a review for each product with no supplier, if nearly all of `rows` have one."""
    keys = [row.product.key for row in rows if not row.product.supplier]
    if len(keys) > MAX_NO_SUPPLIER_RATIO * len(rows):
        return {}
    return dict.fromkeys(keys, Review(Reason.NO_SUPPLIER))


def infer_order_date(
    rows: list[Decision], path: Path, history: SalesHistory | None
) -> tuple[date, DateSource]:
    """Return the order's date and its source. Totals of over a week cannot give it."""
    if history:
        last_date = history.trading_calendar.last_date
        if last_date != NO_DATE and history.trading_calendar.period_days <= 7:
            return last_date, DateSource.SALES
    if (stated_date := max(row.product.date for row in rows)) != NO_DATE:
        return stated_date, DateSource.STOCK
    return get_modification_date(path), DateSource.MODIFICATION_TIME


def import_products(files: InputFiles, options: ImportOptions) -> StockImport:
    table, mode = files.products, options.location_mode
    if files.sales:
        stock = import_stock_and_sales(table, files.sales, options.sales_days, mode)
    else:
        stock = import_stock(table, mode)
    if stock.location_mode is LocationMode.MERGE and Field.LOCATION in table:
        table.add_warning("its locations are merged; to keep them apart, add --locations separate")
    return stock


def list_inherited_fields(input_path: Path) -> tuple[Field, ...]:
    """Return the fields that a row to decide takes from the products file, if blank."""
    fields = parse_fields("supplier unit_cost pack min_stock")
    return (
        (*fields, Field.MONTHLY_SALES, Field.SUPPLIER_LEAD_TIME) if input_path.is_dir() else fields
    )


def complete_rows(
    rows: list[Decision], files: InputFiles, options: ImportOptions
) -> list[Decision]:
    """Fill in the supplier terms and the default lead time. Raise `InputError` for no rows."""
    if not rows:
        path = options.decide_path or files.products.path
        raise InputError(f"{path} has no rows below its header.", *EXAMPLE_TABLE)
    if files.suppliers:
        rows = join_supplier_terms(rows, files.suppliers)
    return apply_default_lead_time(rows, options.lead_time)


def read_shop(options: ImportOptions) -> Shop:
    """Read the products and any other rows to decide, with their demand and terms."""
    inherited_fields = list_inherited_fields(options.input_path)
    validate_schemas(files := open_input_files(options), inherited_fields, options)
    rows, mode, history = import_products(files, options)
    if not files.decide or is_order_sheet(files.decide):
        rows = clear_standard_quantities(files.products, rows)
    explicit_sheet, product_count = None, len(rows)
    if files.decide and is_sheet_for_products(files.decide, rows):
        files, explicit_sheet = files._replace(decide=None), files.decide
    if files.decide:
        rows = rows + read_decide_rows(files.decide, rows, inherited_fields, mode)
    rows = complete_rows(rows, files, options)
    product_rows, decide_rows = rows[:product_count], rows[product_count:]
    warn_incomplete_products(files.products, list_products(product_rows))
    dating_table = files.decide if files.decide and decide_rows else files.products
    warn_incomplete_products(dating_table, list_products(decide_rows))
    for table in files.list_exports():
        warn_column_mapping(table)
    undecided = select_undecided_rows(product_rows, decide_rows)
    dating = infer_order_date(undecided or product_rows, dating_table.path, history)
    index = ProductIndex(list_products(rows))
    return Shop(
        files, product_rows, decide_rows, undecided, index, history, mode, explicit_sheet, *dating
    )


# ======================================================================================
# 6. Order sheets
# ======================================================================================
# A sheet is current if its date and its stock column match the exports. The current
# sheet overrides the order. An earlier one gives open orders, and training data.

SHEET_FILE, MANIFEST_FILE = "semana.csv", "comprobacion.txt"
ARCHIVE_GLOB = "semana-????-??-??*.csv"

type FileChanges = dict[Path, bytes | None]  # None deletes the file


# ---- The manifest of the last run


def find_unused_path(path: Path, first_suffix: str) -> Path:
    """Return `path` with `first_suffix` on its stem, or else with the first free number."""
    suffixes = chain([first_suffix], (f"-{number}" for number in count(2)))
    candidates = (path.with_stem(path.stem + suffix) for suffix in suffixes)
    return next(candidate for candidate in candidates if not candidate.exists())


def format_checksum(name: str, content: bytes) -> str:
    return f"SHA-256 of {name}: {hashlib.sha256(content).hexdigest()}"


def encode_manifest(lines: list[str]) -> bytes:
    """Return `lines` followed by their own checksum, so that an edit can be detected."""
    content = "".join(f"{sanitize_text(line)}\n" for line in lines).encode()
    return content + format_checksum("the lines above", content).encode() + b"\n"


def read_manifest(output_directory: Path) -> list[str]:
    path = output_directory / MANIFEST_FILE
    return path.read_text("utf-8", "replace").splitlines() if path.exists() else []


def is_edited(path: Path) -> bool:
    """Return whether the output `path` differs from what the last run wrote."""
    manifest = read_manifest(path.parent)
    if path.name == MANIFEST_FILE:
        return encode_manifest(manifest[:-1]) != path.read_bytes()
    return format_checksum(path.name, path.read_bytes()) not in manifest


# ---- Reading sheets

SHEET_INHERITED_FIELDS = parse_fields("supplier_lead_time min_stock pack")


class SheetOrigin(Enum):
    CONFIRMED = auto()  # in the decisions directory
    EXPLICIT = auto()  # named by --decide
    UNCONFIRMED = auto()  # in the output directory


class OrderSheet(NamedTuple):
    """One file's rows of one date."""

    table: Table
    date: date
    rows: list[Decision]
    origin: SheetOrigin
    is_filed: bool  # in the decisions directory, even if --decide names it


def resolve_sheet_date_format(tables: list[Table], order_date: date) -> None:
    """Set the date format of `tables`, in which Excel may have written 05/10/2026.

    It is the only one that fits every sheet, or else the one that is near `order_date`.
    """
    cells = {*table.get_sample_cells(Field.DATE)[:1] for table in tables}
    if not (localized := list(filter(DATE_PARSER.list_valid_formats, cells))):
        return
    ages = {}
    for date_format in FORMAT_CHOICES[FormatOption.DATES]:
        dates = [day for cell in localized if (day := parse_date(cell, date_format))]
        if len(dates) == len(localized):
            ages[date_format] = (order_date - max(dates)).days
    formats = [date_format for date_format, age in ages.items() if -7 < age <= 14] or list(ages)
    is_harmless = formats and len(cells) == 1 and min(ages.values()) > WRITE_OFF_DAYS
    if len(formats) == 1 or is_harmless:
        for table in tables:
            table.set_default_format(FormatOption.DATES, formats[0])


def peek_sheet_date(table: Table) -> date:
    """Return the one date of the first rows of `table`, or else `date.max`."""
    if len(cells := set(table.get_sample_cells(Field.DATE)) - {""}) != 1:
        return date.max
    [cell], date_format = cells, table.get_requested_format(FormatOption.DATES)
    return parse_date(cell, date_format) or parse_date(cell, CellFormat.MDY) or date.max


def find_rounded_codes(text: str, products: Iterable[Product]) -> list[Product]:
    """Return the `products` whose code a spreadsheet would round to `text`, as in 7.5E+12."""
    if not (match := re.fullmatch(r"\d(?:[.,](\d+))?E\+\d+", text)):
        return []
    decimals, rounded = len(match[1] or ""), text.replace(",", ".")
    numeric = (product for product in products if product.code.isdecimal())
    return [product for product in numeric if f"{float(product.code):.{decimals}E}" == rounded]


class SheetMatcher:
    """Matches sheet rows to products, although a spreadsheet may have changed their codes."""

    def __init__(self, index: ProductIndex) -> None:
        self.index = index
        self.match_identity = cache(self.find_by_identity)
        self.find_candidates = cache(self.find_possible_products)

    def find_by_identity(self, code: str, name: str, location: str) -> Product | None:
        """Match exactly, or else by `name` alone, or else by `code`."""
        if exact_matches := self.index.exact_entries.get((code, name, location)):
            return exact_matches[0]
        find_unique = self.index.find_unique
        return find_unique("", name, location) or find_unique(code, name, location)

    def find_possible_products(self, code: str, name: str) -> list[Product]:
        """Return the products that an unmatched row may mean, in any location."""
        matches = self.index.find_products(code, name, "") + self.index.find_products("", name, "")
        unique_matches = {product.key: product for product in matches}
        return list(unique_matches.values()) or find_rounded_codes(name, self.index.products)

    def find_by_figures(self, name: str, location: str, figures: Vector) -> Product | None:
        """Return the one possible product whose stock and monthly sales are `figures`."""
        matches = [
            product
            for product in self.find_candidates("", name)
            if (product.stock, product.monthly_sales) == figures
            and normalize_identifier(product.location) == normalize_identifier(location)
        ]
        return matches[0] if len(matches) == 1 else None

    def match_rows(self, columns: ProductColumns) -> list[Product | None]:
        """Match each row by its identity or, if its code is lost, by its figures."""
        codes, names, locations = columns.get_identities()
        matches = list(map(self.match_identity, codes, names, locations))
        stocks, sales = columns.get_column(Field.STOCK), columns.get_column(Field.MONTHLY_SALES)
        for index in find_indexes(matches, not_):
            if not codes[index]:
                figures = stocks[index], sales[index]
                matches[index] = self.find_by_figures(names[index], locations[index], figures)
        return matches


def mark_lost_quantities(columns: ProductColumns) -> None:
    """Mark as invalid the quantity of each reorder row that was cut off before it."""
    fields = Field.STATUS, Field.ORDER_QUANTITY, Field.NOTE
    statuses, quantities, notes = map(columns.get_column, fields)
    for index in find_indexes(columns.values.get(Field.SUGGESTED, ()), isnan):
        was_blanked = notes[index].startswith(PERSISTED_NOTES[Reason.BUYER_ORDERED])
        if statuses[index] == Status.REORDER and isnan(quantities[index]) and not was_blanked:
            columns.invalid_fields[columns.line_numbers[index]] = Field.ORDER_QUANTITY


def merge_sheet_locations(rows: list[Decision]) -> list[Decision]:
    """Merge the `rows` of a sheet that was written while the locations were separate."""
    merged = []
    for group in group_by(rows, attrgetter("product.key", "product.date")).values():
        ordered = [row for row in group if row.order_quantity > 0] or group
        merged.append(
            ordered[0]._replace(
                product=merge_products(list_products(group)),
                order_quantity=sum_known_values(row.order_quantity for row in group),
                is_override=any(row.is_override for row in group),
            )
        )
    return merged


def read_sheet_rows(
    table: Table,
    matcher: SheetMatcher,
    lead_time: float | None,
    location_mode: LocationMode,
) -> list[Decision]:
    """Read `table`, joined to the products. A row with no date takes the latest."""
    columns, _ = read_product_columns(table, DECISION_FIELDS)
    mark_lost_quantities(columns)
    if is_merged := location_mode is LocationMode.MERGE and Field.LOCATION in table:
        del columns.values[Field.LOCATION]
        columns = assign_names_and_keys(columns, is_name_required=False)
    matches = matcher.match_rows(columns)
    columns = join_products(columns, matches, SHEET_INHERITED_FIELDS, is_code_required=True)
    last_date = max(dates := columns.get_column(Field.DATE), default=NO_DATE)
    columns.values[Field.DATE] = [last_date if day == NO_DATE else day for day in dates]
    rows = apply_default_lead_time(build_sheet_decisions(columns), lead_time)
    warn_incomplete_products(table, [row.product for row in rows if not isnan(row.reorder)])
    return merge_sheet_locations(rows) if is_merged else rows


def read_sheets(shop: Shop, lead_time: float | None) -> list[OrderSheet]:
    """Return every sheet in the decisions and output directories, and any named by --decide."""
    origins = dict.fromkeys(shop.files.confirmed_sheets, SheetOrigin.CONFIRMED)
    origins |= dict.fromkeys(filter(None, [shop.explicit_sheet]), SheetOrigin.EXPLICIT)
    origins |= dict.fromkeys(shop.files.unconfirmed_sheets, SheetOrigin.UNCONFIRMED)
    resolve_sheet_date_format(list(origins), shop.order_date)
    matcher, sheets = SheetMatcher(shop.product_index), []
    for table, origin in origins.items():
        all_rows = read_sheet_rows(table, matcher, lead_time, shop.location_mode)
        is_filed = origin is SheetOrigin.CONFIRMED or is_in_decisions_directory(table.path, shop)
        for day, rows in group_by(all_rows, attrgetter("product.date")).items():
            sheets.append(OrderSheet(table, day, rows, origin, is_filed))
    return sheets


def is_in_decisions_directory(path: Path, shop: Shop) -> bool:
    directory = find_decisions_directory(shop.files.input_path)
    return path.parent.resolve().is_relative_to(directory.resolve())


# ---- The current sheet

STOCK_TOLERANCE = 1e-5  # the sheet rounds a stock to six decimals


def is_different_stock(first: float, second: float) -> bool:
    """Return whether two known stocks differ. A spreadsheet may have read 2.125 as 2125.

    >>> is_different_stock(2, 2000), is_different_stock(2.125, 2125), is_different_stock(2, nan)
    (True, False, False)
    """
    if not abs(first - second) > STOCK_TOLERANCE:
        return False
    smaller, larger = sorted([abs(first), abs(second)])
    return not (smaller % 1 and abs(larger - 1000 * smaller) < STOCK_TOLERANCE)


def find_stock_mismatch(rows: Iterable[Decision], others: DecisionsByProduct) -> Product | None:
    """Return the first product in `rows` whose stock differs from all of its `others`."""
    for product in (row.product for row in rows if row.product.key in others):
        other_stocks = (row.product.stock for row in others[product.key])
        if all(map(is_different_stock, repeat(product.stock), other_stocks)):
            return product
    return None


def has_same_stock(rows: list[Decision], others: DecisionsByProduct) -> bool:
    """Return whether `rows` share a counted product with `others`, and no stock differs."""
    is_comparable = any(row.product.key in others and not isnan(row.product.stock) for row in rows)
    return is_comparable and not find_stock_mismatch(rows, others)


def is_current_sheet(sheet: OrderSheet, shop: Shop, current_rows: DecisionsByProduct) -> bool:
    """Return whether `sheet` is this week's. Raise `InputError` if that is ambiguous."""
    table, day, rows, origin, _ = sheet
    if day == NO_DATE and Field.STATUS in table and has_same_stock(rows, current_rows):
        raise InputError(
            f"{table.path} is this week's order, but has no date. Delete it, and add --confirm."
        )
    if day < shop.order_date:
        is_date_unreliable = shop.date_source is DateSource.MODIFICATION_TIME and day != NO_DATE
        is_current = is_date_unreliable and has_same_stock(rows, current_rows)
        if origin is SheetOrigin.EXPLICIT and not is_current:
            raise InputError(
                f"{table.path} is the sheet of {day}, and today is {shop.order_date}. "
                "Leave out --decide."
            )
        return is_current
    if origin is SheetOrigin.EXPLICIT or not (product := find_stock_mismatch(rows, current_rows)):
        return True
    has_monthly_totals = shop.files.sales and shop.date_source is not DateSource.SALES
    if origin is SheetOrigin.UNCONFIRMED:
        if not (is_edited(table.path) and has_overrides(sheet)):
            return False  # a draft from before the stock was corrected
    elif has_monthly_totals and Field.SUGGESTED not in table:
        return False  # format 2 took its date from a monthly total, which can lie ahead
    name = truncate_text(product.name)
    raise InputError(
        f'{table.path} is dated {day}, but the stock of "{name}" has changed.',
        f"Your files give today as {shop.order_date}. In a new week, export the sales again.",
        f'After a recount, the sheet can still be applied: add --decide "{table.path}"',
    )


def list_quantities(rows: Iterable[Decision]) -> set[float | None]:
    """Return the distinct quantities of `rows`, with None for a blank."""
    return {None if isnan(row.order_quantity) else row.order_quantity for row in rows}


def find_disagreement(first: OrderSheet, second: OrderSheet) -> Product | None:
    """Return a product to which the two sheets give different quantities."""
    second_rows = group_by_product(second.rows)
    for key, rows in group_by_product(first.rows).items():
        if key in second_rows and list_quantities(rows) != list_quantities(second_rows[key]):
            return rows[0].product
    return None


def validate_sheets_agree(sheets: list[OrderSheet]) -> None:
    """Raise `InputError` if two current `sheets` give a product different quantities."""
    for first, second in combinations(sorted(sheets, key=attrgetter("is_filed")), 2):
        if product := find_disagreement(first, second):
            hint = "Put the whole order, for every supplier, in one of them. Delete the other."
            if first.table.path.name == SHEET_FILE and second.is_filed:
                hint = "To replace the filed order with the first, add --confirm. To keep it, "
                hint += "delete the first."
            raise InputError(
                f"{first.table.path} and {second.table.path} are both this week's sheet, and "
                f'they disagree about "{truncate_text(product.name)}".',
                hint,
            )


def validate_dated_name(sheet: OrderSheet, decisions_directory: Path) -> None:
    """Raise `InputError` if the current `sheet` is filed where next week's would overwrite it."""
    path = sheet.table.path
    if path.name.lower() == SHEET_FILE and is_among_files(decisions_directory, [path.parent]):
        raise InputError(
            f"{path} is this week's order, and next week's would overwrite it. "
            f"Rename it to {sheet.date}.csv"
        )


def validate_overrides_match(sheet: OrderSheet, keys: Collection[ProductKey]) -> None:
    """Raise `InputError` for an override of a product not in `keys`, unless it is a total."""
    for product in (row.product for row in sheet.rows if row.is_override):
        if product.key not in keys:
            if not is_total_like(product.code, product.name):
                raise InputError(
                    f"{sheet.table.path}, line {product.line_number}: "
                    f'"{truncate_text(product.name)}" matches no one product. Give it the code '
                    "and name that it has in your stock file."
                )
            sheet.table.diagnostics.skipped_rows[product.line_number] = product.name


def apply_override(row: Decision, sheet_rows: list[Decision], is_filed: bool) -> Decision:
    """Return `row` with the answer of its `sheet_rows`, or marked invalid if that is unclear."""
    changed = [each for each in sheet_rows if each.is_override or each.product.invalid_field]
    if not changed and is_filed:
        return row._replace(order_quantity=sheet_rows[0].order_quantity, is_confirmed=True)
    if not changed:
        return row
    invalid_field = next(filter(None, (each.product.invalid_field for each in changed)), None)
    if len(list_quantities(changed)) > 1:
        invalid_field = Field.ORDER_QUANTITY
    if invalid_field:
        return row.replace_product(row.product._replace(invalid_field=invalid_field))
    return Decision(row.product, changed[0].reorder, changed[0].order_quantity, is_override=True)


def apply_overrides(
    sheets: list[OrderSheet], rows: list[Decision]
) -> tuple[list[Decision], dict[ProductKey, Review]]:
    """Return `rows` with the answers of `sheets`, and a review for those on no sheet."""
    keys, sheet_rows = {row.product.key for row in rows}, dict[ProductKey, list[Decision]]()
    filed_keys = {row.product.key for sheet in sheets if sheet.is_filed for row in sheet.rows}
    for sheet in sorted(sheets, key=attrgetter("is_filed")):
        validate_overrides_match(sheet, keys)
        sheet_rows |= group_by_product(sheet.rows)
    reviews = dict.fromkeys(keys - sheet_rows.keys(), Review(Reason.NOT_ON_SHEET))
    return [
        apply_override(row, sheet_rows.get(key := row.product.key, []), key in filed_keys)
        for row in rows
    ], reviews


# ---- Classifying sheets

MIN_STALE_PRODUCTS = 10  # that sold with no change in stock; fewer may be a coincidence


class SheetState(Enum):
    CURRENT = auto()
    SENT = auto()
    POSSIBLY_SENT = auto()
    OBSOLETE = auto()  # an unconfirmed sheet that need not be kept
    IGNORED = auto()


type SheetsByState = dict[SheetState, list[OrderSheet]]


def has_overrides(sheet: OrderSheet) -> bool:
    return any(row.is_override for row in sheet.rows)


def is_for_products(sheet: OrderSheet, current_rows: DecisionsByProduct) -> bool:
    """Return whether most of `sheet` is about `current_rows`, and not about another shop."""
    shared_count = sum(row.product.key in current_rows for row in sheet.rows)
    return 2 * shared_count > min(len(sheet.rows), len(current_rows))


def has_expired_orders(sheet: OrderSheet, today: date) -> bool:
    """Return whether every order on the unconfirmed `sheet` would be written off by `today`."""
    lead_days = [count_lead_days(row.product) for row in sheet.rows if row.order_quantity]
    order = SheetRecord(sheet.date, nan, 1, is_draft=not has_overrides(sheet))
    due_date = sheet.date + timedelta(max(lead_days, default=0))
    entry = LedgerEntry(order, due_date, order.units, OrderState.ON_ORDER)
    return not lead_days or is_written_off(entry, SheetRecord(today, nan))


def classify_unconfirmed_sheet(
    sheet: OrderSheet, is_current: bool, filed_sheets: list[OrderSheet], shop: Shop
) -> SheetState:
    path, day = sheet.table.path, sheet.date
    if is_current and is_edited(path):
        return SheetState.CURRENT
    by_product = group_by_product(sheet.rows)
    if any(other.date >= day and has_same_stock(other.rows, by_product) for other in filed_sheets):
        return SheetState.OBSOLETE
    if is_current:  # another command may have archived the only copy of the overrides
        is_archive = path.name != SHEET_FILE
        return SheetState.CURRENT if is_archive and has_overrides(sheet) else SheetState.OBSOLETE
    if has_expired_orders(sheet, shop.order_date):
        return SheetState.OBSOLETE
    is_superseded = day >= shop.order_date or any(other.date == day for other in filed_sheets)
    if is_superseded or shop.date_source is DateSource.MODIFICATION_TIME:
        return SheetState.IGNORED
    return SheetState.POSSIBLY_SENT


def classify_sheets(
    sheets: list[OrderSheet], shop: Shop, current_rows: DecisionsByProduct
) -> SheetsByState:
    """Return `sheets` by state. Archived overrides are obsolete once another sheet is current."""
    filed_sheets = [sheet for sheet in sheets if sheet.is_filed]

    def classify_sheet(sheet: OrderSheet) -> SheetState:
        if sheet.origin is not SheetOrigin.UNCONFIRMED:
            is_current = is_current_sheet(sheet, shop, current_rows)
            return SheetState.CURRENT if is_current else SheetState.SENT
        if not is_for_products(sheet, current_rows):
            return SheetState.IGNORED
        is_current = is_current_sheet(sheet, shop, current_rows)
        return classify_unconfirmed_sheet(sheet, is_current, filed_sheets, shop)

    by_state = group_by(sheets, classify_sheet)
    by_archival = group_by(by_state[SheetState.CURRENT], is_unedited_archive)
    if by_archival[False]:
        by_state[SheetState.CURRENT] = by_archival[False]
        by_state[SheetState.OBSOLETE] += by_archival[True]
    return by_state


def is_unedited_archive(sheet: OrderSheet) -> bool:
    path = sheet.table.path
    is_archive = sheet.origin is SheetOrigin.UNCONFIRMED and path.match(ARCHIVE_GLOB)
    return is_archive and not is_edited(path)


def validate_stock_is_fresh(
    shop: Shop, sheets: SheetsByState, current_rows: DecisionsByProduct
) -> None:
    """Raise `InputError` if many products have sold since the last sheet, and no stock changed."""
    states = SheetState.SENT, SheetState.POSSIBLY_SENT, SheetState.OBSOLETE
    earlier = [sheet for state in states for sheet in sheets[state] if sheet.date < shop.order_date]
    if not (earlier and shop.sales_history and shop.date_source is DateSource.SALES):
        return
    last_sheet, sales = max(earlier, key=attrgetter("date")), shop.sales_history.sales
    sold_rows = [
        row
        for row in last_sheet.rows
        if max(sales.get(row.product.key, ()), default=NO_DATE) > last_sheet.date > NO_DATE
        and not isnan(row.product.stock)
    ]
    if len(sold_rows) >= MIN_STALE_PRODUCTS and has_same_stock(sold_rows, current_rows):
        raise InputError(
            f"{shop.files.products.path} looks like last week's: {len(sold_rows):,} products have "
            f"sold since {last_sheet.date}, and none shows another stock than it did then.",
            "Export the stock again. If it is up to date, change the date in "
            f"{last_sheet.table.path} to {shop.order_date}.",
        )


# ---- Confirming the current sheet


class Confirmation(NamedTuple):
    """The filing of the sheet in the output directory."""

    source_path: Path
    filed_path: Path
    changes: FileChanges


def find_sheet_to_confirm(
    sheets: list[OrderSheet], path: Path, shop: Shop, current_rows: DecisionsByProduct
) -> OrderSheet:
    """Return the sheet at `path`. Raise `InputError` unless there is one, and it is current."""
    hint = "Run without --confirm, correct and save that sheet, and then confirm it."
    candidates = [sheet for sheet in sheets if is_among_files(path, [sheet.table.path])]
    if not candidates:
        raise InputError(f"There is no sheet to confirm at {path}.", hint)
    sheet, *other_dates = candidates
    is_own = not other_dates and is_for_products(sheet, current_rows)
    if not (is_own and is_current_sheet(sheet, shop, current_rows)):
        raise InputError(
            f"{path} is not this week's sheet: it does not match the date, {shop.order_date}, or "
            f"the stock of {shop.files.products.path}.",
            hint,
        )
    return sheet


def find_replaceable_sheets(
    sheets: list[OrderSheet], draft: OrderSheet, order_date: date
) -> list[OrderSheet]:
    """Return the filed versions of `draft`, except in files that hold other dates too."""
    date_counts = Counter(sheet.table for sheet in sheets)
    draft_rows = group_by_product(draft.rows)
    return [
        sheet
        for sheet in sheets
        if sheet.is_filed and date_counts[sheet.table] == 1
        if sheet.date >= order_date
        or (sheet.date == draft.date and has_same_stock(sheet.rows, draft_rows))
    ]


def is_already_confirmed(draft: OrderSheet, filed_sheets: list[OrderSheet]) -> bool:
    """Return whether `draft` would add nothing: it is unedited, or equal to `filed_sheets`."""
    filed_rows = [*sheet.rows for sheet in filed_sheets]
    if not has_same_stock(filed_rows, group_by_product(draft.rows)):
        return False
    if not is_edited(draft.table.path):
        return True
    has_same_products = group_by_product(filed_rows).keys() == group_by_product(draft.rows).keys()
    return has_same_products and not any(find_disagreement(draft, each) for each in filed_sheets)


def plan_confirmation(
    draft: OrderSheet, replaced_sheets: list[OrderSheet], decisions_directory: Path
) -> Confirmation:
    """Return the changes that file `draft`. Backups come first, in case of a crash."""
    old_paths = [sheet.table.path for sheet in replaced_sheets]
    filed_path, source_path = decisions_directory / f"{draft.date}.csv", draft.table.path
    if filed_path not in old_paths:
        filed_path = find_unused_path(filed_path, "")
    changes: FileChanges = {
        find_unused_path(path.with_name(f"{path.stem}-replaced.bak"), "-1"): path.read_bytes()
        for path in old_paths
    }
    changes[filed_path] = source_path.read_bytes()
    changes |= dict.fromkeys(path for path in old_paths if path != filed_path)
    return Confirmation(source_path, filed_path, changes)


def confirm_sheet(
    sheets: list[OrderSheet], path: Path, shop: Shop, current_rows: DecisionsByProduct
) -> tuple[list[OrderSheet], Confirmation]:
    """Return `sheets` as they will be once the one at `path` is filed, and how to file it."""
    draft = find_sheet_to_confirm(sheets, path, shop, current_rows)
    filed_sheets = find_replaceable_sheets(sheets, draft, shop.order_date)
    if is_already_confirmed(draft, filed_sheets):
        remaining = [sheet for sheet in sheets if sheet is not draft]
        return remaining, Confirmation(path, filed_sheets[0].table.path, {})
    removed_tables = {sheet.table for sheet in (draft, *filed_sheets)}
    remaining = [sheet for sheet in sheets if sheet.table not in removed_tables]
    directory = find_decisions_directory(shop.files.input_path)
    filed_draft = draft._replace(origin=SheetOrigin.EXPLICIT, is_filed=True)
    return [*remaining, filed_draft], plan_confirmation(draft, filed_sheets, directory)


# ---- Earlier sheets


def merge_copies(copies: list[list[Decision]]) -> list[Decision]:
    """Return one product's rows, given those on each copy of a sheet.

    A quantity beats a blank. Different quantities give the largest, marked as invalid.
    """
    by_total = {sum_known_values(row.order_quantity for row in rows): rows for rows in copies}
    totals = [total for total in by_total if not isnan(total)]
    invalid = [rows for rows in copies if any(row.product.invalid_field for row in rows)]
    rows = by_total[max(totals)] if totals else (invalid or copies)[0]
    if len(totals) > 1 or (totals and invalid):
        product = rows[0].product._replace(invalid_field=Field.ORDER_QUANTITY)
        return [Decision(product, nan, max(totals), rows[0].proposal)]
    return rows


def deduplicate_sheets(sheets: list[OrderSheet]) -> list[list[Decision]]:
    """Return the rows of each distinct sheet, oldest first.

    Sheets with one date and one stock are copies. Undated rows are compared one by one.
    """
    distinct: list[list[OrderSheet]] = []
    for day, same_date in sorted(group_by(sheets, attrgetter("date")).items()):
        first_index = len(distinct)
        for sheet in same_date:
            for copies in distinct[first_index:]:
                copy_rows = group_by_product(*copy.rows for copy in copies)
                if day == NO_DATE or not find_stock_mismatch(sheet.rows, copy_rows):
                    copies.append(sheet)
                    break
            else:
                distinct.append([sheet])
    return [
        sorted(merge_sheet_copies(copies), key=attrgetter("product.key")) for copies in distinct
    ]


def merge_sheet_copies(copies: list[OrderSheet]) -> list[Decision]:
    if len(copies) == 1:
        return copies[0].rows
    attributes = ["product.key", "product.stock"] if copies[0].date == NO_DATE else ["product.key"]
    by_product = defaultdict(list)
    for sheet in copies:
        for key, rows in group_by(sheet.rows, attrgetter(*attributes)).items():
            by_product[key].append(rows)
    return [*merge_copies(product_copies) for product_copies in by_product.values()]


# ---- Open orders

type RecordsByProduct = dict[ProductKey, list[SheetRecord]]


class Ledger(NamedTuple):
    """Every order on the earlier filed sheets."""

    entries: list[tuple[Product, LedgerEntry]]
    unknown_products: list[Product]  # with an open order, and no match in the stock file
    units_on_order: dict[ProductKey, float]  # to add to the stock file's
    reviews: dict[ProductKey, Review]


def build_sheet_record(row: Decision, product: Product) -> SheetRecord:
    """Return the record of a sheet's `row` for today's `product`."""
    counted, quantity = row.product, row.order_quantity
    if counted.invalid_field in DECISION_FIELDS and quantity > 0:
        return SheetRecord(counted.date, counted.stock, quantity, Reason.ORDER_COPIES_DIFFER)
    if counted.invalid_field in DECISION_FIELDS or (
        quantity > 0 and not product.is_divisible_into(quantity)
    ):
        presumed_units = product.monthly_sales if product.monthly_sales > 1 else 1
        return SheetRecord(
            counted.date, counted.stock, presumed_units, Reason.ORDER_QUANTITY_UNKNOWN
        )
    return SheetRecord(counted.date, counted.stock, quantity if quantity > 0 else 0)


def add_unmatched_order(
    row: Decision, candidates: list[Product], records: RecordsByProduct
) -> list[Product]:
    """Add the order on `row` to the `records` of the `candidates` that it may mean.

    Return those: a product that has its own row on the sheet is not one, unless the buyer
    added `row` by hand. Of several rows for one product, the largest counts.
    """
    possible = []
    for product in candidates:
        record = build_sheet_record(row, product)._replace(
            uncertainty=Reason.ORDER_PRODUCT_AMBIGUOUS
        )
        same_date = [other for other in records[product.key] if other.date == record.date]
        ambiguous = [other for other in same_date if other.uncertainty is record.uncertainty]
        if isnan(record.stock) or len(ambiguous) == len(same_date):
            possible.append(product)
            others = [other for other in records[product.key] if other not in ambiguous]
            records[product.key] = [*others, max([record, *ambiguous], key=attrgetter("units"))]
    return possible


def collect_sheet_records(
    rows: Iterable[Decision], products: Mapping[ProductKey, Product]
) -> tuple[RecordsByProduct, list[Decision]]:
    """Return the records of the dated `rows` by product, and the orders that match none."""
    records, unmatched_rows = defaultdict(list), []
    for row in rows:
        if row.product.date != NO_DATE:
            if product := products.get(row.product.key):
                records[product.key].append(build_sheet_record(row, product))
            elif build_sheet_record(row, row.product).units:
                unmatched_rows.append(row)
    return records, [r for r in unmatched_rows if not is_total_row(r.product)]


def is_total_row(row: Product) -> bool:
    return isnan(row.stock) and (
        is_total_like(row.code, row.name) or row.invalid_field is Field.PRODUCT
    )


def add_unconfirmed_records(
    sheets: list[OrderSheet], products: Mapping[ProductKey, Product], records: RecordsByProduct
) -> None:
    for sheet in sheets:
        is_draft = not has_overrides(sheet)
        for key, own_records in collect_sheet_records(sheet.rows, products)[0].items():
            records[key] += [
                record._replace(uncertainty=Reason.ORDER_UNCONFIRMED, is_draft=is_draft)
                if record.units
                else record
                for record in own_records
            ]


def reconcile_product_orders(
    records: list[SheetRecord], product: Product, shop: Shop
) -> OpenOrders:
    history = shop.sales_history
    sales = history.accumulate_sales(product.key) if history else CumulativeSales()
    return reconcile_orders(
        sorted(records, key=attrgetter("date")), product, shop.order_date, sales
    )


def review_open_orders(orders: OpenOrders, has_stock_file_figures: bool) -> Review | None:
    """Return any review. If the stock file counts units on order, it should know of ours."""
    if has_stock_file_figures and not orders.review:
        for order, _, outstanding, state in reversed(orders.entries):
            if state is OrderState.ON_ORDER and not is_short_delivery(order, outstanding):
                return Review(Reason.ORDER_NOT_IN_STOCK_FILE, order)
    return orders.review


def account_for_unmatched_orders(
    rows: list[Decision],
    products: Mapping[ProductKey, Product],
    shop: Shop,
    records: RecordsByProduct,
    ledger: Ledger,
) -> None:
    """Enter `rows` in `ledger`, and in the `records` of the `products` that they may mean."""
    matcher = SheetMatcher(shop.product_index)
    for row in rows:
        keys = (each.key for each in matcher.find_candidates(row.product.code, row.product.name))
        possible = add_unmatched_order(row, [products[k] for k in keys if k in products], records)
        product = possible[0] if possible else row.product._replace(stock=nan)
        [entry] = reconcile_product_orders(
            [build_sheet_record(row, product)], product, shop
        ).entries
        ledger.entries.append((row.product, entry))
        if entry.is_open and not possible:
            ledger.unknown_products.append(row.product)


def build_shop_ledger(
    shop: Shop, earlier_rows: list[list[Decision]], unconfirmed_sheets: list[OrderSheet]
) -> Ledger:
    """Account for every unit on `earlier_rows`. A product's own on_order replaces the result."""
    ledger = Ledger([], [], {}, {})
    if not (earlier_rows or unconfirmed_sheets):
        return ledger
    products = {product.key: product for product in list_products(shop.undecided_rows)}
    records, unmatched_rows = collect_sheet_records(chain(*earlier_rows), products)
    account_for_unmatched_orders(unmatched_rows, products, shop, records, ledger)
    add_unconfirmed_records(unconfirmed_sheets, products, records)
    has_stock_file_figures = any(product.on_order > 0 for product in products.values())
    unlisted_reasons = Reason.ORDER_UNCONFIRMED, Reason.ORDER_PRODUCT_AMBIGUOUS
    for key, own_records in records.items():
        if any(record.units for record in own_records):
            orders = reconcile_product_orders(own_records, product := products[key], shop)
            listed = [e for e in orders.entries if e.order.uncertainty not in unlisted_reasons]
            ledger.entries.extend(zip(repeat(product), listed))
            if orders.on_order and not has_stock_file_figures:
                ledger.units_on_order[key] = orders.on_order
            if (
                review := review_open_orders(orders, has_stock_file_figures)
            ) and not product.on_order > 0:
                ledger.reviews[key] = review
    return ledger


def add_units_on_order(rows: list[Decision], units: Mapping[ProductKey, float]) -> list[Decision]:
    if not units:
        return rows
    return [
        row.replace_product(product._replace(on_order=product.on_order + units[product.key]))
        if product.key in units
        else row
        for row, product in zip(rows, list_products(rows))
    ]


# ---- Reconciling the sheets with the shop


class SheetHistory(NamedTuple):
    """What the order sheets add to a shop."""

    rows_to_decide: list[Decision]  # with this week's overrides, and their units on order
    reviews: dict[ProductKey, Review]
    earlier_rows: list[list[Decision]]  # of each distinct sent sheet, oldest first
    sheets: SheetsByState
    ledger: Ledger
    confirmation: Confirmation | None


def reconcile_sheets(
    shop: Shop, lead_time: float | None, confirm_path: Path | None
) -> SheetHistory:
    """Apply the current sheet and the open orders to `shop`. Plan to file any `confirm_path`."""
    all_sheets, confirmation = read_sheets(shop, lead_time), None
    current_rows = group_by_product(shop.undecided_rows if all_sheets else ())
    if confirm_path:
        all_sheets, confirmation = confirm_sheet(all_sheets, confirm_path, shop, current_rows)
    sheets = classify_sheets(all_sheets, shop, current_rows)
    validate_stock_is_fresh(shop, sheets, current_rows)
    validate_sheets_agree(current_sheets := sheets[SheetState.CURRENT])
    for sheet in current_sheets:
        validate_dated_name(sheet, find_decisions_directory(shop.files.input_path))
    earlier_rows = deduplicate_sheets(sheets[SheetState.SENT])
    ledger = build_shop_ledger(shop, earlier_rows, sheets[SheetState.POSSIBLY_SENT])
    rows = add_units_on_order(shop.undecided_rows, ledger.units_on_order)
    reviews = review_missing_suppliers(select_active_rows(rows)) | ledger.reviews
    if current_sheets:
        rows, sheet_reviews = apply_overrides(current_sheets, rows)
        reviews |= sheet_reviews
    return SheetHistory(rows, reviews, earlier_rows, sheets, ledger, confirmation)


# ---- Archiving the sheet that a run replaces


class SheetSummary(NamedTuple):
    date: date
    names: set[str]
    has_order: bool
    has_overrides: bool


def summarize_sheet(path: Path) -> SheetSummary | None:
    """Return what decides whether to keep `path`, or None if it is not a readable sheet."""
    with suppress(InputError):
        if has_sheet_header(path):
            table = open_shop_table(path, FileType.SHEET, ReadOptions())
            batches = list(table.read_batches()) if is_order_sheet(table) else []
            names, quantities, suggestions = (
                [*read_texts(table, batch, field) for batch in batches]
                for field in (Field.PRODUCT, Field.ORDER_QUANTITY, Field.SUGGESTED)
            )
            has_order = not set(quantities) <= {"", "0"}
            return SheetSummary(
                peek_sheet_date(table), set(names), has_order, quantities != suggestions
            )
    return None


def find_superseded_drafts(path: Path, sheet: SheetSummary, order_date: date | None) -> list[Path]:
    """Return the unedited archives of the same date that the sheet at `path` replaces.

    Another shop's draft is kept, unless the run that archives `sheet` is of that date too.
    """
    drafts = []
    for archive in sorted(path.parent.glob(f"semana-{sheet.date}*.csv")):
        if not is_edited(archive) and (draft := summarize_sheet(archive)):
            is_same_shop = sheet.date == order_date or not draft.names.isdisjoint(sheet.names)
            if is_same_shop and not draft.has_overrides:
                drafts.append(archive)
    return drafts


def plan_archive(path: Path, new_content: bytes | None, order_date: date | None) -> FileChanges:
    """Return the changes that keep the sheet at `path` under its date, if it orders anything."""
    if not path.is_file() or (content := path.read_bytes()) == new_content:
        return {}
    if not ((sheet := summarize_sheet(path)) and sheet.has_order):
        return {}
    drafts = find_superseded_drafts(path, sheet, order_date)
    dated_path = path.with_stem(f"semana-{sheet.date}")
    archive_path = drafts[0] if drafts else find_unused_path(dated_path, "")
    return {archive_path: content} | dict.fromkeys(drafts[1:])


# ======================================================================================
# 7. Output
# ======================================================================================

CONSOLE_WIDTH = 100


class Destination(Flag):
    """Where a section is shown. The report's regions are in page order."""

    CONSOLE = auto()
    MANIFEST = auto()
    REPORT_ORDER = auto()
    REPORT_POLICY = auto()
    REPORT_WEIGHTS = auto()
    REPORT_TRAINING = auto()
    REPORT_NOTES = auto()
    SEPARATE_PAGE = auto()  # when printed


REPORT_REGIONS = (
    Destination.REPORT_ORDER,
    Destination.REPORT_POLICY,
    Destination.REPORT_WEIGHTS,
    Destination.REPORT_TRAINING,
    Destination.REPORT_NOTES,
)


class Highlight(str):
    """A sentence that is emphasized."""


class ReportTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    omitted_row_count: int = 0
    text_indexes: Collection[int] = (0,)  # the left-aligned columns
    caption: str = ""  # printed on every page that the table spans


class Marker(StrEnum):
    """How a series is drawn. Each has its own shape, so colour is never the only cue."""

    CIRCLE = auto()
    TRIANGLE = auto()
    CROSS = auto()
    DOT = auto()
    LINE = auto()


type Point = tuple[float, float]


class Series(NamedTuple):
    marker: Marker
    legend: str
    points: Sequence[Point]
    labels: Sequence[str] = ()  # of the points


class Chart(NamedTuple):
    title: str
    axis_labels: Sequence[str]
    series: Sequence[Series]
    is_logarithmic: bool = False
    min_tick_steps: Point = (0, 0)  # 1 for an axis of counts
    plot_height: int = 228


class Bar(NamedTuple):
    label: str
    length: float  # from -1 to 1
    value: str
    description: str


class BarChart(NamedTuple):
    """Horizontal bars on both sides of zero."""

    bars: Sequence[Bar]
    side_labels: Sequence[str]  # negative, positive


type Block = str | Path | ReportTable | Chart | BarChart  # the console never wraps a path
type TextColumns = dict[str, Sequence[str]]  # by header


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]
    destinations: Destination = Destination.CONSOLE | Destination.REPORT_TRAINING


def select_sections(sections: Iterable[Section], destination: Destination) -> list[Section]:
    return [each for each in sections if each.blocks and destination in each.destinations]


# ---- Numbers and tables


def format_numbers(
    values: Iterable[float | None],
    decimal_separator: CellFormat = CellFormat.POINT,
    max_decimals: int = 6,
    min_decimals: int = 0,
) -> list[str]:
    """Return `values` without needless trailing zeros. A missing one is "".

    >>> format_numbers([12.5, 1200.0, nan], CellFormat.COMMA), format_numbers([2.5], min_decimals=2)
    (['12,5', '1200', ''], ['2.50'])
    """
    values = list(values)
    numbers = [value for value in set(values) if value is not None and not isnan(value)]
    texts = [
        text.rstrip("0").rstrip(".") for text in map(format, numbers, repeat(f"z.{max_decimals}f"))
    ]
    if min_decimals:
        parts = (text.partition(".") for text in texts)
        texts = [f"{whole}.{fraction:0<{min_decimals}}" for whole, _, fraction in parts]
    if decimal_separator is CellFormat.COMMA:
        texts = [text.replace(".", ",") for text in texts]
    texts_by_number: dict[float | None, str] = dict(zip(numbers, texts))
    return list(map(texts_by_number.get, values, repeat("")))


def format_number(value: float | None, max_decimals: int = 6, min_decimals: int = 0) -> str:
    return format_numbers([value], CellFormat.POINT, max_decimals, min_decimals)[0]


def format_coefficient(value: float, decimals: int = 2) -> str:
    """Return `value` to `decimals`, or to three significant figures if it is under 0.1."""
    return f"{value:.3g}" if 0 < abs(value) < 0.1 else f"{value:z.{decimals}f}"


def build_table(columns: Iterable[tuple[str, Sequence[str]]], row_count: int = 0) -> ReportTable:
    """Return a table of the titled `columns`, which hold the first of `row_count` rows."""
    header, cells = zip(*columns)
    return ReportTable(header, list(zip(*cells)), max(0, row_count - len(cells[0])))


def truncate_blocks(blocks: Sequence[Block], max_count: int = 12) -> Sequence[Block]:
    """Return the start of `blocks`, which the report has in full."""
    if len(blocks) <= max_count + 1:
        return blocks
    return [*blocks[:max_count], f"... and {len(blocks) - max_count:,} more in the report"]


# ---- The console

PREVIEW_ROW_COUNT = 5  # of a table with over MAX_DISPLAY_ROWS
MAX_NAME_WIDTH, MAX_CELL_WIDTH, MAX_PARAGRAPH_LINES = 34, 18, 6


def show_progress(step: str = "") -> None:
    """On a terminal, show `step` in place of the previous one."""
    if sys.stderr.isatty():
        print(f"\r{step:20}\r", end="", file=sys.stderr, flush=True)


def format_table(table: ReportTable) -> Iterator[str]:
    """Yield the lines of a short `table`, or of the start of a long one, in aligned columns."""
    row_count = len(table.rows) + table.omitted_row_count
    shown_rows = table.rows if row_count <= MAX_DISPLAY_ROWS else table.rows[:PREVIEW_ROW_COUNT]
    max_widths = [MAX_NAME_WIDTH] + [MAX_CELL_WIDTH] * len(table.header)
    rows = [list(map(truncate_text, row, max_widths)) for row in (table.header, *shown_rows)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    column_count = bisect(list(accumulate(width + 2 for width in widths)), CONSOLE_WIDTH)
    for name, *others in rows:
        cells = [name.ljust(widths[0]), *map(str.rjust, others, widths[1:column_count])]
        yield "  ".join(["", *cells]).rstrip()
    if column_count < len(widths):
        yield f"  ... and {format_count(len(widths) - column_count, 'more column')}"
    if omitted_count := row_count - len(shown_rows):
        yield f"  ... and {omitted_count:,} more"


def format_block(block: Block) -> Iterable[str]:
    wrap = partial(
        textwrap.wrap, width=CONSOLE_WIDTH, break_on_hyphens=False, max_lines=MAX_PARAGRAPH_LINES
    )
    match block:
        case Highlight():
            return wrap(sanitize_text(block), initial_indent="  ", subsequent_indent="    ")
        case str():
            return wrap(sanitize_text(block))
        case Path():
            return [f"  {sanitize_text(str(block))}"]
        case ReportTable():
            return format_table(block)
    return []


def format_console(sections: Iterable[Section]) -> str:
    lines = []
    for title, blocks, _ in select_sections(sections, Destination.CONSOLE):
        lines += [*format_block(block) for block in (title, *blocks)] + [""]
    return "\n".join(lines)


# ---- CSV files


class CsvDialect(NamedTuple):
    delimiter: str
    decimal_separator: CellFormat


OUTPUT_DIALECTS = frozendict(  # by the value of --separator
    comma=CsvDialect(",", CellFormat.POINT), semicolon=CsvDialect(";", CellFormat.COMMA)
)


def infer_output_dialect(table: Table) -> CsvDialect:
    """Return the dialect that opens in the spreadsheet that saved `table`."""
    delimiter, decimal_separator = table.file.delimiter, table.get_decimal_separator()
    if delimiter not in ",;":
        delimiter = "," if decimal_separator is CellFormat.POINT else ";"
    return CsvDialect(delimiter, decimal_separator)


def escape_formulas(cells: Sequence[str]) -> Sequence[str]:
    """Put an apostrophe wherever a formula could start in `cells`, under any delimiter.

    >>> escape_formulas(["=1+1", "Nail", "x;=1+1;"])
    ["'=1+1", 'Nail', "x;'=1+1;"]
    """
    formula_start = re.compile(f"{CELL_START_PATTERN}(?={FORMULA_PATTERN})")
    text = "\n".join(cells)
    if not (any(sign in text for sign in "-+=＝＋－＠@") and formula_start.search(text)):
        return cells
    return [formula_start.sub("'", cell) for cell in cells]


class CsvEncoder:
    """Builds a CSV file, with the byte-order mark that Excel needs to read UTF-8."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter, self.parts = delimiter, [codecs.BOM_UTF8]

    def add_columns(self, columns: TextColumns) -> None:
        """Append the rows of `columns`; on the first call, after their header."""
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self.delimiter)
        if len(self.parts) == 1:
            writer.writerow(columns)
        writer.writerows(zip(*columns.values()))
        self.parts.append(text.getvalue().encode("utf-8", "replace"))

    def get_content(self) -> bytes:
        return b"".join(self.parts)


# ---- The HTML report

STYLESHEET = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2630; overflow-wrap: break-word;
       max-width: 860px; margin: auto; padding: 16px }
h1 { font-size: 1.6em; margin: .4em 0 0 }  p { margin: .45em 0 }
h2 { font-size: 1.15em; margin: 1.6em 0 .5em; border-bottom: 2px solid #0b5fa5 }
.highlight { margin: 0; padding: .3em .8em; background: #eef4fa }  div { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: .93em }
th, td { padding: .25em .4em; text-align: right; border-bottom: 1px solid #d8dee4 }
th { vertical-align: bottom }  th:not([class]) { width: 5.5em }
td:not([class]) { white-space: nowrap }  div + .highlight { margin-top: .8em }
.text, .caption { text-align: left; white-space: pre-wrap }
td.text, .caption { overflow-wrap: anywhere; min-width: 5em }  .caption { display: none }
figure { max-width: 640px; margin: 1em 0 .6em }  figcaption { font-weight: 600 }
span { font-size: .85em; margin-right: 1em; display: inline-block }
text { font-size: 11px; fill: #1c2630 }
.label text { font-size: 7.5px; fill: #46525e; stroke: #fff; stroke-width: 2; paint-order: stroke }
path { fill: none; stroke-width: 1.3 }
.triangle { fill: #0b5fa5; fill-opacity: .75 }  .circle { stroke: #7d8894 }
.grid { stroke: #dfe4e9 }  .cross { stroke: #c2410c; stroke-width: 2.2 }
.line, .dot { stroke: #1c2630 }  .dot { stroke-width: 2.5; stroke-linecap: round }
.bars { list-style: none; margin: .5em 0; padding: 0 }  .bars svg { width: 100%; height: 2em }
.bars li { display: grid; grid-template-columns: 11em 2fr 5em 2fr; gap: 0 .7em;
           align-items: center; overflow-wrap: anywhere; break-inside: avoid }
.bars i { display: flex; justify-content: space-between; gap: 1em; color: #46525e }
.bars output { text-align: right; font-weight: 600; white-space: nowrap }
.bars line { stroke: #1c2630 }
.positive { fill: #0b5fa5 }  .negative { fill: #7d8894 }
@media (max-width: 600px) { table { font-size: .78em }  h1 { font-size: 1.3em }
  .bars li { grid-template-columns: 1fr 5em; margin-bottom: .5em }
  .bars b, .bars li > small { grid-column: 1 / -1 } }
@media print { body { font-size: 10pt; padding: 0 }  figure { max-width: 125mm }
  .caption { display: table-cell; font-size: 1.3em }  .page h2, .page h2 + p { display: none }
  div { overflow: visible }  div + p { break-before: avoid } }
@page { size: A4; margin: 15mm }  .page { break-before: page; break-after: page }
h2 { break-after: avoid }  figure, tr { break-inside: avoid }
"""
MARKER_PATHS = frozendict(
    {
        Marker.CIRCLE: "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
        Marker.TRIANGLE: "m0-4l4 7h-8z",
        Marker.CROSS: "m-4-4l8 8m0-8l-8 8",
        Marker.DOT: "h.1",
        Marker.LINE: "",
    }
)
CHART_WIDTH, BOTTOM_MARGIN = 440, 42
PLOT_LEFT, PLOT_RIGHT, PLOT_TOP = 56, 420, 10
MAX_LABEL_LENGTH, LABEL_CHARACTER_WIDTH = 20, 4.2
MAX_HTML_CELL_LENGTH = 200


def escape_html(text: str) -> str:
    return html.escape(sanitize_text(text), quote=False)


def render_svg_text(x: float, y: float, text: str, anchor: str = "middle", angle: int = 0) -> str:
    transform = f'transform="translate({x:.0f} {y:.0f})rotate({angle})"'
    return f'<text {transform} text-anchor="{anchor}">{escape_html(text)}</text>'


def render_svg_path(css_class: str, commands: str) -> str:
    return f'<path class="{css_class}" d="M{commands}"/>'


def calculate_ticks(values: Vector, is_logarithmic: bool, min_step: float = 0) -> Vector:
    """Return round numbers that span `values`.

    >>> calculate_ticks([3, 47], False), calculate_ticks([3, 47], True)
    ([0, 10, 20, 30, 40, 50], [1, 10, 100])
    """
    low, high = min(values), max(values)
    if is_logarithmic:
        first, last = math.floor(math.log10(max(low, 1))), math.ceil(math.log10(max(high, 1)))
        return [0] * (low < 1) + [10**power for power in range(first, max(last, first + 1) + 1)]
    if high - low <= EPSILON * abs(high) + 1 / MAX_MAGNITUDE:
        high = low + (abs(low) or 1)
    magnitude = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(magnitude * n for n in (1, 2, 5, 10) if high - low <= 6 * magnitude * n)
    step = max(step, min_step)
    return [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


class Axis(NamedTuple):
    ticks: Vector
    start: float  # the SVG coordinates of the first and the last tick
    end: float
    is_logarithmic: bool

    def calculate_coordinate(self, value: float) -> float:
        transform = math.asinh if self.is_logarithmic else float  # asinh is defined at 0
        low, high = transform(self.ticks[0]), transform(self.ticks[-1])
        [fraction] = normalizar([transform(value)], low, high)
        return round(self.start + (self.end - self.start) * fraction, 1)


def render_axes(x_axis: Axis, y_axis: Axis, labels: Sequence[str]) -> Iterator[str]:
    bottom = y_axis.start
    yield render_svg_text((PLOT_LEFT + PLOT_RIGHT) / 2, bottom + 36, truncate_text(labels[0]))
    yield render_svg_text(12, (PLOT_TOP + bottom) / 2, truncate_text(labels[1]), angle=-90)
    for tick in x_axis.ticks:
        x = x_axis.calculate_coordinate(tick)
        yield render_svg_path("grid", f"{x} {PLOT_TOP}V{bottom}")
        yield render_svg_text(x, bottom + 16, f"{tick:g}")
    for tick in y_axis.ticks:
        y = y_axis.calculate_coordinate(tick)
        yield render_svg_path("grid", f"{PLOT_LEFT} {y}H{PLOT_RIGHT}")
        yield render_svg_text(PLOT_LEFT - 6, y + 4, f"{tick:g}", "end")


def render_point_labels(
    labels: Sequence[str], points: Sequence[Point], plot_bottom: float
) -> Iterator[str]:
    """Yield each label beside its point, where it overlaps least with the rest."""
    boxes = [(x - 4, y - 4, x + 4, y + 4) for x, y in points]  # left, top, right, bottom

    def calculate_overlap(box: Vector) -> float:
        left, top, right, bottom = box
        if left < PLOT_LEFT or right > CHART_WIDTH or top < 0 or bottom > plot_bottom + 2:
            return math.inf
        widths = [max(0, min(right, other[2]) - max(left, other[0])) for other in boxes]
        heights = [max(0, min(bottom, other[3]) - max(top, other[1])) for other in boxes]
        return sumprod(widths, heights)

    for label, (x, y) in zip(labels, points):
        text = truncate_text(label, MAX_LABEL_LENGTH)
        width = LABEL_CHARACTER_WIDTH * len(text)
        corners = [(a, y + b) for b in (-4, -12, 4) for a in (x + 6, x - 6 - width)]
        boxes.append(min(((a, b, a + width, b + 8) for a, b in corners), key=calculate_overlap))
        left, _, _, bottom = boxes[-1]
        yield f'<g class="label">{render_svg_text(left, bottom - 1, text, "start")}</g>'


def render_chart(chart: Chart) -> str:
    title, axis_labels, all_series, is_logarithmic, min_tick_steps, plot_height = chart
    bottom = PLOT_TOP + plot_height
    columns = zip(*[*series.points for series in all_series])
    x_ticks, y_ticks = map(calculate_ticks, columns, repeat(is_logarithmic), min_tick_steps)
    x_axis = Axis(x_ticks, PLOT_LEFT, PLOT_RIGHT, is_logarithmic)
    y_axis = Axis(y_ticks, bottom, PLOT_TOP, is_logarithmic)
    elements, legend = list[str](), ""
    all_labels, labeled_points = list[str](), list[Point]()
    for marker, name, values, labels in (series for series in all_series if series.points):
        points = [
            (x_axis.calculate_coordinate(x), y_axis.calculate_coordinate(y)) for x, y in values
        ]
        shape = MARKER_PATHS[marker]
        commands = [f"{x} {y}{shape}" for x, y in points]
        elements.append(render_svg_path(marker, ("M" if shape else "L").join(commands)))
        all_labels += labels
        labeled_points += points[: len(labels)]
        if name:
            symbol = render_svg_path(marker, "6 6" + (shape or "m-6 0h12"))
            legend += f'<span><svg width="12" height="12">{symbol}</svg> {escape_html(name)}</span>'
    elements[:0] = render_point_labels(all_labels, labeled_points, bottom)
    elements[:0] = render_axes(x_axis, y_axis, axis_labels)
    view_box = f"0 0 {CHART_WIDTH} {bottom + BOTTOM_MARGIN}"
    svg = f'<svg viewBox="{view_box}" role="img">{"".join(elements)}</svg>'
    return f"<figure><figcaption>{escape_html(title)}</figcaption>{svg}{legend}</figure>"


def render_bar_chart(chart: BarChart) -> str:
    negative, positive = map(escape_html, chart.side_labels)
    rows = [f"<li><b></b><i><small>{negative}</small><small>{positive}</small></i></li>"]
    for label, length, value, description in chart.bars:
        css_class = "negative" if length < 0 else "positive"
        geometry = f'x="{50 + 50 * min(length, 0):.1f}%" width="{50 * abs(length):.1f}%"'
        rows.append(
            f"<li><b>{escape_html(label)}</b> "
            f'<svg role="img"><rect class="{css_class}" {geometry} y="12%" height="76%"/>'
            '<line x1="50%" x2="50%" y2="100%"/></svg> '
            f"<output>{value}</output> <small>{escape_html(description)}</small></li>"
        )
    return f'<ul class="bars">{"".join(rows)}</ul>'


def render_cells(cells: Sequence[str]) -> Sequence[str]:
    """Return `cells` truncated and escaped. Most columns need neither."""
    text = "".join(cells)
    if escape_html(text) == text and max(map(len, cells)) <= MAX_HTML_CELL_LENGTH:
        return cells
    return [escape_html(truncate_text(cell, MAX_HTML_CELL_LENGTH)) for cell in cells]


def render_table(table: ReportTable) -> str:
    indexes = range(len(table.header))
    classes = [' class="text"' if index in table.text_indexes else "" for index in indexes]
    template = "".join(f"<td{css_class}>{{}}</td>" for css_class in classes)
    titles = render_cells([title.replace("_", " ") for title in table.header])
    header = template.replace("td", "th").format(*titles)
    if table.caption:
        caption = f'<th class="caption" colspan="{len(titles)}">{escape_html(table.caption)}</th>'
        header = f"{caption}</tr><tr>{header}"
    columns = map(render_cells, zip(*table.rows))
    rows = "".join(map(f"<tr>{template}</tr>\n".format, *columns)) if table.rows else ""
    markup = f"<div><table><thead><tr>{header}</tr></thead>{rows}</table></div>"
    if table.omitted_row_count:
        markup += f"<p>... and {table.omitted_row_count:,} more</p>"
    return markup


def render_block(block: Block) -> str:
    match block:
        case Highlight():
            return f'<p class="highlight">{escape_html(block)}</p>'
        case Chart():
            return render_chart(block)
        case BarChart():
            return render_bar_chart(block)
        case ReportTable():
            return render_table(block)
    return f"<p>{escape_html(str(block))}</p>"


def render_page(title: str, sections: list[Section]) -> bytes:
    """Return `sections` as one self-contained page. Console titles lose their capitals."""
    markup = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width,initial-scale=1">',
        f"<title>{escape_html(title)}</title><style>{STYLESHEET}</style></head>",
        f"<body><h1>{escape_html(title)}</h1>",
    ]
    for heading, blocks, destinations in (*select_sections(sections, r) for r in REPORT_REGIONS):
        is_separate = Destination.SEPARATE_PAGE in destinations
        markup.append('<section class="page">' if is_separate else "<section>")
        heading = heading.capitalize() if heading[:5].isupper() else heading
        markup += [f"<h2>{escape_html(heading)}</h2>", *map(render_block, blocks), "</section>"]
    return "\n".join([*markup, "</body></html>\n"]).encode()


# ---- Saving

PREDICTIONS_FILE, ORDER_FILE, REPORT_FILE = "predicciones.csv", "pedido.csv", "informe.html"
OUTPUT_FILES = PREDICTIONS_FILE, ORDER_FILE, SHEET_FILE, MANIFEST_FILE, REPORT_FILE
OUTPUT_DIRECTORY_HINT = "To write elsewhere, add --out with another directory."


def back_up_edited_files(paths: Iterable[Path]) -> FileChanges:
    """Return a copy, under a new name, of each of the outputs `paths` that the user edited."""
    return {
        find_unused_path(path.with_stem(f"{path.stem}-edited"), "-1"): path.read_bytes()
        for path in paths
        if path.exists() and is_edited(path)
    }


def replace_files_atomically(changes: FileChanges) -> None:
    """Apply all of `changes`, in order, or on any failure roll all of them back."""
    new_paths = {path: path.with_name(f".{path.name}.{os.getpid()}.new") for path in changes}
    old_paths = {path: new_path.with_suffix(".old") for path, new_path in new_paths.items()}
    path, uncommitted = Path(), []
    try:
        for path, content in changes.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                old_paths[path].write_bytes(path.read_bytes())
            new_paths[path].write_bytes(content or b"")
        for path, content in changes.items():
            uncommitted.append(path)
            os.replace(new_paths[path], path)
            if content is None:
                path.unlink()
        uncommitted.clear()
    except OSError as error:
        raise InputError(
            f"Could not write {path} ({error.strerror or error}). Earlier results are unchanged.",
            f"If it is open in Excel, close it and run again. {OUTPUT_DIRECTORY_HINT}",
        ) from None
    finally:
        for path in reversed(uncommitted):
            if not old_paths[path].exists():
                path.unlink(missing_ok=True)
            elif not new_paths[path].exists():  # it was replaced
                old_paths[path].replace(path)
        for path in [*new_paths.values(), *old_paths.values()]:
            with suppress(OSError):
                path.unlink()


# ======================================================================================
# 8. Commands
# ======================================================================================

MAX_CHART_POINTS, MAX_REPORT_ROWS = 400, 2000
CONSOLE, MANIFEST = Destination.CONSOLE, Destination.MANIFEST
REPORT_ORDER, REPORT_POLICY, REPORT_WEIGHTS, REPORT_TRAINING, REPORT_NOTES = REPORT_REGIONS


class UsageError(InputError):
    """An error in what was typed, as opposed to in a file."""


class Options(NamedTuple):
    """Everything that the user asked for. Only the two commands receive it whole."""

    import_options: ImportOptions
    hyperparameters: Hyperparameters = Hyperparameters()
    query_texts: list[str] | None = None  # of --ask; an empty list means prompting
    cover_days: float | None = None
    target: str | None = None
    inputs: Sequence[str] = ()
    explicit_options: Sequence[str] = ()  # as they would be typed
    output_dialect: CsvDialect | None = None
    is_confirming: bool = False


class Predictions(NamedTuple):
    """Every row that was read, with a model's prediction for it."""

    presenter: Presenter
    row_noun: str
    row_names: list[str]
    raw_columns: dict[str, Vector]  # as read
    features: dict[str, Vector]
    targets: Vector
    predictions: Vector

    def select_features(self, indexes: Sequence[int]) -> Columns:
        return [select_items(column, indexes) for column in self.features.values()]

    def select_rows(self, indexes: Sequence[int]) -> Self:
        return self._replace(
            row_names=select_items(self.row_names, indexes),
            raw_columns={
                name: select_items(each, indexes) for name, each in self.raw_columns.items()
            },
            features=dict(zip(self.features, self.select_features(indexes))),
            targets=select_items(self.targets, indexes),
            predictions=select_items(self.predictions, indexes),
        )

    def sample_complete_rows(self) -> list[int]:
        """Return the indexes of up to `MAX_CHART_POINTS` rows that have every feature."""
        indexes = sample_indexes(range(len(self.row_names)), MAX_CHART_POINTS)
        return [index for index in indexes if not isnan(self.predictions[index])]


# ---- A model as a formula

MIN_SUBJECT_STRENGTH = 1 / 20  # a boundary is solved only for a feature this strong


def format_variables(network: Network, feature_names: Iterable[str]) -> list[str]:
    return [
        f"ln({name} + {scaler.log_offset:.3g})" if scaler.log_offset else name
        for name, scaler in zip(map(truncate_text, feature_names), network.scalers)
    ]


def format_linear_sum(coefficients: dict[str, float], constant: float, decimals: int) -> str:
    """Return the sum of the variables times their `coefficients`, and `constant`.

    >>> format_linear_sum({"a": 2, "b": -0.5}, 10, 2)
    '2.00·a - 0.50·b + 10.0'
    """
    terms = [
        f"{format_coefficient(value, decimals)}·{name}" for name, value in coefficients.items()
    ]
    if constant or not terms:
        terms.append(format_coefficient(constant, 1 if abs(constant) >= 5 else 2))
    return " + ".join(terms).replace("+ -", "- ")


def format_boundary(
    network: Network, feature_names: Iterable[str], subject: int, decimals: int
) -> str:
    """Return the decision boundary, solved for the feature `subject` or the last strong one."""
    *weights, bias = network.calculate_coefficients()
    strengths, variables = calculate_strengths(network), format_variables(network, feature_names)
    if not (strong := find_indexes(strengths, lambda strength: strength > MIN_SUBJECT_STRENGTH)):
        return "any input is given" if bias > 0 else "never"
    if subject not in strong:
        subject = strong[-1]
    used = [i for i, strength in enumerate(strengths) if strength > EPSILON and i != subject]
    terms = {variables[index]: -weights[index] / weights[subject] for index in used}
    relation, constant = ">" if weights[subject] > 0 else "<", -bias / weights[subject]
    if not all(scaler.log_offset for scaler in network.scalers):
        return f"{variables[subject]} {relation} {format_linear_sum(terms, constant, decimals)}"
    # A sum of logarithms is a product. The limit of 700 prevents an overflow.
    factors = [f"{math.exp(min(constant, 700)):.4g}"]
    factors += [f"{v.removeprefix('ln')}^{format_coefficient(w, 3)}" for v, w in terms.items()]
    return f"{variables[subject].removeprefix('ln')} {relation} {' × '.join(factors)}"


# ---- A model as a chart

BOUNDARY_GRID_SIZE = 60


def format_chart_title(title: str, results: Predictions) -> str:
    if len(results.row_names) > MAX_CHART_POINTS:
        return f"{title} (a sample of {MAX_CHART_POINTS} rows)"
    return title


def build_diagonal(points: Sequence[Point], legend: str) -> Series:
    low, high = min(x for x, _ in points), max(x for x, _ in points)
    return Series(Marker.LINE, legend, [(low, low), (high, high)])


def trace_boundary(network: Network, features: Columns) -> Series:
    """Return the points of a grid over two `features` at which the score changes sign."""
    size, crossings = BOUNDARY_GRID_SIZE, []
    xs, ys = ([min(c) + (max(c) - min(c)) * n / (size - 1) for n in range(size)] for c in features)
    nodes = [(x, y) for x in xs for y in ys]
    scores = network.calculate_scores(list(zip(*nodes)))
    edges = [(index, index + 1) for index in range(len(nodes)) if (index + 1) % size]
    edges += [(index, index + size) for index in range(len(nodes) - size)]
    for start, end in edges:
        if (scores[start] > 0) != (scores[end] > 0):
            fraction = scores[start] / (scores[start] - scores[end])
            x, y = (a + fraction * (b - a) for a, b in zip(nodes[start], nodes[end]))
            crossings.append((x, y))
    return Series(Marker.DOT, "decision boundary", crossings)


def build_class_series(
    results: Predictions, indexes: list[int], points: Iterable[Point]
) -> list[Series]:
    """Return `points` by predicted class, with the misclassified ones as a third series."""

    def get_marker(index: int) -> Marker:
        if abs(results.predictions[index] - results.targets[index]) == 1:
            return Marker.CROSS
        return Marker.TRIANGLE if results.predictions[index] else Marker.CIRCLE

    points_by_index, groups = dict(zip(indexes, points)), group_by(indexes, get_marker)
    legends, all_series = [*results.presenter.directions, "the table says otherwise"], []
    for marker, legend in zip([Marker.CIRCLE, Marker.TRIANGLE, Marker.CROSS], legends):
        labeled_indexes = groups[marker] if len(indexes) <= MAX_DISPLAY_ROWS else []
        labels = select_items(results.row_names, labeled_indexes)
        all_series.append(
            Series(marker, legend, [points_by_index[i] for i in groups[marker]], labels)
        )
    return all_series


def build_score_chart(results: Predictions, model: Model, feature_index: int) -> Iterator[Chart]:
    """Yield a feature against the score, in which any model's boundary is the line at 0."""
    if indexes := results.sample_complete_rows():
        features = results.select_features(indexes)
        values = features[feature_index]
        series = build_class_series(results, indexes, zip(model.calculate_scores(features), values))
        boundary = Series(Marker.LINE, "decision boundary", [(0, min(values)), (0, max(values))])
        labels = "weighted sum", list(results.features)[feature_index]
        yield Chart(
            format_chart_title("The weighted sum of each row", results), labels, [*series, boundary]
        )


def build_epoch_chart(errors: Vector, error_name: str, min_step: float) -> Chart:
    indexes = range(0, len(errors), math.ceil(len(errors) / MAX_CHART_POINTS))
    points = [(index + 1, errors[index]) for index in indexes]
    origin = Series(Marker.LINE, "", [(1, 0)])  # so that the axis includes 0
    series = [origin, Series(Marker.LINE, "", points), Series(Marker.DOT, "", points)]
    title = f"{error_name[0].upper()}{error_name[1:]} in each epoch"
    return Chart(
        title, ["epoch", error_name], series, min_tick_steps=(1, min_step), plot_height=100
    )


def is_skewed(values: Iterable[float]) -> bool:
    """Return whether the median positive value is under a quarter of the largest.

    >>> is_skewed([1, 2, 3, 4]), is_skewed([1, 2, 3, 400])
    (False, True)
    """
    positives = [value for value in values if value > 0]
    return bool(positives) and calculate_median_high(positives) < max(positives) / 4


# ---- Presenting each task

ROUGH_ERROR_RATE = 1 / 4
TARGET_DECIMALS = 9


class ClassificationPresenter(BinaryClassification):
    """Binary classification, with the wording of its results."""

    baseline_name, error_name = "Always giving the commonest answer", "errors"

    def __init__(self, target: str, labels: list[str], directions: list[str]) -> None:
        self.target, self.labels, self.directions = target, labels, directions

    def format_values(self, values: Iterable[float]) -> list[str]:
        return ["" if isnan(value) else self.labels[int(value)] for value in values]

    def build_comparison(self, results: Predictions, _: CellFormat) -> TextColumns:
        labels = [
            label if is_number(label) else escape_formulas([label])[0] for label in self.labels
        ]
        texts, hit_texts = dict(zip(self.classes, labels)), {0.0: "1", 1.0: "0", -1.0: "0"}
        differences = map(sub, results.targets, results.predictions)
        return {
            "expected": list(map(texts.get, results.targets, repeat(""))),
            "predicted": list(map(texts.get, results.predictions, repeat(""))),
            "hit": list(map(hit_texts.get, differences, repeat(""))),
        }

    def format_score(self, error: float) -> str:
        return f"{1 - error:.1%} right"

    def convert_epoch_error(self, squared_error: float, row_count: int) -> float:
        return math.ceil(squared_error)

    def format_epoch_error(self, error: float) -> str:
        return f"errors {error}"

    def format_verdict(self, error: float, row_noun: str) -> str:
        if not error:
            return f"This rule deserves trust: it differs from you on no validation {row_noun}."
        frequency = f"1 {row_noun} in {max(2, round(1 / error))}"
        if error > ROUGH_ERROR_RATE:
            return f"This rule is used, but is rough: it differs from you on about {frequency}."
        return f"This rule deserves trust: it differs from you on about {frequency}."

    def get_displayed_weights(self, network: Network) -> Vector:
        return network.weights

    def describe_bias(self, bias: float) -> str:
        return f"with every input at its lowest, it leans toward {self.directions[bias > 0]}"

    def format_formula(self, feature_names: Iterable[str], network: Network) -> str:
        return f"{self.directions[1]} when {format_boundary(network, feature_names, -1, 2)}"

    def build_charts(self, results: Predictions, network: Network) -> Iterator[Chart]:
        if len(results.features) != 2:
            strongest_index = 0 if network.hidden_layer else summarize_weights(network)[1]
            yield from build_score_chart(results, network, strongest_index)
        elif indexes := results.sample_complete_rows():
            xs, ys = results.select_features(indexes)
            series = build_class_series(results, indexes, zip(xs, ys))
            title = format_chart_title("The decision boundary", results)
            yield Chart(title, list(results.features), [*series, trace_boundary(network, [xs, ys])])

    def find_disagreements(self, results: Predictions, fit: FitResult[Any]) -> dict[int, float]:
        """Return the magnitude of the score of each misclassified row, by index."""
        differences = map(abs, map(sub, results.targets, results.predictions))
        indexes = find_indexes(differences, partial(eq, 1))
        scores = fit.model.calculate_scores(results.select_features(indexes))
        return dict(zip(indexes, map(abs, scores)))


class RegressionPresenter(Regression):
    """Regression, with the wording of its results."""

    baseline_name, error_name = "Guessing the mean", "RMSE"

    def __init__(self, target: str) -> None:
        self.target, self.directions = target, [f"less {target}", f"more {target}"]

    def format_values(self, values: Iterable[float]) -> list[str]:
        return format_numbers(values, max_decimals=TARGET_DECIMALS)

    def build_comparison(self, results: Predictions, decimal_separator: CellFormat) -> TextColumns:
        errors = map(sub, results.predictions, results.targets)
        return {
            "expected": format_numbers(results.targets, decimal_separator, TARGET_DECIMALS),
            "predicted": format_numbers(results.predictions, decimal_separator, TARGET_DECIMALS),
            "error": format_numbers(errors, decimal_separator, TARGET_DECIMALS),
        }

    def format_score(self, error: float) -> str:
        return f"RMSE {format_coefficient(round(error, TARGET_DECIMALS))}"

    def convert_epoch_error(self, squared_error: float, row_count: int) -> float:
        return round(math.sqrt(squared_error / row_count), TARGET_DECIMALS)

    def format_epoch_error(self, error: float) -> str:
        return self.format_score(error)

    def format_verdict(self, error: float, row_noun: str) -> str:
        return "This rule deserves trust: on validation rows, its error is below that of guessing."

    def get_displayed_weights(self, network: Network) -> Vector:
        """Return the weights in the table's own units."""
        return network.calculate_coefficients()

    def describe_bias(self, bias: float) -> str:
        return "what is added to the rest"

    def format_formula(self, feature_names: Iterable[str], network: Network) -> str:
        *weights, bias = network.calculate_coefficients()
        terms = zip(format_variables(network, feature_names), weights, calculate_strengths(network))
        used = {variable: weight for variable, weight, strength in terms if strength > EPSILON}
        if abs(bias) <= EPSILON * max(map(abs, network.weights[:-1])):
            bias = 0
        return f"{self.target} = {format_linear_sum(used, bias, 2)}"

    def build_charts(self, results: Predictions, network: Network) -> Iterator[Chart]:
        indexes = [i for i in results.sample_complete_rows() if not isnan(results.targets[i])]
        if points := [(results.targets[index], results.predictions[index]) for index in indexes]:
            labels = f"actual {self.target}", f"predicted {self.target}"
            diagonal = build_diagonal(points, "a perfect prediction")
            title = format_chart_title("Predicted against actual", results)
            yield Chart(title, labels, [Series(Marker.CIRCLE, "a row", points), diagonal])

    def find_disagreements(self, results: Predictions, fit: FitResult[Any]) -> dict[int, float]:
        """Return the absolute residuals that are over twice the RMSE, by index."""
        residuals = enumerate(map(abs, map(sub, results.targets, results.predictions)))
        return {
            i: residual for i, residual in residuals if residual > 2 * fit.validation_error + 1e-6
        }


type Presenter = ClassificationPresenter | RegressionPresenter


# ---- Describing the training

ALGORITHM_MESSAGES = frozendict(
    {
        Algorithm.PERCEPTRON: "The classic perceptron learned every row.",
        Algorithm.LINEAR_REGRESSION: "Gradient descent trained a linear unit.",
        Algorithm.HIDDEN_LAYER: "Gradient descent trained a network with a hidden layer.",
    }
)
CLASSIC_ERRORS_MESSAGE = (
    "The classic perceptron ended with errors. More epochs may help, or no straight boundary "
    "may separate these rows."
)
SEED_SENSITIVITY_MESSAGE = (
    "So few rows do not settle the weights: another seed flips one, or changes the strongest."
)
VALIDATION_FAILURE_MESSAGES = frozendict(
    {
        ValidationFailure.TOO_FEW_SAMPLES: f"it learned from fewer than {MIN_SAMPLE_COUNT} rows",
        ValidationFailure.SINGLE_GROUP: "it learned from a single product",
        ValidationFailure.CHANCE_LEVEL: "it does little or no better than guessing",
        ValidationFailure.NOT_SIGNIFICANT: "it scores well, but {row_count} rows are "
        "too few to be sure",
        ValidationFailure.NOT_MONOTONIC: "it points backwards, as if more stock, fewer sales or a "
        "quicker supplier were a reason to reorder",
        ValidationFailure.WORSE_THAN_BASELINE: "the textbook rule matches you better",
    }
)
NO_FORMULA_MESSAGE = "A hidden layer is not linear, so it has no short formula."
NOTHING_TO_DECIDE_MESSAGE = (
    "Every row already has its answer. Swap some rows and run again to see the weights move. "
    'To have a row decided, leave its "{}" cell empty.'
)
EXPECTED_SIGNS = frozendict(zip(ENTRADAS, [1, -1, 1]))  # of the weights for reordering
STRENGTH_THRESHOLDS, STRENGTH_ADVERBS = (1 / 4, 2 / 3), ("slightly", "moderately", "strongly")
NEGLIGIBLE_STRENGTH = 1 / 50
MAX_CONSOLE_WEIGHTS, MAX_REPORT_WARNINGS, MAX_DISAGREEMENTS = 6, 100, 10


class TrainingView(NamedTuple):
    """What the description of a training needs besides its result."""

    parameters: Hyperparameters
    previous_weights: Mapping[str, str]  # as the last run showed them, by label
    is_verified: bool  # whether to train again and compare
    expected_signs: Mapping[str, int] = frozendict()  # by feature


def build_rows_table(
    results: Predictions, indexes: Sequence[int], max_count: int, answers: Mapping[str, Vector]
) -> ReportTable:
    """Return the first `max_count` of these rows: their `answers`, then up to five inputs."""
    shown, format_values = indexes[:max_count], results.presenter.format_values
    columns = [(results.row_noun, select_items(results.row_names, shown))]
    columns += [(name, format_values(select_items(each, shown))) for name, each in answers.items()]
    for name, values in islice(results.raw_columns.items(), 5):
        columns.append((name, format_numbers(select_items(values, shown))))
    return build_table(columns, len(indexes))


def describe_input(results: Predictions, warnings: list[str]) -> Iterator[Section]:
    """Yield the table as read, or three rows of a long one, and the `warnings` about it."""
    title, indexes = "THE TABLE AS READ", list(range(min(len(results.row_names), MAX_DISPLAY_ROWS)))
    if (row_count := len(results.row_names)) > MAX_DISPLAY_ROWS:
        title, indexes = f"{title}: {row_count:,} rows, such as these", [0, row_count // 2, -1]
    columns = [(results.row_noun, select_items(results.row_names, indexes))]
    for name, values in results.raw_columns.items():
        columns.append((name, format_numbers(select_items(values, indexes))))
    targets = results.presenter.format_values(select_items(results.targets, indexes))
    table = build_table([*columns, (results.presenter.target, targets)])
    yield Section(title, [table, *truncate_blocks(warnings)], CONSOLE)
    yield Section("NOTES ON THE DATA", warnings[:MAX_REPORT_WARNINGS], REPORT_NOTES)


def list_epoch_errors(presenter: Presenter, network: Network, row_count: int) -> list[float]:
    return [presenter.convert_epoch_error(error, row_count) for error in network.epoch_errors]


def describe_epochs(presenter: Presenter, errors: list[float]) -> Iterator[Highlight]:
    """Yield the first four epochs that improved, and the one that reached the final error."""
    texts = list(map(presenter.format_epoch_error, errors))
    improvements = sorted(map(errors.index, set(accumulate(errors, min))))
    final = improvements[-1] if texts[improvements[-1]] == texts[-1] else len(errors) - 1
    for index in sorted({*improvements[:4], final}):
        yield Highlight(f"Epoch {index + 1}/{len(errors)} · {texts[index]}")


def describe_algorithm(fit: FitResult[Any]) -> Iterator[str]:
    """Yield which algorithm was used and, if it replaced the classic perceptron, why."""
    algorithm = fit.estimator.algorithm
    if algorithm is Algorithm.THERMAL_PERCEPTRON:
        reason = "the classic one did not learn every row"
        if any(candidate.algorithm is Algorithm.PERCEPTRON for candidate in fit.candidates):
            reason = "it scored better than the classic one on validation rows"
        yield f"The thermal perceptron is used, because {reason}."
    elif algorithm is Algorithm.PERCEPTRON and calculate_error_rate(fit.training_set, fit.model):
        yield CLASSIC_ERRORS_MESSAGE
    else:
        yield ALGORITHM_MESSAGES[algorithm]
    if fit.estimator.scale_mode is ScaleMode.LOG:
        yield "Its inputs have logarithmic scaling."
    if (row_count := len(fit.training_set.targets)) < (total_count := fit.available_row_count):
        yield f"It learned from a seeded sample of {row_count:,} of {total_count:,} rows."


def format_validation_failure(failure: ValidationFailure, fit: FitResult[Any]) -> str:
    row_count = len(fit.validation_set.targets)
    return VALIDATION_FAILURE_MESSAGES[failure].format(row_count=f"{row_count:,}")


def format_effect(weight: float, strength: float, directions: Sequence[str]) -> str:
    if strength < NEGLIGIBLE_STRENGTH:
        return "it makes next to no difference"
    adverb = STRENGTH_ADVERBS[bisect(STRENGTH_THRESHOLDS, strength)]
    return f"more of it pushes {adverb} toward {directions[weight > 0]}"


def build_weight_bars(results: Predictions, network: Network) -> list[Bar]:
    """Return a bar for each weight, and last for the bias. Lengths compare the scaled weights."""
    presenter, strengths = results.presenter, calculate_strengths(network)
    *weights, bias = presenter.get_displayed_weights(network)
    lengths = [
        0 if scaler.is_constant else w for w, scaler in zip(network.weights, network.scalers)
    ]
    lengths.append(bias if presenter.classes else 0)
    lengths = normalizar(lengths, 0, max(map(abs, lengths)))
    bars = []
    for index, name in enumerate(map(truncate_text, results.features)):
        effect = format_effect(weights[index], strengths[index], presenter.directions)
        if network.scalers[index].is_constant:
            effect = "this column is constant, so its weight means nothing"
        bars.append(Bar(name, lengths[index], f"{weights[index]:z.2f}", effect))
    if len(bars) > MAX_CONSOLE_WEIGHTS:
        bars.sort(key=lambda bar: abs(bar.length), reverse=True)
    return [*bars, Bar("bias", lengths[-1], f"{bias:z.2f}", presenter.describe_bias(bias))]


def build_importance_bars(
    results: Predictions, network: Network, training_set: Dataset
) -> list[Bar]:
    shares = calculate_permutation_importance(network, training_set.features)
    bars = [
        Bar(truncate_text(name), share, f"{share:.0%}", "it is constant" * scaler.is_constant)
        for name, share, scaler in zip(results.features, shares, network.scalers)
    ]
    if len(bars) > MAX_CONSOLE_WEIGHTS:
        bars.sort(key=attrgetter("length"), reverse=True)
    return bars


def format_weight_sentences(bars: list[Bar], previous_weights: Mapping[str, str]) -> Iterator[str]:
    """Yield the weights and the bias. One that changed has its earlier value beside it."""
    if previous_weights.keys() != {bar.label for bar in bars}:
        previous_weights = {}
    for bar in bars:
        subject = bar.label if bar is bars[-1] else f"weight of {bar.label}"
        previous = previous_weights.get(bar.label, bar.value)
        change = f" (was {previous})" if previous != bar.value else ""
        yield Highlight(f"{subject} = {bar.value}{change}: {bar.description}")


def format_weights_title(target: str) -> str:
    return f"WEIGHTS AS SHOWN, FOR {target}"


def read_previous_weights(output_directory: Path, target: str) -> dict[str, str]:
    """Return the weights for `target` in the last run's manifest, if that is intact."""
    manifest, title = read_manifest(output_directory), format_weights_title(target)
    if title not in manifest or is_edited(output_directory / MANIFEST_FILE):
        return {}
    lines = takewhile(bool, manifest[manifest.index(title) + 1 :])
    return {label: value for label, _, value in (line.rpartition(": ") for line in lines)}


def describe_weight_caveats(
    presenter: Presenter, bars: list[Bar], fit: FitResult[Any], network: Network, view: TrainingView
) -> Iterator[str]:
    """Yield the weights that have the wrong sign, and whether the seed decides them."""
    for label, length, *_ in bars:
        if (sign := view.expected_signs.get(label, 0)) * length < 0:
            direction = presenter.directions[sign > 0]
            yield f"The weight of {label} points backwards: more of it should lead to {direction}."
    is_small = len(fit.training_set.targets) < MIN_SAMPLE_COUNT
    if is_small and is_seed_sensitive(presenter, fit, network, view.parameters):
        yield SEED_SENSITIVITY_MESSAGE


def describe_weights(
    results: Predictions, fit: FitResult[Any], network: Network, view: TrainingView
) -> Iterator[Section]:
    """Yield each feature's effect: as sentences, as bars, and for the next run to compare."""
    title, presenter = "WHAT EACH INPUT DOES IN THE PERCEPTRON", results.presenter
    if network.hidden_layer:
        bars, caveats = build_importance_bars(results, network, fit.training_set), []
        texts = [[f"{bar.label} matters {bar.value}", bar.description] for bar in bars]
        sentences: list[str] = [Highlight(": ".join(filter(None, parts))) for parts in texts]
        side_labels = ["", "share of the effect"]
    else:
        bars = build_weight_bars(results, network)
        caveats = list(describe_weight_caveats(presenter, bars, fit, network, view))
        sentences = list(format_weight_sentences(bars, view.previous_weights))
        side_labels = [f"← {presenter.directions[0]}", f"{presenter.directions[1]} →"]
        shown_weights = [f"{bar.label}: {bar.value}" for bar in bars]
        yield Section(format_weights_title(presenter.target), shown_weights, MANIFEST)
    yield Section(title, [*truncate_blocks(sentences, MAX_CONSOLE_WEIGHTS), *caveats], CONSOLE)
    yield Section(title, [BarChart(bars, side_labels), *caveats], REPORT_WEIGHTS)


def format_exact_weights(feature_names: Iterable[str], network: Network) -> Iterator[str]:
    """Yield every weight at full precision, with the range of its feature."""
    all_weights = network.hidden_layer or network.weights
    for name, scaler, weights in zip(feature_names, network.scalers, all_weights):
        yield f"weight of {truncate_text(name)} = {str(weights).strip('[]')}"
        minimum, maximum, offset = scaler
        transform = f", by the logarithm of the value plus {offset}" if offset else ""
        bounds = f"{format_number(minimum)} to {format_number(maximum)}"
        yield f"  its range, {bounds}, is 0 to 1{transform}"
    if network.hidden_layer:
        yield f"biases of the hidden units = {str(network.hidden_layer[-1]).strip('[]')}"
        yield f"weights of the hidden units = {str(network.weights[:-1]).strip('[]')}"
    yield f"bias = {network.weights[-1]}"


def describe_scaling(results: Predictions, network: Network) -> Section:
    columns = [(results.row_noun, results.row_names)]
    for scaler, (name, values) in zip(network.scalers, results.features.items()):
        scaled = scaler.transform_values(values)
        columns.append((name, format_numbers(scaled, max_decimals=2, min_decimals=2)))
    suffix = ", AFTER LOGARITHMS" if any(scaler.log_offset for scaler in network.scalers) else ""
    return Section(f"SCALED TO 0..1{suffix}", [build_table(columns)], CONSOLE)


def describe_training(
    results: Predictions, fit: FitResult[Any], network: Network, view: TrainingView
) -> Iterator[Section]:
    """Yield how `network` was trained, and its weights. A short table is shown row by row."""
    presenter, (seed, learning_rate, epoch_count, *_) = results.presenter, view.parameters
    if is_short := len(results.row_names) <= MAX_DISPLAY_ROWS:
        yield describe_scaling(results, network)
    rate = format_number(learning_rate, max_decimals=TARGET_DECIMALS, min_decimals=2)
    title = f"TRAINING: {epoch_count} epochs, rate {rate}, seed {seed}"
    errors = list_epoch_errors(presenter, network, len(fit.training_set.targets))
    algorithm = list(describe_algorithm(fit))
    chart = build_epoch_chart(errors, presenter.error_name, min_step=bool(presenter.classes))
    yield Section(title, [*describe_epochs(presenter, errors), *algorithm], CONSOLE)
    yield Section(title, [*algorithm, chart], REPORT_TRAINING)
    yield Section(title, list(format_exact_weights(results.features, network)), MANIFEST)
    yield from describe_weights(results, fit, network, view)
    if is_short:
        comparison = presenter.build_comparison(results, CellFormat.POINT)
        table = build_table([("product", results.row_names), *comparison.items()])
        yield Section("EACH RESULT OF THE PERCEPTRON", [table], CONSOLE)


def format_hits(targets: Vector, predictions: Vector) -> str:
    """Return "N of M" correct predictions, among the rows that have both values."""
    differences = [value for value in map(sub, targets, predictions) if not isnan(value)]
    return f"{differences.count(0)} of {len(differences)}"


def describe_validation(presenter: Presenter, fit: FitResult[Any]) -> Iterator[str]:
    """Yield the cross-validation score of `fit`, beside that of a constant prediction."""
    if targets := fit.validation_set.targets:
        baseline = [presenter.calculate_baseline(targets)] * len(targets)
        baseline_score = presenter.format_score(presenter.calculate_error(targets, baseline))
        score = (
            f"{presenter.format_score(fit.validation_error)} ({format_count(len(targets), 'row')})"
        )
        yield f"On validation rows: {score}. {presenter.baseline_name}: {baseline_score}."


def describe_disagreements(results: Predictions, fit: FitResult[Any], model_name: str) -> Section:
    blocks: list[Block] = []
    if magnitudes := results.presenter.find_disagreements(results, fit):
        indexes = sorted(magnitudes, key=magnitudes.__getitem__, reverse=True)
        answers = {results.presenter.target: results.targets, "predicted": results.predictions}
        blocks.append("Look for a typo, or for something you know that the table does not say.")
        blocks.append(build_rows_table(results, indexes, MAX_DISAGREEMENTS, answers))
    title = f"PAST ANSWERS THAT {model_name.upper()} DISAGREES WITH MOST"
    return Section(title, blocks, REPORT_TRAINING)


def build_untrainable_error(target: str, has_rows: bool, warnings: list[str]) -> InputError:
    return InputError(
        f'Nothing can be learned yet: "{target}" needs both answers, such as 1 and 0, '
        "in rows with every number filled in.",
        "It has only one, and the other answer is needed." if has_rows else "It has no such rows.",
        *warnings,
    )


def verify_determinism(fits: Iterable[FitResult[Any]]) -> list[str]:
    """Train each of `fits` again. Raise `InputError` unless the models are identical."""
    show_progress("Checking...")
    for fit in {each.estimator: each for each in fits}.values():
        if fit.estimator.fit(fit.training_set) != fit.model:
            raise InputError(
                "Check (same seed, same result): DIFFERS",
                "A second training gave other weights, so nothing was written. Get a fresh copy.",
            )
    return [
        "Check (same seed, same result): TIES",
        "TIES means that a second training, from the start, gave exactly the same weights.",
    ]


# ---- A query, for --ask


def parse_query_value(text: str, name: str, decimal_separator: CellFormat | None) -> float:
    """Parse a typed value. One such as 1.200 requires `decimal_separator`."""
    formats = NUMBER_PARSER.list_valid_formats(text) or [CellFormat.POINT]
    if len(formats) > 1 and not decimal_separator:
        raise UsageError(f'"{text.strip()}" may be a decimal or thousands. Write 1200, or 1.2')
    value = parse_number(text, decimal_separator if decimal_separator in formats else formats[0])
    if value is None or isnan(value) or (value < 0 and name == Field.SUPPLIER_LEAD_TIME):
        raise UsageError(f'"{text.strip()}" is not a valid number for {name}.')
    return value


def read_query_values(
    texts: list[str], names: Sequence[str], decimal_separator: CellFormat | None
) -> list[float]:
    """Return a value for each of `names`: from `texts`, or if it is empty, by prompting."""
    if texts and len(texts) != len(names):
        raise UsageError(f"--ask takes these values: {format_list(names, MAX_DISPLAY_ROWS)}")
    values = list(map(parse_query_value, texts, names, repeat(decimal_separator)))
    show_progress()
    while len(values) < len(names):
        name = names[len(values)]
        try:
            text = input(f"{truncate_text(name)}: ")
            values.append(parse_query_value(text, name, decimal_separator))
        except UsageError as error:
            print(sanitize_text(error.args[0]), file=sys.stderr)
    return values


def describe_query(names: Iterable[str], values: Vector, sentences: list[str]) -> Section:
    pairs = [f"{name} {format_number(value)}" for name, value in zip(names, values)]
    return Section(f"YOUR CASE: {format_list(pairs, MAX_DISPLAY_ROWS)}", sentences)


# ---- Writing the outputs


class RunOutput(NamedTuple):
    """What a command has produced, before it is saved."""

    title: str
    sections: list[Section]
    tables: dict[str, bytes]  # CSV files, by name
    predictions_source: str  # whose answers the predictions are
    input_paths: list[Path]
    obsolete_paths: Collection[Path] = ()  # sheets in the output directory
    order_date: date | None = None
    confirmation: Confirmation | None = None


def encode_predictions(results: Predictions, dialect: CsvDialect) -> bytes:
    comparison = results.presenter.build_comparison(results, dialect.decimal_separator)
    encoder = CsvEncoder(dialect.delimiter)
    encoder.add_columns({"product": escape_formulas(results.row_names)} | comparison)
    return encoder.get_content()


def list_input_paths(tables: Iterable[Table], input_path: Path) -> list[Path]:
    return [table.path for table in tables] + list(
        filter(Path.is_file, [input_path / OPTIONS_FILE])
    )


def build_manifest(
    output: RunOutput, directory: Path, changes: FileChanges, explicit_options: Sequence[str]
) -> bytes:
    """Return the record of how to repeat the run, with a checksum of each input and output."""
    lines = [f"perceptron_reponer {__version__}", "", "OPTIONS THAT WERE SET"]
    lines += explicit_options or ["None."]
    for section in select_sections(output.sections, MANIFEST):
        lines += ["", section.title, *map(str, section.blocks)]
    lines += ["", "CHECKSUMS, WHICH CHANGE WHEN A FILE DOES"]
    lines += [
        format_checksum(f"input {path.name}", path.read_bytes()) for path in output.input_paths
    ]
    archives = [path for path in sorted(directory.glob(ARCHIVE_GLOB)) if not is_edited(path)]
    if output.confirmation and output.confirmation.changes:
        archives.append(output.confirmation.source_path)  # its edits are now filed
    contents = {path: path.read_bytes() for path in archives} | changes
    lines += [format_checksum(path.name, content) for path, content in contents.items() if content]
    return encode_manifest(lines)


def plan_file_changes(output: RunOutput, directory: Path) -> FileChanges:
    """Return the new content of each output. A sheet that it replaces is archived first."""
    contents = output.tables | {REPORT_FILE: render_page(output.title, output.sections)}
    contents[MANIFEST_FILE] = b""
    changes: FileChanges = {directory / name: contents.get(name) for name in OUTPUT_FILES}
    sheet_path = directory / SHEET_FILE
    for path in [path for path in changes if is_among_files(path, output.input_paths)]:
        if changes.pop(path) is not None and path != sheet_path:
            raise InputError(
                f"{path} is an input, so it cannot be an output.", OUTPUT_DIRECTORY_HINT
            )
    archives: FileChanges = {}
    if sheet_path in changes and sheet_path not in output.obsolete_paths:
        archives = plan_archive(sheet_path, changes[sheet_path], output.order_date)
    obsolete = [path for path in output.obsolete_paths if path.match(ARCHIVE_GLOB)]
    return archives | changes | {path: None for path in obsolete if path not in archives}


def save_outputs(output: RunOutput, directory: Path, explicit_options: Sequence[str]) -> Section:
    """Replace the last run's outputs in `directory`, keeping any that the user edited."""
    show_progress("Writing...")
    changes = plan_file_changes(output, directory)
    changes[directory / MANIFEST_FILE] = build_manifest(
        output, directory, changes, explicit_options
    )
    backups = back_up_edited_files(changes)
    filing = output.confirmation.changes if output.confirmation else {}
    replace_files_atomically(filing | backups | changes)
    written = [path.name for path, content in changes.items() if content]
    blocks: list[Block] = [
        Highlight(f"{', '.join(filter(OUTPUT_FILES.count, written))} (the report)")
    ]
    blocks.append(f"{PREDICTIONS_FILE} holds the answers of {output.predictions_source}.")
    blocks += [f"The earlier {SHEET_FILE} is kept as {n}" for n in written if n not in OUTPUT_FILES]
    if backups:
        blocks.append(f"What you had edited is kept as {', '.join(path.name for path in backups)}")
    return Section(f"FILES WRITTEN TO {directory}", blocks)


# ---- Replenishment: the order's tables

# A note holds no comma or semicolon, so that no spreadsheet splits it.
NOTE_SEPARATOR = " | "
AWAITED_NOTE = PERSISTED_NOTES[Reason.ORDER_OVERDUE]
REASON_NOTES = PERSISTED_NOTES | {
    Reason.FIXED_QUANTITY: "the quantity that you chose the last two times",
    Reason.CONFIRMED: "as on the confirmed sheet",
    Reason.DISCONTINUED: "discontinued because you let it run out (type a quantity to restore it)",
    Reason.ORDER_OVERDUE: "{order.units:g} ordered on {order.date} " + AWAITED_NOTE,
    Reason.ORDER_UNCONFIRMED: "{order.units:g} were on the unfiled sheet of {order.date}",
    Reason.ORDER_QUANTITY_UNKNOWN: "an order of {order.date} whose quantity cannot be read "
    + AWAITED_NOTE,
    Reason.ORDER_COPIES_DIFFER: "an order of {order.date} whose copies disagree " + AWAITED_NOTE,
    Reason.ORDER_PRODUCT_AMBIGUOUS: "an order of {order.date} that could be for this product "
    + AWAITED_NOTE,
    Reason.ORDER_NOT_IN_STOCK_FILE: "an order of {order.date} that on_order does not show "
    + AWAITED_NOTE,
    Reason.CONFIRMED_BLANK: "it has no quantity on the confirmed sheet",
    Reason.FRACTIONAL_QUANTITY: "you typed a fraction but it is stocked in whole units",
    Reason.AMBIGUOUS_SALES: "many sales lines could be this product or another",
    Reason.FEW_SELLING_DAYS: "it sold on fewer than three days and may not sell again",
    Reason.NEW_PRODUCT: "it is new and at its pace so far the stock will not last the lead time",
    Reason.STOPPED_SELLING: "it used to sell often and has not sold for four weeks or more",
    Reason.SOLD_OUT: "it used to sell often and may have stopped for lack of stock",
    Reason.NO_SUPPLIER: "it has no supplier and may be a fee",
    Reason.NOT_ON_SHEET: "it is missing from this week's sheet",
    Reason.MISSING_VALUE: "missing {missing_fields}",
    Reason.INVALID_VALUE: "its {invalid_field} could not be read",
    Reason.IMPLAUSIBLE_LEAD_TIME: "a lead time of over 365 days may be a typo",
    Reason.NEGATIVE_STOCK: "negative stock beyond a month of sales needs a recount",
    Reason.STOCKOUT_RISK: "the rule says wait but the stock will not last the lead time",
    Reason.EXCESSIVE_QUANTITY: "the rule says reorder but asks for over a year of sales",
    Reason.ABOVE_TRAINING_RANGE: "its sales or lead time are far above your past ones",
    Reason.REJECTED: "you declined it the last three times",
    Reason.ZERO_DEMAND_NEGATIVE_STOCK: "it has no sales but its stock is negative",
    Reason.ZERO_DEMAND_BELOW_MINIMUM: "it has no sales but is under its min_stock",
    Reason.ZERO_DEMAND_BELOW_FLOOR: "it has no sales but you have reordered such products before",
    Reason.DUPLICATE_ROWS: "it is on several rows of the stock file",
}
ORDER_COLUMNS = """product status stock on_order monthly_sales supplier_lead_time days_of_cover
    reorder_point order_quantity note code location supplier pack unit_cost amount"""
OPTIONAL_COLUMNS = frozendict(  # each with the field that it depends on
    {field: field for field in parse_fields("code location supplier pack unit_cost")}
    | {"amount": Field.UNIT_COST}
)
OUTPUT_BATCH_SIZE = 2000  # lines that are formatted together, which bounds the memory
TEXT_COLUMNS = "product", "code", "location", "supplier", "status", "note"
LINE_ATTRIBUTES = frozendict(  # any other column is an attribute of the line's product
    product="product.name",
    status="status",
    reorder_point="rounded_reorder_point",
    order_quantity="order_quantity",
    amount="amount",
)


def format_reason(line: OrderLine, reason: Reason) -> str:
    product = line.product
    return REASON_NOTES[reason].format(
        order=line.earlier_order,
        missing_fields=" and ".join(list_missing_fields(product)),
        invalid_field="name" if product.invalid_field is Field.PRODUCT else product.invalid_field,
    )


def describe_demand_adjustments(demand: DemandEstimate) -> Iterator[str]:
    if demand.stockout_days:
        yield f"{demand.stockout_days} days out of stock are left out of its sales rate"
    if demand.outlier_cap > 0:
        yield f"one unusually large day counts as {format_number(demand.outlier_cap)}"
    if demand.excess_return:
        units = format_number(demand.excess_return)
        yield f"a return of {units} exceeds its earlier sales and is not subtracted"


def describe_unusual_quantity(line: OrderLine) -> Iterator[str]:
    """Yield what is unusual about a quantity that the buyer typed."""
    product, packs = line.product, line.quantity / line.product.pack_size
    if line.quantity > MAX_COVER_MONTHS * product.monthly_sales:
        yield "over a year of sales"
    if product.pack > 0 and abs(packs - round(packs)) > EPSILON:
        yield "not in whole packs"


def format_note(line: OrderLine) -> str:
    """Return the reason for `line` in words, with any quantity that it suggests."""
    if line.product.demand is NO_DEMAND_ESTIMATE and not (line.reason or line.is_extrapolated):
        return ""
    notes = [format_reason(line, line.reason)] if line.reason else []
    # Persist that an earlier order is awaited, so that the buyer's 0 is not a rejection.
    if (proposed := line.proposed_line) and proposed.reason and proposed.earlier_order:
        notes.append(format_reason(proposed, proposed.reason))
    if line.reason is Reason.BUYER_ORDERED:
        notes += describe_unusual_quantity(line)
    if line.is_extrapolated:
        notes.append("decided by the textbook rule as it is outside the training range")
    notes += describe_demand_adjustments(line.product.demand)
    if line.active_quantity > 0:
        notes.append(
            f"it is new and its pace so far would need {format_number(line.active_quantity)}"
        )
    if line.status is Status.CHECK and 0 < line.quantity < MAX_PLAUSIBLE_UNITS:
        notes.append(f"{format_number(line.quantity)} would do if you order")
    return NOTE_SEPARATOR.join(notes)


class OrderFormatter(NamedTuple):
    """Formats order lines as columns, leaving out those whose field no file has."""

    mapped_fields: Collection[str]
    decimal_separator: CellFormat = CellFormat.POINT

    def format_column(
        self, lines: Sequence[OrderLine], name: str, money_decimals: int
    ) -> list[str]:
        if name == Field.NOTE:
            return list(map(format_note, lines))
        values = map(attrgetter(LINE_ATTRIBUTES.get(name, f"product.{name}")), lines)
        if name in TEXT_COLUMNS:
            return list(values)
        if name == "days_of_cover":
            return format_numbers(values, self.decimal_separator, max_decimals=1)
        min_decimals = money_decimals if OPTIONAL_COLUMNS.get(name) is Field.UNIT_COST else 0
        return format_numbers(values, self.decimal_separator, min_decimals=min_decimals)

    def format_columns(
        self, lines: Sequence[OrderLine], names: str, money_decimals: int = 0
    ) -> TextColumns:
        return {
            name: self.format_column(lines, name, money_decimals)
            for name in names.split()
            if name not in OPTIONAL_COLUMNS or OPTIONAL_COLUMNS[name] in self.mapped_fields
        }

    def build_table(self, lines: list[OrderLine], names: str, max_count: int) -> ReportTable:
        columns = self.format_columns(lines[:max_count], names, money_decimals=2)
        text_indexes = find_indexes(columns, TEXT_COLUMNS.__contains__)
        return build_table(columns.items(), len(lines))._replace(text_indexes=text_indexes)


def encode_order_tables(
    lines: list[OrderLine], order_date: date, mapped_fields: Collection[str], dialect: CsvDialect
) -> dict[str, bytes]:
    """Return the order, which has the listed lines, and the sheet, which has every line."""
    formatter = OrderFormatter(mapped_fields, dialect.decimal_separator)
    order, sheet = CsvEncoder(dialect.delimiter), CsvEncoder(dialect.delimiter)
    for batch in batched(lines, OUTPUT_BATCH_SIZE, strict=False) if lines else [()]:
        columns = formatter.format_columns(batch, ORDER_COLUMNS)
        for name in columns.keys() & TEXT_COLUMNS:
            columns[name] = escape_formulas(columns[name])
        suggested = columns[Field.ORDER_QUANTITY]
        if any(map(attrgetter("proposed_line"), batch)):
            proposed_lines = [line.proposed_line or line for line in batch]
            suggested = formatter.format_column(proposed_lines, Field.ORDER_QUANTITY, 0)
        sheet.add_columns(
            {"date": [str(order_date)] * len(batch), **columns, "suggested": suggested}
        )
        listed_count = len(batch) - columns[Field.STATUS].count(Status.WAIT)
        order.add_columns({name: cells[:listed_count] for name, cells in columns.items()})
    return {ORDER_FILE: order.get_content(), SHEET_FILE: sheet.get_content()}


# ---- Replenishment: describing the order

LOT_SIZING_MESSAGES = frozendict(
    {
        SizingBase.REORDER_POINT: "to the reorder point plus {} days of sales",
        SizingBase.ZERO: "to bring the stock to {} days of sales",
        SizingBase.INVENTORY_POSITION: "{} days of sales each time",
    }
)
SPANISH_HEADER_PATTERN = (
    "producto|articulo|nombre|cion|codigo|clave|existencia|inventario|cantidad|venta"
    "|proveedor|cost[oe]|dias|plazo|entrega|minimo|tienda|almacen|fecha|reponer"
)
SPANISH_TRANSLATIONS = frozendict(
    {
        "Order": "Pedido",
        "Order for": "Pedido para",
        "Date": "Fecha",
        "code": "Código",
        "product": "Producto",
        "location": "Tienda",
        "order_quantity": "Cantidad",
        "unit_cost": "Precio",
        "amount": "Importe",
        "line": "línea",
        "units": "unidades",
        "not counting {} with no cost": "sin contar {} sin precio",
    }
)


class Locale(NamedTuple):
    translations: Mapping[str, str] = frozendict()
    decimal_separator: CellFormat = CellFormat.POINT

    def translate_text(self, english: str) -> str:
        return self.translations.get(english, english)


def infer_locale(table: Table) -> Locale:
    """Return the locale of `table`: Spanish if a third of its mapped headers are."""
    headers = [normalize_text(table.get_header(field)) for field in table.mapping.columns]
    spanish_count = sum(bool(re.search(SPANISH_HEADER_PATTERN, header)) for header in headers)
    translations = SPANISH_TRANSLATIONS if 3 * spanish_count >= len(headers) else {}
    return Locale(translations, table.get_decimal_separator())


def group_by_status(lines: list[OrderLine]) -> dict[Status, list[OrderLine]]:
    return group_by(lines, attrgetter("status"))


def format_total(lines: Sequence[OrderLine], locale: Locale) -> Highlight:
    translate = locale.translate_text
    amounts = [line.amount for line in lines if not isnan(line.product.unit_cost)]
    units = format_number(fsum(line.quantity for line in lines))
    parts = [format_count(len(lines), translate("line")), f"{units} {translate('units')}"]
    if amounts:
        parts.append(f"{translate('amount').lower()} {fsum(amounts):,.2f}")
    if 0 < len(amounts) < len(lines):
        unpriced = format_count(len(lines) - len(amounts), translate("line"))
        parts.append(translate("not counting {} with no cost").format(unpriced))
    if locale.decimal_separator is CellFormat.COMMA:
        parts = [part.translate(SWAP_POINT_AND_COMMA) for part in parts]
    return Highlight(f"Total: {', '.join(parts)}.")


def describe_lot_sizing(rule: LotSizingRule) -> Iterator[str]:
    if rule.is_learned:
        sizing = LOT_SIZING_MESSAGES[rule.base].format(format_number(rule.cover_days))
        yield f"Orders are sized as you size them: {sizing}."


def describe_typed_quantities(lines: list[OrderLine]) -> Iterator[str]:
    """Yield a warning about each kind of unusual quantity that the buyer typed."""
    entries = defaultdict(list)
    for line in (line for line in lines if line.reason is Reason.BUYER_ORDERED):
        for remark in describe_unusual_quantity(line):
            entry = f"{format_number(line.quantity)} × {line.product.name}"
            entries[remark].append(entry)
    for remark, texts in entries.items():
        yield Highlight(f"Ordered as you typed it, but {remark}: {format_list(texts)}.")


def summarize_order(
    lines_by_status: dict[Status, list[OrderLine]], inactive_count: int, lot_sizing: LotSizingRule
) -> Iterator[str]:
    """Yield the order's counts and total, and what is not listed."""
    firm, to_check, waiting = (lines_by_status[status] for status in Status)
    lines = firm + to_check + waiting
    reason_counts = Counter(line.reason for line in lines if line.reason)
    counts = f"reorder {len(firm):,} and check {len(to_check):,} by hand"
    yield Highlight(f"Of {format_count(len(lines), 'product')} to decide, {counts}.")
    if firm:
        yield format_total(firm, Locale())
    yield from describe_typed_quantities(firm)
    yield from describe_lot_sizing(lot_sizing)
    if extrapolated_count := sum(line.is_extrapolated for line in lines):
        products = format_count(extrapolated_count, "product")
        yield f"The textbook rule decides {products} outside the range that was learned from."
    unsold = [
        line.product for line in waiting if line.product.monthly_sales <= 0 and not line.reason
    ]
    if empty_count := sum(product.inventory_position <= 0 for product in unsold):
        yield f"Not listed: {format_count(empty_count, 'product')} with neither sales nor stock."
    if inactive_count:
        yield f"Never ordered: {format_count(inactive_count, 'product')} inactive or not tracked."
    if discontinued_count := reason_counts[Reason.DISCONTINUED]:
        products = format_count(discontinued_count, "product")
        hint = f"To restore one, give it a quantity in {SHEET_FILE}."
        yield f"Not listed: {products} discontinued, as you let them run out. {hint}"
    if reason_counts[Reason.DUPLICATE_ROWS]:
        option = format_column_option(Field.LOCATION)
        yield f"To tell repeated rows apart, add {option}, or code, or date."


def describe_supplier_orders(
    firm_lines: list[OrderLine], mapped_fields: Collection[str], order_date: date, locale: Locale
) -> Iterator[Section]:
    """Yield each supplier's order, to be printed on its own page."""
    translate, formatter = (
        locale.translate_text,
        OrderFormatter(mapped_fields, locale.decimal_separator),
    )
    names = "code product location order_quantity unit_cost amount"
    normalize_supplier = cache(normalize_text)
    orders = group_by(firm_lines, lambda line: normalize_supplier(line.product.supplier))
    for _, lines in sorted(orders.items()):
        supplier, date_text = lines[0].product.supplier, f"{translate('Date')}: {order_date}"
        title = f"{translate('Order for')} {supplier}" if supplier else translate("Order")
        table = formatter.build_table(lines, names, len(lines))
        header = list(map(translate, table.header))
        table = table._replace(header=header, caption=f"{title} · {date_text}")
        blocks: list[Block] = [date_text, table, format_total(lines, locale)]
        yield Section(title, blocks, REPORT_ORDER | Destination.SEPARATE_PAGE)


def describe_order(
    shop: Shop, lines: dict[Status, list[OrderLine]], summary: list[str], open_orders: Section
) -> Iterator[Section]:
    """Yield the order in full for the report, and its start for the console."""
    firm, to_check = lines[Status.REORDER], lines[Status.CHECK]
    formatter, preview = OrderFormatter(shop.list_mapped_fields()), list[Block](summary)
    yield Section("WHAT TO ORDER", summary, REPORT_ORDER)
    if to_check:
        names = "code product location supplier stock note"
        table = formatter.build_table(to_check, names, MAX_REPORT_ROWS)
        yield Section("TO CHECK BY HAND", [table], REPORT_ORDER)
    if firm:
        names = "product location stock on_order monthly_sales days_of_cover"
        names += " supplier_lead_time reorder_point order_quantity"
        table = formatter.build_table(firm, names, MAX_REPORT_ROWS)
        yield Section("WHY EACH LINE IS ORDERED", [table], REPORT_ORDER)
        names = "product location order_quantity stock on_order reorder_point days_of_cover"
        table = formatter.build_table(firm, names, PREVIEW_ROW_COUNT)
        preview += ["To order now, most urgent first:", table]
    yield open_orders
    locale = infer_locale(shop.files.products)
    yield from describe_supplier_orders(firm, formatter.mapped_fields, shop.order_date, locale)
    notes = [f"Check {truncate_text(line.product.name)}: {format_note(line)}." for line in to_check]
    yield Section("WHAT TO ORDER", [*preview, *truncate_blocks(notes, 2)], CONSOLE)


# ---- Replenishment: describing the policy

REORDER_PRESENTER = ClassificationPresenter(Field.REORDER, ["0", "1"], ["waiting", "reordering"])
BASELINE_MESSAGE = "The textbook rule makes this order."
NO_HISTORY_MESSAGE = (
    "No perceptron was trained, because there are no decisions to learn from yet. To teach it, "
    "correct semana.csv and run with --confirm, or fill in a reorder column with 1 and 0."
)
SINGLE_CLASS_MESSAGE = (
    "No perceptron was trained, because every decision is a {:g}. The other answer is needed: "
    "add rows with a {:g}."
)
VALIDATION_MESSAGE = (
    "Hits are on the training rows. For the next score, it was trained again with some rows "
    "held out, and then tested on those validation rows."
)
LABEL_LEAKAGE_WARNING = "You accepted lines unchanged, so this score is probably too high."
SIMPLER_MODEL_NAMES = frozendict(
    {
        Algorithm.BASELINE: "the textbook rule",
        Algorithm.DECISION_STUMP: "the simpler rule",
    }
)


class LearnedPolicy(NamedTuple):
    selection: ModelSelection | None
    context: PlanningContext
    classes: set[float]  # of the training rows
    sheet_rows: list[Decision]  # the decided rows of the earlier sheets
    warnings: list[str]


def get_model_name(selection: ModelSelection | None) -> str:
    """Return the name of the model whose answers are the predictions."""
    algorithm = selection.best.estimator.algorithm if selection else Algorithm.BASELINE
    return SIMPLER_MODEL_NAMES.get(algorithm, "the perceptron")


def describe_stock_floor(policy: ReorderPolicy) -> Iterator[str]:
    if policy.stock_floor is not None:
        floor = format_number(policy.stock_floor)
        yield Highlight(f"And whatever it sells, reorder when stock < {floor}")


def describe_formula(policy: ReorderPolicy) -> Iterator[str]:
    if isinstance(model := policy.model, DaysOfCoverModel):
        multiple, safety_days = map(format_number, model)
        days = f"{multiple} × supplier_lead_time + {safety_days}".replace("+ -", "- ")
        days = days.removeprefix("1 × ").removesuffix(" + 0")
        yield Highlight(f"Reorder when stock < monthly_sales / 30 × ({days})")
    elif model.hidden_layer:
        yield NO_FORMULA_MESSAGE
    else:
        yield Highlight(f"Reorder when {format_boundary(model, ENTRADAS, STOCK, 3)}")
        if any(scaler.log_offset and scaler.minimum < 0 for scaler in model.scalers):
            yield "In this formula, a value below zero counts as zero."
    yield from describe_stock_floor(policy)


def round_up_to_units(reorder_point: float) -> int:
    return math.ceil(round_up_to_hundredths(reorder_point))


def describe_example(features: Columns, policy: ReorderPolicy) -> Iterator[str]:
    """Yield the reorder point of the row of `features` that has the median sales."""
    if rows := sorted(row for row in zip(*features) if row[SALES] > 0):
        sales, stock, lead_time = rows[len(rows) // 2]
        [point] = policy.calculate_reorder_points([[sales], [stock], [lead_time]])
        case = f"{format_number(sales)} a month with a lead time of {format_number(lead_time)} days"
        units = format_count(round_up_to_units(point), "unit")
        yield f"By this rule, if you sell {case}, reorder below {units}."


def select_deciles(values: Iterable[float], deciles: Iterable[int]) -> list[int]:
    sorted_values = sorted(values)
    return sorted({math.ceil(sorted_values[n * len(sorted_values) // 10]) for n in deciles})


def format_point_and_days(reorder_point: float, monthly_sales: float) -> str:
    days = format_count(round(reorder_point * DAYS_PER_MONTH / monthly_sales), "day")
    return f"{round_up_to_units(reorder_point):,} ({days})"


def tabulate_reorder_points(features: Columns, policy: ReorderPolicy) -> Iterator[Block]:
    """Yield a table of the reorder points at typical sales and lead times of `features`."""
    if not (positive_sales := [sales for sales in features[SALES] if sales > 0]):
        return
    sales = select_deciles(positive_sales, [1, 3, 5, 7, 9])
    columns = [("Sales a month", format_numbers(sales))]
    for lead_time in select_deciles(features[LEAD_TIME], [1, 5, 9]):
        points = policy.calculate_reorder_points(
            [sales, [0] * len(sales), [lead_time] * len(sales)]
        )
        columns.append(
            (f"{lead_time}-day delivery", list(map(format_point_and_days, points, sales)))
        )
    yield "By this rule, reorder below these units. In brackets are the days that they last."
    yield build_table(columns)


def build_stock_chart(results: Predictions, policy: ReorderPolicy, name: str) -> Iterator[Chart]:
    if indexes := results.sample_complete_rows():
        features = results.select_features(indexes)
        stocks = (max(stock, 0) for stock in features[STOCK])
        points = list(zip(policy.calculate_reorder_points(features), stocks))
        series = build_class_series(results, indexes, points)
        series.append(build_diagonal(points, "decision boundary: reorder below it"))
        labels = "reorder point (units)", "stock, with incoming units"
        title = format_chart_title(f"Stock against the reorder point of {name}", results)
        yield Chart(title, labels, series, is_skewed(chain(*points)))


def describe_policy_scores(fit: FitResult[ReorderPolicy]) -> Iterator[str]:
    """Yield the validation score, its false negatives and positives, and the baseline's score."""
    yield from describe_validation(REORDER_PRESENTER, fit)
    if confusion := Counter(zip(fit.validation_set.targets, fit.validation_predictions)):
        missed = format_count(confusion[1, 0], "missed reorder")
        needless = format_count(confusion[0, 1], "needless reorder")
        baseline_error = calculate_error_rate(fit.validation_set, BASELINE_MODEL)
        baseline_score = REORDER_PRESENTER.format_score(baseline_error)
        yield f"Among them: {missed}, {needless}. The textbook rule gets {baseline_score}."


def describe_boundary(results: Predictions, fit: FitResult[ReorderPolicy]) -> Section:
    """Return the perceptron's decision boundary: in units of stock, if it is monotonic."""
    title, policy = "THE PERCEPTRON'S DECISION BOUNDARY", fit.model
    if not is_monotonic(fit):
        return Section(title, list(build_score_chart(results, policy, STOCK)), REPORT_TRAINING)
    blocks: list[Block] = [*build_stock_chart(results, policy, "the perceptron")]
    return Section(title, [*blocks, *describe_formula(policy)], REPORT_TRAINING)


def predict_labeled_rows(results: Predictions, policy: ReorderPolicy) -> Predictions:
    """Return the rows of `results` that have a target, with the predictions of `policy`."""
    if any(map(isnan, results.targets)):
        results = results.select_rows(find_indexes(results.targets, math.isfinite))
    features = list(results.features.values())
    return results._replace(predictions=predict_targets(CLASSIFICATION, policy, features))


def describe_perceptron(
    results: Predictions, selection: ModelSelection, view: TrainingView
) -> Iterator[Section]:
    """Yield the perceptron's training and scores, whether or not it makes the order."""
    fit, policy = selection.perceptron, selection.perceptron.model
    assert isinstance(policy.model, Network)
    yield from describe_training(results, fit, policy.model, view)
    own_results = results if fit is selection.best else predict_labeled_rows(results, policy)
    yield describe_boundary(own_results, fit)
    hits = [f"Hits: {format_hits(own_results.targets, own_results.predictions)}"]
    if policy.stock_floor is not None:
        floor = format_number(policy.stock_floor)
        hits.insert(0, f"These scores count any stock below {floor} as a reorder.")
    validation = [VALIDATION_MESSAGE, *describe_policy_scores(fit)]
    closing = verify_determinism(selection) if view.is_verified else []
    if failure := selection.best.validation_failure:
        reason = format_validation_failure(failure, fit)
        closing.append(Highlight(f"The perceptron is not to be trusted yet: {reason}."))
    title, is_small = "HOW WELL THE PERCEPTRON DOES", failure is ValidationFailure.TOO_FEW_SAMPLES
    yield Section(title, hits + closing if is_small else hits + validation + closing, CONSOLE)
    yield Section(title, hits + validation + closing, REPORT_TRAINING | MANIFEST)
    yield describe_disagreements(results, selection.best, get_model_name(selection))


def describe_perceptron_differences(lines: list[OrderLine], policy: ReorderPolicy) -> Section:
    """Return the products that the perceptron `policy` and the order decide differently."""
    features = build_features([line.product for line in lines])
    rows = [
        (line.product.name, Status.REORDER if prediction else Status.WAIT, line.status)
        for line, prediction in zip(lines, predict_targets(CLASSIFICATION, policy, features))
        if prediction == (line.status is Status.WAIT)
    ]
    omitted_count = max(0, len(rows) - MAX_REPORT_ROWS)
    table = ReportTable(["product", "perceptron", "order"], rows[:MAX_REPORT_ROWS], omitted_count)
    return Section("WHERE THE PERCEPTRON AND THE ORDER DIFFER", [table] if rows else [])


def describe_selection(results: Predictions, learned: LearnedPolicy) -> Iterator[str]:
    """Yield which rule is used, why, and how far to trust it."""
    selection, _, classes, sheet_rows, _ = learned
    override_count = sum(row.is_override for row in sheet_rows)
    if not selection or selection.best.validation_failure:
        yield BASELINE_MESSAGE
        if len(classes) == 1:
            yield SINGLE_CLASS_MESSAGE.format(*classes, 1 - min(classes))
        elif not selection:
            yield NO_HISTORY_MESSAGE
    else:
        if (best := selection.best) is selection.perceptron:
            yield "This is the perceptron's rule."
        else:
            reason = "does little or no better on validation rows"
            name = get_model_name(selection)
            yield f"This is {name}. It is used because the perceptron {reason}."
            hits = format_hits(results.targets, results.predictions)
            yield f"It agrees with {hits} past decisions."
            yield from describe_policy_scores(best)
        verdict = REORDER_PRESENTER.format_verdict(best.validation_error, "product")
        yield Highlight(LABEL_LEAKAGE_WARNING if override_count < len(sheet_rows) else verdict)
    if sheet_rows:
        overrides = format_count(override_count, "line")
        yield f"You corrected {overrides} of {len(sheet_rows):,} in your sheets."


def describe_policy(
    results: Predictions, learned: LearnedPolicy, has_order: bool
) -> Iterator[Section]:
    """Yield the rule that is used. The console shows a non-linear one as examples."""
    selection, policy = learned.selection, learned.context.policy
    if not has_order and selection and selection.best.validation_failure:
        return
    title, region = "THE RULE THAT ORDERS", REPORT_POLICY
    if not has_order:
        title, region = "THE RULE THAT MATCHES YOU BEST", REPORT_TRAINING
    features = results.select_features(results.sample_complete_rows())
    formula, examples = (
        list(describe_formula(policy)),
        list(tabulate_reorder_points(features, policy)),
    )
    summary: list[Block] = [*formula, *describe_example(features, policy)]
    model, explanation = policy.model, list(describe_selection(results, learned))
    if isinstance(model, Network) and (model.hidden_layer or model.scalers[STOCK].log_offset):
        summary = [*examples, *describe_stock_floor(policy)]
    yield Section(title, [*summary, *explanation], CONSOLE)
    yield Section(title, [*formula, *explanation, *examples], region)
    yield Section(title, formula, MANIFEST)
    if not selection or selection.best is not selection.perceptron:
        charts = list(build_stock_chart(results, policy, get_model_name(selection)))
        yield Section("WHERE EACH PRODUCT STANDS", charts, region)


# ---- Replenishment: describing the sheets


ORDER_STATE_NAMES = frozendict(
    {
        OrderState.RECEIVED: "received",
        OrderState.ON_ORDER: "on order",
        OrderState.OVERDUE: "overdue",
        OrderState.WRITTEN_OFF: "written off",
    }
)


def has_known_quantity(entry: LedgerEntry) -> bool:
    return entry.order.uncertainty is not Reason.ORDER_QUANTITY_UNKNOWN


def summarize_ledger(ledger: Ledger) -> Iterator[str]:
    """Yield the units in each state, and the open orders that match no product."""
    if entries := [entry for _, entry in ledger.entries if has_known_quantity(entry)]:
        ordered = format_number(fsum(entry.order.units for entry in entries))
        totals = sum_ledger(entries).items()
        parts = " + ".join(f"{format_number(n)} {ORDER_STATE_NAMES[state]}" for state, n in totals)
        yield f"Earlier sheets: {ordered} units ordered = {parts}."
    if names := [product.name for product in ledger.unknown_products]:
        yield f"Ordered earlier, but not in the stock file: {format_list(names, MAX_DISPLAY_ROWS)}."


def format_open_order(product: Product, entry: LedgerEntry) -> list[str]:
    name = f"{product.name} ({product.location})" if product.location else product.name
    units = format_number(entry.outstanding) if has_known_quantity(entry) else "?"
    state = ORDER_STATE_NAMES[entry.state] + (", uncertain" if entry.order.uncertainty else "")
    return [name, str(entry.order.date), str(entry.due_date), units, state]


def describe_open_orders(ledger: Ledger) -> Section:
    """Return the open orders by supplier, the earliest due first."""
    open_entries = [(product, entry) for product, entry in ledger.entries if entry.is_open]
    open_entries.sort(key=lambda pair: (pair[1].due_date, pair[0].key))
    header = ["product", "ordered", "due", "units outstanding", "state"]
    blocks: list[Block] = []
    by_supplier = group_by(open_entries, lambda pair: normalize_text(pair[0].supplier))
    for _, pairs in sorted(by_supplier.items()):
        if supplier := pairs[0][0].supplier:
            blocks.append(Highlight(supplier))
        rows = [format_open_order(*pair) for pair in pairs[:MAX_REPORT_ROWS]]
        blocks.append(ReportTable(header, rows, len(pairs) - len(rows)))
    return Section("OPEN ORDERS", blocks, REPORT_ORDER)


def list_filed_tables(history: SheetHistory) -> list[Table]:
    sheets = history.sheets[SheetState.SENT] + history.sheets[SheetState.CURRENT]
    return list(dict.fromkeys(s.table for s in sheets if s.origin is SheetOrigin.CONFIRMED))


def describe_sheets(shop: Shop, history: SheetHistory) -> Iterator[str]:
    """Yield which sheets were read, and what they add to the order."""
    if tables := sorted(list_filed_tables(history), key=peek_sheet_date, reverse=True):
        yield f"Sheets read in decisiones: {format_list([table.path.name for table in tables], 8)}."
    decisions_directory = find_decisions_directory(shop.files.input_path)
    for workbook in sorted(decisions_directory.rglob("[!.~]*.[xo][ld]s*")):
        yield f"{workbook.name} is not learned from, nor applied. {SAVE_AS_CSV_HINT}"
    yield from summarize_ledger(history.ledger)
    reviews = (
        review for review in history.reviews.values() if review.reason is Reason.ORDER_UNCONFIRMED
    )
    dates = {review.earlier_order.date for review in reviews if review.earlier_order}
    for sheet in history.sheets[SheetState.POSSIBLY_SENT]:
        if sheet.date in dates:
            path = sheet.table.path
            if path.name == SHEET_FILE:
                path = next(iter(plan_archive(path, None, shop.order_date)), path)
            name = path.name
            yield f"Not filed: {name}. If you sent it, move it to decisiones; if not, delete it."
    if names := format_list(
        [sheet.table.path.name for sheet in history.sheets[SheetState.CURRENT]]
    ):
        overrides = format_count(
            sum(row.is_override for row in history.rows_to_decide), "correction"
        )
        yield f"This week's sheet is applied: {overrides} in {names}."


def describe_next_step(
    shop: Shop, history: SheetHistory, output_directory: Path
) -> Iterator[Block]:
    """Yield the buyer's next step: to correct and confirm the sheet, or to send the order."""
    sheets, confirmation = history.sheets[SheetState.CURRENT], history.confirmation
    if all(row.product.is_inactive for row in history.rows_to_decide):
        yield NOTHING_TO_DECIDE_MESSAGE.format(Field.REORDER)
    elif confirmation or (sheets and all(sheet.is_filed for sheet in sheets)):
        yield f"Print each supplier's page of {REPORT_FILE}, and send it. The order is filed as:"
        yield (confirmation.filed_path if confirmation else sheets[0].table.path).absolute()
        changes = confirmation.changes if confirmation else {}
        if backups := [path.name for path in changes if path.suffix == ".bak"]:
            yield f"The earlier version is kept beside it as {format_list(backups)}"
    elif shop.files.input_path.is_dir():
        yield "Correct order_quantity in this sheet, and save it:"
        yield output_directory.absolute() / SHEET_FILE
        yield "Then, even if you change nothing, run the same command with --confirm."


# ---- Replenishment: the command


def describe_query_answer(line: OrderLine) -> Iterator[str]:
    if note := format_note(line):
        yield f"Note: {note}."
    if line.order_quantity > 0 and line.reorder_point is not None:
        yield f"Its reorder point is {format_number(line.rounded_reorder_point)}."
        yield f"Answer: 1 (reorder {format_count(int(line.order_quantity), 'unit')})"
    elif line.status is Status.CHECK:
        yield f"Answer: {int(line.reason is not Reason.STOCKOUT_RISK)} (check by hand)"
    else:
        yield "Answer: 0 (do not reorder)"


def list_used_tables(shop: Shop, history: SheetHistory) -> list[Table]:
    current_tables = [sheet.table for sheet in history.sheets[SheetState.CURRENT]]
    tables = shop.files.list_exports() + list_filed_tables(history) + current_tables
    return list(dict.fromkeys(tables))


def predict_shop_rows(shop: Shop, history: SheetHistory, learned: LearnedPolicy) -> Predictions:
    """Apply the best model to every row. An answer given in --decide is not a target."""
    own_rows = add_units_on_order(
        shop.product_rows + shop.decide_rows, history.ledger.units_on_order
    )
    products = list_products(learned.sheet_rows + own_rows)
    raw_columns = features = dict(zip(ENTRADAS, columns := build_features(products)))
    if any(on_order := [product.on_order for product in products]):
        stocks = [product.stock for product in products]
        raw_columns = features | {"stock": stocks, "on_order": on_order}
    targets = [row.reorder for row in learned.sheet_rows + shop.product_rows]
    targets += [nan] * len(shop.decide_rows)
    policy = learned.selection.best.model if learned.selection else BASELINE_POLICY
    predictions = predict_targets(CLASSIFICATION, policy, columns)
    names = [product.name for product in products]
    return Predictions(
        REORDER_PRESENTER, "product", names, raw_columns, features, targets, predictions
    )


def learn_shop_policy(
    shop: Shop,
    history: SheetHistory,
    parameters: Hyperparameters,
    cover_days: float | None,
    has_order: bool,
) -> LearnedPolicy:
    """Fit the buyer's policy. If there is none, raise `InputError` unless `has_order`."""
    show_progress("Learning...")
    product_count = len(select_active_rows(shop.undecided_rows))
    training_rows = select_training_rows(history.earlier_rows, product_count)
    labeled = select_labeled_rows([*training_rows, *shop.product_rows])
    recent = select_after_change_point(labeled)
    selection = fit_reorder_policy(recent, parameters)
    warnings = list(format_diagnostics(list_used_tables(shop, history)))
    if len(recent) < len(labeled):
        warnings.insert(0, f"The rule follows your decisions since {recent[0].product.date}.")
    if not (selection or has_order):
        raise build_untrainable_error(Field.REORDER, bool(labeled), warnings)
    sheet_rows = [row for row in chain(*history.earlier_rows) if not isnan(row.reorder)]
    past_decisions = select_decided_rows(sheet_rows + shop.product_rows if has_order else ())
    context = build_planning_context(labeled, past_decisions, selection, cover_days)
    classes = {row.reorder for row in recent}
    return LearnedPolicy(selection, context, classes, sheet_rows, warnings)


def describe_models(
    results: Predictions, learned: LearnedPolicy, view: TrainingView, has_order: bool
) -> Iterator[Section]:
    """Yield the perceptron, if one was trained, and then the rule that is used."""
    if learned.selection:
        yield from describe_perceptron(results, learned.selection, view)
    yield from describe_policy(results, learned, has_order)


SALES_CATEGORY_NAMES = frozendict(
    {
        SalesCategory.SALE: "sale",
        SalesCategory.RETURN: "return",
        SalesCategory.CANCELLED: "cancelled",
        SalesCategory.OTHER_LOCATION: "other location",
        SalesCategory.UNMATCHED: "unmatched",
        SalesCategory.OUTSIDE_PERIOD: "outside the period",
        SalesCategory.NOT_DATA: "not a data row",
    }
)


def describe_reconciliation(history: SalesHistory | None) -> Iterator[Section]:
    """Yield the category of every sales line: all of them in the report, the rest briefly."""
    if not history:
        return
    line_counts, units, statuses = history.reconciliation
    rows = [
        (name, f"{line_counts[category]:,}", format_number(units[category]))
        for category, name in SALES_CATEGORY_NAMES.items()
    ]
    total = "total", f"{sum(line_counts.values()):,}", format_number(fsum(units.values()))
    parts = " + ".join(f"{line_count} {name}" for name, line_count, _ in rows if line_count != "0")
    notes = [f"Statuses counted as sales: {format_list(statuses, MAX_DISPLAY_ROWS)}."] * bool(
        statuses
    )
    title = f"EVERY LINE OF {SALES_FILE}"
    yield Section(title, [Highlight(f"{total[1]} lines = {parts}"), *notes], CONSOLE)
    table = ReportTable(["category", "lines", "units"], [*rows, total])
    explanation = "The header, titles, totals and blank lines are not data rows."
    yield Section(title, [table, explanation, *notes], REPORT_NOTES)


def describe_plan(
    shop: Shop, history: SheetHistory, learned: LearnedPolicy, lines: list[OrderLine]
) -> Iterator[Section]:
    """Yield the order, and where the perceptron would differ from it."""
    sheet_notes = list(describe_sheets(shop, history))
    if not lines:
        yield Section("THE SHEETS", sheet_notes, CONSOLE | REPORT_NOTES)
        return
    if learned.selection:
        yield describe_perceptron_differences(lines, learned.selection.perceptron.model)
    inactive_count = sum(row.product.is_inactive for row in history.rows_to_decide)
    lines_by_status = group_by_status(lines)
    summary = summarize_order(lines_by_status, inactive_count, learned.context.lot_sizing)
    yield from describe_order(
        shop, lines_by_status, [*summary, *sheet_notes], describe_open_orders(history.ledger)
    )


def answer_shop_query(query: Vector, context: PlanningContext, warnings: list[str]) -> Section:
    product = Product("", query[SALES], query[STOCK], query[LEAD_TIME])
    [line] = plan_order([Decision(product)], {}, context)
    answer = [*warnings, *describe_lot_sizing(context.lot_sizing), *describe_query_answer(line)]
    return describe_query(ENTRADAS, query, answer)


def describe_predictions_source(results: Predictions, selection: ModelSelection | None) -> str:
    """Return whose answers `results` are, with their hits unless they are the perceptron's."""
    name, is_perceptron = (
        get_model_name(selection),
        selection and selection.best is selection.perceptron,
    )
    if is_perceptron or all(map(isnan, results.targets)):
        return name
    return f"{name}, with hits on {format_hits(results.targets, results.predictions)} rows"


def build_shop_output(
    shop: Shop,
    history: SheetHistory,
    learned: LearnedPolicy,
    lines: list[OrderLine],
    results: Predictions,
    sections: list[Section],
    dialect: CsvDialect,
) -> RunOutput:
    tables = encode_order_tables(lines, shop.order_date, shop.list_mapped_fields(), dialect)
    return RunOutput(
        f"Reorder report, {shop.order_date}" if lines else "What the perceptron learned",
        sections,
        tables | {PREDICTIONS_FILE: encode_predictions(results, dialect)},
        describe_predictions_source(results, learned.selection),
        list_input_paths(list_used_tables(shop, history), shop.files.input_path),
        [sheet.table.path for sheet in history.sheets[SheetState.OBSOLETE]],
        shop.order_date,
        history.confirmation,
    )


def run_replenishment(options: Options) -> list[Section]:
    """Read a shop, fit its policy, and answer a query or write the order."""
    shop, parameters, query = read_shop(options.import_options), options.hyperparameters, []
    output_directory = options.import_options.output_directory
    confirm_path = output_directory / SHEET_FILE if options.is_confirming else None
    history = reconcile_sheets(shop, options.import_options.lead_time, confirm_path)
    if options.query_texts is not None:
        query = read_query_values(options.query_texts, ENTRADAS, None)
    rows = select_active_rows(history.rows_to_decide)
    has_order = bool(query or rows)
    learned = learn_shop_policy(shop, history, parameters, options.cover_days, has_order)
    results = predict_shop_rows(shop, history, learned)
    previous_weights = read_previous_weights(output_directory, Field.REORDER)
    view = TrainingView(parameters, previous_weights, not query, EXPECTED_SIGNS)
    sections = list(describe_models(results, learned, view, has_order))
    if query:
        return [*sections, answer_shop_query(query, learned.context, learned.warnings)]
    lines = plan_order(rows, history.reviews, learned.context)
    sections[:0] = [
        *describe_input(results, learned.warnings),
        *describe_reconciliation(shop.sales_history),
    ]
    sections += describe_plan(shop, history, learned, lines)
    dialect = options.output_dialect or infer_output_dialect(shop.files.products)
    output = build_shop_output(shop, history, learned, lines, results, sections, dialect)
    saved = save_outputs(output, output_directory, options.explicit_options)
    next_step = describe_next_step(shop, history, output_directory)
    return [*sections, saved, Section("NEXT", list(next_step))]


# ---- Training on any table

MIN_DISTINCT_NAMES = 5  # with fewer, the row names are categories and form no groups
MAX_LINEAR_ERROR_RATE = 0.1  # above this, a hidden layer is suggested
MAX_PREDICTIONS_SHOWN = 50


def combine_feature_tables(tables: list[FeatureTable]) -> Predictions:
    """Concatenate a labelled table and any rows to decide. The targets choose the task."""
    targets, labels = parse_targets(tables[0])
    presenter: Presenter = RegressionPresenter(target := truncate_text(tables[0].target_header))
    if labels:
        directions = [f"{target} = {truncate_text(label)}" for label in labels]
        presenter = ClassificationPresenter(target, labels, directions)
    by_feature = zip(tables[0].features, *(table.features.values() for table in tables))
    features: dict[str, Vector] = {name: sum(others, first) for name, first, *others in by_feature}
    names = [*table.row_names for table in tables]
    targets += [nan] * (len(names) - len(targets))
    return Predictions(presenter, "row", names, features, features, targets, [])


def build_table_dataset(results: Predictions) -> tuple[Dataset, list[str]]:
    """Return the complete rows that have no outlier, and the names of those that have one."""
    groups: Sequence[Hashable] = [name.casefold() for name in results.row_names]
    if len(set(groups)) < MIN_DISTINCT_NAMES:
        groups = range(len(groups))
    features = list(results.features.values())
    first_groups: dict[int, Hashable] = {}  # by row hash, so that duplicate rows share a group
    groups = list(map(first_groups.setdefault, map(hash, zip(*features)), groups))
    dataset, names = Dataset(features, results.targets, groups), results.row_names
    incomplete_columns = [column for column in (*features, results.targets) if isnan(sum(column))]
    if missing := {*find_indexes(column, isnan) for column in incomplete_columns}:
        complete = [index for index in range(len(names)) if index not in missing]
        dataset, names = dataset.select_rows(complete), select_items(names, complete)
    outliers = {*find_outlier_indexes(column) for column in (*dataset.features, dataset.targets)}
    if outliers:
        dataset = dataset.select_rows([i for i in range(len(names)) if i not in outliers])
    return dataset, [f"row {names[index]}" for index in sorted(outliers)]


def fit_table_model(
    results: Predictions, dataset: Dataset, query: Vector, parameters: Hyperparameters
) -> FitResult[Network]:
    """Fit the best network. A feature that is negative anywhere gets no logarithm."""
    task = results.presenter
    training_set = sample_dataset(task, dataset, parameters.seed)
    log_offsets = [0.0] * len(results.features)
    if parameters.scale_mode is ScaleMode.LOG or any(map(is_skewed, training_set.features)):
        for index, column in enumerate(results.features.values()):
            if not any(value < 0 for value in chain(column, query[index : index + 1])):
                log_offsets[index] = calculate_log_offset(training_set.features[index])
    estimators = list_network_estimators(task, training_set, log_offsets, parameters)
    return select_models(task, dataset, training_set, estimators, parameters)[0]


def predict_rounded(
    presenter: Presenter, fit: FitResult[Network], features: Columns
) -> list[float]:
    """Return the predictions, to three significant figures of the training error."""
    error = list_epoch_errors(presenter, fit.model, len(fit.training_set.targets))[-1]
    decimals = max(2, 2 - math.floor(math.log10(max(error, 10 ** (2 - TARGET_DECIMALS)))))
    return [round(value, decimals) for value in predict_targets(presenter, fit.model, features)]


def describe_table_model(
    results: Predictions, fit: FitResult[Network], is_verified: bool
) -> Iterator[Section]:
    """Yield the model's formula, and how far to trust it."""
    presenter, network = results.presenter, fit.model
    formula = NO_FORMULA_MESSAGE
    if not network.hidden_layer:
        formula = Highlight(presenter.format_formula(results.features, network))
    yield Section("THE RULE", [formula, *presenter.build_charts(results, network)])
    verdict = presenter.format_verdict(fit.validation_error, results.row_noun)
    if failure := fit.validation_failure:
        verdict = f"This rule is not to be trusted yet: {format_validation_failure(failure, fit)}."
    blocks = [*describe_validation(presenter, fit), Highlight(verdict)]
    if presenter.classes:
        blocks.insert(0, f"Hits: {format_hits(results.targets, results.predictions)}")
    is_thermal = fit.estimator.algorithm is Algorithm.THERMAL_PERCEPTRON
    if is_thermal and calculate_error_rate(fit.training_set, network) > MAX_LINEAR_ERROR_RATE:
        blocks.append("A straight boundary is not enough for these rows. Try --hidden 8")
    if is_verified:
        blocks += verify_determinism([fit])
    yield Section("HOW FAR TO TRUST IT", blocks, CONSOLE | REPORT_TRAINING | MANIFEST)
    yield describe_disagreements(results, fit, "the rule")


def read_feature_tables(
    options: ImportOptions, inputs: Sequence[str], target: str
) -> list[FeatureTable]:
    """Read the labelled table, and any table of rows to decide with the same features."""
    read_options = options.read_options._replace(has_multiple_files=bool(options.decide_path))
    path = options.input_path / PRODUCTS_FILE if options.input_path.is_dir() else options.input_path
    tables = [read_feature_table(path, read_options, inputs, target)]
    if options.decide_path:
        inputs = list(tables[0].features)
        tables.append(read_feature_table(options.decide_path, read_options, inputs, ""))
    validate_option_targets([each.table.file for each in tables])
    return tables


def describe_predictions(results: Predictions) -> Section:
    if not (indexes := find_indexes(results.targets, isnan)):
        message = NOTHING_TO_DECIDE_MESSAGE.format(results.presenter.target)
        return Section("PREDICTIONS", [message], CONSOLE)
    answers = {"predicted": results.predictions}
    table = build_rows_table(results, indexes, MAX_PREDICTIONS_SHOWN, answers)
    return Section("PREDICTIONS", [table], CONSOLE | REPORT_ORDER)


def run_table_training(options: Options, target: str) -> list[Section]:
    """Learn the column `target` of any table, and answer a query or write the predictions."""
    feature_tables = read_feature_tables(options.import_options, options.inputs, target)
    tables, names = [each.table for each in feature_tables], list(feature_tables[0].features)
    query = []
    if options.query_texts is not None:
        query = read_query_values(options.query_texts, names, tables[0].get_decimal_separator())
    show_progress("Learning...")
    dataset, outlier_names = build_table_dataset(results := combine_feature_tables(feature_tables))
    warnings, presenter = list(format_diagnostics(tables)), results.presenter
    if outlier_names:
        warnings.append(
            f"Not learned from, for a value far from the rest: {format_list(outlier_names)}"
        )
    if len(set(dataset.targets)) < 2:
        raise build_untrainable_error(presenter.target, bool(dataset.targets), warnings)
    fit = fit_table_model(results, dataset, query, options.hyperparameters)
    predictions = predict_rounded(presenter, fit, list(results.features.values()))
    results = results._replace(predictions=predictions)
    input_path, output_directory, *_ = options.import_options
    previous_weights = read_previous_weights(output_directory, presenter.target)
    view = TrainingView(options.hyperparameters, previous_weights, is_verified=not query)
    sections = list(describe_training(results, fit, fit.model, view))
    sections += describe_table_model(results, fit, view.is_verified)
    if query:
        [text] = presenter.format_values(predict_rounded(presenter, fit, [[v] for v in query]))
        answer = f"Answer: {truncate_text(text)} ({presenter.target})"
        return [*sections, describe_query(names, query, [*warnings, answer])]
    sections = [*describe_input(results, warnings), *sections, describe_predictions(results)]
    dialect = options.output_dialect or infer_output_dialect(tables[0])
    files = {PREDICTIONS_FILE: encode_predictions(results, dialect)}
    title, input_paths = f"Predicting {presenter.target}", list_input_paths(tables, input_path)
    output = RunOutput(title, sections, files, "the perceptron", input_paths)
    return [*sections, save_outputs(output, output_directory, options.explicit_options)]


# ======================================================================================
# 9. Command line
# ======================================================================================

DATA_DIRECTORY, OUTPUT_DIRECTORY = "datos", "salida"
MAX_OPTION_DAYS = 9999
EXIT_INPUT_ERROR, EXIT_USAGE_ERROR, EXIT_INTERRUPTED = 1, 2, 130


def make_range_parser(
    minimum: float, maximum: float, value_type: type[float] = float
) -> Callable[[str], float]:
    """Return a parser for an option of `value_type` from `minimum` to `maximum`."""

    def parse_value(text: str) -> float:
        if len(NUMBER_PARSER.list_valid_formats(text)) > 1:
            raise argparse.ArgumentTypeError("may be a decimal or thousands; write 1000, or 1")
        with suppress(ValueError):
            if minimum <= (value := value_type(text.replace(",", "."))) <= maximum:
                return value
        expected = "a whole number" if value_type is int else "a number"
        raise argparse.ArgumentTypeError(f"must be {expected} from {minimum:g} to {maximum:g}")

    return parse_value


def parse_column_option(text: str) -> tuple[str, str]:
    field, _, header = map(str.strip, text.partition("="))
    if field not in Field or not header:
        raise argparse.ArgumentTypeError(f"write ROLE=HEADER; the roles are {', '.join(Field)}")
    return field, header


def make_per_file_parser(option: FormatOption) -> Callable[[str], tuple[str, str]]:
    """Return a parser of VALUE or FILE=VALUE, which gives the file's name and the value."""
    choices = FORMAT_CHOICES.get(option, ())

    def parse_value(text: str) -> tuple[str, str]:
        path, _, value = map(str.strip, text.rpartition("="))
        with suppress(LookupError, ValueError):
            if value in choices or (option is FormatOption.ENCODING and "a".encode(value)):
                return re.split(r"[\\/]", path)[-1], value
        examples = " or ".join(choices or ["utf-8", "cp1252", "utf-16"])
        raise argparse.ArgumentTypeError(f"write {examples}, or FILE=VALUE for one file")

    return parse_value


def add_shop_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="a table, or a shop's directory")
    add("--confirm", action="store_true", help="file salida/semana.csv as this week's order")
    add("--decide", type=Path, metavar="FILE", help="also decide every row of this table")
    add("--ask", nargs="*", metavar="VALUE", help="answer one case, typed here or when asked")
    add("--out", type=Path, metavar="DIR", help="the directory to write to, if not salida")
    for option, minimum, description in [
        ("--lead-time", 0, "the days that a delivery takes, where no file says"),
        ("--cover", 0, "the days of sales to order, in place of 30 or the learned size"),
        ("--sales-days", 1, "the days that undated sales cover"),
    ]:
        parse_days = make_range_parser(minimum, MAX_OPTION_DAYS)
        add(option, type=parse_days, metavar="DAYS", help=description)
    description = "give each product one line for all its locations, or one for each"
    add("--locations", choices=list(map(str, LocationMode)), help=description)
    description = "the separator of the tables that are written, with its decimal mark"
    add("--separator", choices=list(OUTPUT_DIALECTS), help=description)


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, action="append", default=[])
    description = f"say which header holds a role. The roles are {', '.join(Field)}"
    add("--column", type=parse_column_option, metavar="ROLE=HEADER", help=description)
    for option, description in [
        (FormatOption.ENCODING, "for text not saved as UTF-8: cp1252, utf-16..."),
        (FormatOption.DECIMAL, "the decimal mark: point or comma"),
        (FormatOption.DATES, "day first (dmy) or month first (mdy)"),
    ]:
        add(
            option.value,
            type=make_per_file_parser(option),
            metavar="[FILE=]VALUE",
            help=description,
        )


def parse_constant(name: str, value: object, parse_value: Callable[[str], float]) -> float:
    """Validate the constant `name`, which users edit, as its option would be."""
    try:
        return parse_value(f"{value:.16e}" if isinstance(value, float) else str(value))
    except argparse.ArgumentTypeError as error:
        hints = ["Write a decimal with a point, as in 0.5, and no thousands separator."]
        raise UsageError(
            f"{name} = {value!r}, at the top of {Path(__file__).name}, is invalid: it {error}.",
            *(hints if isinstance(value, tuple) else []),
        ) from None


def parse_seed(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError("must be a whole number") from None


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("training").add_argument
    add("--target", metavar="COLUMN", help="learn this column: two classes, or a number")
    add("--inputs", nargs="+", default=[], metavar="COLUMN", help="learn from these columns only")
    parse_width, parse_epochs = make_range_parser(1, 1000, int), make_range_parser(1, 100_000, int)
    parse_rate = make_range_parser(1e-9, 1e12)
    add("--hidden", type=parse_width, default=0, metavar="N", help="the units in a hidden layer")
    for option, parse_value, name, constant, description in [
        ("--seed", parse_seed, "SEMILLA", SEMILLA, "the random seed"),
        ("--rate", parse_rate, "TASA", TASA, "how far one error moves the weights"),
        ("--epochs", parse_epochs, "EPOCAS", EPOCAS, "the passes through the table"),
    ]:
        default = parse_constant(name, constant, parse_value)
        description += f" (default: {default})"
        add(option, type=parse_value, default=default, metavar="N", help=description)
    description = "whether to learn from logarithms; auto, the default, tries both ways"
    add("--scale", choices=list(map(str, ScaleMode)), default=ScaleMode.AUTO, help=description)


def build_parser(program_name: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        program_name,
        usage="%(prog)s [FILE] [options]",
        description=(__doc__ or "").partition("\nThe sections")[0],
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=CONSOLE_WIDTH),
        color=False,
    )
    add_shop_arguments(parser)
    add_format_arguments(parser)
    parser.add_argument("--version", action="version", version=f"perceptron_reponer {__version__}")
    add_training_arguments(parser)
    return parser


def parse_arguments(
    parser: argparse.ArgumentParser,
    words: Iterable[str],
    defaults: argparse.Namespace | None = None,
) -> argparse.Namespace:
    # The space keeps argparse from taking a value such as -7,5 for an option.
    words = [re.sub(r"^(?=-[\d.,])", " ", word) for word in words]
    return parser.parse_args(words, defaults or argparse.Namespace())


def read_options_file(path: Path, typed: argparse.Namespace) -> argparse.Namespace:
    """Return the options saved in `path`, without those that a `typed` one replaces."""
    try:
        lexer = shlex.shlex(re.sub(r"(?m)^\s*#.*", "", path.read_text("utf-8-sig")), posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        lexer.escape = ""  # a backslash is literal, as on Windows
        saved = parse_arguments(build_parser(str(path)), lexer)
    except ValueError:
        raise InputError(
            f"{path} cannot be read. Save it as UTF-8, and close every quote."
        ) from None
    if saved.confirm:
        raise UsageError(f"{path} may not hold --confirm. Remove it, and type it when you order.")
    for name in "column", "encoding", "decimal", "dates":
        typed_keys = dict(getattr(typed, name)).keys()  # fields or files; "" is every file
        setattr(
            saved, name, [pair for pair in getattr(saved, name) if not typed_keys & {pair[0], ""}]
        )
    if typed.decide or typed.ask is not None:
        saved.decide = saved.ask = None
    return saved


def list_explicit_options(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace
) -> Iterator[str]:
    """Yield the `arguments` that differ from their defaults, except paths."""
    for name, default in vars(parse_arguments(parser, [])).items():
        if (value := getattr(arguments, name)) != default and not isinstance(value, Path):
            for item in value if isinstance(value, list) else [value]:
                words = item if isinstance(item, tuple) else [str(item).removesuffix(".0")]
                text = "" if item is True else "=".join(filter(None, words))
                yield f"--{name.replace('_', '-')} {text}".rstrip()


def validate_arguments(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace, input_path: Path
) -> None:
    if arguments.confirm and (
        arguments.target or arguments.ask is not None or input_path.is_file()
    ):
        parser.error("--confirm needs a shop's directory, and neither --target nor --ask")
    if (arguments.inputs and not arguments.target) or arguments.target == "":
        parser.error("name the column to learn with --target COLUMN")
    if arguments.target and any(field != Field.PRODUCT for field, _ in arguments.column):
        parser.error("with --target, --column can only name product; use --inputs")
    if arguments.decide and arguments.ask is not None:
        parser.error("--ask answers one case and --decide a table; use one at a time")


def find_base_directory() -> Path:
    """Return the working directory if it has a products file, or else the script's."""
    has_local_data = Path(DATA_DIRECTORY, PRODUCTS_FILE).exists()
    if has_local_data or not Path(__file__).with_name(DATA_DIRECTORY).exists():
        return Path()
    return Path(__file__).parent


def build_import_options(
    arguments: argparse.Namespace, input_path: Path, base_directory: Path
) -> ImportOptions:
    formats = frozendict(
        {
            (option, normalize_header(file_name)): value
            for option in FormatOption
            for file_name, value in getattr(arguments, option.name.lower())
        }
    )
    return ImportOptions(
        input_path,
        arguments.out or base_directory / OUTPUT_DIRECTORY,
        arguments.decide,
        arguments.lead_time,
        arguments.sales_days,
        ReadOptions(formats, arguments.column),
        arguments.locations and LocationMode(arguments.locations),
        arguments.separator and OUTPUT_DIALECTS[arguments.separator].decimal_separator,
    )


def parse_options(argv: Sequence[str]) -> Options:
    """Return the options in `argv`, over those saved in the shop's directory."""
    arguments = parse_arguments(parser := build_parser(), argv)
    base_directory = Path() if arguments.file else find_base_directory()
    input_path = arguments.file or base_directory / DATA_DIRECTORY
    if (options_path := input_path / OPTIONS_FILE).is_file():
        arguments = parse_arguments(parser, argv, read_options_file(options_path, arguments))
    validate_arguments(parser, arguments, input_path)
    import_options = build_import_options(arguments, input_path, base_directory)
    hyperparameters = Hyperparameters(
        arguments.seed,
        arguments.rate,
        arguments.epochs,
        ScaleMode(arguments.scale),
        arguments.hidden,
    )
    return Options(
        import_options,
        hyperparameters,
        arguments.ask,
        arguments.cover,
        arguments.target,
        arguments.inputs,
        list(list_explicit_options(parser, arguments)),
        OUTPUT_DIALECTS.get(arguments.separator),
        arguments.confirm,
    )


def write_stdout(text: str) -> None:
    """Print and flush `text`. A pipe that its reader has closed is not an error."""
    try:
        print(text, end="", flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports the latter
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def run_command(argv: Sequence[str]) -> str:
    """Run the command that `argv` asks for, and return its console text."""
    options = parse_options(argv)
    show_progress("Reading...")
    try:
        if options.target:
            return format_console(run_table_training(options, options.target))
        return format_console(run_replenishment(options))
    except FloatingPointError:
        raise InputError(
            f"Training diverged with --rate {options.hyperparameters.learning_rate:g}. "
            "Use a smaller value, such as --rate 0.1."
        ) from None
    except MemoryError:
        raise InputError(
            "There is not enough memory for this table. Remove rows or unused columns."
        ) from None
    except EOFError, UnicodeDecodeError:
        raise InputError("No value was typed. You can also give the values after --ask.") from None


def main(argv: Sequence[str] | None = None) -> int:
    """Run the program, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # like Ctrl-C
    gc.disable()  # rows form no reference cycles, and searching them for cycles is slow
    text, exit_code = "", EXIT_INPUT_ERROR
    try:
        try:
            text = run_command(sys.argv[1:] if argv is None else argv)
        finally:
            gc.freeze()  # or the next collection would traverse every row
            gc.enable()
            show_progress()
            write_stdout(text)  # also after --help, which exits without flushing
        return 0
    except InputError as error:
        messages = list(error.args)
        exit_code = EXIT_USAGE_ERROR if isinstance(error, UsageError) else EXIT_INPUT_ERROR
    except OSError as error:
        messages = [f"Could not use {error.filename or 'the console'} ({error.strerror})."]
        if error.filename:
            messages.append("If it is open in Excel, close it and run again.")
    except KeyboardInterrupt:
        messages, exit_code = ["Stopped. No file was left half written."], EXIT_INTERRUPTED
    print("\n".join(map(sanitize_text, messages)), file=sys.stderr)
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
