import pytest

from labwatt.lab.schema import Field
from tests.gateway.fhir.reports import FIELDS, MAPPING
from tests.support.bundles import add_version
from tests.support.servers import serving


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Serves `uti`; `grey`, with a grey zone; `aged`, with an age and sex; and two on blood."""
    folder = tmp_path_factory.mktemp("fhir")
    store = folder / "models"
    add_version(store, fields=FIELDS)
    add_version(store, task="grey", fields=FIELDS, rule_out=0.1)
    age = Field(name="age", kind="number", unit="years")
    sex = Field(name="sex", kind="category", words=("female", "male"))
    add_version(store, task="aged", fields=(*FIELDS, age, sex), shift=-5)
    glucose = Field(
        name="glucose", kind="number", unit="mmol/L", analyte="glucose", codes=("2345-7", "GLU")
    )
    add_version(store, task="sugar", fields=(glucose,))
    haemoglobin = Field(name="haemoglobin", kind="number", unit="g/dL", codes=("718-7",))
    add_version(store, task="cbc", fields=(haemoglobin,))
    (folder / "values.toml").write_text(MAPPING)
    options = f"--mapping={folder / 'values.toml'}", f"--audit-dir={folder / 'audit'}"
    with serving(store, "--http-port=0", "--poll-seconds=0.5", *options) as service:
        service.folder = folder
        yield service
