"""The local affine model: from a cell's moments to the weights of its ML or MAP estimate.

The sensors see one level's detail s as a = beta_a s + noise and b = beta_b s + noise; the offsets
alpha lie in the pyramid's base. With noise variances v_i, and a prior of mean s0 and variance v_s,

    precision = sum(beta_i^2 / v_i)        ML = sum(beta_i x_i / v_i) / precision
    MAP = (precision ML + s0 / v_s) / (precision + 1 / v_s)

Two sensors' covariance C has three numbers, which cannot also say whose is the part that they do
not share. So there are two accounts. In each, one sensor leads, and whatever the other sees on its
own is added to that one's noise. C - V then has rank one, and the top eigenpair of V^-1/2 C V^-1/2
gives beta = (1, C_ab / v_s) and v_s = C_aa - v_a when a leads. The accounts are averaged by how
salient each sensor is. The weights are interpolated between cells.
"""

from numba import float32

from fusenode.imaging.fusion.kernels import banded_kernel, inlined, rows_of_band
from fusenode.imaging.fusion.planes import FLOAT_STACK, FLOATS, SHORT_STACK, Plane
from fusenode.imaging.fusion.pyramid import (
    AA,
    AB,
    BB,
    IR_OF_A,
    IR_OF_B,
    OF_A,
    OF_B,
    OF_REFERENCE,
    SALIENCE_A,
    SALIENCE_B,
    WEIGHT_BITS,
)
from fusenode.jit.lane_access import load, load_doubled, store
from fusenode.jit.lanes import LANES, Lanes, maximum, minimum, splat, sqrt, to_shorts

# What a cell remembers from frame to frame, and what it hands on to the finer cells under it.
COV_AA, COV_BB, COV_AB, LEAD = MEMORIES = range(4)
NOISE, FOR_A, FOR_B, CLAIM = BEQUESTS = range(4)
# One row's intermediate results, after its five weights.
RATE, SIZE_A, SIZE_B, RHO, SCENE_SIZE, VOTE_A, VOTE_B = range(5, 12)
WORK_ROWS = 12

SLOWEST_RATE = 0.15  # A steady cell's statistics average about six frames.
RATE_PER_CHANGE = 1.5
NOISE_MARGIN = 0.2  # A sample of noise often exceeds its variance by this share; that is no signal.
LEAST_SIGNAL = 0.03  # Of the noise variance: nowhere is the scene known to be perfectly flat.

CONTEXT = 0.4  # The share of a cell's votes that the finer cells under it inherit.
HYSTERESIS = 0.3
HARDENING = 0.8
CLAIM_CORRELATION = 0.45  # Squared. Coarse cells hold few samples, and reach less by chance.
CLAIM_STRENGTH = 15.0
CLAIM_FAVOUR = 1.12
CLAIM_SOFTNESS = 0.05
CLAIM_REACH = 1.6  # No claim outweighs this many times the salience of its own sensor nearby.

FOLLOWER_SHARE = 0.1  # Of what only the other sensor sees, this much still belongs to the scene.

# Errors that the model does not foresee, as shares of a variance. Fitted on known scenes.
DISPUTE = 0.12  # Of the weaker sensor's signal, where the two disagree.
GAIN_ERROR = 0.002  # Of the scene's: the leading sensor's beta is not exactly 1.

_MAX_WEIGHT = 1.99  # What the fixed point can hold.


@inlined
def _window(moments: Plane, moment: int, y: int, x: int) -> Lanes:
    """A moment averaged over a cell and its four neighbours."""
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
def _track(
    y: int, moments: Plane, memory: Plane, work: Plane, noise: float, slowest: float
) -> None:
    """Updates the covariance: slowly where it is steady, and at once where it jumps."""
    for x in range(0, work.shape[1], LANES):
        aa, cov_aa = _window(moments, AA, y, x), load(memory, (y, COV_AA, x))
        bb, cov_bb = _window(moments, BB, y, x), load(memory, (y, COV_BB, x))
        ab, cov_ab = _window(moments, AB, y, x), load(memory, (y, COV_AB, x))
        energy = (aa + cov_aa) + (bb + cov_bb) + noise
        change = ((aa - cov_aa) * (aa - cov_aa) + (bb - cov_bb) * (bb - cov_bb)) / (energy * energy)
        rate = minimum(slowest + RATE_PER_CHANGE * change, 1)
        store(memory, (y, COV_AA, x), _mix(cov_aa, aa, rate))
        store(memory, (y, COV_BB, x), _mix(cov_bb, bb, rate))
        store(memory, (y, COV_AB, x), _mix(cov_ab, ab, rate))
        store(work, (RATE, x), rate)


@inlined
def _signals(
    y: int, memory: Plane, work: Plane, noise_a: float, noise_b: float, margin: float
) -> None:
    """The standard deviation of what each sensor sees apart from noise, and their correlation."""
    for x in range(0, work.shape[1], LANES):
        signal_a = maximum(load(memory, (y, COV_AA, x)) - margin * noise_a, LEAST_SIGNAL * noise_a)
        signal_b = maximum(load(memory, (y, COV_BB, x)) - margin * noise_b, LEAST_SIGNAL * noise_b)
        size_a, size_b = sqrt(signal_a), sqrt(signal_b)
        store(work, (SIZE_A, x), size_a)
        store(work, (SIZE_B, x), size_b)
        store(work, (RHO, x), _clip(load(memory, (y, COV_AB, x)) / (size_a * size_b), -1, 1))


@inlined
def _choose(
    y: int, moments: Plane, memory: Plane, work: Plane, coarser: Plane, softness: float
) -> None:
    """Updates the lead: the probability that the scene is as the visible camera has it.

    Opposite polarities would cancel in an average, so there the choice is hard, and it sticks.
    """
    for x in range(0, work.shape[1], LANES):
        for_a = load(moments, (y, SALIENCE_A, x)) + load(work, (SIZE_A, x))
        for_b = load(moments, (y, SALIENCE_B, x)) + load(work, (SIZE_B, x))
        if coarser.size:
            for_a += load_doubled(coarser, (y >> 1, FOR_A, x >> 1))
            for_b += load_doubled(coarser, (y >> 1, FOR_B, x >> 1))
        before, both = load(memory, (y, LEAD, x)), for_a + for_b
        opposed = maximum(0 - load(work, (RHO, x)), 0)
        margin = for_a - for_b + HYSTERESIS * opposed * (before - 0.5) * both
        lead = _clip(0.5 + margin / (2 * softness * (1 - HARDENING * opposed) * both), 0, 1)
        store(memory, (y, LEAD, x), _mix(before, lead, load(work, (RATE, x))))
        store(work, (VOTE_A, x), for_a)
        store(work, (VOTE_B, x), for_b)


@inlined
def _bequeath(y: int, moments: Plane, work: Plane, coarser: Plane, bequest: Plane) -> None:
    """Tells the finer cells what their surroundings favour.

    What both sensors show on this level is one thing, even if parallax splits it on finer ones.
    One sensor claims it, the visible one unless the IR is clearly stronger, and the claim is large
    enough to outvote the other's copy. It is positive for a, and negative for b.
    """
    for x in range(0, work.shape[1], LANES):
        for_a, for_b = _window(moments, SALIENCE_A, y, x), _window(moments, SALIENCE_B, y, x)
        rho, claim = load(work, (RHO, x)), splat(0)
        if coarser.size:
            claim = load_doubled(coarser, (y >> 1, CLAIM, x >> 1))
        margin = (CLAIM_FAVOUR * for_a - for_b + claim) / (for_a + for_b + 1e-3)
        shared = maximum(rho * rho - CLAIM_CORRELATION, 0) * minimum(for_a, for_b)
        claim += CLAIM_STRENGTH * shared * _clip(margin / CLAIM_SOFTNESS, -1, 1)
        claim = _clip(claim, 0 - CLAIM_REACH * for_b, CLAIM_REACH * for_a)
        store(bequest, (y, CLAIM, x), claim)
        store(bequest, (y, FOR_A, x), CONTEXT * load(work, (VOTE_A, x)) + maximum(claim, 0))
        store(bequest, (y, FOR_B, x), CONTEXT * load(work, (VOTE_B, x)) - minimum(claim, 0))


@inlined
def _led_by(
    own: Lanes, other: Lanes, rho: Lanes, own_noise: float, other_noise: float
) -> tuple[Lanes, Lanes]:
    """The ML weights of the leading sensor and of the other, given the sizes of their signals.

    With beta = rho other / own, and v = other_noise + (1 - rho^2) other^2, they are
    (1 / own_noise, beta / v) / precision. Each term is here multiplied by own^2 own_noise v.
    """
    shared = rho * other
    of_own = (other_noise + (other - shared) * (other + shared)) * own * own
    scale = 1 / (of_own + shared * shared * own_noise)
    return of_own * scale, shared * own * own_noise * scale


@inlined
def _accounts(
    work: Plane, x: int, trust: Lanes, noise_a: float, noise_b: float
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The ML weights of a and b when a leads, and then when b does."""
    size_a, size_b, rho = load(work, (SIZE_A, x)), load(work, (SIZE_B, x)), load(work, (RHO, x))
    a_of_a, b_of_a = _led_by(size_a, size_b, trust * rho, noise_a, noise_b)
    b_of_b, a_of_b = _led_by(size_b, size_a, trust * rho, noise_b, noise_a)
    unshared = FOLLOWER_SHARE * trust * (1 - rho * rho)
    return a_of_a, b_of_a + unshared, a_of_b + unshared, b_of_b


@inlined
def _likelihood(
    y: int,
    memory: Plane,
    ir_trust: Plane,
    work: Plane,
    noise_a: float,
    noise_b: float,
    doubt: Plane,
) -> None:
    """The ML weights. `doubt` gets the variance that is due to the sensors' disagreement."""
    for x in range(0, work.shape[1], LANES):
        size_a, size_b, rho = load(work, (SIZE_A, x)), load(work, (SIZE_B, x)), load(work, (RHO, x))
        trust = load(ir_trust, (y, x))
        a_of_a, b_of_a, a_of_b, b_of_b = _accounts(work, x, trust, noise_a, noise_b)
        ir_lead, weaker = trust * (1 - load(memory, (y, LEAD, x))), minimum(size_a, size_b)
        store(work, (OF_A, x), _mix(a_of_a, a_of_b, ir_lead))
        store(work, (OF_B, x), _mix(b_of_a, b_of_b, ir_lead))
        store(work, (SCENE_SIZE, x), _mix(size_a, size_b, ir_lead))
        store(doubt, (y, x), DISPUTE * trust * (1 - rho * rho) * weaker * weaker)


@inlined
def _posterior(
    y: int,
    work: Plane,
    coarser: Plane,
    bequest: Plane,
    noise_a: float,
    noise_b: float,
    noise_share: float,
    doubt: Plane,
) -> None:
    """From ML to MAP. The posterior variance splits into noise let through and signal held back."""
    for x in range(0, work.shape[1], LANES):
        of_a, of_b, size = load(work, (OF_A, x)), load(work, (OF_B, x)), load(work, (SCENE_SIZE, x))
        ml_variance = of_a * of_a * noise_a + of_b * of_b * noise_b
        gain = size * size / (size * size + noise_share * ml_variance)
        store(work, (OF_A, x), _bounded(gain * of_a))
        store(work, (OF_B, x), _bounded(gain * of_b))
        store(work, (OF_REFERENCE, x), 1 - gain)
        missed = ((1 - gain) * (1 - gain) + GAIN_ERROR) * size * size
        store(doubt, (y, x), load(doubt, (y, x)) + missed)
        noise = gain * gain * ml_variance
        if coarser.size:
            noise += load_doubled(coarser, (y >> 1, NOISE, x >> 1))
        store(bequest, (y, NOISE, x), noise)


@inlined
def _unmix(y: int, ir_trust: Plane, work: Plane, noise_a: float, noise_b: float) -> None:
    """Gives each account's MAP weights separately, for the finer level's lead to mix."""
    for x in range(0, work.shape[1], LANES):
        trust, gain = load(ir_trust, (y, x)), 1 - load(work, (OF_REFERENCE, x))
        a_of_a, b_of_a, a_of_b, b_of_b = _accounts(work, x, trust, noise_a, noise_b)
        store(work, (OF_A, x), _bounded(gain * a_of_a))
        store(work, (OF_B, x), _bounded(gain * b_of_a))
        store(work, (IR_OF_A, x), _bounded(gain * _mix(a_of_a, a_of_b, trust)))
        store(work, (IR_OF_B, x), _bounded(gain * _mix(b_of_a, b_of_b, trust)))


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


@banded_kernel((*[FLOAT_STACK] * 5, FLOATS, *[float32] * 5, SHORT_STACK, FLOATS))
def weigh(
    band: int,
    bands: int,
    moments: Plane,
    memory: Plane,
    coarser: Plane,
    bequest: Plane,
    scratch: Plane,
    ir_trust: Plane,
    noise_a: float,
    noise_b: float,
    softness: float,
    frame_share: float,
    noise_share: float,
    weights: Plane,
    doubt: Plane,
) -> None:
    """Updates each cell's `memory`, and finds its `weights`.

    `coarser` is the `bequest` of the level above, or empty. `frame_share` is the least weight of
    this frame's moments. `noise_share` is how much of its noise will be left after averaging over
    time; zero gives ML. `doubt` gets the variance that no such averaging removes.
    """
    rows, work = moments.shape[0], scratch[band]
    slowest = max(frame_share, SLOWEST_RATE)
    margin = 1 + NOISE_MARGIN * slowest**0.5
    for y in rows_of_band(band, bands, rows):
        _track(y, moments, memory, work, noise_a + noise_b, slowest)
        _signals(y, memory, work, noise_a, noise_b, margin)
        _choose(y, moments, memory, work, coarser, softness)
        _likelihood(y, memory, ir_trust, work, noise_a, noise_b, doubt)
        _posterior(y, work, coarser, bequest, noise_a, noise_b, noise_share, doubt)
        if bequest.shape[1] > CLAIM:  # There is a finer level.
            _bequeath(y, moments, work, coarser, bequest)
        if weights.shape[1] > IR_OF_B:
            _unmix(y, ir_trust, work, noise_a, noise_b)
        _to_quad_columns(y, work, weights)
