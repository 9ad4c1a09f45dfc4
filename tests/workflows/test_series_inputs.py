from labwatt.files.options import FileOptions
from labwatt.workflows.inputs.series import SeriesInputs
from labwatt.workflows.notices import Notices
from labwatt_client import pb


def test_the_sign_of_one_stays_zero_does_not_reach_another(tmp_path):
    (path := tmp_path / "stays.csv").write_text("id,time,BE\na,1,-0.0\nb,1,0.0\nc,1,-0.0\n")
    inputs = SeriesInputs(pb.Task(), path, FileOptions(), Notices())
    sent = [str(specimen.history[0].value.number) for specimen in inputs.named_specimens()]
    assert sent == ["-0.0", "0.0", "-0.0"]
