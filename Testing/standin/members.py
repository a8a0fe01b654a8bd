"""All that the stand-in offers. test_members.py holds it against Slicer's real API.

To use something new in the module, add it here.
"""


class Members:
    """Each argument is a string of names. A property hides the method of the same name."""

    def __init__(
        self, base=None, *, properties="", read_only="", methods="", static="", signals="", enums=""
    ):
        self.base = base
        self.properties = properties.split()
        self.read_only = read_only.split()
        self.methods = methods.split()
        self.static = static.split()
        self.signals = signals.split()
        self.enums = enums.split()


CLASSES = {
    "qt.Qt": Members(
        enums="""AlignCenter AlignLeft AlignRight AlignVCenter LeftArrow PlainText RightArrow
            TextSelectableByMouse"""
    ),
    "qt.QColor": Members(),
    "qt.QFont": Members(methods="pointSizeF setBold setPointSizeF"),
    "qt.QFontMetrics": Members(methods="height"),
    "qt.QIcon": Members(),
    "qt.QKeySequence": Members(),
    "qt.QPixmap": Members(methods="fill"),
    "qt.QSize": Members(methods="height"),
    "qt.QSizePolicy": Members(enums="Expanding Fixed Ignored"),
    "qt.QTableWidgetItem": Members(
        methods="setIcon setSelected setText setTextAlignment setToolTip text"
    ),
    "qt.QObject": Members(methods="blockSignals connect deleteLater inherits setObjectName"),
    "qt.QApplication": Members("qt.QObject", static="clipboard focusWidget"),
    "qt.QClipboard": Members("qt.QObject", methods="setText"),
    "qt.QShortcut": Members(
        "qt.QObject", methods="setAutoRepeat setEnabled", signals="activated()"
    ),
    "qt.QSettings": Members("qt.QObject", methods="setValue value"),
    "qt.QTimer": Members(
        "qt.QObject", methods="isActive setInterval start stop", signals="timeout()"
    ),
    "qt.QLayout": Members("qt.QObject", methods="addWidget setContentsMargins setSpacing"),
    "qt.QBoxLayout": Members("qt.QLayout", methods="addStretch"),
    "qt.QHBoxLayout": Members("qt.QBoxLayout"),
    "qt.QVBoxLayout": Members("qt.QBoxLayout"),
    "qt.QFormLayout": Members(
        "qt.QLayout", methods="addRow setFieldGrowthPolicy", enums="AllNonFixedFieldsGrow"
    ),
    "qt.QGridLayout": Members(
        "qt.QLayout", methods="setColumnStretch setRowMinimumHeight setVerticalSpacing"
    ),
    "qt.QWidget": Members(
        "qt.QObject",
        properties="font toolTip",
        read_only="sizeHint",
        methods="""clearFocus fontMetrics layout setAccessibleName setEnabled setFixedHeight
            setFont setMaximumWidth setMinimumHeight setMinimumWidth setSizePolicy setStyleSheet
            setToolTip setVisible parentWidget""",
    ),
    "qt.QScrollBar": Members("qt.QWidget", methods="setValue"),
    "qt.QScrollArea": Members("qt.QFrame", methods="verticalScrollBar"),
    "qt.QFrame": Members("qt.QWidget", read_only="frameWidth"),
    "qt.QLabel": Members(
        "qt.QFrame",
        properties="text",
        methods="setAlignment setText setTextFormat setTextInteractionFlags setWordWrap",
    ),
    "qt.QAbstractButton": Members(
        "qt.QWidget",
        properties="checked text",
        methods="click setChecked setIcon setText",
        signals="clicked(bool) pressed()",
    ),
    "qt.QCheckBox": Members("qt.QAbstractButton"),
    "qt.QPushButton": Members("qt.QAbstractButton"),
    "qt.QRadioButton": Members("qt.QAbstractButton"),
    "qt.QToolButton": Members("qt.QAbstractButton", methods="setArrowType"),
    "qt.QTabWidget": Members(
        "qt.QWidget",
        properties="currentIndex",
        methods="addTab setCurrentIndex",
        signals="currentChanged(int)",
    ),
    "qt.QComboBox": Members(
        "qt.QWidget",
        properties="currentIndex",
        read_only="currentData",
        methods="""addItem clear findData itemData setCurrentIndex setItemIcon
            setMinimumContentsLength setSizeAdjustPolicy""",
        signals="activated(int) currentIndexChanged(int)",
        enums="AdjustToMinimumContentsLengthWithIcon",
    ),
    "qt.QLineEdit": Members(
        "qt.QWidget",
        properties="text",
        methods="setPlaceholderText setText",
        signals="editingFinished() returnPressed() textEdited(QString)",
    ),
    "qt.QPlainTextEdit": Members(
        "qt.QFrame",
        properties="plainText",
        methods="setLineWrapMode setPlainText setReadOnly",
        enums="NoWrap",
    ),
    "qt.QProgressBar": Members("qt.QWidget", methods="setFormat setRange setValue"),
    "qt.QSpinBox": Members(
        "qt.QWidget", properties="value", methods="setRange setSpecialValueText"
    ),
    "qt.QAbstractItemView": Members(
        "qt.QFrame",
        methods="clearSelection scrollToTop setEditTriggers setSelectionBehavior setSelectionMode",
        enums="NoEditTriggers SelectRows SingleSelection",
    ),
    "qt.QHeaderView": Members(
        "qt.QAbstractItemView",
        properties="defaultSectionSize",
        methods="setDefaultSectionSize setHighlightSections setSectionResizeMode",
        enums="Stretch",
    ),
    "qt.QTableWidget": Members(
        "qt.QAbstractItemView",
        properties="rowCount",
        methods="""horizontalHeader horizontalHeaderItem item scrollToItem setColumnCount
            setColumnHidden setColumnWidth setHorizontalHeaderLabels setItem setRowCount
            setShowGrid setWordWrap verticalHeader""",
        signals="cellActivated(int,int) cellClicked(int,int)",
    ),
    "ctk.ctkCollapsibleButton": Members(
        "qt.QAbstractButton", properties="collapsed collapsedHeight"
    ),
    "ctk.ctkPathLineEdit": Members(
        "qt.QWidget",
        properties="currentPath filters options showHistoryButton sizeAdjustPolicy",
        signals="currentPathChanged(QString)",
        enums="AdjustToMinimumContentsLength Dirs DontResolveSymlinks Executable Files",
    ),
    "ctk.ctkSliderWidget": Members(
        "qt.QWidget",
        properties="decimals maximum minimum suffix value",
        signals="valueChanged(double)",
    ),
    "slicer.qMRMLSegmentEditorWidget": Members(
        "qt.QWidget",
        properties="""addRemoveSegmentButtonsVisible autoShowSourceVolumeNode
            maximumNumberOfUndoStates segmentationNodeSelectorVisible
            sourceVolumeNodeSelectorVisible specifyGeometryButtonVisible
            switchToSegmentationsButtonVisible""",
        methods="""installKeyboardShortcuts removeViewObservations saveStateForUndo
            segmentationNode setActiveEffect setMRMLScene setMRMLSegmentEditorNode
            setSegmentationNode setSourceVolumeNode undo uninstallKeyboardShortcuts""",
    ),
    "slicer.qMRMLSliceView": Members("qt.QWidget", methods="renderWindow"),
    "slicer.qMRMLSliceWidget": Members("qt.QWidget", methods="sliceView"),
    "slicer.qSlicerLayoutManager": Members("qt.QObject", methods="sliceViewNames sliceWidget"),
    "slicer.qSlicerApplication": Members(
        "qt.QObject",
        properties="defaultScenePath",
        read_only="applicationVersion revision",
        methods="layoutManager processEvents",
        signals="startupCompleted()",
    ),
    "slicer.qSlicerScriptedLoadableModule": Members(
        "qt.QObject",
        properties="acknowledgementText categories contributors dependencies helpText title",
    ),
}
