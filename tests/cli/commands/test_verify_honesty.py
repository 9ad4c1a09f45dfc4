"""`verify` passes neither a shifted analyser nor the training data."""

from tests.cli.commands.test_verify import arguments
from tests.support import urine
from tests.support.servers import failure, labwatt


def test_an_analyser_that_reads_high_fails_and_the_page_says_why(trained, tmp_path):
    def shifted(_, row):
        return row | {"Leukocyte esterase": "3+", "Nitrite": "pos"}

    file, page = (
        urine.rewrite(urine.write(tmp_path / "a.csv", 400, 5), shifted),
        tmp_path / "p.html",
    )
    options = "--only=lr", "--min-auroc=0"
    result = labwatt(*arguments(trained, file, page, *options), check=False)
    assert result.returncode == 3
    assert "fails specificity: " in result.stdout
    assert "fails on Specificity: " in page.read_text()
    for text in result.stdout, page.read_text():
        assert "by more than chance explains" in text


def test_training_rows_are_refused_in_another_layout_and_among_new_ones(trained, tmp_path):
    old = urine.rows_of(urine.write(tmp_path / "old.csv").read_text())

    def mixed(number, row):
        specimen_id = next(iter(row))
        row = old[-number] | {specimen_id: row[specimen_id]} if number % 4 == 1 else row
        return dict(reversed(row.items()))

    file = urine.rewrite(urine.write(tmp_path / "site.csv", 400, seed=5), mixed)
    assert "holds the training data" in failure(*arguments(trained, file, tmp_path / "page.html"))
    assert not (tmp_path / "page.html").exists()
