import numpy as np
import pytest

from fusenode import Calibration, InputError, InspectionPicture, Radiometry
from fusenode.imaging.thermal import ThermalConditioner
from fusenode.imaging.thermal.palettes import colours
from fusenode.imaging.thermal.temperatures import TemperatureConverter
from testbed import flir_files
from testbed.harness import texture

CELSIUS = texture(0).astype(np.float32) / 4 - 10


def celsius_of(values, kelvin_per_count=None, **settings):
    counts, step = TemperatureConverter(Radiometry(**settings)).convert(values, kelvin_per_count)
    return counts * step - 273.15


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        (CELSIUS, {}),
        (CELSIUS + 273.15, {}),
        (CELSIUS * 1.8 + 32, {"unit": "fahrenheit"}),
        (np.rint((CELSIUS + 273.15) / 0.04).astype("u2"), {"scale": 0.04}),
        (np.rint((CELSIUS + 100) * 20).astype("u2"), {"scale": 0.05, "offset": -100}),
        (np.rint(CELSIUS * 100).astype("i2"), {"scale": 0.01, "offset": 0}),
    ],
)
def test_every_way_of_storing_temperatures_gives_the_same(values, settings):
    np.testing.assert_allclose(celsius_of(values, **settings), CELSIUS, atol=0.03)


def test_a_stream_that_gets_hotter_changes_its_step_and_stays_right():
    converter = TemperatureConverter(Radiometry(scale=0.1, offset=0))
    for celsius, expected_step in ((20, 0.01), (90, 0.01), (900, 0.02), (20, 0.02)):
        counts, step = converter.convert(np.uint16([[10 * celsius, 0]]))
        assert step == expected_step
        np.testing.assert_allclose(counts * step - 273.15, [[celsius, 0]], atol=0.011)


def test_a_furnace_is_not_clipped():
    np.testing.assert_allclose(
        celsius_of(CELSIUS + 1500, unit="celsius"), CELSIUS + 1500, atol=0.03
    )


@pytest.mark.parametrize(
    ("values", "settings", "remedy"),
    [
        (CELSIUS + 600, {}, "--ir-unit"),
        (texture(0) / np.float32(255), {}, "--ir-unit"),
        (CELSIUS.astype("i2"), {}, "--ir-scale"),
        (texture(0).astype("u2"), {"emissivity": 0.9}, "--ir-scale"),
        (CELSIUS, {"reflected_celsius": 5}, "--emissivity"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_option(values, settings, remedy):
    with pytest.raises(InputError, match=remedy):
        celsius_of(values, **settings)


def test_emissivity_recovers_what_a_camera_with_another_curve_saw():
    grid = np.linspace(-40, 90, 500)
    apparent = np.interp(flir_files.counts_of(CELSIUS, 0.8, 5), flir_files.counts_of(grid), grid)
    counts = np.rint((apparent + 273.15) * 64).astype("u2")
    found = celsius_of(counts, 1 / 64, emissivity=0.8, reflected_celsius=5)
    np.testing.assert_allclose(found, CELSIUS, atol=0.1)


def test_an_area_without_readings_is_invalid_and_not_black():
    celsius = CELSIUS.copy()
    celsius[:, :100] = np.nan
    frame = ThermalConditioner().update(celsius)
    assert (frame.valid[:, :98].max(), frame.valid[:, 100:].min()) == (0, 255)
    assert frame.image[:, :98].min() > 50
    assert frame.image[:, 100:].std() > 10
    assert not ThermalConditioner().update(celsius * np.nan).valid.any()


def test_an_inspectors_colours_are_those_of_the_scale_and_the_camera_adds_only_edges():
    celsius = np.full((60, 80), 20.0)
    celsius[20:40, 20:40], celsius[50:, :20] = 50, np.nan
    visible = np.full((480, 640), 200, np.uint8)
    visible[:, 400:] = 50
    calibration = Calibration(np.array([[6, 0, 80], [0, 6, 60], [0, 0, 1]]))
    picture = InspectionPicture((0, 85)).draw(celsius, visible, calibration).astype(int)
    palette = colours("ironbow").tolist()
    assert picture[260, 280].tolist() == palette[150]
    assert picture[100, 350].tolist() == picture[100, 450].tolist() == palette[60]
    assert picture[100, 398].sum() - picture[100, 401].sum() > 60
    assert picture[400, 100].tolist() == picture[240, 20].tolist() == [120] * 3
    assert {(*colour,) for colour in palette} <= {(*colour,) for colour in picture[:, 622].tolist()}
