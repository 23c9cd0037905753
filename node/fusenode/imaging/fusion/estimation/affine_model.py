"""The local affine sensor model, which turns a cell's moments into ML or MAP weights.

The sensors see one level's detail s as a = beta_a s + noise and b = beta_b s + noise. The paper's
offsets alpha lie in the pyramid's base level. With noise variances v_i, and a prior of mean s0 and
variance v_s,

    precision = sum(beta_i^2 / v_i)        ML = sum(beta_i x_i / v_i) / precision
    MAP = (precision ML + s0 / v_s) / (precision + 1 / v_s)

The sensors' covariance C has only three numbers, too few to tell which sensor shows the scene where
they differ. So the model is solved twice. Each time one sensor "leads": its beta is 1, and whatever
only the other sees is added to that other's noise. With V the diagonal matrix of noise variances,
C - V then has rank one. When a leads, the top eigenpair of V^-1/2 C V^-1/2 gives

    beta = (1, C_ab / v_s)        v_s = C_aa - v_a

The two solutions are mixed by the `lead`, the probability that a leads. It follows from each
sensor's "votes": its salience and signal in the cell, plus a share of its votes on coarser levels.
"""

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import (
    AA,
    AB,
    BB,
    IR_LED_WEIGHT_A,
    IR_LED_WEIGHT_B,
    SALIENCE_A,
    SALIENCE_B,
    WEIGHT_A,
    WEIGHT_B,
    WEIGHT_BITS,
    WEIGHT_REFERENCE,
)
from fusenode.jit.kernels import banded_kernel, inlined, rows_of_band
from fusenode.jit.lane_access import load, load_doubled, store
from fusenode.jit.lanes import LANES, Lanes, maximum, minimum, splat, sqrt, to_shorts
from fusenode.jit.planes import FLOAT32, FLOAT_STACK, FLOATS, SHORT_STACK, Plane

# The rows of `state`, which lasts from frame to frame, and of `for_finer`.
COV_AA, COV_BB, COV_AB, LEAD = STATE_ROWS = range(4)
NOISE, PASSED_VOTE_A, PASSED_VOTE_B, SHARED_BIAS = PASSED_DOWN = range(4)
# One row's intermediate results, after its five weights.
RATE, SIGMA_A, SIGMA_B, RHO, SIGMA_SCENE, VOTE_A, VOTE_B = range(5, 12)
WORK_ROWS = 12


_MAX_WEIGHT = 1.99  # What the fixed point can hold.


@inlined
def _window(moments: Plane, moment: int, y: int, x: int) -> Lanes:
    """Returns a moment averaged over a cell and its four neighbours."""
    up, down = max(y - 1, 0), min(y + 1, moments.shape[0] - 1)
    across = load(moments, (y, moment, x - 1)) + load(moments, (y, moment, x + 1))
    along = load(moments, (up, moment, x)) + load(moments, (down, moment, x))
    return (across + along + load(moments, (y, moment, x))) * (1 / 5)


@inlined
def _clip(x: Lanes, low: float, high: float) -> Lanes:
    return minimum(maximum(x, low), high)


@inlined
def _bounded(weight: Lanes) -> Lanes:
    return _clip(weight, -_MAX_WEIGHT, _MAX_WEIGHT)


@inlined
def _mix(x: Lanes, y: Lanes, share_of_y: Lanes) -> Lanes:
    return x + share_of_y * (y - x)


@inlined
def _update_covariance(
    y: int, moments: Plane, state: Plane, work: Plane, noise: float, slowest: float
) -> None:
    """Updates the running covariance C: slowly where it is steady, and at once where it jumps."""
    for x in range(0, work.shape[1], LANES):
        aa, cov_aa = _window(moments, AA, y, x), load(state, (y, COV_AA, x))
        bb, cov_bb = _window(moments, BB, y, x), load(state, (y, COV_BB, x))
        ab, cov_ab = _window(moments, AB, y, x), load(state, (y, COV_AB, x))
        energy = (aa + cov_aa) + (bb + cov_bb) + noise
        change = ((aa - cov_aa) * (aa - cov_aa) + (bb - cov_bb) * (bb - cov_bb)) / (energy * energy)
        rate = minimum(slowest + FUSION.update_rate_per_change * change, 1)
        store(state, (y, COV_AA, x), _mix(cov_aa, aa, rate))
        store(state, (y, COV_BB, x), _mix(cov_bb, bb, rate))
        store(state, (y, COV_AB, x), _mix(cov_ab, ab, rate))
        store(work, (RATE, x), rate)


@inlined
def _estimate_signals(
    y: int, state: Plane, work: Plane, noise_a: float, noise_b: float, margin: float
) -> None:
    """Computes each sensor's standard deviation without its noise, and their correlation rho."""
    for x in range(0, work.shape[1], LANES):
        signal_a = maximum(
            load(state, (y, COV_AA, x)) - margin * noise_a, FUSION.min_signal_share * noise_a
        )
        signal_b = maximum(
            load(state, (y, COV_BB, x)) - margin * noise_b, FUSION.min_signal_share * noise_b
        )
        sigma_a, sigma_b = sqrt(signal_a), sqrt(signal_b)
        store(work, (SIGMA_A, x), sigma_a)
        store(work, (SIGMA_B, x), sigma_b)
        store(work, (RHO, x), _clip(load(state, (y, COV_AB, x)) / (sigma_a * sigma_b), -1, 1))


@inlined
def _update_lead(
    y: int, moments: Plane, state: Plane, work: Plane, coarser: Plane, softness: float
) -> None:
    """Updates the probability that the visible sensor leads.

    Details of opposite polarity would cancel in an average. Where rho is negative, the choice is
    therefore made sharper, and is given hysteresis.
    """
    for x in range(0, work.shape[1], LANES):
        votes_a = load(moments, (y, SALIENCE_A, x)) + load(work, (SIGMA_A, x))
        votes_b = load(moments, (y, SALIENCE_B, x)) + load(work, (SIGMA_B, x))
        if coarser.size:
            votes_a += load_doubled(coarser, (y >> 1, PASSED_VOTE_A, x >> 1))
            votes_b += load_doubled(coarser, (y >> 1, PASSED_VOTE_B, x >> 1))
        before, both = load(state, (y, LEAD, x)), votes_a + votes_b
        opposed = maximum(0 - load(work, (RHO, x)), 0)
        margin = votes_a - votes_b + FUSION.lead_hysteresis * opposed * (before - 0.5) * both
        lead = _clip(
            0.5 + margin / (2 * softness * (1 - FUSION.lead_hardening * opposed) * both), 0, 1
        )
        store(state, (y, LEAD, x), _mix(before, lead, load(work, (RATE, x))))
        store(work, (VOTE_A, x), votes_a)
        store(work, (VOTE_B, x), votes_b)


@inlined
def _pass_to_finer_level(
    y: int, moments: Plane, work: Plane, coarser: Plane, for_finer: Plane
) -> None:
    """Computes the votes that the cells of the next finer level start with.

    A structure that both sensors show on this level is one object, even if parallax splits it into
    two edges on finer levels. To draw only one of them, one sensor gets a bias of extra votes: the
    visible one, unless the IR is clearly stronger. The bias is positive for a and negative for b.
    """
    for x in range(0, work.shape[1], LANES):
        votes_a, votes_b = _window(moments, SALIENCE_A, y, x), _window(moments, SALIENCE_B, y, x)
        rho, bias = load(work, (RHO, x)), splat(0)
        if coarser.size:
            bias = load_doubled(coarser, (y >> 1, SHARED_BIAS, x >> 1))
        margin = (FUSION.shared_visible_preference * votes_a - votes_b + bias) / (
            votes_a + votes_b + 1e-3
        )
        shared = maximum(rho * rho - FUSION.shared_min_correlation, 0) * minimum(votes_a, votes_b)
        bias += (
            FUSION.shared_bias_gain * shared * _clip(margin / FUSION.shared_bias_softness, -1, 1)
        )
        bias = _clip(bias, 0 - FUSION.max_shared_bias * votes_b, FUSION.max_shared_bias * votes_a)
        store(for_finer, (y, SHARED_BIAS, x), bias)
        store(
            for_finer,
            (y, PASSED_VOTE_A, x),
            FUSION.coarser_vote_share * load(work, (VOTE_A, x)) + maximum(bias, 0),
        )
        store(
            for_finer,
            (y, PASSED_VOTE_B, x),
            FUSION.coarser_vote_share * load(work, (VOTE_B, x)) - minimum(bias, 0),
        )


@inlined
def _led_by(
    own: Lanes, other: Lanes, rho: Lanes, own_noise: float, other_noise: float
) -> tuple[Lanes, Lanes]:
    """Returns the ML weights of the leading sensor and of the other one.

    `own` and `other` are the standard deviations of their signals. With beta = rho other / own and
    v = other_noise + (1 - rho^2) other^2, the weights are (1 / own_noise, beta / v) / precision. To
    need only one division, each term is multiplied by own^2 own_noise v.
    """
    shared = rho * other
    of_own = (other_noise + (other - shared) * (other + shared)) * own * own
    scale = 1 / (of_own + shared * shared * own_noise)
    return of_own * scale, shared * own * own_noise * scale


@inlined
def _weights_by_leader(
    work: Plane, x: int, trust: Lanes, noise_a: float, noise_b: float
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Returns the ML weights of a and b when a leads, and then those when b leads."""
    sigma_a, sigma_b, rho = load(work, (SIGMA_A, x)), load(work, (SIGMA_B, x)), load(work, (RHO, x))
    a_of_a, b_of_a = _led_by(sigma_a, sigma_b, trust * rho, noise_a, noise_b)
    b_of_b, a_of_b = _led_by(sigma_b, sigma_a, trust * rho, noise_b, noise_a)
    unshared = FUSION.follower_share * trust * (1 - rho * rho)
    return a_of_a, b_of_a + unshared, a_of_b + unshared, b_of_b


@inlined
def _ml_weights(
    y: int,
    state: Plane,
    ir_trust: Plane,
    work: Plane,
    noise_a: float,
    noise_b: float,
    model_variance: Plane,
) -> None:
    """Mixes the two sets of ML weights. The sensors' disagreement sets `model_variance`."""
    for x in range(0, work.shape[1], LANES):
        sigma_a, sigma_b, rho = (
            load(work, (SIGMA_A, x)),
            load(work, (SIGMA_B, x)),
            load(work, (RHO, x)),
        )
        trust = load(ir_trust, (y, x))
        a_of_a, b_of_a, a_of_b, b_of_b = _weights_by_leader(work, x, trust, noise_a, noise_b)
        ir_lead, weaker = trust * (1 - load(state, (y, LEAD, x))), minimum(sigma_a, sigma_b)
        store(work, (WEIGHT_A, x), _mix(a_of_a, a_of_b, ir_lead))
        store(work, (WEIGHT_B, x), _mix(b_of_a, b_of_b, ir_lead))
        store(work, (SIGMA_SCENE, x), _mix(sigma_a, sigma_b, ir_lead))
        store(
            model_variance,
            (y, x),
            FUSION.disagreement_error * trust * (1 - rho * rho) * weaker * weaker,
        )


@inlined
def _map_weights(
    y: int,
    work: Plane,
    coarser: Plane,
    for_finer: Plane,
    noise_a: float,
    noise_b: float,
    noise_share: float,
    model_variance: Plane,
) -> None:
    """Shrinks the ML weights towards the prior, by gain = v_s / (v_s + the ML variance).

    The posterior variance has two parts. The signal that is lost is added to `model_variance`. The
    noise that remains is summed over the levels in `for_finer`.
    """
    for x in range(0, work.shape[1], LANES):
        weight_a, weight_b, sigma = (
            load(work, (WEIGHT_A, x)),
            load(work, (WEIGHT_B, x)),
            load(work, (SIGMA_SCENE, x)),
        )
        ml_variance = weight_a * weight_a * noise_a + weight_b * weight_b * noise_b
        gain = sigma * sigma / (sigma * sigma + noise_share * ml_variance)
        store(work, (WEIGHT_A, x), _bounded(gain * weight_a))
        store(work, (WEIGHT_B, x), _bounded(gain * weight_b))
        store(work, (WEIGHT_REFERENCE, x), 1 - gain)
        missed = ((1 - gain) * (1 - gain) + FUSION.gain_error) * sigma * sigma
        store(model_variance, (y, x), load(model_variance, (y, x)) + missed)
        noise = gain * gain * ml_variance
        if coarser.size:
            noise += load_doubled(coarser, (y >> 1, NOISE, x >> 1))
        store(for_finer, (y, NOISE, x), noise)


@inlined
def _map_weights_by_leader(
    y: int, ir_trust: Plane, work: Plane, noise_a: float, noise_b: float
) -> None:
    """Stores the MAP weights for each leader, so that the finer level's lead can mix them."""
    for x in range(0, work.shape[1], LANES):
        trust, gain = load(ir_trust, (y, x)), 1 - load(work, (WEIGHT_REFERENCE, x))
        a_of_a, b_of_a, a_of_b, b_of_b = _weights_by_leader(work, x, trust, noise_a, noise_b)
        store(work, (WEIGHT_A, x), _bounded(gain * a_of_a))
        store(work, (WEIGHT_B, x), _bounded(gain * b_of_a))
        store(work, (IR_LED_WEIGHT_A, x), _bounded(gain * _mix(a_of_a, a_of_b, trust)))
        store(work, (IR_LED_WEIGHT_B, x), _bounded(gain * _mix(b_of_a, b_of_b, trust)))


@inlined
def _to_quad_columns(y: int, work: Plane, weights: Plane) -> None:
    """Interpolates each weight along the row, and writes it in fixed point."""
    columns, quarter = work.shape[1], 2**WEIGHT_BITS // 4
    for which in range(weights.shape[1]):
        store(work, (which, -LANES), work[which, 0])
        store(work, (which, columns), work[which, columns - 1])
        for x in range(0, columns, LANES):
            centre = 3 * quarter * load(work, (which, x))
            even = centre + quarter * load(work, (which, x - 1))
            odd = centre + quarter * load(work, (which, x + 1))
            store(weights, (y, which, 2 * x), to_shorts(even, odd))


@banded_kernel((*[FLOAT_STACK] * 5, FLOATS, *[FLOAT32] * 5, SHORT_STACK, FLOATS))
def weigh(
    band: int,
    bands: int,
    moments: Plane,
    state: Plane,
    coarser: Plane,
    for_finer: Plane,
    scratch: Plane,
    ir_trust: Plane,
    noise_a: float,
    noise_b: float,
    softness: float,
    frame_share: float,
    noise_share: float,
    weights: Plane,
    model_variance: Plane,
) -> None:
    """Updates the state of each cell of one level, and computes its weights and variance.

    Args:
        band: The band of rows to work on.
        bands: The number of bands.
        moments: This frame's moments, from `pyramid.measure`.
        state: The running covariance and lead, which are updated.
        coarser: The `for_finer` of the next coarser level, or an empty array.
        for_finer: Receives the noise variance and the votes for the next finer level.
        scratch: Working rows for each band.
        ir_trust: From 0 to 1, how far each cell may use the IR.
        noise_a: The visible sensor's noise variance on this level.
        noise_b: The IR sensor's.
        softness: The margin, as a share of all votes, at which a sensor leads completely.
        frame_share: The smallest weight of this frame in the running covariance.
        noise_share: The share of the noise that the temporal filter will leave. Zero gives ML.
        weights: Receives the weights, in fixed point.
        model_variance: Receives the variance that averaging over time cannot remove.
    """
    rows, work = moments.shape[0], scratch[band]
    slowest = max(frame_share, FUSION.min_update_rate)
    margin = 1 + FUSION.noise_margin * slowest**0.5
    for y in rows_of_band(band, bands, rows):
        _update_covariance(y, moments, state, work, noise_a + noise_b, slowest)
        _estimate_signals(y, state, work, noise_a, noise_b, margin)
        _update_lead(y, moments, state, work, coarser, softness)
        _ml_weights(y, state, ir_trust, work, noise_a, noise_b, model_variance)
        _map_weights(y, work, coarser, for_finer, noise_a, noise_b, noise_share, model_variance)
        if for_finer.shape[1] > SHARED_BIAS:  # There is a finer level.
            _pass_to_finer_level(y, moments, work, coarser, for_finer)
        if weights.shape[1] > IR_LED_WEIGHT_B:
            _map_weights_by_leader(y, ir_trust, work, noise_a, noise_b)
        _to_quad_columns(y, work, weights)
