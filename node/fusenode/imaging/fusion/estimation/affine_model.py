"""The local affine sensor model, which turns a cell's moments into ML or MAP weights.

Sensor i sees one level's detail s as x_i = beta_i s + noise. The paper's offsets alpha lie in the
pyramid's base level and in `warm_bodies`. With noise variances v_i, and a prior of mean s0 and
variance v_s,

    precision = sum(beta_i^2 / v_i)        ML = sum(beta_i x_i / v_i) / precision
    MAP = (precision ML + s0 / v_s) / (precision + 1 / v_s)

The sensors' covariance C does not tell which of them shows the scene where they differ. So the
model is solved once for each sensor l, which then "leads": its beta is 1, and whatever another
sensor sees that it does not is added to that other's noise. With V the diagonal matrix of noise
variances, the top eigenpair of V^-1/2 C V^-1/2 then gives

    beta_i = C_il / v_s        v_s = C_ll - v_l

The solutions are mixed by each sensor's `lead`, the probability that it leads. That follows from
its "votes": its salience and signal in the cell, plus a share of its votes on coarser levels.
"""

import math

from fusenode.imaging.fusion.estimation.body_finding import COMPRESSION, GAIN, MATTE, ONE
from fusenode.imaging.fusion.estimation.trust import CURRENT, IN_VIEW, TRUST
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.pyramid import (
    AGE_DOUBT,
    BRIGHTNESS,
    CLIPPED,
    IS_DOUBTED,
    PRODUCT,
    SALIENCE,
    WEIGHT_BITS,
    noise_at,
)
from fusenode.jit.kernels import banded_kernel, inlined, rows_of_band
from fusenode.jit.lane_access import load, load_doubled, prefetch, store
from fusenode.jit.lanes import LANES, Lanes, clip, maximum, minimum, splat, sqrt, to_shorts, total
from fusenode.jit.planes import (
    BOOLEAN,
    FLOAT32,
    FLOAT_STACKS,
    FLOATS,
    SENSOR_FLAGS,
    SHORT_STACK,
    Plane,
)

# `state` lasts from frame to frame, and is indexed like the moments. C_ij is at COVARIANCE + j.
LEAD, COVARIANCE = range(2)
# What a level passes to the next finer one, besides its noise, for each sensor.
PASSED_VOTES, SHARED_BIAS = PASSED_DOWN = range(2)
# One row's intermediate results for each sensor. The correlation rho_ij is at _RHO + j.
_NOISE, _TRUST, _SIGMA, _VOTES, _SCORE, _WEIGHT, _RHO = range(7)
# Those that belong to the cell come after them, in the place of the first sensor.
_RATE, _OPPOSED, _SCALE, _SIGMA_SCENE, _LEADS_WEIGHT, _PRIOR_WEIGHT = range(_RHO + 4, _RHO + 10)
WORK_ROWS = _PRIOR_WEIGHT + 1

_MAX_WEIGHT = 1.99  # What the fixed point can hold.
_CONTRAST_SAMPLES = 12  # On each axis.


@inlined
def _window(moments: Plane, moment: int, i: int, y: int, x: int) -> Lanes:
    """Returns a moment averaged over a cell and its four neighbours."""
    up, down = max(y - 1, 0), min(y + 1, moments.shape[0] - 1)
    across = load(moments, (y, moment, i, x - 1)) + load(moments, (y, moment, i, x + 1))
    along = load(moments, (up, moment, i, x)) + load(moments, (down, moment, i, x))
    return (across + along + load(moments, (y, moment, i, x))) * (1 / 5)


@inlined
def _mix(x: Lanes, y: Lanes, share_of_y: Lanes) -> Lanes:
    return x + share_of_y * (y - x)


@inlined
def _mean_contrast(count: int, moments: Plane) -> float:
    """Returns the strongest sensor's standard deviation, averaged over a sample of the cells."""
    rows, columns, sigmas = moments.shape[0], moments.shape[3], 0.0
    for row in range(_CONTRAST_SAMPLES):
        y = rows * (2 * row + 1) // (2 * _CONTRAST_SAMPLES)
        for column in range(_CONTRAST_SAMPLES):
            x, energy = columns * (2 * column + 1) // (2 * _CONTRAST_SAMPLES), 0.0
            for i in range(count):
                energy = max(energy, moments[y, PRODUCT + i, i, x])
            sigmas += math.sqrt(energy)
    return sigmas / _CONTRAST_SAMPLES**2


@inlined
def _update_variances(
    count: int, y: int, moments: Plane, sensors: Plane, state: Plane, work: Plane, slowest: float
) -> None:
    """Updates C's diagonal: slowly where it is steady, and at once where it jumps.

    Sigma is each sensor's standard deviation without its noise.
    """
    margin = 1 + FUSION.noise_margin * slowest**0.5
    for x in range(0, work.shape[2], LANES):
        energy = change = splat(0)
        for i in range(count):
            now = _window(moments, PRODUCT + i, i, y, x)
            before = load(state, (y, COVARIANCE + i, i, x))
            noise = noise_at(load(moments, (y, BRIGHTNESS, i, x)), sensors, i)
            energy, change = (
                energy + (now + before + noise),
                change + (now - before) * (now - before),
            )
            store(work, (_NOISE, i, x), noise)
            store(work, (_SIGMA, i, x), now)
        rate = minimum(slowest + FUSION.update_rate_per_change * change / (energy * energy), 1)
        store(work, (_RATE, 0, x), rate)
        store(work, (_OPPOSED, 0, x), 0)
    for i in range(count):
        for x in range(0, work.shape[2], LANES):
            before, noise = load(state, (y, COVARIANCE + i, i, x)), load(work, (_NOISE, i, x))
            variance = _mix(before, load(work, (_SIGMA, i, x)), load(work, (_RATE, 0, x)))
            store(state, (y, COVARIANCE + i, i, x), variance)
            signal = maximum(variance - margin * noise, FUSION.min_signal_share * noise)
            store(work, (_SIGMA, i, x), sqrt(signal))


@inlined
def _update_correlations(count: int, y: int, moments: Plane, state: Plane, work: Plane) -> None:
    """Updates the rest of C, and finds rho and the most negative rho of each cell."""
    for i in range(count):
        for j in range(i):
            for x in range(0, work.shape[2], LANES):
                before = load(state, (y, COVARIANCE + j, i, x))
                now = _window(moments, PRODUCT + j, i, y, x)
                covariance = _mix(before, now, load(work, (_RATE, 0, x)))
                store(state, (y, COVARIANCE + j, i, x), covariance)
                sigmas = load(work, (_SIGMA, i, x)) * load(work, (_SIGMA, j, x))
                rho = clip(covariance / sigmas, -1, 1)
                store(work, (_RHO + j, i, x), rho)
                store(work, (_OPPOSED, 0, x), maximum(load(work, (_OPPOSED, 0, x)), 0 - rho))


@inlined
def _count_votes(
    count: int,
    y: int,
    moments: Plane,
    sensors: Plane,
    trusts: Plane,
    coarser: Plane,
    work: Plane,
) -> None:
    for i in range(count):
        is_doubted = sensors[i, IS_DOUBTED] > 0
        for x in range(0, work.shape[2], LANES):
            votes = load(moments, (y, SALIENCE, i, x)) + load(work, (_SIGMA, i, x))
            if coarser.size:
                votes += load_doubled(coarser, (y >> 1, PASSED_VOTES, i, x >> 1))
            trust = load(trusts, (TRUST, i, y, x)) if is_doubted else splat(1)
            store(work, (_TRUST, i, x), trust)
            store(work, (_VOTES, i, x), trust * votes + 1e-6)


@inlined
def _update_leads(count: int, y: int, state: Plane, work: Plane, softness: float) -> None:
    """Updates the probability that each sensor leads, which is never above its trust.

    Details of opposite polarity would cancel in an average. Where rho is negative, the choice is
    therefore made sharper, and is given hysteresis.
    """
    for x in range(0, work.shape[2], LANES):
        opposed, most, scores = load(work, (_OPPOSED, 0, x)), splat(0), splat(0)
        for i in range(count):
            favour = FUSION.lead_hysteresis * opposed * (load(state, (y, LEAD, i, x)) - 0.5)
            votes = load(work, (_VOTES, i, x)) * (1 + favour)
            store(work, (_SCORE, i, x), votes)
            most = maximum(most, votes)
        slope = 1 / (2 * softness * (1 - FUSION.lead_hardening * opposed) * most)
        for i in range(count):
            score = maximum(1 - slope * (most - load(work, (_SCORE, i, x))), 0)
            store(work, (_SCORE, i, x), score)
            scores += score
        store(work, (_SCALE, 0, x), 1 / scores)
    for x in range(0, work.shape[2], LANES):
        scale, rate, rest = load(work, (_SCALE, 0, x)), load(work, (_RATE, 0, x)), splat(1)
        for i in range(count):
            lead = _mix(load(state, (y, LEAD, i, x)), scale * load(work, (_SCORE, i, x)), rate)
            lead = minimum(lead, load(work, (_TRUST, i, x)))
            store(work, (_SCORE, i, x), lead)
            rest = rest - lead
        for i in range(count):  # What is left goes to the first sensors that can take it.
            lead = load(work, (_SCORE, i, x))
            extra = clip(rest, 0, load(work, (_TRUST, i, x)) - lead)
            store(state, (y, LEAD, i, x), lead + extra + 1e-12)  # The offset avoids subnormals.
            rest = rest - extra


@inlined
def _pass_to_finer_level(
    count: int, y: int, moments: Plane, work: Plane, coarser: Plane, for_finer: Plane
) -> None:
    """Computes the votes that the cells of the next finer level start with.

    A structure that two sensors show on this level is one object, even if parallax splits it into
    two edges on finer levels. To draw only one of them, one sensor gets a bias of extra votes: the
    earlier one, unless the later one is clearly stronger.
    """
    for i in range(count):
        for x in range(0, work.shape[2], LANES):
            bias = splat(0)
            if coarser.size:
                bias = load_doubled(coarser, (y >> 1, SHARED_BIAS, i, x >> 1))
            store(for_finer, (y, SHARED_BIAS, i, x), bias)
            store(work, (_SCORE, i, x), _window(moments, SALIENCE, i, y, x))
        for j in range(i):
            for x in range(0, work.shape[2], LANES):
                earlier, later = load(work, (_SCORE, j, x)), load(work, (_SCORE, i, x))
                bias_j = load(for_finer, (y, SHARED_BIAS, j, x))
                bias_i, rho = load(for_finer, (y, SHARED_BIAS, i, x)), load(work, (_RHO + j, i, x))
                margin = FUSION.shared_visible_preference * earlier - later + bias_j - bias_i
                margin = margin / (FUSION.shared_bias_softness * (earlier + later) + 1e-4)
                shared = maximum(rho * rho - FUSION.shared_min_correlation, 0)
                shift = FUSION.shared_bias_gain * shared * minimum(earlier, later)
                shift = shift * clip(margin, -1, 1)
                store(for_finer, (y, SHARED_BIAS, j, x), bias_j + shift)
                store(for_finer, (y, SHARED_BIAS, i, x), bias_i - shift)
    for i in range(count):
        for x in range(0, work.shape[2], LANES):
            most = FUSION.max_shared_bias * load(work, (_SCORE, i, x))
            bias = clip(load(for_finer, (y, SHARED_BIAS, i, x)), 0, most)
            store(for_finer, (y, SHARED_BIAS, i, x), bias)
            passed = FUSION.coarser_vote_share * load(work, (_VOTES, i, x)) + bias
            store(for_finer, (y, PASSED_VOTES, i, x), passed)


@inlined
def _prefetch_next_row(count: int, y: int, x: int, moments: Plane, state: Plane) -> None:
    """Requests the moments and the state that the next row of cells will read."""
    for i in range(count):
        prefetch(state, (y + 1, LEAD, i, x))
        for moment in range(PRODUCT):
            prefetch(moments, (y + 1, moment, i, x))
        for j in range(i + 1):
            prefetch(moments, (y + 2, PRODUCT + j, i, x))  # `_window` has read row y + 1 already.
            prefetch(state, (y + 1, COVARIANCE + j, i, x))


@inlined
def _ml_weights(count: int, y: int, moments: Plane, state: Plane, work: Plane) -> None:
    """Sums the ML weights of each leader l, in proportion to its lead.

    For another sensor i, beta = rho sigma_i / sigma_l and v = noise_i + (1 - rho^2) sigma_i^2. The
    terms of the precision are multiplied by sigma_l^2, which saves a division.
    """
    for x in range(0, work.shape[2], LANES):
        _prefetch_next_row(count, y, x, moments, state)  # This loop has time while it divides.
        for i in range(count):
            store(work, (_WEIGHT, i, x), 0)
        for leader in range(count):
            sigma, lead = load(work, (_SIGMA, leader, x)), load(state, (y, LEAD, leader, x))
            precision = own = sigma * sigma / load(work, (_NOISE, leader, x))
            for i in range(count):
                if i != leader:
                    trust, other = load(work, (_TRUST, i, x)), load(work, (_SIGMA, i, x))
                    rho = load(work, (_RHO + min(i, leader), max(i, leader), x))
                    shared = trust * rho * other
                    noise = load(work, (_NOISE, i, x)) + (other - shared) * (other + shared)
                    evidence = shared / noise
                    precision += shared * evidence
                    store(work, (_SCORE, i, x), sigma * evidence)
                    unshared = FUSION.follower_share * lead * trust * (1 - rho * rho)
                    store(work, (_WEIGHT, i, x), load(work, (_WEIGHT, i, x)) + unshared)
            store(work, (_SCORE, leader, x), own)
            scale = lead / precision
            for i in range(count):
                weight = load(work, (_WEIGHT, i, x)) + scale * load(work, (_SCORE, i, x))
                store(work, (_WEIGHT, i, x), weight)


@inlined
def _likeness(thermal: tuple[bool, ...], work: Plane, x: int) -> Lanes:
    """Returns the highest correlation between a thermal sensor and another kind, at least 0."""
    likeness = splat(0)
    for i in range(len(thermal)):
        for j in range(i):
            if thermal[i] != thermal[j]:
                likeness = maximum(likeness, load(work, (_RHO + j, i, x)))
    return likeness


@inlined
def _keep_bodies(
    thermal: tuple[bool, ...], y: int, bodies: Plane, max_sigma: float, work: Plane
) -> None:
    """Within a warm body's matte, adds the thermal detail to the others' compressed detail.

    Sensors of one kind share their weight in proportion to their votes. The others' detail is
    also shrunk by its noise. Where nothing is compressed and both kinds agree, the ML weights stay.
    """
    for x in range(0, work.shape[2], LANES):
        matte = load(bodies, (MATTE, y, x)) * (1 / ONE) if bodies.size else splat(0)
        if total(matte) > 0:
            likeness = _likeness(thermal, work, x)
            compression = load(bodies, (COMPRESSION, y, x)) * (1 / ONE)
            matte = matte * (1 - (1 - compression) * (1 - compression) * likeness * likeness)
            for i in range(len(thermal)):
                of_its_kind = splat(0)
                for j in range(len(thermal)):
                    if thermal[j] == thermal[i]:
                        of_its_kind += load(work, (_VOTES, j, x))
                weight = load(work, (_TRUST, i, x)) * load(work, (_VOTES, i, x)) / of_its_kind
                if thermal[i]:
                    weight = weight * load(bodies, (GAIN, y, x)) * (1 / ONE)
                else:
                    signal = load(work, (_SIGMA, i, x)) * load(work, (_SIGMA, i, x))
                    weight = weight * (1 - compression * signal / (signal + max_sigma**2))
                    weight = weight * signal / (signal + load(work, (_NOISE, i, x)))
                store(work, (_WEIGHT, i, x), _mix(load(work, (_WEIGHT, i, x)), weight, matte))
        store(work, (_LEADS_WEIGHT, 0, x), 1 - matte)


@inlined
def _map_weights(
    count: int,
    y: int,
    state: Plane,
    work: Plane,
    noise_share: float,
    uses_finer_lead: bool,
    coarser_noise: Plane,
    noise: Plane,
    model_variance: Plane,
) -> None:
    """Shrinks the ML weights towards the prior, by gain = v_s / (v_s + the ML variance).

    The posterior variance has two parts. The signal that is lost goes into `model_variance`, with
    the sensors' disagreement. The noise that remains is summed over the levels in `noise`.
    """
    for x in range(0, work.shape[2], LANES):
        prefetch(noise, (y + 1, x))
        prefetch(model_variance, (y + 1, x))
        sigma = ml_variance = disagreement = splat(0)
        of_leads = load(work, (_LEADS_WEIGHT, 0, x))
        for i in range(count):
            weight, own = load(work, (_WEIGHT, i, x)), load(work, (_SIGMA, i, x))
            sigma += load(state, (y, LEAD, i, x)) * own
            ml_variance += weight * weight * load(work, (_NOISE, i, x))
            for j in range(i):
                rho, other = load(work, (_RHO + j, i, x)), load(work, (_SIGMA, j, x))
                # The weaker detail is not drawn. In a matte, a stronger one may be left out too.
                left_out = maximum((1 - weight) * own, (1 - load(work, (_WEIGHT, j, x))) * other)
                left_out = maximum(
                    minimum(own, other), FUSION.matte_error_gain * (1 - of_leads) * left_out
                )
                disagreement = maximum(disagreement, (1 - rho * rho) * left_out * left_out)
        signal = sigma * sigma + 1e-9
        gain = signal / (signal + noise_share * ml_variance)
        for i in range(count):
            weight = load(work, (_WEIGHT, i, x))
            if uses_finer_lead:  # `pyramid.blend` adds the finer level's lead in its place.
                weight = weight - of_leads * load(state, (y, LEAD, i, x))
            store(work, (_WEIGHT, i, x), clip(gain * weight, -_MAX_WEIGHT, _MAX_WEIGHT))
        store(work, (_LEADS_WEIGHT, 0, x), gain * of_leads)
        store(work, (_PRIOR_WEIGHT, 0, x), 1 - gain)
        store(work, (_SIGMA_SCENE, 0, x), sigma)
        missed = ((1 - gain) * (1 - gain) + FUSION.gain_error) * signal
        store(model_variance, (y, x), missed + FUSION.disagreement_error * disagreement)
        remaining = gain * gain * ml_variance
        if coarser_noise.size:
            remaining += load_doubled(coarser_noise, (y >> 1, x >> 1))
        store(noise, (y, x), remaining)


@inlined
def _add_unseen_variance(
    count: int,
    y: int,
    moments: Plane,
    sensors: Plane,
    trusts: Plane,
    work: Plane,
    contrast: float,
    model_variance: Plane,
) -> None:
    """Adds the variance of what a missing, old, masked or saturated sensor might have shown.

    A sensor that is missing or old still has its last picture, whose sigma tells what is lost. One
    that is masked or saturated has none, so the level's typical `contrast` stands in for it.
    """
    for i in range(count):
        is_doubted, age_doubt = sensors[i, IS_DOUBTED], sensors[i, AGE_DOUBT]
        for x in range(0, work.shape[2], LANES):
            blind, seen = load(moments, (y, CLIPPED, i, x)), load(work, (_SIGMA_SCENE, 0, x))
            variance = load(model_variance, (y, x))
            doubt, sigma = maximum(blind, age_doubt), load(work, (_SIGMA, i, x))
            drawn = load(work, (_WEIGHT, i, x)) * sigma
            variance += blind * drawn * drawn  # The edge of a glare is not part of the scene.
            if is_doubted:
                trust, current = load(work, (_TRUST, i, x)), load(trusts, (CURRENT, i, y, x))
                lost = maximum(sigma - seen, 0)
                variance += (1 - trust) * (lost * lost + FUSION.blind_variance)
                variance += FUSION.outdated_error * (trust - current) * drawn * drawn
                blind = maximum(blind, 1 - load(trusts, (IN_VIEW, i, y, x)))
                doubt = maximum(doubt, 1 - current)
            hidden = maximum(contrast - seen, 0)
            variance += blind * hidden * hidden + FUSION.doubt_error * contrast * contrast * doubt
            store(model_variance, (y, x), variance)


@inlined
def _to_quad_columns(count: int, y: int, work: Plane, weights: Plane) -> None:
    """Interpolates each weight along the row, and writes it in fixed point."""
    columns, quarter = work.shape[2], 2**WEIGHT_BITS // 4
    for which in range(weights.shape[1]):
        row, i = (_WEIGHT, which) if which < count else (_LEADS_WEIGHT + which - count, 0)
        store(work, (row, i, -LANES), work[row, i, 0])
        store(work, (row, i, columns), work[row, i, columns - 1])
        for x in range(0, columns, LANES):
            centre = 3 * quarter * load(work, (row, i, x))
            even = centre + quarter * load(work, (row, i, x - 1))
            odd = centre + quarter * load(work, (row, i, x + 1))
            store(weights, (y, which, 2 * x), to_shorts(even, odd))


@banded_kernel(
    (
        SENSOR_FLAGS,
        *[FLOAT_STACKS] * 6,
        FLOATS,
        SHORT_STACK,
        FLOATS,
        BOOLEAN,
        *[FLOAT32] * 4,
        SHORT_STACK,
        FLOATS,
        FLOATS,
    )
)
def weigh(
    band: int,
    bands: int,
    thermal: tuple[bool, ...],
    moments: Plane,
    state: Plane,
    trusts: Plane,
    coarser: Plane,
    for_finer: Plane,
    scratch: Plane,
    sensors: Plane,
    bodies: Plane,
    coarser_noise: Plane,
    uses_finer_lead: bool,
    max_body_sigma: float,
    softness: float,
    frame_share: float,
    noise_share: float,
    weights: Plane,
    noise: Plane,
    model_variance: Plane,
) -> None:
    """Updates the state of each cell of one level, and computes its weights and variance.

    Args:
        band: The band of rows to work on.
        bands: The number of bands.
        thermal: Whether each sensor is thermal.
        moments: This frame's moments, from `pyramid.measure`.
        state: The running leads and covariance, which are updated.
        trusts: The planes of `trust`, for each sensor.
        coarser: The `for_finer` of the next coarser level, or an empty array.
        for_finer: Receives the votes for the next finer level, unless it is empty.
        scratch: Working rows for each band.
        sensors: The level's table of sensors.
        bodies: The maps of `body_finding`, with one pixel for each cell, or an empty array.
        coarser_noise: The `noise` of the next coarser level, or an empty array.
        uses_finer_lead: Whether to leave the leads out of the weights.
        max_body_sigma: The limit on the detail that non-thermal sensors add within a matte.
        softness: The margin, as a share of two sensors' votes, at which one leads completely.
        frame_share: The smallest weight of this frame in the running covariance.
        noise_share: The share of the noise that the temporal filter will leave. Zero gives ML.
        weights: Receives the weights, in fixed point.
        noise: Receives the noise variance of this and all coarser levels.
        model_variance: Receives the variance that averaging over time cannot remove.
    """
    count, work, slowest = len(thermal), scratch[band], max(frame_share, FUSION.min_update_rate)
    contrast = FUSION.unseen_contrast * _mean_contrast(count, moments)
    contrast = max(contrast, FUSION.min_unseen_contrast)
    for y in rows_of_band(band, bands, len(moments)):
        _update_variances(count, y, moments, sensors, state, work, slowest)
        _update_correlations(count, y, moments, state, work)
        _count_votes(count, y, moments, sensors, trusts, coarser, work)
        _update_leads(count, y, state, work, softness)
        if for_finer.size:
            _pass_to_finer_level(count, y, moments, work, coarser, for_finer)
        _ml_weights(count, y, moments, state, work)
        _keep_bodies(thermal, y, bodies, max_body_sigma, work)
        _map_weights(
            count,
            y,
            state,
            work,
            noise_share,
            uses_finer_lead,
            coarser_noise,
            noise,
            model_variance,
        )
        _add_unseen_variance(count, y, moments, sensors, trusts, work, contrast, model_variance)
        _to_quad_columns(count, y, work, weights)
