"""Spatial tuning of units, measured with the methods that are used for recorded neurons."""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy import fft, ndimage, sparse
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from gemjax.runtime.errors import InputError

MIN_OVERLAP_BINS = 20  # visited bins that a map and its shifted copy must have in common
RING_OUTER_RADII = np.linspace(0.3, 0.9, 10)  # as fractions of the map's longer side
RING_INNER_RADIUS_RATIO = 0.4  # a ring's inner radius, as a fraction of its outer radius
ANGLE_STEP_DEGREES = 6  # between polar samples of an autocorrelogram
MAP_AXES = (-2, -1)


def occupancy(position: np.ndarray, bins: int = 24) -> np.ndarray:
    """Count the samples in each square bin of the positions' bounding box.

    Args:
        position: `[samples, 2]`, as x and y.
        bins: The number of bins along the longer side.

    Returns:
        The counts `[rows, columns]`. The row index increases with y.
    """
    bin_indices, shape = _bin_positions(position, bins)
    return np.bincount(bin_indices, minlength=shape[0] * shape[1]).reshape(shape)


def rate_maps(position: np.ndarray, activity: np.ndarray, bins: int = 24, smoothing: float = 0.7) -> np.ndarray:
    """Compute each unit's mean activity in each spatial bin.

    Args:
        position: `[samples, 2]`, as x and y.
        activity: `[samples, units]`.
        bins: The number of bins along the longer side.
        smoothing: The standard deviation of the Gaussian filter, in bins.

    Returns:
        The rate maps `[units, rows, columns]`, with NaN in bins that were never visited.
    """
    bin_indices, shape = _bin_positions(position, bins)
    visit_counts = occupancy(position, bins)
    sample_count = len(bin_indices)
    bin_membership = sparse.csr_array(
        (np.ones(sample_count), (bin_indices, np.arange(sample_count))), shape=(visit_counts.size, sample_count)
    )
    activity_sums = (bin_membership @ activity).T.reshape(-1, *shape)
    smooth_maps = functools.partial(ndimage.gaussian_filter, sigma=smoothing, mode="constant", axes=MAP_AXES)
    return smooth_maps(activity_sums) / np.where(visit_counts > 0, smooth_maps(visit_counts.astype(float)), np.nan)


def autocorrelograms(maps: np.ndarray) -> np.ndarray:
    """Compute Pearson's r between each rate map and each shifted copy of it, over the bins visited in both.

    Args:
        maps: `[..., rows, columns]`, from `rate_maps`.

    Returns:
        The correlations `[..., 2 * rows - 1, 2 * columns - 1]`, with zero shift at the centre. A shift gives NaN if
        the overlap has fewer than 20 bins or is constant.
    """
    shape = [2 * side - 1 for side in maps.shape[-2:]]
    values = np.nan_to_num(maps - np.nanmean(maps, MAP_AXES, keepdims=True))
    min_scale = 1e-9 * np.nanmax(abs(maps)) + 1e-300  # prevents scaling up the rounding errors of a constant map
    values /= np.maximum(abs(values).max(MAP_AXES, keepdims=True), min_scale)
    mask_spectrum = fft.rfft2(np.isfinite(maps).astype(float), shape)
    value_spectrum = fft.rfft2(values, shape)
    square_spectrum = fft.rfft2(values**2, shape)

    def cross_correlate(first_spectrum: np.ndarray, second_spectrum: np.ndarray) -> np.ndarray:
        return fft.fftshift(fft.irfft2(first_spectrum * second_spectrum.conj(), shape), MAP_AXES)

    # A sum over the shifted copy equals the sum over the map at the opposite shift, which `np.flip` selects.
    overlap_counts = cross_correlate(mask_spectrum, mask_spectrum).round()
    sums = cross_correlate(value_spectrum, mask_spectrum)
    variances = overlap_counts * cross_correlate(square_spectrum, mask_spectrum) - sums**2
    shifted_variances = np.flip(variances, MAP_AXES)
    covariances = overlap_counts * cross_correlate(value_spectrum, value_spectrum) - sums * np.flip(sums, MAP_AXES)
    is_defined = (overlap_counts >= MIN_OVERLAP_BINS) & (np.minimum(variances, shifted_variances) > 1e-6)
    return covariances / np.sqrt(np.where(is_defined, variances * shifted_variances, np.nan))


def gridness(maps: np.ndarray) -> np.ndarray:
    """Score the hexagonal symmetry of rate maps.

        gridness = min(r60, r120) - max(r30, r90, r150)

    Here `r60` is the correlation between a ring of the autocorrelogram and that ring rotated by 60 degrees. The
    score is the maximum over rings of ten sizes.

    Args:
        maps: `[units, rows, columns]`, from `rate_maps`.

    Returns:
        The scores `[units]`. A constant map scores NaN.
    """
    longer_side = max(maps.shape[1:])
    radii = np.arange(1, RING_OUTER_RADII[-1] * longer_side, 0.5)
    polar_samples = _sample_polar_grid(autocorrelograms(maps), radii)
    outer_radii = RING_OUTER_RADII[:, None] * longer_side
    is_in_ring = (radii <= outer_radii) & (radii >= RING_INNER_RADIUS_RATIO * outer_radii)
    ring_weights = (radii * is_in_ring).T  # `[radii, rings]`: a polar sample's area is proportional to its radius

    # An autocorrelogram is symmetric about its centre, so r120 = r60 and r150 = r30.
    r30, r60, r90 = (_correlate_with_rotation(polar_samples, ring_weights, degrees) for degrees in (30, 60, 90))
    return np.fmax.reduce(r60 - np.maximum(r30, r90), axis=-1)


def spatial_information(maps: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """Compute the information that each unit's rate carries about position.

        information = sum_i p_i (r_i / r) log2(r_i / r)

    Here `p_i` is the fraction of samples in bin `i`, `r_i` is the rate in that bin, and `r` is the mean rate.

    Args:
        maps: `[units, rows, columns]`, from `rate_maps`.
        visits: `[rows, columns]`, from `occupancy`.

    Returns:
        The information `[units]`, in bits per spike.

    Raises:
        ValueError: A rate is negative.
    """
    min_rate = np.nanmin(maps)
    if min_rate < 0:
        raise ValueError(f"maps: spatial information needs rates that are not negative, but one is {min_rate:g}.")
    probabilities = visits / visits.sum()
    rates = np.nan_to_num(maps)
    mean_rates = (probabilities * rates).sum(MAP_AXES, keepdims=True)
    relative_rates = rates / np.maximum(mean_rates, 1e-300)
    return (probabilities * relative_rates * np.log2(np.where(relative_rates > 0, relative_rates, 1))).sum(MAP_AXES)


def shuffled(
    score: Callable[[np.ndarray], np.ndarray],
    position: np.ndarray,
    activity: np.ndarray,
    shuffles: int = 20,
    bins: int = 24,
    seed: int = 0,
) -> np.ndarray:
    """Sample the null distribution of a score, by shifting position against activity by 10% to 90% of the samples.

    Args:
        score: A function from rate maps `[units, rows, columns]` to scores `[units]`, such as `gridness`.
        position: `[samples, 2]`, in time order.
        activity: `[samples, units]`, in time order.
        shuffles: The number of random circular shifts.
        bins: The number of bins along the longer side of a rate map.
        seed: The seed of the shifts.

    Returns:
        The scores `[shuffles, units]`.

    Raises:
        InputError: There are fewer than 2 samples.
    """
    _check_sample_count(position, 2, "a shuffled null")
    shifts = np.random.default_rng(seed).integers(len(position) // 10, 9 * len(position) // 10, shuffles)
    return np.array([score(rate_maps(np.roll(position, shift, axis=0), activity, bins)) for shift in shifts])


def decoding_error(position: np.ndarray, activity: np.ndarray, folds: int = 5, neighbours: int = 5) -> dict[str, float]:
    """Measure how accurately a nearest-neighbour decoder recovers position from activity.

    Args:
        position: `[samples, 2]`, in time order.
        activity: `[samples, units]`, in time order.
        folds: The number of cross-validation folds. Each is a contiguous period of time.
        neighbours: The number of nearest activity patterns whose positions are averaged.

    Returns:
        `error`, the mean distance between the decoded and true positions, and the control `shuffled`, for which
        position is shifted against activity by half the samples.

    Raises:
        InputError: There are too few samples for `folds` and `neighbours`.
    """
    required_count = max(folds, math.ceil(neighbours * folds / max(folds - 1, 1)))
    _check_sample_count(position, required_count, f"decoding with folds={folds} and neighbours={neighbours}")
    shifted_position = np.roll(position, len(position) // 2, axis=0)
    targets = np.hstack([position, shifted_position])
    residuals = cross_val_predict(KNeighborsRegressor(neighbours), activity, targets, cv=folds) - targets
    error, shuffled_error = np.linalg.norm(residuals.reshape(-1, 2, 2), axis=-1).mean(0).tolist()
    return {"error": error, "shuffled": shuffled_error}


def _bin_positions(position: np.ndarray, bins: int) -> tuple[np.ndarray, tuple[int, int]]:
    """Return the flat index of each sample's square bin, and the map's shape, whose longer side is `bins`."""
    longer_side = np.ptp(position, axis=0).max() or 1
    bin_coordinates = np.minimum((position - position.min(0)) / longer_side * bins, bins - 1).astype(int)
    column_count, row_count = bin_coordinates.max(0) + 1
    return bin_coordinates[:, 1] * column_count + bin_coordinates[:, 0], (row_count, column_count)


def _sample_polar_grid(correlograms: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return samples `[units, radii, angles]` of autocorrelograms over 180 degrees. The other half is the same."""
    centre = np.array(correlograms.shape[1:])[:, None, None] // 2
    angles = np.radians(np.arange(0, 180, ANGLE_STEP_DEGREES))
    points = centre + radii[:, None] * np.array([np.sin(angles), np.cos(angles)])[:, None]
    return np.array([ndimage.map_coordinates(image, points, order=1, cval=np.nan) for image in correlograms])


def _correlate_with_rotation(polar_samples: np.ndarray, ring_weights: np.ndarray, degrees: int) -> np.ndarray:
    """Return the weighted Pearson's r `[units, rings]` between each ring (x) and its rotation (y) by `degrees`."""

    def sum_over_rings(values: np.ndarray) -> np.ndarray:
        return values.sum(-1) @ ring_weights

    rotated_samples = np.roll(polar_samples, degrees // ANGLE_STEP_DEGREES, axis=-1)
    is_valid = np.isfinite(polar_samples + rotated_samples)
    x = np.where(is_valid, polar_samples, 0)
    y = np.where(is_valid, rotated_samples, 0)
    total_weight = sum_over_rings(is_valid)
    sum_x = sum_over_rings(x)
    sum_y = sum_over_rings(y)
    variance_x = total_weight * sum_over_rings(x * x) - sum_x**2
    variance_y = total_weight * sum_over_rings(y * y) - sum_y**2
    covariance = total_weight * sum_over_rings(x * y) - sum_x * sum_y
    variance_product = variance_x * variance_y
    return covariance / np.sqrt(np.where(variance_product > 1e-12, variance_product, np.nan))


def _check_sample_count(position: np.ndarray, required_count: int, analysis: str) -> None:
    if len(position) < required_count:
        raise InputError(f"position: {analysis} needs at least {required_count} samples, not {len(position)}.")
