import re
import warnings
from functools import partial

import numpy as np
import pytest
from matplotlib import cycler, image, pyplot, rc_context, rcParams
from matplotlib.colors import to_hex

import probe
from probe.core import fonts


@pytest.fixture(scope="module")
def run(tiny_model, small_suite, tmp_path_factory):
    out = tmp_path_factory.mktemp("figures")
    frame = small_suite.frame.assign(phenomenon="照应语", paradigm=["性/别"] * 10 + ["数"] * 10)
    return probe.study(tiny_model("gpt2"), frame, out=out, patch_sample=2, progress=False)


@pytest.fixture
def chinese_font():
    if fonts._fallbacks(frozenset("照应语"))[1]:
        pytest.skip("no installed font has Chinese")


@pytest.mark.parametrize(
    ("kind", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_a_run_gives_its_figures(run, tmp_path, command, chinese_font, kind, start):
    before = dict(rcParams)
    status, _, error = command("export", run.path, "--format", kind, "--out", tmp_path)
    assert (status, error) == (0, "") and dict(rcParams) == before
    files = {path.stem: path.read_bytes() for path in tmp_path.iterdir()}
    assert files.keys() >= {"accuracy", "verdicts", "probes-zh-照应语", "patching-zh-性%2F别"}
    assert all(content.startswith(start) for content in files.values())
    assert command("export", run.path, "--format", kind, "--out", tmp_path)[0] == 1
    assert probe.export(run.scores, tmp_path / f"again.{kind}").read_bytes() == files["accuracy"]


def test_chinese_is_drawn_and_not_boxed(run, tmp_path, chinese_font):
    """Boxes would be the same for other characters."""
    pictures = []
    for name in ("照应语", "把字句"):
        figure = run.scores.plot()
        figure.axes[0].set_yticks([0], [name])
        with warnings.catch_warnings(action="error"):
            pictures.append(image.imread(probe.export(figure, tmp_path / f"{name}.png")))
            run.effects.plot().savefig(tmp_path / "plain.pdf")
    assert not np.array_equal(*pictures)


def test_without_a_font_it_says_what_to_install(run, monkeypatch):
    monkeypatch.setattr(fonts, "_installed", lambda: ["DejaVu Serif"])
    with pytest.warns(probe.PairprobeWarning, match="No installed font has 应照语.*fonts-noto-cjk"):
        run.scores.plot()


def test_a_table_is_no_figure(run, tmp_path):
    with pytest.raises(probe.PairprobeError, match="Cannot draw a DataFrame"):
        probe.export(run.frame, tmp_path / "a.png")
    assert not list(tmp_path.iterdir())


def test_no_pdf_has_a_type_3_font(run, tmp_path, chinese_font):
    run.probes.plot().savefig(tmp_path / "saved.pdf")
    for path in (tmp_path / "saved.pdf", probe.export(run.effects, tmp_path / "exported.pdf")):
        data = path.read_bytes()
        assert b"/Type3" not in data and b"/CIDFontType2" in data and b"Noto" not in data


def test_a_plot_goes_on_the_users_axes(run):
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(5, 2))
    assert run.scores.plot(ax=left, paradigms="数") is figure
    assert run.effects.plot(ax=right, paradigms="数", layers=[1, 2], regions="cue") is figure
    assert pyplot.get_fignums() == [figure.number] and list(figure.get_size_inches()) == [5, 2]
    assert [own.get_text() for own in left.get_yticklabels()] == ["zh / 数"]
    accuracy = run.scores.accuracy().set_index("paradigm")["accuracy"]["数"]
    assert left.lines[0].get_xdata()[0] == accuracy
    assert [own.get_text() for own in right.get_xticklabels()] == ["1", "2"]
    assert right.images[0].get_array().shape == (2, 2)


def test_a_plot_of_several_panels_needs_as_many_axes(run):
    count = len(run.probes.plot(paradigms="数").axes)
    figure, every = pyplot.subplots(1, count + 1)
    with pytest.raises(probe.PairprobeError, match=f"has {count} panel.*`ax` has {count + 1}"):
        run.probes.plot(ax=every, paradigms="数")
    assert not any(own.has_data() for own in every)
    run.probes.plot(ax=every[:count], paradigms="数")
    assert [own.has_data() for own in every] == [True] * count + [False]
    assert every[0].get_legend() and not figure.legends


@pytest.mark.filterwarnings("ignore::probe.PairprobeWarning")
def test_every_kind_of_plot_takes_axes_and_a_size(run, tiny_model, small_suite):
    model, suite = tiny_model("gpt2"), small_suite["anaphor_gender"]
    attention, circuit = probe.attention(model, suite), probe.circuit(model, suite, prune=False)
    plots = [attention.plot, partial(attention.plot_tokens, 1, 1), circuit.plot, circuit.plot_graph]
    plots += [partial(attention.plot_heads, "pronoun", "subject"), probe.lens(model, suite).plot]
    plots += [probe.transfer(run.path).plot, partial(run.probes.plot, "verdicts"), run.plot]
    for plot in [*plots, run.scores.length_bias().plot]:
        own = plot(size=(9, 7))
        assert list(own.get_size_inches()) == [9, 7]
        panels = [axes for axes in own.axes if axes.get_label() != "<colorbar>"]
        figure, every = pyplot.subplots(1, len(panels))
        assert plot(ax=every) is figure
        assert [a.has_data() for a in np.ravel(every)] == [a.has_data() for a in panels]
        pyplot.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paradigms": "性别"}, "no paradigm '性别': did you mean 性/别"),
        ({"layers": 1}, "cannot be narrowed by `layers`: select by paradigms or phenomena"),
        ({"size": 3}, "a width and a height"),
        ({"ax": "left"}, "takes matplotlib axes"),
    ],
)
def test_a_wrong_option_of_a_plot_is_named(run, options, message):
    with pytest.raises(probe.PairprobeError, match=message):
        run.scores.plot(**options)
    assert not pyplot.get_fignums()


def test_the_users_style_is_respected(run):
    style = {"font.size": 20, "axes.titlesize": 7, "font.family": "DejaVu Serif"}
    style |= {"axes.prop_cycle": cycler(color=["red", "blue"]), "figure.figsize": (3, 2)}
    with rc_context(style):
        single, curves = run.scores.plot(), run.probes.plot(paradigms="数")
    assert list(single.get_size_inches()) == [3, 2]
    assert to_hex(single.axes[0].lines[0].get_color()) == "#ff0000"
    assert curves.axes[0].title.get_fontsize() == 7
    assert curves.axes[0].title.get_fontfamily()[0] == "DejaVu Serif"
    assert curves.legends[0].get_texts()[0].get_fontsize() == 16


def test_very_long_names_are_exported(tiny_model, small_suite, tmp_path, command, chinese_font):
    names = ["很长的名字" * 18 + end for end in "甲乙"]
    frame = small_suite.frame.assign(phenomenon=names[0], paradigm=np.repeat(names, 10))
    probe.study(tiny_model("gpt2"), frame, out=tmp_path, patch_sample=2, progress=False)
    assert command("export", tmp_path, "--format", "pdf")[::2] == (0, "")
    assert len(list((tmp_path / "export").glob("patching-*.pdf"))) == 2
    [label] = probe.open_run(tmp_path).scores.plot().axes[0].get_yticklabels()
    assert re.fullmatch("zh / 很长.{6}….{7}甲", label.get_text())
