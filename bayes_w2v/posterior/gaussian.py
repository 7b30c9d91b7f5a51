"""A Gaussian for each row: the posterior of variational and Laplace fits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
lazy import torch
lazy from pyro.distributions import MultivariateNormal, Normal
lazy from torch import Tensor

from bayes_w2v.posterior.common_axes import LEAST_RANK, CommonAxes
from bayes_w2v.posterior.frame import Frame
from bayes_w2v.posterior.parameters import Parameters
from bayes_w2v.posterior.posterior import Posterior, SampleSite, blocks_of, in_blocks, log_rivals
lazy from bayes_w2v.common.memory import check_memory
lazy from bayes_w2v.kernels.curvature import Sample, frequency_sample, row_curvature
lazy from bayes_w2v.kernels.logits import Logits
lazy from bayes_w2v.models.model import BIAS_SCALE, BIAS_SITES, VECTOR_SITES

DRAWS = 1000  # trades a query's time against the noise in its interval's ends
# Words whose variances are exact, and the knots through them. More are slower and follow closer.
_PROBES, _KNOTS = 400, 25


@dataclass(frozen=True, eq=False)
class GaussianPosterior(Posterior):
    """An independent Gaussian for each word and each context, computed when asked for.

    Its precision is the prior's plus the expected curvature of the row's own likelihood, so it
    needs no counts. The curvature is taken at the other side's means. The ELBO's own fixed point
    would add that side's spread, as if uncertain contexts told more about a word, and that makes
    intervals too narrow where pairs are few. Under ``rate_offsets``, exp(logit) is a cell's
    expected count.
    """

    parameters: Parameters
    frame: Frame
    diagonal: bool
    word_precisions: np.ndarray
    context_precisions: np.ndarray
    rate_offsets: np.ndarray
    seed: int
    draws: int = DRAWS
    kind, chains = "gaussian", 1

    @cached_property
    def _samples(self) -> list[Sample]:
        return [frequency_sample(side.totals) for side in self.parameters.sides]

    @cached_property
    def common_axes(self) -> CommonAxes | None:
        is_usual = self.parameters.is_softmax_of_dots and self.parameters.has_offset(0)
        is_own = self.is_slice or self.diagonal or self.word_precisions.ndim > 1
        if not is_usual or is_own or self.frame.rank < LEAST_RANK:
            return None
        return CommonAxes(self.parameters, self.frame, self.word_precisions)

    @property
    def numbers_per_row(self) -> int:
        return 4 * self.parameters.words.vectors.shape[1] ** 2 + len(self._samples[1].rows)

    def curvature(self, side: int, rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Each row's information, and the mean and the covariance of its logits' gradients."""
        parameters = self.parameters
        tables = parameters.tables._replace(row_offset=torch.from_numpy(self.rate_offsets))
        information, means, covariances = row_curvature(
            Logits(parameters.energy, tables),
            side,
            rows,
            self._samples[1 - side],
            parameters.spreads,
            parameters.family.log_information,
        )
        if parameters.family.is_poisson(parameters.spreads):  # the sample estimates the totals
            information = torch.from_numpy(parameters.sides[side].totals[rows])
        return information, means, covariances

    def precision(self, side: int, rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """The vectors' precisions (n, dim, dim), the regression (n, dim) of each bias on its
        vector, and the bias's precision (n, 1) given the vector."""
        information, means, covariances = self.curvature(side, rows)
        totals = information[:, None]
        # The share of the mean direction that the row's offset absorbs.
        absorbed = torch.full_like(totals, self.parameters.has_offset(side))
        if self.parameters.sides[side].has_bias:
            absorbed = totals / (totals + BIAS_SCALE**-2) * (not self.diagonal)
        precision = covariances.double()
        precision += ((1 - absorbed) * means)[:, :, None] * means[:, None, :]
        # A tied vector is also a context, in about as many pairs.
        precision *= totals[:, :, None] * (2 if self.parameters.energy.tied else 1)
        if self.parameters.energy.on_sphere:  # length stays as it is, to an sd under 0.03
            units = torch.nn.functional.normalize(self.parameters.tables[side][rows].double())
            precision += units[:, :, None] * units[:, None, :] * (totals[:, :, None] + 1e3)
        diagonal = precision.diagonal(dim1=1, dim2=2)
        prior = torch.from_numpy((self.word_precisions, self.context_precisions)[side][rows])
        # The factor outweighs float32's rounding in the curvature, which could make it negative.
        diagonal += 1e-6 * diagonal.amax(dim=1, keepdim=True) + prior.reshape(len(rows), -1)
        precision = diagonal.diag_embed() if self.diagonal else precision
        return precision, (-absorbed * means).float(), totals + BIAS_SCALE**-2

    def deviations(self, side: int, rows: np.ndarray) -> tuple[Tensor, Tensor]:
        """Draws about the means: of vectors (n, draws, dim) and of biases (n, draws).

        They are keyed by row, so a word has the same draws in every query.
        """
        distinct, back = np.unique(rows, return_inverse=True)
        source = 0 if self.parameters.energy.tied else side
        precision, regression, bias_precision = self.precision(source, distinct)
        dim = precision.shape[1]
        normal = keyed_normal([self.seed, source], distinct, self.draws // 2, dim + 1)
        root = torch.linalg.cholesky(precision).float()
        vectors = torch.linalg.solve_triangular(root, normal[..., :dim], upper=False, left=False)
        bias = normal[..., dim] * bias_precision.rsqrt().float()
        bias += (vectors @ regression[:, :, None])[..., 0]
        bias *= self.parameters.sides[side].has_bias
        vectors, bias = vectors[back], bias[back]
        return torch.cat([vectors, -vectors], dim=1), torch.cat([bias, -bias], dim=1)

    def vector_draws(self, words: np.ndarray) -> Tensor:
        means = torch.from_numpy(self.parameters.words.vectors[words])
        return self.frame.view(self.deviations(0, words)[0].add_(means[:, None]))

    def covariances(self, words: np.ndarray) -> Tensor:
        view = torch.from_numpy(self.frame.maps[0]).double()
        if self.frame.exponential:  # to first order
            view = torch.from_numpy(np.exp(self.parameters.words.vectors[words, :, None])) * view
        root = torch.linalg.cholesky(self.precision(0, words)[0])
        half = torch.linalg.solve_triangular(root, view, upper=False)
        return half.mT @ half

    def variances(self, words: np.ndarray) -> np.ndarray:
        each = self.numbers_per_row
        return in_blocks(
            lambda block: self.covariances(block).diagonal(0, 1, 2).sum(1), words, each
        )

    def quick_variances(self, words: np.ndarray) -> np.ndarray:
        """``variances``, read off a curve through a few hundred of the words.

        As a share of its prior's variance, a word's variance depends on little but the ratio of
        its pairs to its prior's precision. So one curve serves frozen, adapted and free words.
        """
        precisions = self.word_precisions[words].reshape(len(words), -1).astype(np.float64)
        # Off the curve are words with some coordinates pinned, and log vectors, which vary by size.
        regular = (np.ptp(precisions, axis=1) == 0) & (not self.frame.exponential)
        if regular.sum() <= _PROBES:
            return self.variances(words)
        found = np.empty(len(words))
        found[~regular] = self.variances(words[~regular])
        words, precisions = words[regular], precisions[regular, 0]
        ratios = np.log1p(self.parameters.words.totals[words] / precisions)
        probes = _probes(ratios)
        shares = np.log(self.variances(words[probes]) * precisions[probes] + 1e-30)
        found[regular] = np.exp(_smoothed(ratios[probes], shares, ratios)) / precisions
        return found

    def logit_draws(self, words: np.ndarray, count: int) -> Iterator[Tensor]:
        """The contexts stay at their means."""
        means = torch.from_numpy(self.parameters.words.vectors[words])
        for deviation in self.deviations(0, words)[0][:, :count].unbind(1):
            yield self.parameters.logits.at(means + deviation)

    def pair_draws(self, words: np.ndarray, contexts: np.ndarray, which: int) -> np.ndarray:
        each = max(self.draws * self.parameters.words.vectors.shape[1], self.numbers_per_row)
        runs = blocks_of(np.arange(len(words)), max(each, len(self.parameters.contexts.names)))
        found = torch.cat([self._pair_draws(words[at], contexts[at], which) for at in runs])
        return found.T.double().numpy()

    def _pair_draws(self, words: np.ndarray, contexts: np.ndarray, which: int) -> Tensor:
        """(n, draws). The normalizer follows the word's vector to first order."""
        logits = self.parameters.logits
        (du, da), (dv, db) = self.deviations(0, words), self.deviations(1, contexts)
        u, v = logits.raw.left[words], logits.raw.right[contexts]
        shared = logits.paired(u[:, None] + du, v[:, None] + dv) + db
        if which == 0:
            return shared + da
        with torch.enable_grad():
            at = u.clone().requires_grad_()
            (gradient,) = torch.autograd.grad(log_rivals(logits, at, contexts).sum(), at)
        return shared - (du * gradient[:, None]).sum(dim=2)

    def sampler(self) -> partial[None]:
        """Factors every row's covariance, once."""
        sides = self.parameters.sides[: 1 if self.parameters.energy.tied else 2]
        rows, dim = sum(len(side.names) for side in sides), sides[0].vectors.shape[1]
        check_guide_memory(rows * dim**2)
        return partial(self._sample_sites, [self._factors(side) for side in range(len(sides))])

    def _factors(self, side: int) -> list[Tensor]:
        """Lower roots of all the covariances, with the biases' regressions and conditional sds."""
        size, dim = self.parameters.sides[side].vectors.shape
        found = [torch.empty(size, dim, dim), torch.empty(size, dim), torch.empty(size)]
        for rows in blocks_of(np.arange(size), self.numbers_per_row):
            precision, regression, bias_precision = self.precision(side, rows)
            root = MultivariateNormal(torch.zeros(dim), None, precision, validate_args=False)
            block = root.scale_tril, regression, bias_precision[:, 0].rsqrt()
            for whole, values in zip(found, block, strict=True):
                whole[rows] = values.float()
        return found

    def _sample_sites(
        self, factors: list[list[Tensor]], sample: SampleSite, word_means: Tensor | None = None
    ) -> None:
        tables = self.parameters.tables
        tables = tables if word_means is None else tables._replace(left=word_means)
        for side in (0, 1):
            if side < len(factors):  # a tied context keeps its word's draw
                means, (roots, regression, scales) = tables[side], factors[side]
                rows = MultivariateNormal(means, scale_tril=roots, validate_args=False)
                shifts = ((sample(VECTOR_SITES[side], rows) - means) * regression).sum(dim=-1)
            if self.parameters.sides[side].has_bias:
                sample(BIAS_SITES[side], Normal(tables[side + 2] + shifts, scales))

    def moved(self, parameters: Parameters, frame: Frame) -> Self:
        return replace(self, parameters=parameters, frame=frame)

    def new_word_precision(self) -> float:
        return float(np.median(self.word_precisions))

    def with_words(
        self, parameters: Parameters, precisions: np.ndarray, offsets: np.ndarray
    ) -> Self:
        end, by_row = len(self.rate_offsets), (-1, 1)[: self.word_precisions.ndim]
        return replace(
            self,
            parameters=parameters,
            word_precisions=np.insert(self.word_precisions, end, precisions.reshape(by_row), 0),
            rate_offsets=np.insert(self.rate_offsets, end, offsets),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedPosterior(GaussianPosterior):
    """For models without pair counts: all rows of a side share one curvature, up to a factor."""

    word_information: np.ndarray
    context_information: np.ndarray
    gradient_means: np.ndarray
    gradient_covariances: np.ndarray
    kind = "shared"

    def curvature(self, side: int, rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        information = (self.word_information, self.context_information)[side][rows]
        shared = self.gradient_means[side], self.gradient_covariances[side]
        means, covariances = (torch.from_numpy(np.stack([x] * len(rows))) for x in shared)
        return torch.from_numpy(information), means, covariances


def keyed_normal(key: list[int], rows: np.ndarray, *shape: int) -> Tensor:
    """Standard normal draws, (rows, *shape), that depend only on ``key`` and the row."""
    normal = torch.empty(len(rows), *shape, dtype=torch.float32)
    for row, out in zip(rows.tolist(), normal, strict=True):
        seed = np.random.SeedSequence([*key, row]).generate_state(1)[0]
        out.normal_(generator=torch.Generator().manual_seed(int(seed)))
    return normal


def check_guide_memory(numbers: int) -> None:
    """For covariance factors of so many float32, and the copy that their log density makes."""
    remedies = "Queries such as fit.posterior(word) need no guide; or lower dim, or raise min_count"
    check_memory("The guide, with a covariance for every word,", 8.0 * numbers, remedies)


def _probes(values: np.ndarray) -> np.ndarray:
    """Indices in rising order: the least value, and others spread by rank and by size."""
    order = np.argsort(values, kind="stable")
    # Words without data, frozen ones among them, all sit at zero, and one probe tells of them all.
    order = order[max(np.searchsorted(values[order], 1e-3) - 1, 0) :]
    even = np.linspace(0, 1, _PROBES // 2)
    by_size = np.searchsorted(values[order], values.min() + even * np.ptp(values) - 1e-9)
    return order[np.unique(np.r_[even * (len(order) - 1), by_size].astype(int))]


def _smoothed(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A line from the first point through the means of runs of the others, for a falling ``y``."""
    points = np.column_stack([x, y])
    runs = [points[:1], *np.array_split(points[1:], _KNOTS)]
    knots = np.array([run.mean(axis=0) for run in runs if len(run)])
    across, up = knots[-1] - knots[max(len(knots) - 2, 0)]
    beyond = np.maximum(at - knots[-1, 0], 0) * np.clip(up / (across + 1e-9), -1, 0)
    return np.interp(at, *knots.T) + beyond
