"""One stream's place in the scheduler."""

import math
from collections.abc import Sequence
from dataclasses import replace

from upsight_common.frames import REFERENCE_ROLES, CodedFrame, Role
from upsight_common.media.frame import Layout
from upsight_common.media.history import Cursor
from upsight_common.media.packet import Packet
from upsight_common.transport.drops import Ledger, Pace
from upsight_sink.pipeline.overload import Load, Overload, Quality
from upsight_sink.pipeline.pairing import Paired, Pairer, RecentFrames
from upsight_sink.pipeline.scale import ScaleChooser, within_limits
from upsight_sink.pipeline.unwatched import Input, Standby
from upsight_sink.pipeline.worker import Check, Job
from upsight_sink.settings import SinkSettings
from upsight_sink.statistics import Stream


class Lane:
    """A stream has one job in the pool at a time, which keeps its frames in order."""

    def __init__(
        self,
        stream: Stream,
        references: Sequence[tuple[Stream, RecentFrames]],
        settings: SinkSettings,
        overload: Overload,
        now: float,
    ) -> None:
        own, dropped = settings.for_stream(stream.name), stream.dropped
        self.stream, self._method, self._scale = stream, own.method, ScaleChooser(own.scale)
        self._recent = [recent for _, recent in references]
        self.pairer = Pairer(self._recent, settings.pair_tolerance, settings.pair_wait, dropped)
        self.own = Input(stream, Cursor(stream.history))
        self.references = [Input(each, Cursor(each.history)) for each, _ in references]
        self.late, self.failures = Ledger(dropped), Ledger(dropped)
        self.overload, self.load, self.pace = overload, Load(own.may_degrade), Pace()
        self.standby, self.is_check_due = Standby(), False
        self.counted: tuple[str, int] | None = None
        """The run and sequence of a frame that was counted as published before a watcher came for it."""
        self.sound = now
        """When a frame last came out, or the lane was opened."""
        self.started: float | None = None
        """When the job that is in the pool went there."""
        self.spent = 0.0
        """Seconds of the pool's time. The stream that has had least goes next."""
        self._snapshots: dict[float, Packet | None] = {}
        """News of them, for the next job."""
        self._lost = dropped["overload"]

    @property
    def inputs(self) -> list[Input]:
        return [self.own, *self.references]

    def add_snapshot(self, captured_at: float, snapshot: Packet | None) -> None:
        self._snapshots = dict([*self._snapshots.items()][-1:]) | {captured_at: snapshot}
        self.standby.has_snapshots = True

    def has_lost_frames(self) -> bool:
        """To overload, here or before an encoder, since it was last asked."""
        before, self._lost = self._lost, self.stream.dropped["overload"]
        return self._lost > before

    def hold(self, frame: CodedFrame, now: float) -> dict[Role, Layout]:
        """Keep a frame that nobody wants. Returns the layouts that it would have had."""
        stream, standby = self.stream, self.standby
        standby.hold(frame, now)
        self.is_check_due = (
            standby.is_decoding_due(self.own)
            or standby.is_release_due(now)
            or any(each.must_keep_up for each in self.references)
        )
        layouts = {role: packet.layout for role, packet in frame.packets.items()}
        views = (recent.nearest(frame.moment, math.inf) for recent in self._recent if recent.online)
        if view := next(filter(None, views), None):
            layouts |= {role: view.packets[role].layout for role in REFERENCE_ROLES if role in view.packets}
        low = layouts["low"]
        scale, stream.remark = within_limits(
            self._scale.choose(frame, low, layouts.get("high")), low.full_size
        )
        stream.method, stream.scale, stream.treatment, stream.is_degraded = self._method, scale, None, False
        for reference in self.references:
            stream.unpaired[reference.stream.name] += not reference.stream.online
        width, height = (side * scale for side in low.full_size)
        return layouts | {"enhanced": replace(low, width=width, height=height, shrunk_from=None)}

    def job(self, paired: Paired, quality: Quality, now: float) -> Job:
        frame, views = paired
        references = [
            each.cursor.advance(view) if view and not each.needs_key else None
            for view, each in zip(views, self.references, strict=True)
        ]
        snapshots, self._snapshots = self._snapshots, {}
        explain, find_disparity = now < self.stream.explain_until, self.stream.is_depth_wanted
        return Job(self.own.cursor.advance(frame), references, explain, quality, find_disparity, snapshots)

    def check(self, frame: CodedFrame, now: float) -> Check:
        views = (recent.nearest(frame.moment, math.inf) for recent in self._recent)
        references = [
            each.cursor.advance(view) if view and each.must_keep_up else None
            for view, each in zip(views, self.references, strict=True)
        ]
        frames = self.own.cursor.advance(frame) if self.standby.is_decoding_due(self.own) else []
        snapshots, self._snapshots, self.is_check_due = self._snapshots, {}, False
        check = Check(self.stream.name, frames, references, snapshots, self.standby.is_release_due(now))
        self.standby.checked(now)
        return check
