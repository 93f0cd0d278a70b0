"""The sink's settings."""

from typing import Annotated, TypeAlias
from urllib.parse import SplitResult, quote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from upsight_common.degradation import SCALES
from upsight_common.errors import InputError
from upsight_common.frames import Name
from upsight_common.geometry.rig import LengthUnit
from upsight_common.settings import ONE_OR_MORE, Endpoint, FilePath, Scale, Settings, Table
from upsight_common.transport.address import NODES_ADDRESS, SUBSCRIBERS_ADDRESS, Address
from upsight_common.transport.congestion import read_bitrate
from upsight_sink.sr.method import METHODS, most_blur
from upsight_sink.sr.noise import MOST_NOISE
from upsight_sink.sr.runtime.device import CPU

Bitrate: TypeAlias = Annotated[float, BeforeValidator(read_bitrate)]


def _known_method(name: str) -> str:
    if name not in METHODS:
        raise ValueError(f"must be one of {', '.join(METHODS)}")
    return name


def _host_and_port(text: str, advice: str) -> str:
    try:
        return Address.parse(f"tcp://{text}").endpoint.removeprefix("tcp://")
    except InputError:
        raise ValueError(f"must be HOST:PORT, as in {advice}") from None


def _http_address(text: str) -> str:
    bare = text.removeprefix("http://").removesuffix("/")
    return text if text == "off" else _host_and_port(bare, "127.0.0.1:5550, or off")


def _ray_address(text: str) -> str:
    return text if text == "local" else _host_and_port(text, "head.lan:6379 with no ray://, or local")


def _on_this_machine(endpoint: str) -> str:
    if not Address.parse(endpoint).is_local:
        raise ValueError("takes no keys, so it must be a loopback or ipc address, as in tcp://127.0.0.1:5553")
    return endpoint


def _rtsp_server(secret: SecretStr) -> SecretStr:
    """The messages quote nothing, since the address may hold a password."""
    try:
        url = urlsplit(secret.get_secret_value())
        is_sound = url.scheme == "rtsp" and url.hostname and url.port != 0 and "@" not in "".join(url[2:])
    except ValueError:
        is_sound = False
    if not is_sound or url.fragment:
        raise ValueError(
            "must be rtsp://[USER:PASSWORD@]HOST[:PORT][/PATH], as in rtsp://127.0.0.1:8554. In a password, "
            "write @ as %40, / as %2F, ? as %3F and # as %23"
        )
    return secret


class Restoration(Table):
    """At the top of the file these hold for all streams; in a stream's table, for that one."""

    method: Annotated[str, AfterValidator(_known_method)] = Field(
        default="live",
        description=f"How to enhance: {', '.join(METHODS)}. "
        "Unless one is named, bicubic stands in under overload.",
    )
    scale: Scale | None = Field(
        default=None,
        description="The upscaling factor. By default the node's, or what a reference implies, or 2.",
    )
    blur: float | None = Field(
        default=None,
        ge=0,
        le=100,
        description="The camera's blur in output pixels. By default the node's, or estimated.",
    )
    noise: float | None = Field(
        default=None,
        ge=0,
        le=MOST_NOISE,
        description="The camera's noise in grey levels. By default estimated.",
    )

    device: str = Field(default=CPU, description="Where the networks run: cpu, cuda or cuda:N.")

    @property
    def may_degrade(self) -> bool:
        """Whether quality gives way under overload: only if the user has named no method."""
        return "method" not in self.model_fields_set

    @model_validator(mode="after")
    def _blur_fits(self) -> "Restoration":
        scale = self.scale or max(SCALES)
        if self.blur and self.blur > (most := most_blur(self.method, scale)):
            raise ValueError(f"blur can be at most {most:g} at scale {scale} with method {self.method}")
        return self


class StreamSettings(Restoration):
    references: Annotated[tuple[Name, ...], ONE_OR_MORE] = Field(
        default=(), max_length=2, description="One or two streams that lend detail to this one."
    )
    calibration: Annotated[tuple[FilePath, ...], ONE_OR_MORE] = Field(
        default=(), description="The rig's calibration file, or a list."
    )
    calibration_unit: LengthUnit | None = Field(
        default=None, description="For a rig whose files state no unit."
    )
    cameras: tuple[str, ...] = Field(
        default=(), description="In the rig: this stream's camera, then each reference's. By default 0, 1, 2."
    )
    output_bitrate: Bitrate | None = Field(default=None, description="Overrides the sink's.")
    push: bool = Field(default=True, description="Whether it goes to the server that `rtsp` names.")

    @model_validator(mode="after")
    def _cameras_fit(self) -> "StreamSettings":
        if self.cameras and not self.calibration:
            raise ValueError("cameras needs calibration, the file that describes them")
        if self.cameras and len(self.cameras) != self.camera_count:
            raise ValueError(f"cameras must name {self.camera_count}: this stream's, then each reference's")
        return self

    @property
    def camera_count(self) -> int:
        """With no other stream named, the reference is the reference that comes in the same message."""
        return 1 + max(1, len(self.references))


class SinkSettings(Restoration, Settings):
    listen: Endpoint = Field(default=NODES_ADDRESS, description="Where nodes connect.")
    publish: Endpoint = Field(default=SUBSCRIBERS_ADDRESS, description="Where subscribers connect.")
    plain: Annotated[Endpoint, AfterValidator(_on_this_machine)] | None = Field(
        default=None, description="Where stock ZeroMQ SUB sockets connect: a loopback or ipc address."
    )
    http: Annotated[str, AfterValidator(_http_address)] = Field(
        default="127.0.0.1:5550", description="HOST:PORT of the console, video and metrics, or off."
    )
    password_file: FilePath | None = Field(
        default=None, description="Holds the password for HTTP, which any address but loopback needs."
    )
    tls_certificate: FilePath | None = Field(default=None, description="A PEM file. With it, HTTP is HTTPS.")
    tls_key: FilePath | None = Field(
        default=None, description="Its PEM key, unless that is in the same file."
    )
    rtsp: Annotated[SecretStr, AfterValidator(_rtsp_server)] | None = Field(
        default=None,
        description="An [RTSP server](http.md#h264-and-rtsp), to which each stream is pushed as /NAME.",
    )
    output_bitrate: Bitrate | None = Field(
        default=None,
        description="The bitrate of each stream's H.264 for MPEG-TS and RTSP, such as 2M.",
    )
    keys: FilePath | None = Field(
        default=None, description="The folder of `upsight keys`, if not the default one."
    )
    require_keys: bool = Field(default=False, description="Ask for keys on loopback and ipc addresses too.")
    workers: int | None = Field(
        default=None,
        ge=1,
        le=1024,
        description="Worker threads. By default one for each core; with Ray, up to 4 for each stream.",
    )
    ray: Annotated[str, AfterValidator(_ray_address)] | None = Field(
        default=None,
        description="HOST:PORT of a [Ray cluster](scaling.md) to work on, or local to start one.",
    )
    ray_cores: float = Field(
        default=0.1, ge=0.001, le=1, description="The share of a core that Ray sets aside for each stream."
    )
    ray_gpus: float = Field(
        default=0.125, ge=0.001, le=1, description="The share of a GPU, for each stream whose device is cuda."
    )
    ray_deadline: float = Field(
        default=1.0,
        gt=0,
        le=600,
        description="Seconds that a frame may take on Ray. A slow stream gets four times its own pace.",
    )
    pair_tolerance: float | None = Field(
        default=None,
        gt=0,
        le=60,
        description="Seconds by which the captures of paired frames may differ. By default just over half a "
        "frame's period, and at least 0.02.",
    )
    pair_wait: float | None = Field(
        default=None,
        ge=0,
        le=2,
        description="Seconds for which a frame awaits its reference. By default the tolerance plus 0.08.",
    )
    streams: dict[Name, StreamSettings] = Field(default_factory=dict, description="A table for each stream.")

    @model_validator(mode="after")
    def _outputs_fit(self) -> "SinkSettings":
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key needs tls_certificate")
        if self.plain and self.require_keys:
            raise ValueError("plain takes no keys, which would defeat require_keys: give one of them")
        return self

    def kinds_of_work(self) -> list[StreamSettings]:
        """Each pair of method and device that a stream may come to need."""
        everyone = self, *map(self.for_stream, self.streams)
        return list({StreamSettings(method=own.method, device=own.device): None for own in everyone})

    def push_address(self, name: str) -> SplitResult | None:
        """With its password."""
        if not (self.rtsp and self.for_stream(name).push):
            return None
        server = urlsplit(self.rtsp.get_secret_value())
        return server._replace(path=f"{server.path.rstrip('/')}/{quote(name)}")

    def for_stream(self, name: str) -> StreamSettings:
        own = self.streams.get(name, StreamSettings())
        inherited = (Restoration.model_fields.keys() & self.model_fields_set) - own.model_fields_set
        return own.model_copy(update={key: getattr(self, key) for key in inherited})
