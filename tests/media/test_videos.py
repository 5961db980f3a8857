"""Videos are read at their own depth and times, and damage is found by reading them."""

from contextlib import closing

import av
import numpy as np
import pytest

from super_mamba.errors import InputError
from super_mamba.media.sources import InputSearch
from super_mamba.media.video_writer import VideoWriter
from super_mamba.media.videos import Video
from video_files import write_video

SCENE = np.random.default_rng(0).integers(16, 235, (12, 40), np.uint8).repeat(8, 0).repeat(8, 1)
PAN = [SCENE[:, 3 * step :][:, :128] for step in range(30)]
KINDS = [
    ("a.mp4", "libx264", "yuv420p"),
    ("a.mkv", "libx264", "yuv420p"),
    ("a.mkv", "ffv1", "gray"),
    ("a.ts", "libx264", "yuv420p"),
    ("a.avi", "mjpeg", "yuvj420p"),
    ("a.avi", "mpeg4", "yuv420p"),
    ("a.webm", "libvpx", "yuv420p"),
    ("a.flv", "libx264", "yuv420p"),
    ("a.h264", "libx264", "yuv420p"),
    ("a.mpg", "mpeg2video", "yuv420p"),
    ("a.wmv", "wmv2", "yuv420p"),
]


def read(path):
    with closing(Video(path)) as video:
        return [(raster.read((0, 0, raster.width, raster.height)), time) for raster, time in video]


@pytest.mark.parametrize(("name", "codec", "pixel_format"), KINDS)
def test_a_whole_video_gives_all_its_frames_and_times(tmp_path, name, codec, pixel_format):
    frames = read(write_video(tmp_path / name, PAN, codec, pixel_format))
    assert [time for _, time in frames] == pytest.approx(np.arange(30) / 25)
    assert np.abs(frames[-1][0][..., 0] - PAN[-1].astype(int)).mean() < 8


@pytest.mark.parametrize("share", [0.5, 0.8, 0.93])
@pytest.mark.parametrize(("name", "codec", "pixel_format"), KINDS[:7])
def test_a_cut_off_video_is_named(tmp_path, name, codec, pixel_format, share):
    path = write_video(tmp_path / name, PAN, codec, pixel_format, g="10")
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share) | 1])
    try:
        assert len(read(path)) == 30  # only an index at the end was lost
    except InputError as error:
        assert name in str(error) and "cut off" in str(error)


def test_the_frames_after_damage_are_still_read(tmp_path):
    path = write_video(tmp_path / "a.ts", PAN, "libx264", "yuv420p", g="5")
    content = path.read_bytes()
    middle = len(content) // 188 // 2 * 188
    path.write_bytes(content[:middle] + content[middle + 188 * 5 :])
    times = []
    with pytest.raises(InputError, match="damaged"), closing(Video(path)) as video:
        times += (time for _, time in video)
    assert times[-1] == pytest.approx(29 / 25)


def test_a_lossless_frame_that_fails_its_checksum_is_named(tmp_path):
    path = write_video(tmp_path / "a.mkv", PAN, level="3", slicecrc="1")
    content = path.read_bytes()
    middle = len(content) // 2 + 50
    path.write_bytes(content[:middle] + bytes(9) + content[middle + 9 :])
    with pytest.raises(InputError, match="CRC mismatch"):
        read(path)


def test_a_recording_that_starts_between_key_frames_is_whole(tmp_path):
    path = write_video(tmp_path / "a.ts", PAN, "libx264", "yuv420p", g="10", bf="0")
    content = path.read_bytes()
    path.write_bytes(content[len(content) // 188 // 6 * 188 :])
    assert len(read(path)) == 20


@pytest.mark.parametrize("pixel_format", ["gray16le", "gray12le", "gray10le"])
def test_deep_video_keeps_its_values(tmp_path, pixel_format):
    counts = PAN[0].astype(np.uint16) + 700
    ((pixels, _),) = read(write_video(tmp_path / "a.mkv", [counts], pixel_format=pixel_format))
    assert np.array_equal(pixels[..., 0], counts)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_video_is_turned_as_players_turn_it(tmp_path, turns):
    ((pixels, _),) = read(write_video(tmp_path / "a.mov", PAN[:1], "png", turn=90 * turns))
    assert np.array_equal(pixels[..., 0], np.rot90(PAN[0], turns))  # FFmpeg counts anticlockwise, as NumPy does


def test_uneven_times_are_read_and_drawn_as_h264(tmp_path):
    milliseconds = [0, 40, 500, 530, 2000]
    frames = read(write_video(tmp_path / "a.mkv", PAN[:5], milliseconds=milliseconds))
    with closing(VideoWriter(path := tmp_path / "b: %d.mp4", 25)) as writer:
        for pixels, time in frames:
            writer.add(pixels[:95, :127].repeat(3, 2), time)
    drawn = read(path)
    assert [1000 * time for _, time in drawn] == pytest.approx(milliseconds)
    assert np.abs(drawn[0][0][..., 0] - PAN[0].astype(int)).mean() < 3
    with av.open(path.open("rb")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_a_folders_videos_are_known_by_their_content_and_playlists_are_not_followed(tmp_path):
    write_video(tmp_path / "camera.dav", PAN, "libx264", "yuv420p", container="mpegts")
    write_video(tmp_path / "a.ts", PAN[:2], "libx264", "yuv420p")
    playlists = {"list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n"}
    playlists |= {"list.ffconcat": "ffconcat version 1.0\nfile a.ts\n", "notes.nfo": "text\n" * 999, "empty": ""}
    for name, text in playlists.items():
        (tmp_path / name).write_text(text)
    search = InputSearch()
    assert [source.content.name for source in search.find(tmp_path)] == ["a.ts", "camera.dav"]
    assert {path.name for path in search.skipped} == playlists.keys()
