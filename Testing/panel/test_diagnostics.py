"""What "Copy diagnostics" puts on the clipboard."""

import slicer

from holistic_consistency.core.version import VERSION


def copied(user, diagnostics):
    user.click(diagnostics.copy)
    user.wait_until(lambda: user.sees(diagnostics.text))
    assert user.clipboard == diagnostics.text.plainText
    return {line[:13].strip(): line[14:] for line in user.clipboard.splitlines()}


def test_beside_an_error_they_tell_of_the_computer_and_not_of_the_patient(user, tmp_path):
    # So the first view need not have been drawn.
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpGreenSliceView)
    user.load_demo().SetName("Hartmann Ilse")
    (tmp_path / "Hartmann").touch()
    user.type(user.open_advanced().out_path, tmp_path / "Hartmann")
    user.run()
    assert "Hartmann" in user.reads()

    rows = copied(user, user.panel.running.diagnostics)
    assert VERSION in rows["Version"]
    assert rows["Slicer"] == f"{slicer.app.applicationVersion}, revision {slicer.app.revision}"
    assert rows["Device"].startswith(("cpu", "cuda", "mps"))
    assert "GiB free" in rows["Memory"]
    assert rows["Rendering"].count(";") == 2
    assert rows["Model"].startswith("demo; it loads")
    assert "can't be" in rows["Last error"]
    assert user.clipboard.endswith("No other problem was found.")
    assert "torch=" in user.clipboard
    for private in ("Hartmann", tmp_path.name):
        assert private not in user.clipboard


def test_they_are_there_in_a_review_with_no_python_that_works(ada, tmp_path):
    ada.type(ada.open_advanced().python_path, tmp_path / "Ada's python")
    ada.turn_to(ada.panel.worklist.table)
    rows = copied(ada, ada.panel.diagnostics)
    assert rows["Python"] == "it gave no answer"
    assert rows["Rendering"].count(";") == 2
    assert "Ada" not in ada.clipboard
    ada.click(ada.panel.diagnostics.hide)
    assert not ada.sees(ada.panel.diagnostics.text)


def test_cancelling_ends_the_check_and_copies_nothing(user, spy):
    diagnostics, before = user.panel.diagnostics, user.clipboard
    user.type(user.open_advanced().python_path, spy.python)
    user.click(diagnostics.copy)
    user.wait_until(lambda: "Checking" in user.reads())
    user.click(diagnostics.waiting.cancel)
    user.wait_until(lambda: diagnostics.copy.enabled)
    assert not spy.is_alive()
    assert not user.sees(diagnostics.text)
    assert user.clipboard == before
