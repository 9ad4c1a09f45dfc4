"""Places an imported model among trained ones, although it may have seen the rows that judge it."""

from collections.abc import Sequence
from dataclasses import replace

from labwatt.training.table.findings import ModelResult


def with_fair_standing(results: list[ModelResult], *, has_test_file: bool) -> list[ModelResult]:
    """Returns the results with an imported model's card changed, so that it wins only fairly.

    Without a test file, it answers only when it is named. With one, it is as far ahead of the best
    trained model, or behind it, as it is on that file.
    """
    trained = [result.card for result in results if result.saved and not result.card.imported]
    if not trained:
        return results
    best = max(trained, key=lambda card: card.validation_score)
    placed = []
    for result in results:
        if result.card.imported:
            lead = result.card.figures["auroc"].value - best.figures["auroc"].value
            score = best.validation_score + lead
            changes = {"validation_score": score, "named_only": not has_test_file}
            model = replace(result.model, card=result.card.model_copy(update=changes))
            result = replace(result, model=model)
        placed.append(result)
    return placed


def caveats(results: Sequence[ModelResult]) -> list[str]:
    """Returns a sentence for each imported model, to follow the one on where figures come from."""
    return [
        f"labwatt cannot know whether the model {result.name!r} was trained on those specimens."
        for result in results
        if result.card.imported
    ]
