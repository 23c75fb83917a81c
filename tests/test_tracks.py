"""Tracking with the shipped models: what is a mover, what is not, and the forms a sequence comes in."""

import csv
import json
import tracemalloc

import av
import numpy as np
import pytest
import tifffile
import torch
from astropy.io import fits

import pinprick
from pinprick import PinprickError, Tracks
from pinprick.core.motion import move
from pinprick.datasets.sequences import Paths, read_truth, simulated_truth
from pinprick.io.images import write_image
from pinprick.io.sequences import read_frames
from pinprick.simulate.sequence import Mover, Scenario, Simulation, add_spot
from pinprick.simulate.textures import fractal
from pinprick.tracks.astrometry import mid_exposure
from pinprick.tracks.metrics import paths_of, picture_metrics, summarise, tally, trajectory_picture
from pinprick.tracks.networks.conv_lstm import AttentionLstm
from pinprick.tracks.registration import Registrar
from pinprick.tracks.views import View


@pytest.fixture(scope="module")
def motion():
    return pinprick.load("motion")


def simulate(seed=0, **scenario):
    rng = np.random.default_rng(seed)
    return Simulation(Scenario(**scenario), rng, 120 + 20 * fractal(rng, (400, 400), 32, 0.65))


def score(model, simulation):
    return summarise(
        [tally(paths_of(model.track(simulation)), simulated_truth(simulation), simulation.scenario.frames)]
    )


def test_the_simulators_snr_is_peak_over_noise():
    simulation = Simulation(
        Scenario(snr=5, noise=3, targets=1, speed=0, shake=0, frames=400, width=32, height=32),
        np.random.default_rng(0),
        np.zeros((32, 32)),
    )
    frames, (_, _, x, y) = np.array(list(simulation)), simulation.truth()[0]
    falloff = np.exp(-((x % 1 - 0.5) ** 2 + (y % 1 - 0.5) ** 2) / (2 * 0.9**2))
    assert frames.mean(axis=0)[int(y), int(x)] / frames.std(axis=0).mean() == pytest.approx(5 * falloff, rel=0.05)


def test_registration_is_sub_pixel():
    simulation, registrar = simulate(shake=2, drift=1), Registrar()
    for time, frame in enumerate(simulation):
        pose = registrar.pose(View.of(time, frame, None, np.eye(3)).detail)
        middle = np.array([64, 64])
        assert move(pose @ simulation.pose(0), middle) == pytest.approx(move(simulation.pose(time), middle), abs=0.25)


@pytest.mark.parametrize(
    "scenario",
    [
        {"snr": 2},
        {"snr": 8, "crossing": True, "flicker": 0.3},
        {"snr": 10, "sigma": 0.45},
        {"snr": 10, "sigma": 3.5, "targets": 1},
        {"snr": 15, "speed": 0.15, "frames": 90},
        {"snr": 15, "speed": 9, "frames": 12},
        {"snr": 8, "targets": 25, "width": 256, "height": 256},
        {"snr": 8, "drift": 1, "pattern": 0.5, "hot_pixels": 5, "cosmic_rays": 2, "seeing": 0.8, "stars": 20},
    ],
    ids=str,
)
def test_one_set_of_defaults_finds_them_all(motion, scenario):
    metrics = score(motion, simulate(**scenario))
    assert metrics["f1"] > 0.9
    assert metrics["false_tracks"] == 0


@pytest.mark.parametrize("name", ["matched-filter", "dynamic-programming"])
def test_the_classical_methods_find_dim_movers(name):
    assert score(pinprick.load(name), simulate(snr=3.5, turn=0))["f1"] > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_stars_hot_pixels_and_cosmic_rays_are_not_tracks(motion, seed):
    scenario = Scenario(targets=0, stars=40, hot_pixels=12, cosmic_rays=4, seeing=1, drift=0.4, pattern=0.3)
    assert len(motion.track(Simulation(scenario, np.random.default_rng(seed), np.zeros((200, 200))))) == 0


def test_a_camera_that_follows_its_target(motion):
    simulation = simulate(targets=0, drift=0.8, shake=0)
    frames = list(simulation)
    for frame in frames:
        add_spot(frame, np.array([60.0, 70.0]), 40, 1)
    tracks = motion.track(frames)
    assert (len(tracks), len(tracks.frame)) == (1, 45)
    assert np.abs(tracks.xy - (60.5, 70.5)).max() < 1
    assert tracks.summary()["speed"] == pytest.approx([0.8], abs=0.1)


def moving_spot(count=30, noise=2, shape=(64, 80)):
    frames = np.random.default_rng(0).normal(100, noise, (count, *shape)).astype(np.float32)
    mover = Mover(np.array([10, 20]) + np.arange(count)[:, None] * [1.5, 0.5], np.full(count, 80), 1.2)
    for time, frame in enumerate(frames):
        mover.paint(frame, np.eye(3), time)
    return frames.round().astype(np.uint8), mover.path + 0.5


@pytest.mark.parametrize("noise", [0, 2])
def test_a_lone_mover_on_nothing_is_not_registered_away(motion, noise):
    frames, path = moving_spot(noise=noise)
    assert motion.track(frames).xy == pytest.approx(path, abs=1)
    assert motion.track(255 - frames, cold=True).xy == pytest.approx(path, abs=1)


def test_gaps_are_bridged(motion):
    frames, path = moving_spot()
    frames[14:18] = np.random.default_rng(1).normal(100, 2, frames[14:18].shape).round()
    tracks = motion.track(frames)
    assert len(tracks) == 1
    assert tracks.xy == pytest.approx(path, abs=1)


def test_repeated_and_blank_frames_make_no_tracks_and_keep_the_numbering(motion):
    noise = np.random.default_rng(0).normal(size=(12, 64, 64))
    assert len(motion.track(np.repeat(noise, 5, axis=0))) == len(motion.track(np.zeros((20, 64, 64)))) == 0
    frames, path = moving_spot()
    tracks = motion.track([np.zeros_like(frames[0]), *np.repeat(frames, 2, axis=0)])
    assert tracks.frame.tolist() == list(range(1, 61))
    assert tracks.xy == pytest.approx(np.repeat(path, 2, axis=0), abs=0.6)


def save_video(path, frames, codec="ffv1"):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *frames[0].shape, "gray"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())


def save_each(write, suffix):
    def save(path, frames):
        path.mkdir()
        (path / "Thumbs.db").write_text("stray")
        for number, frame in enumerate(frames, start=1):
            write(path / f"f{number}{suffix}", frame)

    return save


FORMS = {
    "pngs": save_each(write_image, ".png"),
    "fits": save_each(fits.writeto, ".FITS"),
    "cube.fits": lambda path, frames: fits.writeto(path, frames.astype(np.uint16) + 40000),
    "pages.tif": tifffile.imwrite,
    "video.avi": save_video,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_sequence(name, cli, tmp_path):
    frames, path = moving_spot()
    FORMS[name](tmp_path / name, frames)
    assert cli("track", tmp_path / name, "--out", tmp_path / "out", "--video").code == 0
    header, *rows = csv.reader((tmp_path / "out/tracks.csv").read_text().splitlines())
    assert header[:5] == ["track", "frame", "x", "y", "score"]
    assert np.array([row[1:4] for row in rows], float) == pytest.approx(np.column_stack([range(30), path]), abs=0.6)
    mot = np.loadtxt(tmp_path / "out/mot.txt", delimiter=",")
    assert np.column_stack([mot[:, 0], mot[:, 2:4] + mot[:, 4:6] / 2]) - 1 == pytest.approx(
        np.column_stack([range(30), path]), abs=0.6
    )
    assert sum(1 for _ in read_frames(tmp_path / "out/tracks.mp4")) == 30


@pytest.mark.parametrize("name", ["pngs", "video.avi", "video.mkv", "pages.tif"])
def test_a_sequence_that_breaks_off_keeps_its_tracks(name, cli, tmp_path):
    path = tmp_path / name
    FORMS.get(name, save_video)(path, moving_spot()[0])
    if name == "pngs":
        write_image(path / "f21.png", np.zeros((30, 30), np.uint8))
    elif name == "pages.tif":
        with tifffile.TiffWriter(path) as tiff:
            for frame in moving_spot()[0]:
                tiff.write(frame, metadata=None)
    if name != "pngs":
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    run = cli("track", path, "--out", tmp_path / "out")
    assert (run.code, len(run.err.splitlines())) == (2, 1)
    assert "frames are kept" in run.err
    assert 15 < len((tmp_path / "out/tracks.csv").read_text().splitlines()) < 24


def test_a_single_frame_is_refused(motion, tmp_path):
    write_image(tmp_path / "a.png", moving_spot()[0][0])
    for source in (tmp_path / "a.png", moving_spot()[0][0]):
        with pytest.raises(PinprickError, match="single frame"):
            motion.track(source)


def test_live_tracking_keeps_its_delay_and_its_memory(motion):
    simulation = simulate(snr=10, targets=1, frames=480, speed=0.2, turn=3, width=96, height=96)
    tracker, points, memory = motion.tracker(), [], []
    tracemalloc.start()
    for number, frame in enumerate(simulation):
        settled = tracker.push(frame)
        assert not points or all(number - point.frame <= tracker.delay for point in settled[-1:])
        points += settled
        memory.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert len(points) > 300
    assert max(memory[360:]) < 1.1 * max(memory[:300])
    assert np.array_equal(Tracks.from_points(points + tracker.finish()).xy, motion.track(simulation).xy)


def test_scores_of_a_known_case(cli, tmp_path):
    frames = np.arange(10)
    truth = Paths(np.ones(10), frames, np.column_stack([10 + 2 * frames, np.full(10, 20)]), np.ones(10))
    found = Paths(
        np.array([1] * 4 + [2] * 4 + [3] * 2), frames, truth.xy + np.array([[0, 1]] * 8 + [[0, 3]] * 2), np.ones(10)
    )
    expected = {
        "f1": 0.8,
        "pd": 0.8,
        "false_points_per_frame": 0.2,
        "position_error": 1,
        "identity_switches": 1,
        "false_tracks": 1,
    }
    assert summarise([tally(found, truth, 10)]) == pytest.approx(expected)
    pictures = picture_metrics(truth, truth, 10, (40, 40))
    lit = trajectory_picture(truth, 10, (40, 40)).mean()
    assert (pictures["rmse"], pictures["ssim"], pictures["empty_mae"], pictures["empty_rmse"]) == pytest.approx(
        (0, 1, 255 * lit, 255 * lit**0.5)
    )
    still = Paths(np.ones(75), np.arange(75), np.full((75, 2), 9), np.ones(75))
    assert not trajectory_picture(still, 75, (20, 20)).any()


def test_evaluate_takes_a_model_or_its_saved_tracks(cli, datasets, tmp_path):
    sequence = datasets["tracks"] / "0"
    cli("track", sequence, "--out", tmp_path)
    saved, direct = (
        json.loads(cli("evaluate", sequence, "--json", *how).out)["metrics"]
        for how in (["--predictions", tmp_path], [])
    )
    assert saved == pytest.approx(direct, abs=0.01)
    assert saved["f1"] > 0.9


@pytest.mark.parametrize("on_input", [True, False])
def test_one_gate_is_attention_and_the_others_are_global(on_input):
    let_in, keep, let_out, _ = AttentionLstm(on_input).gates(torch.randn(2, 64, 9, 9))
    attention, other = (let_in, let_out) if on_input else (let_out, let_in)
    assert torch.equal(attention.amax((2, 3)), torch.ones(2, 32))
    assert keep.shape == other.shape == (2, 32, 1, 1)


@pytest.mark.parametrize(
    "header",
    [
        {"DATE-OBS": "2020-01-02T03:00:00"},
        {"DATE-OBS": "2020-01-02", "UTCSTART": "03:00:00.00"},
        {"DATE-OBS": "2020-01-02", "MJD-OBS": 58850.125},
        {"JD": 2458850.625},
    ],
)
def test_times_are_mid_exposure(header):
    assert mid_exposure(header | {"EXPTIME": 60}) == "2020-01-02T03:00:30.000"
    assert mid_exposure({"DATE-OBS": "2020-01-02"}) == ""


def test_asteroids(motion, data):
    tracks, truth = motion.track(data / "asteroids"), read_truth(data / "asteroids")
    metrics = summarise([tally(paths_of(tracks), truth, 23)])
    assert (metrics["pd"], metrics["identity_switches"]) == (1, 0)
    files = sorted((data / "asteroids/frames").iterdir())
    header, first = fits.getheader(files[0]), tracks.frame == 0
    offsets = tracks.xy[first] + 0.5 - [float(header[f"CRPIX{axis}"]) for axis in (1, 2)]
    east, north = np.array([[float(header[f"CD{row}_{column}"]) for column in (1, 2)] for row in (1, 2)]) @ offsets.T
    dec = float(header["CRVAL2"]) + north
    assert tracks.columns["dec"][first] == pytest.approx(dec, abs=5e-4)
    assert tracks.columns["ra"][first] == pytest.approx(
        float(header["CRVAL1"]) + east / np.cos(np.radians(dec)), abs=5e-4
    )
    assert set(tracks.columns["time"][first]) == {"2019-03-26T02:30:01.130"}

    # truth.csv lists two movers. Every track must be real all the same: straight, and bright in the raw
    # pixels of its even frames along the line that its odd frames give.
    images = [fits.getdata(file).astype(float) for file in files]
    for track in tracks:
        line = np.polyfit(track.frame[1::2], track.xy[1::2], 1)
        heights = []
        for frame in track.frame[::2]:
            x, y = (line[0] * frame + line[1]).astype(int)
            around = images[frame][max(y - 10, 0) : y + 11, x - 10 : x + 11]
            sky = np.median(around)
            heights.append(
                3
                * (images[frame][y - 1 : y + 2, x - 1 : x + 2].mean() - sky)
                / (1.48 * np.median(np.abs(around - sky)))
            )
        assert np.median(heights) * np.sqrt(len(heights)) > 4


def test_float32_finds_the_same_tracks(motion):
    frames = list(Simulation(Scenario(snr=6), np.random.default_rng(0)))
    usual, plain = motion.track(frames), pinprick.load("motion", precision="f32").track(frames)
    assert len(usual.frame) > 100
    assert summarise([tally(paths_of(plain), paths_of(usual), len(frames))])["f1"] > 0.99
