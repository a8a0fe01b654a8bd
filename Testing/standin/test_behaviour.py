"""The stand-in refuses what PythonQt refuses, and leaves no trace."""

import functools
import sys

import pytest
import slicer

from standin.desktop import Desktop


@pytest.fixture
def desktop(tmp_path):
    with Desktop(slicer.vtkMRMLScene(), tmp_path) as desktop:
        yield desktop


@pytest.fixture
def qt(desktop):
    return sys.modules["qt"]


def test_a_property_hides_its_getter(qt):
    label = qt.QLabel("one")
    label.text = "two"
    assert label.text == "two"
    with pytest.raises(TypeError):
        label.text()


def test_a_read_only_property_cannot_be_written(qt):
    with pytest.raises(AttributeError):
        qt.QComboBox().currentData = "x"


def test_unlisted_members_and_setters_that_are_no_slots_are_absent(qt):
    assert not hasattr(qt, "QtWidgets")
    assert not hasattr(qt.QFormLayout(), "setRowVisible")
    assert not hasattr(sys.modules["ctk"].ctkCollapsibleButton(), "setCollapsed")


def test_only_a_subclass_takes_new_attributes_and_never_under_a_qt_name(qt):
    class Own(qt.QWidget):
        pass

    with pytest.raises(AttributeError):
        qt.QWidget().state = 1
    own = Own()
    own.state = 1
    assert own.state == 1
    for name in ("layout", "parent", "close"):
        with pytest.raises(AttributeError):
            setattr(own, name, 1)


def test_handlers_get_as_many_arguments_as_they_have_parameters(qt):
    seen = []
    button = qt.QPushButton()
    button.clicked.connect(lambda: seen.append("none"))
    button.clicked.connect(lambda i=7: seen.append(i))
    button.clicked.connect(lambda *_, i=7: seen.append(i))
    button.clicked.connect(functools.partial(lambda *arguments: seen.append(arguments), 1))
    button.click()
    assert seen == ["none", False, 7, (1, False)]


def test_an_unknown_signature_connects_nothing(qt):
    assert qt.QComboBox().connect("currentIndexChanged(int)", print) is True
    assert qt.QComboBox().connect("currentIndexChanged(float)", print) is False


def test_an_exception_in_a_handler_spares_the_caller_and_fails_the_test(desktop, qt):
    button = qt.QPushButton()
    button.clicked.connect(lambda: 1 / 0)
    button.click()
    with pytest.raises(ZeroDivisionError):
        desktop.process_events()


def test_the_editor_insists_on_slicers_order_of_calls(desktop):
    editor = slicer.qMRMLSegmentEditorWidget()
    with pytest.raises(RuntimeError, match="first"):
        editor.setSegmentationNode(slicer.vtkMRMLSegmentationNode())
    with pytest.raises(RuntimeError, match="first"):
        editor.setSourceVolumeNode(slicer.vtkMRMLScalarVolumeNode())


def test_nothing_is_left_behind(tmp_path):
    before = dict(vars(slicer)), list(sys.path)
    with Desktop(slicer.vtkMRMLScene(), tmp_path):
        assert hasattr(slicer, "app")
    assert (dict(vars(slicer)), sys.path) == before
    assert not hasattr(slicer, "app")
    names = {"qt", "ctk", "SampleData", "slicer.ScriptedLoadableModule", "HolisticConsistencyLib"}
    assert not names & set(sys.modules)
