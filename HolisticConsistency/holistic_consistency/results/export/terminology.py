"""SNOMED CT terms for structures' names. Every code comes from pydicom's copy of the standard."""

import re
from dataclasses import dataclass

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from holistic_consistency.images.structure import comparable_name

# pydicom's keywords. A name has one of these terms if, without its side, it is the same words.
_ANATOMY = """
    AdrenalGland Amygdala Aorta Bladder Bone BrachiocephalicTrunk BrachiocephalicVein Brain Breast
    Cerebellum Clavicle Colon CommonCarotidArtery CostalCartilage Duodenum Esophagus Femur Fibula
    Gallbladder Heart Hippocampus Humerus IliacArtery IliacVein InferiorVenaCava Kidney Liver Lung
    Mandible Pancreas ParotidGland Patella PortalVein Prostate PulmonaryArtery PulmonaryVein Rectum
    Rib Sacrum Scapula Skull SmallIntestine SpinalCord Spleen SplenicVein Sternum Stomach
    SubclavianArtery SuperiorVenaCava Thalamus Thyroid Tibia Trachea Uterus Vertebra
"""
_FINDINGS = ("Cyst", "Edema", "Lesion", "Mass", "Necrosis", "Neoplasm", "Nodule")
# Other names. Where the dictionary lacks the very part, its term is that of the whole or the kind.
_ALIASES = {
    "(anterior|posterior)hippocampus": "Hippocampus",
    "clavicula": "Clavicle",
    "costalcartilages": "CostalCartilage",
    "gluteus(maximus|medius|minimus)|iliopsoas|autochthon": "SkeletalMuscle",
    "hip": "Bone",
    "iliacvena": "IliacVein",
    "lunglowerlobe": "LowerLobeOfLung",
    "lungmiddlelobe": "MiddleLobeOfRightLung",
    "lungupperlobe": "UpperLobeOfLung",
    "oesophagus": "Esophagus",
    r"rib\d+": "Rib",
    "smallbowel": "SmallIntestine",
    "thyroidgland": "Thyroid",
    "urinarybladder": "Bladder",
    "vertebrae(s1)?": "Vertebra",
    "(kidney|liver)cyst": "Cyst",
    "(kidney|liver|lung|brain)?tumou?r": "Neoplasm",
}
_KEYWORDS = {keyword.lower(): keyword for keyword in (*_ANATOMY.split(), *_FINDINGS)}


@dataclass(frozen=True)
class Terms:
    """DICOM's segmented property: its category, its type, and the type's modifier."""

    category: Code
    kind: Code
    side: Code | None = None


def terms_for(name: str) -> Terms:
    """The generic "Tissue" for a name that we don't know: a near match could be a wrong one."""
    words = re.findall(r"[^\W_]+", name.casefold())
    sides = [word for word in words if word in ("left", "right")]
    rest = comparable_name("".join(word for word in words if word not in sides))
    sct = codes.SCT
    if (rest, sides) == ("atrialappendage", ["left"]):
        return Terms(sct.AnatomicalStructure, sct.LeftAuricularAppendage)
    keyword = _keyword(rest)
    if keyword is None:
        return Terms(sct.Tissue, sct.Tissue)
    if keyword in _FINDINGS:
        return Terms(sct.MorphologicallyAbnormalStructure, getattr(sct, keyword))
    side = getattr(sct, sides[0].title()) if len(set(sides)) == 1 else None
    return Terms(sct.AnatomicalStructure, getattr(sct, keyword), side)


def _keyword(name: str) -> str | None:
    if level := re.fullmatch(r"vertebrae?(c[1-7]|t[1-9]|t1[0-2]|l[1-5])", name):
        return f"{level[1].upper()}Vertebra"
    aliased = (keyword for pattern, keyword in _ALIASES.items() if re.fullmatch(pattern, name))
    return _KEYWORDS.get(name) or next(aliased, None)
