import json

import pytest

from tests.support import urine
from tests.support.servers import failure, labwatt


def arguments(trained, file, page, *options):
    where = "--models", trained.store, "--page", page
    return "verify", file, "--task=urine", "--target=Culture", *where, *options


def verify(*given):
    result = labwatt(*arguments(*given), "--json", check=False)
    return result.returncode, {each["model"]: each for each in json.loads(result.stdout)["models"]}


def test_the_test_file_gives_the_bundles_own_figures(trained, tmp_path):
    status, models = verify(trained, trained.test, tmp_path / "page.html")
    manifest = trained.bundle.manifest
    assert status == 0
    assert models.keys() == {card.name for card in manifest.models if manifest.floor.admits(card)}
    for model in models.values():
        for name, figure in model["figures"].items():
            assert figure == pytest.approx(model["bundle_figures"][name], abs=1e-6)
    assert "Every model meets the acceptance limits" in (tmp_path / "page.html").read_text()


def test_a_limit_is_held_against_the_lower_bound(trained, tmp_path):
    figure = trained.bundle.cards["xgb"].figures["sensitivity"]
    for least, expected in (figure.low - 0.001, 0), (figure.low + 0.001, 3):
        options = "--only=xgb", f"--min-sensitivity={least}"
        assert verify(trained, trained.test, tmp_path / "page.html", *options)[0] == expected


def test_refusals_count_and_specimens_without_an_outcome_do_not(trained, tmp_path):
    def local(n, row):
        return (
            row
            | ({"Protein": "<b>?</b>"} if n % 5 == 0 else {})
            | ({"Culture": "pending"} if n >= 500 else {})
        )

    file = urine.rewrite(urine.write(tmp_path / "site.csv", 600, seed=1), local)
    status, models = verify(trained, file, tmp_path / "page.html", "--only=xgb", "--min-auroc=0.6")
    assert status == 3
    assert models["xgb"]["failed_checks"] == ["refusal rate at most 0.05: 0.200"]
    assert "unreadable value" in (tmp_path / "page.html").read_text()


def test_a_site_whose_every_specimen_is_refused_fails(trained, tmp_path):
    file = urine.rewrite(
        urine.write(tmp_path / "site.csv", 50), lambda _, row: row | {"pH": "acid"}
    )
    result = labwatt(*arguments(trained, file, tmp_path / "page.html", "--only=lr"), check=False)
    assert (result.returncode, "unknown" in result.stdout) == (3, True)


def test_mistakes(trained, tmp_path):
    file = urine.rewrite(
        urine.write(tmp_path / "site.csv", 50), lambda _, row: row | {"Culture": "neg"}
    )
    assert "add some of every class" in failure(*arguments(trained, file, tmp_path / "page.html"))
    assert "will not replace" in failure(*arguments(trained, file, file))
