"""Live sources, from servers on the loopback address."""

import base64
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import cv2
import numpy as np
import pytest

from commands import command
from super_mamba import Detector
from super_mamba.apis.sinks.tracks import TracksSink
from super_mamba.datasets.synthetic import draw_scene
from super_mamba.errors import InputError
from super_mamba.media.live import LiveSource
from super_mamba.media.video_writer import VideoWriter
from video_files import write_video

SCENE, OBJECTS = draw_scene(np.random.default_rng(3))
SECRET = "hunter2"
LOGIN = "Basic " + base64.b64encode(f"admin:{SECRET}".encode()).decode()


@contextmanager
def camera_server(lengths=(10**6,), content=None):
    """Serves motion JPEG to `admin`, with each of `lengths` frames to one connection, or else a file's `content`."""
    lengths = iter(lengths)
    picture = cv2.imencode(".jpg", SCENE)[1].tobytes()
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(picture), picture)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == LOGIN
            length = is_known and next(lengths, 0)
            self.send_response(200 if length else 503 if is_known else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            if content and length:
                self.send_header("Content-Length", len(content))
            self.send_header(
                "Content-Type", "video/x-matroska" if content else "multipart/x-mixed-replace;boundary=frame"
            )
            self.end_headers()
            with suppress(OSError):
                for chunk in [content] if content and length else itertools.repeat(part, length):
                    self.wfile.write(chunk)
                    time.sleep(0.02)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://admin:{SECRET}@127.0.0.1:{server.server_port}/video?key={SECRET}"
        finally:
            server.shutdown()


def test_a_slow_reader_gets_the_latest_frame_and_hears_of_the_dropped(trained, caplog, capsys):
    with camera_server() as url:
        numbers = []
        for sample in itertools.islice(Detector(trained / "best.pth").stream(url), 4):
            numbers.append(sample.frame)
            time.sleep(0.5)
    assert min(np.diff(numbers)) > 3
    assert "Dropped" in caplog.text + capsys.readouterr().out


def test_it_comes_back_after_a_break_and_then_gives_up():
    with camera_server([40, 0, 40]) as url:
        source = LiveSource(url, patience=3)
        numbers, times = np.array([frame[1:] for frame in source.frames()]).T
    assert numbers[-1] >= 77 and len(numbers) + source.dropped == numbers[-1] + 1
    assert (np.diff(times) > 0).all()


def test_a_whole_file_gives_every_frame_once(tmp_path):
    content = write_video(tmp_path / "a.mkv", [SCENE] * 9).read_bytes()
    with camera_server(itertools.repeat(1), content) as url:
        frames = [time.sleep(0.05) or frame[1:] for frame in LiveSource(url).frames(every=2)]
    np.testing.assert_allclose(frames, [(n, n / 25) for n in range(0, 9, 2)])


def test_a_playlist_is_not_followed():
    playlist = b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n"
    requests = iter([1, 1])
    with camera_server(requests, playlist) as url, pytest.raises(InputError, match="cannot be read"):
        list(LiveSource(url.replace("/video", "/a.m3u8")).frames())
    assert list(requests) == [1]


def test_ctrl_c_ends_with_all_results_and_no_password(trained, tmp_path, monkeypatch, capfd):
    add = TracksSink.add
    count = itertools.count()

    def add_and_interrupt(self, result):
        add(self, result)
        if next(count) == 6:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(TracksSink, "add", add_and_interrupt)
    with camera_server() as url:
        assert command("predict", trained / "best.pth", url, "--track", "--score-thr", 0.4, "--out", tmp_path) == 0
    assert len({entry["frame"] for entry in json.loads((tmp_path / "predictions.json").read_text())}) >= 7
    assert len((tmp_path / "tracks.csv").read_text().splitlines()) == 1 + len(OBJECTS)
    (video,) = tmp_path.glob("127.0.0.1_*.mp4")
    assert "partial" not in video.name
    assert len(list(av.open(video).decode())) >= 7
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert SECRET not in "".join([*capfd.readouterr(), *(f"{path} {path.read_bytes()}" for path in files)])


def test_a_run_that_fails_keeps_its_video(trained, tmp_path, monkeypatch):
    count = itertools.count()

    def fail_at_the_seventh(*_):
        if next(count) == 6:
            raise OSError("The disk is gone")

    monkeypatch.setattr(TracksSink, "add", fail_at_the_seventh)
    with camera_server() as url:
        assert command("predict", trained / "best.pth", url, "--track", "--out", tmp_path) == 1
    (video,) = tmp_path.glob("*.mp4")
    assert video.name.endswith(".partial.mp4")
    assert len(list(av.open(video).decode())) >= 6


def test_a_live_video_plays_before_it_is_closed(tmp_path):
    """So it outlasts `kill -9`."""
    with closing(VideoWriter(tmp_path / "a.mp4", 25, is_live=True)) as writer:
        for number in range(150):
            writer.add(np.full((64, 64, 3), number, np.uint8), number / 25)
        shutil.copy(tmp_path / "a.mp4", tmp_path / "killed.mp4")
    whole, killed = ([frame.time for frame in av.open(tmp_path / name).decode()] for name in ("a.mp4", "killed.mp4"))
    np.testing.assert_allclose(whole, np.arange(150) / 25)
    assert len(killed) >= 100
    assert killed == whole[: len(killed)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda url: [url.replace("admin", "guest")], "401"),
        (lambda url: [url.replace("http", "ftp")], "ftp:// sources are not read"),
        (lambda url: [url, url], "the only source"),
        (lambda url: [url.replace("//", "/")], ""),
    ],
)
def test_a_refusal_shows_no_password(trained, tmp_path, capfd, change, cause):
    with camera_server() as url:
        assert command("predict", trained / "best.pth", *change(url), "--out", tmp_path) == 1
    printed = "".join(capfd.readouterr())
    assert cause in printed and SECRET not in printed


@pytest.mark.parametrize(
    "url", [f"rtsp://a:b/{SECRET}@h/x", f"rtsp://h/user=a&password={SECRET}", f"rtsp://a:@{SECRET}@h"]
)
def test_a_name_holds_no_password_wherever_that_stands(url):
    assert LiveSource(url).name in ("rtsp stream", "rtsp://h")


def test_a_camera_gives_rgb_and_is_released(monkeypatch):
    opened = []

    class Camera:
        def __init__(self, number):
            opened.append(number)

        def get(self, _):
            return 30

        def read(self):
            time.sleep(0.01)
            return True, np.full((4, 4, 3), (1, 2, 3), np.uint8)

        def release(self):
            opened.append("released")

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    ((raster, _, _),) = itertools.islice(LiveSource("1").frames(), 1)
    assert raster.read((0, 0, 1, 1)).tolist() == [[[3, 2, 1]]]
    assert opened == [1, "released"]


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="it needs the RTSP server mediamtx")
def test_rtsp_with_a_login_and_a_break(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    user = dict(user="admin", permissions=[dict(action="publish"), dict(action="read")]) | {"pass": SECRET}
    settings = dict(rtspAddress=f"127.0.0.1:{port}", rtspTransports=["tcp"], authInternalUsers=[user], paths=dict(a={}))
    (tmp_path / "a.yml").write_text(json.dumps(settings | dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False)))
    url = f"rtsp://admin:{SECRET}@127.0.0.1:{port}/a"

    def publish():
        for level in 60, 200:
            with av.open(url, "w", "rtsp", container_options=dict(rtsp_transport="tcp")) as container:
                stream = container.add_stream("libx264", 25, dict(g="10", tune="zerolatency"), width=320, height=240)
                for _ in range(100):
                    container.mux(
                        stream.encode(av.VideoFrame.from_ndarray(np.full((240, 320), level, np.uint8), "gray"))
                    )
                    time.sleep(0.04)
            time.sleep(1)

    with subprocess.Popen(["mediamtx", tmp_path / "a.yml"], cwd=tmp_path, env=dict(PATH=os.environ["PATH"])) as server:
        try:
            time.sleep(1)
            threading.Thread(target=publish, daemon=True).start()
            time.sleep(1)
            levels = [raster.read((0, 0, 1, 1))[0, 0, 0] for raster, _, _ in LiveSource(url, patience=4).frames()]
        finally:
            server.terminate()
    assert [round(level / 20) for level in (levels[0], levels[-1])] == [3, 10]
