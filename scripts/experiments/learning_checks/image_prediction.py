"""GEM learns to predict the image of a stimulus that it has already seen."""

import tempfile

import gemjax

BOUNDS: dict[str, tuple[float, float]] = {"relative_image_error": (0.0, 0.6)}
"""The lower and upper bound of each measurement."""

RESOLUTION = 6
OVERRIDES = [
    f"task.resolution={RESOLUTION}",
    "agent={width: 8, deliberation: {enabled: false}, replay: {enabled: false}}",
    "train={steps: 100000, num_envs: 16, rollout: 16, minibatches: 2, epochs: 1}",
    "devices=1",
]


def measure_image_prediction() -> dict[str, float]:
    """Train a small GEM on `dms_pixels`, and score its predictions on steps that repeat the previous step's image.

    Returns:
        `relative_image_error`: the mean squared error of the predicted image, divided by the variance of the images.
    """
    with tempfile.TemporaryDirectory() as run_directory:
        run = gemjax.train(gemjax.load_config("dms_pixels", OVERRIDES), run_directory, progress=False)
        recording = gemjax.record(run, episodes=300)
    fovea = recording.observation.values[..., : 3 * RESOLUTION**2]
    repeat_mask = (fovea[:, 1:] == fovea[:, :-1]).all(-1) & fovea[:, 1:].any(-1)
    images = fovea[:, 1:][repeat_mask]
    predicted_images = recording.predicted_image.values[:, 1:][repeat_mask]
    mean_squared_error = ((predicted_images - images) ** 2).mean()
    return {"relative_image_error": float(mean_squared_error / images.var(0).mean())}
