"""Look-alikes of `slicer.app` and of the object that stands behind a scripted module."""

from PySide6 import QtCore

from standin.options import options


# With no main window, Slicer has no layout manager.
@options(defaultScenePath="", applicationVersion="5.12.3", revision="34627", layoutManager=None)
class qSlicerApplication(QtCore.QObject):
    startupCompleted = QtCore.Signal()

    def pauseRender(self):
        """Its views are drawn only when a test asks for a picture."""

    def resumeRender(self):
        pass

    def processEvents(self):
        QtCore.QCoreApplication.processEvents()
        # A running event loop would do this.
        QtCore.QCoreApplication.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)


@options(
    title="", categories=(), dependencies=(), contributors=(), helpText="", acknowledgementText=""
)
class qSlicerScriptedLoadableModule(QtCore.QObject):
    pass
