import cv2
import numpy as np
import pytest
import tifffile

from fusenode import InputError, Radiometry, read_thermal
from testbed.harness import texture

PAGES = [texture(n, (40, 30)).astype(np.uint16) + 7000 for n in range(5)]
CELSIUS = texture(0, (40, 30)).astype(np.float32) / 8 - 5


@pytest.mark.parametrize(
    "options",
    [None, {}, {"bigtiff": True, "compression": "zlib"}, {"byteorder": ">"}, {"imagej": True}],
)
def test_a_stack_gives_every_page(tmp_path, options):
    if options is None:
        cv2.imwritemulti(str(tmp_path / "a.tif"), PAGES)  # with LZW
    else:
        tifffile.imwrite(tmp_path / "a.tif", np.stack(PAGES), **options)
    np.testing.assert_array_equal([each.data for each in read_thermal(tmp_path / "a.tif")], PAGES)


def test_a_folder_of_stacks_plays_on_and_a_stack_among_stills_is_refused(tmp_path):
    cv2.imwritemulti(str(tmp_path / "1.tif"), PAGES[:3])
    cv2.imwritemulti(str(tmp_path / "2.tif"), PAGES[3:])
    np.testing.assert_array_equal([each.data for each in read_thermal(tmp_path)], PAGES)
    cv2.imwrite(str(tmp_path / "0.tif"), PAGES[0])
    with pytest.raises(InputError, match=r"1\.tif is a sequence among stills"):
        list(read_thermal(tmp_path))


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(("dtype", "missing"), [("f4", np.nan), ("f8", -9999), ("f4", -99)])
def test_a_map_of_temperatures_keeps_its_gaps_and_has_one_frame(
    tmp_path, compression, dtype, missing
):
    stored, expected = CELSIUS.astype(dtype), CELSIUS.copy()
    stored[:9], expected[:9] = missing, np.nan
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(stored, compression=compression, extratags=[(42113, "s", 0, "-99", True)])
        tiff.write(stored[::2, ::2], subfiletype=1)
        tiff.write(texture(0, (40, 30)))  # a preview that is not marked as one
    (image,) = read_thermal(tmp_path / "a.tif")
    np.testing.assert_allclose(image.celsius(), expected, atol=0.006)


def test_a_huge_later_page_is_refused(tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tif"), PAGES[:2])
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength"):
            tiff.pages[1].tags[name].overwrite(60000)
    with pytest.raises(InputError, match="over the limit"):
        list(read_thermal(tmp_path / "a.tif"))


def test_a_stack_that_describes_only_its_first_frame_gives_them_all(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack(PAGES), imagej=True, truncate=True)
    np.testing.assert_array_equal([each.data for each in read_thermal(tmp_path / "a.tif")], PAGES)


def test_counts_that_are_marked_as_missing_have_no_temperature(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.uint16([[250, 65535]]), extratags=[(42113, "s", 0, "65535")]
    )
    (image,) = read_thermal(tmp_path / "a.tif", Radiometry(scale=0.1, offset=0))
    np.testing.assert_allclose(image.celsius(), [[25, np.nan]], atol=0.006)


def test_a_scale_applies_to_packed_counts_as_they_are_stored(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint8([[0x10, 0x02, 0x00]]))
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(2)
        tiff.pages[0].tags["BitsPerSample"].overwrite(12)
    (image,) = read_thermal(tmp_path / "a.tif", Radiometry(scale=0.1, offset=0))
    np.testing.assert_allclose(image.celsius(), [[25.6, 51.2]], atol=0.006)


def test_an_intact_file_that_cannot_be_decoded_is_not_called_damaged(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", CELSIUS, compression="lzma")
    bands = np.dstack([CELSIUS] * 2)
    tifffile.imwrite(tmp_path / "b.tif", bands, photometric="minisblack", planarconfig="contig")
    tifffile.imwrite(tmp_path / "c.tif", CELSIUS.astype(np.float16), compression="zlib")
    for name, cause in ("a.tif", "LZMA"), ("b.tif", "two bands"), ("c.tif", "16-bit floats"):
        with pytest.raises(InputError, match=cause):
            list(read_thermal(tmp_path / name))
