import colorsys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageEnhance

from cnnlab import UserError
from cnnlab.data import ColourJitter, CutMix, Cutout, Mixup, ResizedCrop, Shift, six_views
from cnnlab.data.augmentation import NAMED, augment
from tests.data.pictures import noise


def augmented(steps, images, targets=None, seed=0, epoch=0):
    facts = {"example": jnp.arange(len(images)), "epoch": jnp.full(len(images), epoch)}
    keys = jax.random.split(jax.random.key(seed), len(images))
    targets = np.eye(len(images), dtype=np.float32) if targets is None else targets
    run = jax.jit(partial(augment, steps, facts=facts, partners=lambda rows: jnp.roll(rows, 1, 0)))
    return jax.device_get(run(keys, jnp.asarray(images, jnp.float32), targets))


def copies(image, count=256):
    return np.repeat(image[None], count, 0)


def test_flips_and_shifts_are_independent_and_differ_by_image_and_step():
    """One bright pixel, left of centre, shows what was done to each of 256 copies."""
    image = np.zeros((16, 16, 1))
    image[8, 4] = 1

    def choices(step):
        _, row, column, _ = np.nonzero(augmented(["flip", Shift(1)], copies(image), seed=step)[0])
        flipped = column > 7
        return np.stack([flipped, row - 8, column - np.where(flipped, 11, 4)], 1)

    first = choices(0)
    assert len(np.unique(first, axis=0)) == 2 * 3 * 3
    assert np.abs(np.corrcoef(first.T) - np.eye(3)).max() < 0.2
    assert (first != choices(1)).any(1).mean() > 0.85


def test_alternating_flips_show_each_image_both_ways_in_any_two_epochs():
    images = copies(np.array([[[0.0], [1.0]]]))
    first, second, third = (
        augmented(["alternating_flip"], images, seed=epoch, epoch=epoch)[0][:, 0, 0, 0]
        for epoch in range(3)
    )
    assert (first + second == 1).all() and (second + third == 1).all()
    assert 0.4 < first.mean() < 0.6
    assert 0.35 < first[::2].mean() < 0.65  # or classes that alternate would be flipped as one


def test_six_views():
    views = six_views(jnp.arange(9.0).reshape(1, 3, 3, 1))
    assert sorted((view[0, 0, :, 0].tolist(), weight) for view, weight in views) == [
        ([0, 1, 2], 2),
        ([2, 1, 0], 2),
        ([4, 3, 4], 1),
        ([4, 3, 4], 1),
        ([4, 5, 4], 1),
        ([4, 5, 4], 1),
    ]


def test_a_resized_crop_lies_inside_the_image_with_its_area_and_stretch_in_range():
    """Each pixel holds its own coordinates, so the result shows which box it came from."""
    centres = np.stack(
        np.meshgrid(np.arange(0.5, 32) / 32, np.arange(0.5, 48) / 48, indexing="ij"), -1
    )
    result, _ = augmented([ResizedCrop(0.25, 1.5)], copies(centres))
    sides = (result[:, 24, 36] - result[:, 8, 12]) * 2
    corner = result[:, 8, 12] - sides * centres[8, 12]
    area, stretch = sides.prod(1), sides[:, 1] / sides[:, 0]
    assert [area.min(), area.mean(), area.max()] == pytest.approx([0.25, 0.625, 1], abs=0.03)
    assert [stretch.min(), stretch.max()] == pytest.approx([1 / 1.5, 1.5], abs=0.04)
    assert -1e-4 < corner.min() < 0.01
    assert 0.99 < (corner + sides).max() < 1 + 1e-4
    assert result.min() > 0  # no black comes in at the border


@pytest.mark.parametrize(
    "name, enhancer",
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
    ],
)
def test_colour_jitter_agrees_with_pillow_at_some_factor_in_its_range(name, enhancer):
    pixels, still = (
        noise("photo"),
        dict.fromkeys(("brightness", "contrast", "saturation", "hue"), 0),
    )
    result, _ = augmented([ColourJitter(**still | {name: 0.5})], copies(pixels / 255, 64))
    factors, theirs = np.linspace(0, 2, 401), enhancer(Image.fromarray(pixels))
    errors = np.abs(255 * result[:, None] - [theirs.enhance(factor) for factor in factors])
    errors = errors.max((2, 3, 4))
    assert errors.min(1).max() < 2
    chosen = factors[errors.argmin(1)]
    assert [chosen.min(), chosen.max()] == pytest.approx([0.5, 1.5], abs=0.07)


def test_the_hue_turns_both_ways_and_nothing_else_changes():
    colour = colorsys.hsv_to_rgb(0.02, 0.5, 0.8)
    result, _ = augmented([ColourJitter(0, 0, 0, 0.1)], copies(np.reshape(colour, (1, 1, 3))))
    hue, *rest = np.transpose([colorsys.rgb_to_hsv(*pixel) for pixel in result[:, 0, 0]])
    turn = (hue - 0.02 + 0.5) % 1 - 0.5
    assert [turn.min(), turn.max()] == pytest.approx([-0.1, 0.1], abs=0.005)
    np.testing.assert_allclose(np.transpose(rest), np.tile([0.5, 0.8], (256, 1)), atol=1e-5)


def test_cutout_fills_one_square_anywhere_with_the_mean():
    stripes = np.tile(np.float32([0, 1])[:, None], (16, 8, 1))
    result, _ = augmented([Cutout(0.5)], copies(stripes))
    cut = result[..., 0] == 0.5
    heights, widths = cut.any(2).sum(1), cut.any(1).sum(1)
    np.testing.assert_array_equal(cut.sum((1, 2)), heights * widths)
    np.testing.assert_array_equal(result[~cut], copies(stripes)[~cut])
    assert set(heights) == set(widths) == {4, 5, 6, 7, 8}
    assert cut.any(0).all()


@pytest.mark.parametrize("steps", [[Mixup(0.4)], [CutMix()], ["cutmix", "flip", "mixup"]], ids=str)
def test_a_mixed_target_says_how_much_of_each_class_the_image_shows(steps):
    """An image of class c is 1 in channel c, so its mean is the right target."""
    targets = np.eye(3, dtype=np.float32)[np.arange(900) % 3]
    images, mixed = augmented(steps, np.tile(targets[:, None, None], (1, 8, 8, 1)), targets)
    np.testing.assert_allclose(mixed, images.mean((1, 2)), atol=1e-5)
    own = (mixed * targets).sum(1)
    assert ((own > 0.05) & (own < 0.95)).mean() > 0.5
    if steps == [Mixup(0.4)]:
        assert own.var() == pytest.approx(1 / (4 * (2 * 0.4 + 1)), rel=0.1)  # Beta's variance
    if steps == [CutMix()]:
        assert set(np.unique(images)) == {0, 1}


@pytest.mark.parametrize("shape", [(5, 9, 1), (2, 2, 4)])
def test_every_step_takes_any_shape(shape):
    facts = {"example": jnp.arange(2), "epoch": jnp.zeros(2, int)}
    run = partial(augment, list(NAMED), facts=facts, partners=lambda rows: rows)
    keys = jax.random.split(jax.random.key(0), 2)
    assert jax.eval_shape(run, keys, jnp.ones((2, *shape)), jnp.eye(2))[0].shape == (2, *shape)


def test_mistakes_are_named():
    with pytest.raises(UserError, match="Mixup's alpha must be from"):
        Mixup(0)
    with pytest.raises(UserError, match="the other's share"):
        augmented([lambda key, image, other: other], np.zeros((2, 2, 2, 1)))
