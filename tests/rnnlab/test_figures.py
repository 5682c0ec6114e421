from io import StringIO

from matplotlib import rc_context

from rnnlab.figures import literal, new_figure


def test_users_text_is_drawn_as_written():
    names = ["_RESET", r"$\frac{$", r"a\$b", "C:\\"]
    figure, axes = new_figure()
    for name in names:
        axes[0, 0].plot([0], label=literal(name))
    axes[0, 0].legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawn := StringIO(), format="svg")
    assert [name for name in names if f"{name}</text>" not in drawn.getvalue()] == []
