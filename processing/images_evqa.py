"""Open a photo from wherever users keep one, as upright 8-bit RGB."""

import hashlib
import io
import os
import re
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

try:
    from pillow_heif import register_heif_opener

    register_heif_opener()
except ImportError:  # HEIC is an extra
    pass

MAX_PIXELS = 175_000_000  # just under the point at which Pillow itself refuses
MAX_DOWNLOAD_BYTES = 512 * 2**20
DOWNLOAD_TIMEOUT = 30  # seconds, and one more for each SLOWEST_DOWNLOAD bytes received
SLOWEST_DOWNLOAD = 50_000
# The parameters of a URL that choose a photo. A token can go by any other name.
PHOTO_PARAMETERS = ("id", "image", "photo", "file", "filename", "name", "format", "size", "width", "height", "w", "h")
# Raster formats only: Pillow would hand an EPS file to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "ICO", "TGA")


@dataclass(frozen=True)
class Photo:
    """An upright photo, perhaps decoded smaller than `size`, the original's width and height."""

    image: Image.Image
    size: tuple[int, int]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr(self.image.size).encode() + self.image.tobytes()).hexdigest()

    @cached_property
    def is_blank(self) -> bool:
        """Of one colour, give or take what compression adds."""
        ranges: Any = self.image.getextrema()
        return all(brightest - darkest <= 4 for darkest, brightest in ranges)


def is_url(source: Any) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def public_url(url: str) -> str:
    """For messages and outputs: without the login, the fragment and each parameter that might be a secret."""
    address, _, query = url.partition("#")[0].partition("?")
    harmless = "&".join(pair for pair in query.split("&") if pair.partition("=")[0].lower() in PHOTO_PARAMETERS)
    return re.sub(r"(?<=://)[^/]*@", "", address, count=1) + (f"?{harmless}" if harmless else "")


def load_image(source: Any) -> Image.Image:
    """A path, URL, bytes, file, PIL image or array, at full size."""
    return load_photo(source).image


def load_photo(source: Any, enough: int | None = None) -> Photo:
    """Like `load_image`, but shrunk by a whole factor while both sides keep `enough` pixels."""
    if isinstance(source, Photo):
        return source
    with _opened(source) as image:
        size = _upright_size(image)
        if enough and image is not source:  # a caller's own image is left untouched
            image.draft(None, (enough, enough))
        image = _to_rgb(ImageOps.exif_transpose(image))
        factor = min(image.size) // enough if enough else 1
        return Photo(image.reduce(factor) if factor > 1 else image, size)


def upright_size(source: Any) -> tuple[int, int]:
    """The width and height after rotation, from the header."""
    with _opened(source) as image:
        return _upright_size(image)


def is_stored_on_its_side(source: Any) -> bool:
    with _opened(source) as image:
        return _is_turned(image)


def _is_turned(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow's TIFF reader reports the turned size by itself.
    return (image.height, image.width) if _is_turned(image) and image.format != "TIFF" else image.size


@contextmanager
def _opened(source: Any) -> Iterator[Image.Image]:
    """The undecoded image. Faults, in the caller's decoding too, become one line that names it."""
    if isinstance(source, dict) and source.keys() == {"bytes", "path"}:  # an undecoded `datasets.Image`
        source = source["bytes"] or source["path"]
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the image"
    if is_url(name):
        name = public_url(name)
    too_large = f"{name}: larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    if isinstance(source, Image.Image) or hasattr(source, "__array__"):
        image, stream = source if isinstance(source, Image.Image) else _from_array(source), io.BytesIO()
    else:
        image, stream = None, _stream(source)
    try:
        with stream, warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            if image is None:
                Image.init()
                image = Image.open(stream, formats=[known for known in FORMATS if known in Image.OPEN])
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if not image.width * image.height:
                raise ValueError("it has no pixels")
            yield image
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except UnidentifiedImageError:
        needs_extra = name.lower().endswith((".heic", ".heif")) and "HEIF" not in Image.OPEN
        cause = "HEIC photos need the `heic` extra (pillow-heif)" if needs_extra else "not an image in a known format"
        raise ValueError(f"{name}: {cause}") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:  # each decoder has its own type
        raise ValueError(f"{name}: the image is truncated or damaged ({str(error).strip()})") from None


def _stream(source: Any) -> Any:
    if is_url(source):
        return _download(source)
    if isinstance(source, str | os.PathLike):
        try:
            return Path(source).expanduser().open("rb")
        except OSError as error:
            raise type(error)(f"{os.fspath(source)}: {error.strerror}") from None
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if hasattr(source, "read"):
        return io.BytesIO(source.read())
    raise ValueError(f"an image is a path, URL, bytes, PIL image or array, not {type(source).__name__}")


def _download(url: str) -> IO[bytes]:
    from huggingface_hub.utils import httpx

    name, body = public_url(url), io.BytesIO()
    failures: list[Exception] = []

    def receive(client: Any) -> None:
        try:
            with client.stream("GET", url, follow_redirects=True) as response:
                if response.is_error:
                    raise OSError(f"{name}: the server answered {response.status_code}")
                for chunk in response.iter_bytes():
                    body.write(chunk)
                    if body.tell() > MAX_DOWNLOAD_BYTES:
                        raise ValueError(f"{name}: larger than the limit of {MAX_DOWNLOAD_BYTES // 2**20} MB")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            failures.append(OSError(f"{name}: could not be fetched ({error})"))
        except Exception as error:
            failures.append(error)

    # The client's timeout starts again with each byte, of the headers too, so only another thread can keep a deadline.
    with httpx.Client(timeout=DOWNLOAD_TIMEOUT) as client:
        receiver, start = threading.Thread(target=receive, args=[client], daemon=True), time.monotonic()
        receiver.start()
        while receiver.is_alive():
            elapsed = time.monotonic() - start
            seconds_left = DOWNLOAD_TIMEOUT + body.tell() / SLOWEST_DOWNLOAD - elapsed
            if seconds_left <= 0:
                raise TimeoutError(f"{name}: timed out, with {body.tell():,} bytes received in {elapsed:.0f} seconds")
            receiver.join(seconds_left)
    if failures:
        raise failures[0]
    body.seek(0)
    return body


def _from_array(source: Any) -> Image.Image:
    """Channels first or last; integers from 0 to 255 (or uint16), or floats from 0 to 1 or to 255."""
    array = np.asarray(source.detach().cpu() if hasattr(source, "detach") else source)
    if array.ndim == 3 and array.shape[-1] > 4 >= array.shape[0]:
        array = array.transpose(1, 2, 0)
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[-1] <= 4)):
        raise ValueError(f"an image array is (height, width) with up to four channels, not {array.shape}")
    if array.dtype == np.uint16:
        array = array >> 8
    elif array.dtype.kind in "fb" and array.max() <= 1:
        array = (array * 255.0).round()
    if not 0 <= array.min() <= array.max() <= 255:
        raise ValueError(f"an image array holds values from 0 to 255, not {array.min()} to {array.max()}")
    return Image.fromarray((array[..., 0] if array.shape[2:] == (1,) else array).astype(np.uint8))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # `convert` would clip these at 255, leaving a white picture
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        # Cameras store 10, 12 or 14 bits in a 16-bit file, so white is the top of the depth in use.
        white = next((top for top in (1, 255, 1023, 4095, 16383, 65535) if values.max() <= top), values.max())
        image = Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
