"""All that the stand-in offers. test_members.py holds it against Slicer's real API.

To use something new in the module, add it here.
"""


class Members:
    """Each argument is a string of names. A property hides the method of the same name."""

    def __init__(self, base=None, *, properties="", read_only="", methods="", signals="", enums=""):
        self.base = base
        self.properties = properties.split()
        self.read_only = read_only.split()
        self.methods = methods.split()
        self.signals = signals.split()
        self.enums = enums.split()


CLASSES = {
    "qt.Qt": Members(
        enums="AlignCenter AlignLeft AlignRight AlignVCenter PlainText TextSelectableByMouse"
    ),
    "qt.QColor": Members(),
    "qt.QFont": Members(methods="pointSizeF setBold setPointSizeF"),
    "qt.QFontMetrics": Members(methods="height"),
    "qt.QIcon": Members(),
    "qt.QPixmap": Members(methods="fill"),
    "qt.QSize": Members(methods="height"),
    "qt.QSizePolicy": Members(enums="Expanding Fixed"),
    "qt.QTableWidgetItem": Members(methods="setIcon setTextAlignment"),
    "qt.QObject": Members(methods="blockSignals connect deleteLater setObjectName"),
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
        properties="font",
        read_only="sizeHint",
        methods="""fontMetrics layout setEnabled setFixedHeight setFont setMaximumWidth
            setMinimumHeight setMinimumWidth setSizePolicy setStyleSheet setToolTip setVisible""",
    ),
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
        signals="clicked(bool)",
    ),
    "qt.QCheckBox": Members("qt.QAbstractButton"),
    "qt.QPushButton": Members("qt.QAbstractButton"),
    "qt.QRadioButton": Members("qt.QAbstractButton"),
    "qt.QComboBox": Members(
        "qt.QWidget",
        properties="currentIndex",
        read_only="currentData",
        methods="""addItem clear findData itemData setCurrentIndex setMinimumContentsLength
            setSizeAdjustPolicy""",
        signals="currentIndexChanged(int)",
        enums="AdjustToMinimumContentsLengthWithIcon",
    ),
    "qt.QLineEdit": Members("qt.QWidget", properties="text", methods="setPlaceholderText setText"),
    "qt.QPlainTextEdit": Members(
        "qt.QFrame", properties="plainText", methods="setPlainText setReadOnly"
    ),
    "qt.QProgressBar": Members("qt.QWidget", methods="setValue"),
    "qt.QSpinBox": Members(
        "qt.QWidget", properties="value", methods="setRange setSpecialValueText"
    ),
    "qt.QAbstractItemView": Members(
        "qt.QFrame",
        methods="setEditTriggers setSelectionBehavior setSelectionMode",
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
        methods="""horizontalHeader horizontalHeaderItem setColumnCount setHorizontalHeaderLabels
            setItem setRowCount setShowGrid setWordWrap verticalHeader""",
        signals="cellActivated(int,int) cellClicked(int,int)",
    ),
    "ctk.ctkCollapsibleButton": Members("qt.QAbstractButton", properties="collapsed"),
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
        methods="""installKeyboardShortcuts removeViewObservations segmentationNode
            setActiveEffect setMRMLScene setMRMLSegmentEditorNode setSegmentationNode
            setSourceVolumeNode uninstallKeyboardShortcuts""",
    ),
    "slicer.qSlicerApplication": Members(
        "qt.QObject",
        properties="defaultScenePath",
        methods="processEvents",
        signals="startupCompleted()",
    ),
    "slicer.qSlicerScriptedLoadableModule": Members(
        "qt.QObject",
        properties="acknowledgementText categories contributors dependencies helpText title",
    ),
}
