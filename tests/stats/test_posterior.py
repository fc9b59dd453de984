from fractions import Fraction
from math import comb

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from abstats.stats import posterior, quadrature
from abstats.stats.posterior import COLUMNS, Beta, StudentT, summarise

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
COMPARISONS = ("chance_to_beat_control", "chance_to_be_best", "expected_loss")


def summarise_all(arms, lower_is_better=False):
    shape = arms.mean().shape
    return summarise(arms, np.ones(shape, bool), np.full(shape[0], lower_is_better))


def one_test(family, arms, contenders=None, lower_is_better=False):
    """Summarise one test, given as a tuple of parameters for each arm."""
    flags = np.array([contenders or [True] * len(arms)], bool)
    parameters = np.array(arms, float).T[:, None]
    result = summarise(family(*parameters), flags, np.array([lower_is_better]))
    return {name: values[0] for name, values in result.items()}


# The reference shares no method with the product: library distribution functions, on a dense
# grid cut at every arm's quantiles, with each arm's loss integrated on its own.


def dense_grid(cuts):
    cuts = np.unique(cuts)
    nodes, weights = np.polynomial.legendre.leggauss(12)
    half = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


def reference_comparisons(mass, below, above, dx):
    log_cdf = np.where(below < 0.5, np.log(below.clip(1e-300)), np.log1p(-above.clip(max=0.9)))
    others = np.array([np.delete(log_cdf, i, axis=0).sum(axis=0) for i in range(len(mass))])
    beats_control = mass @ below[0]
    beats_control[0] = NAN
    return beats_control, (mass * np.exp(others)).sum(axis=1), -(below * np.expm1(others)) @ dx


def beta_reference(arms):
    a, b = np.array(arms, float).T[..., None]
    tails = np.r_[np.logspace(-15, -1.5, 12), np.linspace(0.1, 0.5, 4)]
    cuts = np.r_[
        special.logit(special.betaincinv(a, b, tails)).ravel(),
        -special.logit(special.betaincinv(b, a, tails)).ravel(),
        np.arange(-40, 41),
    ]
    z, dz = dense_grid(cuts.clip(-690, 690))
    x = special.expit(-np.abs(z))
    near, far = np.where(z < 0, a, b), np.where(z < 0, b, a)
    inner, outer = stats.beta.cdf(x, near, far), stats.beta.sf(x, near, far)
    dx = x * (1 - x) * dz
    below, above = np.where(z < 0, inner, outer), np.where(z < 0, outer, inner)
    return reference_comparisons(stats.beta.pdf(x, near, far) * dx, below, above, dx)


def student_t_reference(arms):
    df, loc, scale = np.array(arms, float).T[..., None]
    loc = loc - loc[scale.argmin()]
    steps = np.r_[np.arange(0, 8, 0.5), 2.0 ** np.arange(3, 42)]
    x, dx = dense_grid(loc + scale * np.r_[-steps, steps])
    t = (x - loc) / scale
    mass = stats.t.pdf(t, df) / scale * dx
    return reference_comparisons(mass, special.stdtr(df, t), special.stdtr(df, -t), dx)


def reference_hdi(a, b):
    """For a <= b: search over the mass left below the interval for ends of equal density."""
    beta = stats.beta(a, b)

    def imbalance(below):
        return beta.pdf(beta.ppf(below)) - beta.pdf(beta.isf(0.05 - below))

    if a <= 1 or imbalance(1e-14) > 0:
        return 0.0, beta.ppf(0.95)
    below = optimize.brentq(imbalance, 1e-14, 0.03, xtol=1e-14)
    return beta.ppf(below), beta.isf(0.05 - below)


def assert_matches(result, reference, spread):
    for name, expected, unit in zip(COMPARISONS, reference, (1, 1, spread), strict=True):
        assert_allclose(result[name], expected, rtol=1e-13, atol=1e-7 * unit, err_msg=name)


def random_arms(family, tests=60, arms=5):
    rng = np.random.default_rng(7)
    units = 10 ** rng.uniform(0.5, 9, (tests, 1)) * rng.uniform(1, 3, (tests, arms))
    if family is Beta:
        successes = rng.binomial(units.astype(int), rng.beta(0.4, 0.4, (tests, 1)))
        return Beta(successes + 0.5, units - successes + 0.5)
    return StudentT(units - 1, 5 + rng.normal(size=units.shape) / units**0.5, units**-0.5)


both_families = pytest.mark.parametrize("family", [Beta, StudentT])


def test_known_chance_and_loss():
    result = one_test(Beta, [(305, 697), (373, 629)])
    assert result["posterior_mean"] == pytest.approx([305 / 1002, 373 / 1002])
    assert result["chance_to_beat_control"][1] == pytest.approx(0.99934619, abs=5e-9)
    assert result["expected_loss"][0] == pytest.approx(0.06786799, abs=5e-9)
    assert result["expected_loss"][1] == pytest.approx(3.71462e-6, abs=5e-12)


@pytest.mark.parametrize(
    ("arms", "chance"), [([(4, 8), (9, 3)], 0.98501344), ([(3, 6), (7, 8)], 0.75448916)]
)
def test_known_chance_in_small_samples(arms, chance):
    assert one_test(Beta, arms)["chance_to_beat_control"][1] == pytest.approx(chance, abs=5e-9)


def test_fewer_errors_win_when_lower_is_better():
    result = one_test(Beta, [(101, 901), (71, 931)], lower_is_better=True)
    assert result["chance_to_beat_control"][1] == pytest.approx(0.992, abs=5e-4)
    assert result["expected_loss"][0] == pytest.approx(0.03, abs=1e-4)
    assert result["posterior_mean"][1] == pytest.approx(71 / 1002)
    assert result["hdi_lower"][1] < 0.07 < result["hdi_upper"][1]


def test_integer_betas_match_exact_counting():
    # Beta(a, b) is the a-th smallest of a + b - 1 uniforms, so the chance is hypergeometric.
    for a, b, c, d in np.random.default_rng(1).integers(1, 60, (40, 4)).tolist():
        first, second, draws = a + b - 1, c + d - 1, a + c - 1
        ways = sum(comb(first, k) * comb(second, draws - k) for k in range(a, draws + 1))
        exact = float(Fraction(ways, comb(first + second, draws)))
        chance = one_test(Beta, [(a, b), (c, d)])["chance_to_beat_control"][1]
        assert chance == pytest.approx(exact, abs=1e-9)


def test_tiny_priors_match_mpmath():
    # Most of this mass lies at rates too small for a float. In u = x ** a it is spread evenly.
    a, b, c, d = 0.001, 12, 0.003, 30
    with mpmath.workdps(25):

        def integrand(u):
            x = u ** (1 / mpmath.mpf(c))
            return (1 - x) ** (d - 1) * mpmath.betainc(a, b, 0, x, regularized=True)

        exact = mpmath.quad(integrand, [0, 0.5, 0.9, 0.97, 0.99, 1]) / (c * mpmath.beta(c, d))
    for arms, lower in ([(a, b), (c, d)], False), ([(b, a), (d, c)], True):
        chance = one_test(Beta, arms, lower_is_better=lower)["chance_to_beat_control"][1]
        assert chance == pytest.approx(float(exact), abs=1e-8)


def test_extreme_beta_parameters_give_finite_answers():
    result = summarise_all(Beta(*10 ** np.random.default_rng(5).uniform(-12, 20, (2, 200, 2))))
    assert all(np.isfinite(values[:, 1]).all() for values in result.values())
    assert_allclose(result["chance_to_be_best"].sum(axis=1), 1, atol=1e-6)


BETA_TESTS = {
    "no successes in a billion": [(1, 1e9), (2, 1e9), (1, 5e8)],
    "no failures in a billion": [(1e9, 1), (1e9, 3), (7e8, 1)],
    "a billion at one half": [(5e8, 5e8), (5e8 + 2e4, 5e8 - 2e4)],
    "two units against a billion": [(2, 2), (3e8, 7e8), (1, 3), (3e8 + 1e4, 7e8)],
    "priors below one": [(0.5, 0.5), (0.5, 10.5), (3.5, 0.5), (0.1, 0.2)],
    "fractional counts": [(1.01, 40.7), (2.3, 38.2)],
    "far apart": [(1, 1e9), (5e8, 5e8), (1e9, 1)],
    "twenty arms": [(40 + i, 3000 - 7 * i) for i in range(20)],
}
STUDENT_T_TESTS = {
    "heavy tails": [(2, 0, 1), (2, 1, 3), (2.5, -2, 0.1)],
    "nearly normal": [(1e9, 0, 1), (1e6, 2, 1.1)],
    "huge location": [(30, 1e9, 1), (2, 1e9 + 1, 1), (500, 1e9 - 1, 1e-3)],
    "three units against a billion": [(2, 0, 5), (1e9, 1, 1e-4), (1e9, 1.0001, 1e-4)],
    "far apart": [(2, 0, 1), (40, 1e6, 1), (3, 1e6 + 1, 1)],
    "tiny units": [(9, 1e-30, 1e-31), (9, 1.1e-30, 2e-31)],
    "twenty arms": [(2 + i**2, i / 10, 1 + i % 3) for i in range(20)],
}


@pytest.mark.parametrize("arms", BETA_TESTS.values(), ids=BETA_TESTS)
def test_beta_matches_reference(arms):
    spread = max(stats.beta.std(*arm) for arm in arms)
    assert_matches(one_test(Beta, arms), beta_reference(arms), spread)


@pytest.mark.parametrize("arms", STUDENT_T_TESTS.values(), ids=STUDENT_T_TESTS)
def test_student_t_matches_reference(arms):
    spread = max(scale for _, _, scale in arms)
    assert_matches(one_test(StudentT, arms), student_t_reference(arms), spread)


def test_a_hundred_uniform_arms():
    result = one_test(Beta, [(1, 1)] * 100)
    assert_allclose(result["chance_to_be_best"], 0.01, atol=1e-9)
    assert_allclose(result["expected_loss"], 100 / 101 - 0.5, atol=1e-8)


@pytest.mark.parametrize("a", [0.05, 0.5, 1, 1.0001, 1.1, 2, 7.5, 300, 1099, 1101, 4e8])
@pytest.mark.parametrize("ratio", [1.001, 3, 1e3, 1e9])
def test_beta_hdi(a, ratio):
    b = min(a * ratio, 1e9)
    lower, upper = reference_hdi(a, b)
    result = one_test(Beta, [(a, b), (b, a)])
    tolerance = {"rtol": 0, "atol": 1e-6 * (upper - lower) + 2e-16}
    assert_allclose(result["hdi_lower"], [lower, 1 - upper], **tolerance)
    assert_allclose(result["hdi_upper"], [upper, 1 - lower], **tolerance)


def test_hdi_of_a_monotone_density_touches_the_end():
    result = one_test(Beta, [(1, 50), (50, 1)])
    assert (result["hdi_lower"][0], result["hdi_upper"][1]) == (0, 1)


def test_student_t_hdi():
    result = one_test(StudentT, [(2, 10, 2), (1e9, 0, 1), (5, 3, 0)])
    assert_allclose(result["hdi_lower"], [10 - 2 * 4.30265273, -1.95996399, 3])
    assert_allclose(result["hdi_upper"], [10 + 2 * 4.30265273, 1.95996399, 3])


@pytest.mark.parametrize("point_is_control", [True, False])
def test_point_mass_against_a_continuous_arm(point_is_control):
    arms = [(5, 1e9 + 1, 0), (2, 1e9, 1)]
    order = slice(None, None, 1 if point_is_control else -1)
    result = one_test(StudentT, arms[order])
    # With two degrees of freedom, F(t) = 1/2 + t / (2 sqrt(2 + t^2)).
    chances = np.array([0.5 + 0.5 / 3**0.5, 0.5 - 0.5 / 3**0.5])[order]
    assert_allclose(result["chance_to_be_best"], chances, atol=1e-9)
    assert result["chance_to_beat_control"][1] == pytest.approx(chances[1], abs=1e-9)
    assert_allclose(result["expected_loss"][order], [(3**0.5 - 1) / 2, (3**0.5 + 1) / 2], atol=1e-8)


@pytest.mark.parametrize(("loc", "chance"), [(-1e6, 0), (1e6, 1)])
def test_point_mass_beyond_every_tail(loc, chance):
    result = one_test(StudentT, [(99, 0, 1), (99, loc, 0)])
    assert_allclose(result["chance_to_be_best"], [1 - chance, chance], atol=1e-9)
    assert_allclose(result["expected_loss"], [max(loc, 0), max(-loc, 0)], atol=1e-8)


@pytest.mark.parametrize(("loc", "scale"), [(1, 0), (2, 0), (1, 1e-17)])
def test_point_masses_alone_are_not_compared(loc, scale):
    result = one_test(StudentT, [(5, 1, 0), (5, loc, scale)])
    assert all(np.isnan(result[name]).all() for name in COMPARISONS)
    assert_array_equal(result["posterior_mean"], [1, loc])


def test_only_a_tie_that_matters_gives_nan():
    arms = [(9, 0, 0), (9, 0, 0), (9, 0, 1), (9, -1, 0), (9, -1, 0)]
    result = one_test(StudentT, arms)
    assert_allclose(result["chance_to_be_best"], [NAN, NAN, 0.5, 0, 0], atol=1e-9)
    assert_allclose(result["chance_to_beat_control"], [NAN, NAN, 0.5, NAN, NAN], atol=1e-9)
    assert np.isfinite(result["expected_loss"]).all()


@pytest.mark.parametrize("small", [0, 1, 2])
def test_an_arm_that_does_not_contend_is_still_compared_with_control(small):
    large = [(101, 901), (131, 871)]
    arms = [*large[:small], (1, 3), *large[small:]]
    result = one_test(Beta, arms, contenders=[i != small for i in range(3)])
    assert_allclose(result["chance_to_beat_control"], beta_reference(arms)[0], atol=1e-8)
    for name, expected in zip(COMPARISONS[1:], beta_reference(large)[1:], strict=True):
        assert_allclose(result[name], np.insert(expected, small, NAN), atol=1e-8)


@pytest.mark.parametrize("contenders", [[True, False, True], [False, False, False]])
def test_a_contest_needs_two_present_contenders(contenders):
    result = one_test(Beta, [(4, 8), (9, 3), (NAN, NAN)], contenders)
    assert np.isnan([result["chance_to_be_best"], result["expected_loss"]]).all()
    assert result["chance_to_beat_control"][1] == pytest.approx(0.98501344)


def test_absent_control():
    result = one_test(Beta, [(NAN, NAN), (4, 8), (9, 3)])
    assert np.isnan(result["chance_to_beat_control"]).all()
    assert_allclose(result["chance_to_be_best"], [NAN, 0.01498656, 0.98501344], atol=1e-8)


@pytest.mark.parametrize(
    ("family", "good", "bad"),
    [
        (Beta, (2, 3), [(0, 1), (1, -1), (np.inf, 1), (1, NAN)]),
        (StudentT, (5, 0, 1), [(1, 0, 1), (5, np.inf, 1), (5, 0, -1), (5, 0, NAN), (NAN, 0, 0)]),
    ],
)
def test_impossible_parameters_are_absent(family, good, bad):
    result = one_test(family, [good, *bad, good])
    assert all(np.isnan(values[1:-1]).all() for values in result.values())
    assert result["chance_to_be_best"][0] == pytest.approx(0.5)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (2, 0), (2, 3)])
def test_nothing_to_summarise(shape):
    empty = np.full(shape, NAN)
    for arms in Beta(empty, empty), StudentT(empty, empty, empty):
        result = summarise_all(arms)
        assert tuple(result) == COLUMNS
        assert all(v.shape == shape and np.isnan(v).all() for v in result.values())


@both_families
def test_chances_are_probabilities_and_losses_follow_means(family):
    result = summarise_all(random_arms(family))
    best, beats = result["chance_to_be_best"], result["chance_to_beat_control"][:, 1:]
    assert_allclose(best.sum(axis=1), 1, atol=1e-8)
    assert ((best[:, 1:] >= 0) & (best[:, 1:] <= beats + 1e-9) & (beats <= 1)).all()
    assert (result["expected_loss"] >= 0).all()
    assert np.ptp(result["expected_loss"] + result["posterior_mean"], axis=1).max() < 1e-13


@both_families
def test_two_arms_swap_places_when_lower_is_better(family):
    arms = random_arms(family, arms=2)
    lower_is_better = np.arange(60) % 2 == 0
    one, other = (
        summarise(arms, np.ones((60, 2), bool), flags)
        for flags in (lower_is_better, ~lower_is_better)
    )
    for name in "chance_to_be_best", "expected_loss":
        assert_allclose(one[name], other[name][:, ::-1], atol=1e-8)
    for name in "posterior_mean", "hdi_lower", "hdi_upper":
        assert_array_equal(one[name], other[name])


@both_families
def test_padding_changes_nothing(family):
    arms = random_arms(family)
    padded = family(*(np.insert(v, [1, 3, 5], NAN, axis=1) for v in vars(arms).values()))
    result = summarise_all(padded)
    for name, expected in summarise_all(arms).items():
        assert_array_equal(result[name], np.insert(expected, [1, 3, 5], NAN, axis=1))


@both_families
def test_a_test_does_not_depend_on_its_batch(family, monkeypatch):
    arms = random_arms(family)
    absent = np.random.default_rng(3).random((60, 5)) < 0.3
    arms = family(*(np.where(absent, NAN, v) for v in vars(arms).values()))
    alone = [summarise_all(arms[i : i + 1]) for i in range(60)]
    monkeypatch.setattr(posterior, "_ARMS_PER_BATCH", 40)
    monkeypatch.setattr(quadrature, "_GRID_POINTS", 1000)
    for name, values in summarise_all(arms).items():
        assert_allclose(values, [result[name][0] for result in alone], rtol=0, atol=1e-13)


def test_pdf():
    x = np.array([-0.5, 0, 0.2, 1, 2])[:, None, None]
    a, b = np.array([[1, 2.5, 0.5, NAN]]), np.array([[3, 40, 0.5, NAN]])
    assert_allclose(Beta(a, b).pdf(x), stats.beta.pdf(x, a, b))
    df, loc, scale = np.array([[[2, 1e9, NAN]], [[0, 1, NAN]], [[3, 0.5, NAN]]])
    assert_allclose(StudentT(df, loc, scale).pdf(x), stats.t.pdf(x, df, loc, scale))
    assert_array_equal(StudentT([[5]], [[1]], [[0]]).pdf(x).ravel(), [0, 0, 0, np.inf, 0])
