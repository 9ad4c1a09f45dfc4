from types import SimpleNamespace

import pytest

from labwatt.backends.onnx_runtime import Graph
from labwatt.files.options import FileOptions
from labwatt.files.source import as_source
from labwatt.training.imported.options import OwnModelOptions
from labwatt.training.imported.run import OwnModel
from labwatt.training.schema.learning import learn_dataset
from labwatt.training.schema.schema_file import SchemaEdits, dump_schema


@pytest.fixture
def wrap(tmp_path):
    """Imports a model as far as its graph, from the table saved as CSV unless `as_frame`."""

    def run(model, table, target="Outcome", positive=(), fields_said=None, as_frame=False, **given):
        source = as_source(table) if as_frame else tmp_path / "table.csv"
        if not as_frame:
            table.to_csv(source, index=False)
        keep, files, notices = given.pop("keep_training_rows", False), FileOptions(), []
        edits = SchemaEdits(fields=fields_said or {})
        own = OwnModel.open(
            model,
            OwnModelOptions(**given),
            source,
            files,
            target=target,
            edits=edits,
            keep_training_rows=keep,
        )
        learned = learn_dataset(
            source,
            files,
            target=target,
            positive=positive,
            edits=own.table.own_edits,
            only_edited=True,
        )
        family, learned = own.prepare(learned, SimpleNamespace(step=len, notice=notices.append))
        data, graph = learned.dataset, family.fit(None, {}).graph()
        return SimpleNamespace(
            graph=graph,
            probabilities=Graph(graph)({"features": data.features})["probabilities"],
            fields={field.name: field for field in data.schema.fields},
            schema_file=dump_schema(data.schema, learned.edits).decode(),
            classes=data.target.classes,
            required={name for name, needed in learned.edits.stated_required().items() if needed},
            notices=" ".join(notices),
            record=family.imported,
        )

    return run
