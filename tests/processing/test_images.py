import io
import socketserver
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from PIL import Image

from processing.images_evqa import load_image, load_photo, upright_size

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), dtype=np.uint8)
UPRIGHT = Image.fromarray(PIXELS)
T = Image.Transpose
STORED_AS = {2: T.FLIP_LEFT_RIGHT, 3: T.ROTATE_180, 4: T.FLIP_TOP_BOTTOM, 5: T.TRANSPOSE, 6: T.ROTATE_90}
STORED_AS |= {7: T.TRANSVERSE, 8: T.ROTATE_270}


def encoded(image, kind="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_gives_the_upright_photo(orientation, kind):
    exif = Image.Exif()
    exif[274] = orientation
    stored = encoded(UPRIGHT.transpose(STORED_AS[orientation]) if orientation > 1 else UPRIGHT, kind, exif=exif)
    photo = load_photo(stored)
    assert photo.size == upright_size(stored) == (30, 20)
    assert np.array_equal(photo.image, PIXELS)


@pytest.mark.parametrize(
    "source",
    [UPRIGHT, PIXELS, PIXELS / 255, torch.tensor(PIXELS).permute(2, 0, 1), PIXELS.astype(np.uint16) * 257],
    ids=["pil", "array", "floats", "tensor", "16-bit"],
)
def test_images_in_memory(source):
    assert np.array_equal(load_image(source), PIXELS)


def test_sixteen_bit_grey_is_scaled_not_clipped():
    grey = Image.fromarray(np.array([[0, 32896, 65535]], dtype=np.uint16))
    assert np.asarray(load_image(encoded(grey)))[0, :, 0].tolist() == [0, 128, 255]


def test_transparency_becomes_white():
    assert load_image(encoded(Image.new("RGBA", (2, 2), (9, 9, 9, 0)))).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("RGB", "HEIF"), ("P", "GIF"), ("RGB", "WEBP")])
def test_other_formats_keep_their_colour(mode, kind):
    red = load_image(encoded(Image.new("RGB", (64, 64), "red").convert(mode), kind))
    assert red.getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=4)


def test_a_large_photo_is_decoded_small_but_keeps_its_size():
    photo = load_photo(encoded(Image.new("RGB", (4000, 3000)), "JPEG"), enough=300)
    assert (photo.size, photo.image.size) == ((4000, 3000), (500, 375))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an image"),
        (b"id,question\n", "not an image"),
        (encoded(UPRIGHT.resize((300, 200)), "JPEG")[:2000], "truncated"),
        (encoded(UPRIGHT)[:300], "truncated"),
        (b"P5 20000 20000 255 ", "175 megapixels"),
        (b"P5 13300 13300 255 ", "175 megapixels"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ValueError, match=rf"bad\.jpg: .*{cause}"):
        load_image(tmp_path / "bad.jpg")


def test_urls(tmp_path):
    UPRIGHT.save(tmp_path / "a.png")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert np.array_equal(load_image(f"http://127.0.0.1:{server.server_port}/a.png"), PIXELS)
        with pytest.raises(OSError, match=r"b\.png: the server answered 404"):
            load_image(f"http://127.0.0.1:{server.server_port}/b.png")
        with pytest.raises(OSError, match=r"^http://127\.0\.0\.1:\d+/b\.png\?id=7: the server answered 404$"):
            load_image(f"http://me:secret@127.0.0.1:{server.server_port}/b.png?token=secret&id=7#secret")
        server.shutdown()


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nSlow: ", b"HTTP/1.0 200 OK\r\n\r\n"], ids=["headers", "body"])
def test_a_dripping_server_times_out(start, monkeypatch):
    monkeypatch.setattr("processing.images_evqa.DOWNLOAD_TIMEOUT", 0.5)
    finished = threading.Event()

    class Drip(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(start)
            while not finished.wait(0.05):
                self.request.sendall(b"x")

    with socketserver.TCPServer(("127.0.0.1", 0), Drip) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(TimeoutError, match=r"a\.png: timed out"):
            load_image(f"http://127.0.0.1:{server.server_address[1]}/a.png")
        finished.set()


def test_shrinking_keeps_the_shape():
    assert load_photo(encoded(Image.new("RGB", (600, 400))), enough=150).image.size == (300, 200)
