"""Results as a table, as JSON and as a sheet."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from upsight_common.images import Image
from upsight_sink.offline.evaluation.protocol import Protocol
from upsight_sink.offline.evaluation.run import Result, Score
from upsight_sink.offline.evaluation.sheet import MOST_ROWS, draw_sheet


def means(results: Sequence[Result]) -> dict[str, Score]:
    """By method. Every scene counts the same, however many frames it has."""
    return {method: Score.mean([result.scores[method] for result in results]) for method in results[0].scores}


def as_table(results: Sequence[Result]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column("scene", overflow="fold")
    table.add_column("method")
    for heading in ("PSNR dB", "SSIM", "ms a frame"):
        table.add_column(heading, justify="right")
    sections = [(_title(result), result.scores) for result in results]
    if len(results) > 1:
        sections.append((f"mean of {len(results)}", means(results)))
    for title, scores in sections:
        for index, (method, score) in enumerate(scores.items()):
            figures = f"{score.psnr:.2f}", f"{score.ssim:.4f}", f"{score.milliseconds:.1f}"
            table.add_row(Text("" if index else title), method, *figures)
        table.add_section()
    return table


def as_json(protocol: Protocol, results: Sequence[Result]) -> dict[str, Any]:
    def listed(scores: dict[str, Score]) -> dict[str, Any]:
        # JSON has no infinity, which is the PSNR of an exact result.
        return {
            method: {name: value if math.isfinite(value) else None for name, value in asdict(score).items()}
            for method, score in scores.items()
        }

    return {
        "protocol": asdict(protocol),
        "mean": listed(means(results)),
        "scenes": [
            {
                "path": str(result.scene.path),
                "frames": result.frames,
                "guidance": result.guidance,
                "methods": listed(result.scores),
            }
            for result in results
        ],
    }


def as_sheet(results: Sequence[Result]) -> Image:
    return draw_sheet(
        [
            (_title(result), result.crops, {method: score.psnr for method, score in result.scores.items()})
            for result in results[:MOST_ROWS]
        ]
    )


def _title(result: Result) -> str:
    notes = [f"{result.frames} frames"] if result.frames > 1 else []
    notes += [result.guidance] if result.scene.reference else []
    name = result.scene.path.absolute().name
    return f"{name} ({', '.join(notes)})" if notes else name
