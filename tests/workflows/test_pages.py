import re
from pathlib import Path

import pytest

from labwatt import reports
from labwatt.core.errors import InputError
from labwatt.workflows.pages import check_page
from tests.support.released import released_store

TEMPLATES = Path(reports.__file__).parent / "templates"


def test_a_page_never_replaces_a_file_of_the_users(tmp_path):
    notes, link = tmp_path / "notes.html", tmp_path / "link.html"
    notes.write_text("<p>Notes on labwatt</p>")
    link.symlink_to(notes)
    stored_report = released_store(tmp_path) / "uti/1/report.html"
    for path in (notes, link, stored_report):
        with pytest.raises(InputError, match="without losing what is there"):
            check_page(path)
    (tmp_path / "folder.html").mkdir()
    with pytest.raises(InputError, match="not a folder"):
        check_page(tmp_path / "folder.html")


@pytest.mark.parametrize("template", ["loadtest.html", "verification.html", "slide.html"])
def test_a_command_may_write_its_page_again(tmp_path, template):
    page = tmp_path / "page.html"
    check_page(page)
    page.touch()
    check_page(page)
    kind_block = re.compile(r"{% block kind %}(.*?){% endblock %}")
    kind = kind_block.search((TEMPLATES / template).read_text("utf-8"))[1]
    page.write_text(kind_block.sub(kind, (TEMPLATES / "page.html").read_text("utf-8")), "utf-8")
    check_page(page)
