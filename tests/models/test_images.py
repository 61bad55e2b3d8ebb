"""An image is read once, stored once, priced and replayed."""

import io
import pickle
from pathlib import Path

import PIL.Image
import pytest
from support.model_server import ModelServer
from support.worlds_that_ask import API, Story, asking

import hubbub
from hubbub import BadInput, Image
from hubbub.journal.reader import RunFolder
from hubbub.journal.reports.turns import calls_in
from hubbub.models.images import plain_image
from hubbub.testing import ScriptedModel


def picture(kind, size=(40, 20), mode="RGB", colour="red", **options):
    PIL.Image.new(mode, size, colour).save(saved := io.BytesIO(), kind, **options)
    return saved.getvalue()


def test_an_image_is_stored_once_stays_in_the_context_and_can_be_read_back():
    Path("page.png").write_bytes(data := picture("png"))
    story = Story(lambda turn: turn.ask("Look.", images=[Image("page.png")]), agents=2, ticks=2)
    with ModelServer() as server:
        result = story.run(API, server)
        forked = hubbub.fork(result.path, 1, scenario=story.scenario, model="random")

    assert sorted(len(seen.images) for seen in server.requests) == [1, 1, 2, 2] and story.replays()
    for path in (result.path, forked.path):
        with RunFolder(path) as folder:
            [shown] = calls_in(folder, folder.episode().number, 0, "ada")[0]["images"]
            assert (shown["media_type"], shown["width"]) == ("image/png", 40)
            assert folder.image(shown["id"]) == data


def test_a_crowd_that_opens_one_picture_holds_it_once():
    Path("page.bmp").write_bytes(picture("bmp"))

    assert Image("page.bmp").data is Image("page.bmp").data


def test_a_replay_notices_another_image():
    def showing(colour):
        return Story(asking("Look.", images=[Image(picture("png", colour=colour))]))

    result = showing("red").run(ScriptedModel(["Red"]))

    assert hubbub.replay(result.path, scenario=showing("blue").scenario).error.code == "divergence"


@pytest.mark.parametrize("options", [None, {"max_turns": 1}])
def test_the_agent_sdk_shows_an_image(options):
    with ModelServer(["Red"]) as server:
        story = Story(asking("Look.", images=[plain_image("red")]), sdk_options=options)
        assert story.run("claude-haiku-4-5", server).outcome == {"ada": ["Red"]}

    assert server.requests[0].images == [plain_image("red").data]


def test_an_image_is_reserved_for_under_a_cap():
    def status(images):
        story = Story(asking("Look.", images=images, max_tokens=1))
        return story.run(ScriptedModel(["Red"]), prices={"model": [1, 1]}, budget_usd=0.002).status

    assert (status([]), status([plain_image("red")])) == ("finished", "paused")


def test_a_photo_is_turned_upright_and_a_large_scan_is_scaled_down():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    photo, scan = Image(picture("jpeg", exif=exif)), Image(picture("tiff", (4000, 100), "1", 1))

    assert (photo.media_type, photo.width, photo.height) == ("image/jpeg", 20, 40)
    assert (scan.media_type, PIL.Image.open(io.BytesIO(scan.data)).size) == (
        "image/png",
        (2000, 50),
    )
    assert pickle.loads(pickle.dumps(scan)).data == scan.data


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("missing.png", "cannot be read"),
        (b"%PDF-1.7", "not a picture"),
        (picture("png", (400, 400))[:200], "damaged"),
        (picture("tiff", save_all=True, append_images=[PIL.Image.new("RGB", (9, 9))]), "2 pages"),
        ("https://example.invalid/a.png", "path"),
    ],
    ids=range(5),
)
def test_what_is_no_image_is_refused(source, said):
    with pytest.raises(BadInput, match=said):
        Image(source)
