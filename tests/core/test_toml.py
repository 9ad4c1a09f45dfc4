"""Every TOML file that a user writes is opened, or refused, in the same way."""

import pytest

from labwatt.bridge.config import load_config
from labwatt.core.errors import InputError
from labwatt.core.toml import load_toml
from labwatt.service.callers import Callers
from labwatt.service.listen import ListenSettings
from labwatt.training.schema.schema_file import load_edits


def load_callers(path):
    return Callers(ListenSettings(callers=path))


@pytest.mark.parametrize("load", [load_edits, load_callers, load_config])
@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"x = " + b"[" * 5000 + b"]" * 5000, "nested too deeply"),
        (b"a = 1\nb = ", "not TOML"),
        ('unit = "µmol/L"'.encode("cp1252"), "UTF-8"),
        (b"x = " + b"9" * 5000, "not TOML"),
    ],
    ids=["deep", "cut short", "Windows-1252", "long number"],
)
def test_a_broken_file_gets_one_sentence(tmp_path, load, content, problem):
    path = tmp_path / "broken.toml"
    path.write_bytes(content)
    with pytest.raises(InputError, match=problem) as raised:
        load(path)
    assert str(raised.value).startswith(str(path))
    assert "\n" not in str(raised.value)


def test_a_file_saved_on_windows_opens(tmp_path):
    path = tmp_path / "windows.toml"
    path.write_bytes('[fields.Urea]\r\nunit = "µmol/L"\r\n'.encode("utf-8-sig"))
    assert load_toml(path) == {"fields": {"Urea": {"unit": "µmol/L"}}}
