import pytest

from labwatt.core.addresses import split_address


@pytest.mark.parametrize(
    ("address", "parts"),
    [("127.0.0.1:9470", ("127.0.0.1", 9470)), ("[::1]:80", ("::1", 80)), ("Lab:1", ("lab", 1))],
)
def test_an_address(address, parts):
    assert split_address(address) == parts


@pytest.mark.parametrize(
    "text", ["lab", ":80", "lab:0", "lab:65536", "http://lab:80", "lab:80/x", "me@lab:80", "a b:1"]
)
def test_what_is_no_address(text):
    with pytest.raises(ValueError, match="write HOST:PORT"):
        split_address(text)
