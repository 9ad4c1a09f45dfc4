import pytest

import labwatt


def test_a_store_may_be_named_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "file").write_text("mine")
    with pytest.raises(labwatt.LabwattError, match=str(tmp_path / "file")):
        labwatt.train("absent.csv", target="Culture", task="uti", out="~/file")


def test_a_tilde_that_names_no_user_is_part_of_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(labwatt.LabwattError, match=r"~\$models"):
        labwatt.promote("~$models", "uti", "1")
    with pytest.raises(labwatt.LabwattError, match=r"~\$cultures"):
        labwatt.train(
            "~$cultures.csv", target="Culture", task="uti", out="~$m", predictions="~$p.csv"
        )
