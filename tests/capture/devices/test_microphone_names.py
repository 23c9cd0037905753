import pytest

from fusenode.capture.devices.microphone_names import matching, stable_source


def names(usb_card):
    return [
        "HDA Intel PCH: ALC892 Analog (hw:0,0)",
        "HDA Intel PCH: ALC892 Alt Analog (hw:0,2)",
        f"Mixer: USB Audio (hw:{usb_card},0)",
        f"Mixer: USB Audio #1 (hw:{usb_card},1)",
        f"Loopback: PCM (hw:{usb_card + 1},0)",
        f"Loopback: PCM (hw:{usb_card + 1},1)",
        "sysdefault",
        "default",
    ]


def test_each_printed_source_finds_its_own_input_after_the_cards_are_renumbered():
    for place, name in enumerate(names(1)):
        assert matching(stable_source(name, names(1)), names(3)) == [place]


def test_identical_microphones_keep_their_card_numbers():
    twins = ["Mic: USB Audio (hw:1,0)", "Mic: USB Audio (hw:2,0)"]
    assert [stable_source(name, twins) for name in twins] == twins


@pytest.mark.parametrize(
    ("source", "expected"),
    [("alc892 analog", [0]), ("intel alt", [1]), ("hw:1,1", [3]), ("ALC892", [0, 1]), ("C920", [])],
)
def test_part_of_a_name_is_enough(source, expected):
    assert matching(source, names(1)) == expected
