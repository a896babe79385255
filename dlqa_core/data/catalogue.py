"""The catalogue lists the tables that dlqa knows by name.

All but `arrests` and `abalone` are those of Du and Chen (2024). Race is white or other, and three bands of age are cut
at 25 and 65. The positive class is the unfavourable one in `compas`, `credit`, `crime` and `diabetes`. OULAD has no
column of race and the rows of `crime` are towns, so their sensitive columns differ from the paper's. COMPAS, Law
School and the Dutch census have no clear licence to redistribute, and the raw COMPAS file names real people.
"""

import math

import pandas as pd

from dlqa_core.data import headers
from dlqa_core.data.declaration import Dataset, Members, Partition, RawFile, Roles, cut_at
from dlqa_core.data.spreadsheet import credit_csv

_UCI = "https://archive.ics.uci.edu/static/public"
_LE_QUY = "https://raw.githubusercontent.com/tailequy/fairness_dataset/main"
_CC_BY = "CC BY 4.0"

_AGE_BANDS: dict[str, Members] = {
    "<25": pd.Interval(-math.inf, 25, closed="neither"),
    "25-65": pd.Interval(25, 65, closed="both"),
    ">65": pd.Interval(65, math.inf),
}


def _against_rest(name: str, word: str, *values: object, rest: str = "other") -> Partition:
    """Divide a column in two: the group `word`, which has `values` or else `word` itself, and all the rest."""
    return Partition(name, {rest: None, word: values or (word,)})


def _between(names: tuple[str, ...], first: str, last: str) -> tuple[str, ...]:
    """Return the names from `first` to `last`, both included."""
    return names[names.index(first) : names.index(last) + 1]


_DATASETS = (
    Dataset(
        name="arrests",
        summary="5,226 arrests, and whether the person was `released`.",
        credit="Friendly, from Toronto Star data; shipped with scikit-lego",
        licence="see scikit-lego",
        files=(
            RawFile(
                "arrests.zip", "b795af23d2704da70cc4b265e1700c69faa03659283091f01e74c3ea1f813c6d", package="sklego"
            ),
        ),
        roles=Roles(
            label=_against_rest("released", "Yes", rest="No"), sensitive=(Partition("colour"), Partition("sex"))
        ),
    ),
    Dataset(
        name="abalone",
        summary="4,177 abalones, and whether they are old, with 10 `rings` or more.",
        credit="Nash, Sellers, Talbot, Cawthorn and Ford (1994), UCI; shipped with scikit-lego",
        licence=_CC_BY,
        files=(
            RawFile(
                "abalone.zip", "ffa124af26414bfd9d9a8bf691a48e0c9c3e34967b7552dc39b7db0e5dcf21bd", package="sklego"
            ),
        ),
        roles=Roles(
            label=Partition("rings", {"<10": None, ">=10": pd.Interval(10, math.inf, closed="left")}),
            sensitive=(Partition("sex"),),
            label_bias_range=(0.33, 0.67),
        ),
    ),
    Dataset(
        name="adult",
        summary=(
            "45,222 people, and whether their `income` is over 50K. Incomplete rows and the sampling weight are "
            "left out."
        ),
        credit="Becker and Kohavi (1996), UCI",
        licence=_CC_BY,
        files=(
            RawFile(
                "adult.data", "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d", f"{_UCI}/2/adult.zip"
            ),
            RawFile(
                "adult.test", "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05", f"{_UCI}/2/adult.zip"
            ),
        ),
        columns=headers.ADULT,
        comment="|",
        drop=("fnlwgt",),  # a sampling weight
        roles=Roles(
            label=_against_rest("income", ">50K", ">50K", ">50K.", rest="<=50K"),
            sensitive=(Partition("sex"), _against_rest("race", "White"), Partition("age", _AGE_BANDS)),
        ),
    ),
    Dataset(
        name="bank",
        summary=(
            "45,211 calls, and whether the client subscribed (`y`). `duration`, which is known only after the "
            "call, is left out."
        ),
        credit="Moro, Laureano and Cortez (2011), UCI",
        licence=_CC_BY,
        files=(
            RawFile(
                "bank-full.csv",
                "d1513ec63b385506f7cfce9f2c5caa9fe99e7ba4e8c3fa264b3aaf0f849ed32d",
                f"{_UCI}/222/bank+marketing.zip",
            ),
        ),
        separator=";",
        drop=("duration",),  # known only after the call
        roles=Roles(
            label=_against_rest("y", "yes", rest="no"),
            sensitive=(Partition("age", _AGE_BANDS), _against_rest("marital", "married")),
            label_bias_range=(0.125, 0.875),
        ),
    ),
    Dataset(
        name="compas",
        summary=(
            "6,172 defendants, and `two_year_recid`. Rows that ProPublica's filter removes are left out, as are "
            "names, dates, scores and later offences."
        ),
        credit="Angwin, Larson, Mattu and Kirchner (2016), ProPublica",
        licence="not stated",
        files=(
            RawFile(
                "compas-scores-two-years.csv",
                "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
                "https://raw.githubusercontent.com/propublica/compas-analysis/master/compas-scores-two-years.csv",
            ),
        ),
        where="-30 <= days_b_screening_arrest <= 30 and is_recid != -1 and c_charge_degree != 'O'",
        # The other columns name real people, leak the label, or are COMPAS's own predictions.
        keep=(
            *("sex", "age", "race", "juv_fel_count", "juv_misd_count", "juv_other_count"),
            *("priors_count", "c_charge_degree", "two_year_recid"),
        ),
        roles=Roles(
            label=_against_rest("two_year_recid", "1", 1, rest="0"),
            sensitive=(Partition("sex"), _against_rest("race", "Caucasian")),
            label_bias_range=(0.33, 0.67),
        ),
    ),
    Dataset(
        name="credit",
        summary="30,000 clients, and whether they default next month. `ID` is left out.",
        credit="Yeh and Lien (2009), UCI",
        licence=_CC_BY,
        files=(
            RawFile(
                "UCI_Credit_Card.csv",
                "a0f0ab49d6326671d6cd83be5c88dcf18007025fe9a53ecd699119c871176ca1",
                f"{_UCI}/350/default+of+credit+card+clients.zip",
                member="default of credit card clients.xls",
                convert=credit_csv,
            ),
        ),
        drop=("ID",),
        roles=Roles(
            label=_against_rest("default.payment.next.month", "1", 1, rest="0"),
            sensitive=(
                Partition("SEX", {"male": (1,), "female": (2,)}),
                _against_rest("MARRIAGE", "married", 1),
                Partition("EDUCATION", {"university": (2,), "high school": (3,), "other": None}),
            ),
        ),
    ),
    Dataset(
        name="crime",
        summary=(
            "1,994 towns, and whether violent crime is above the median. Towns with no label, names, columns with"
            " gaps and other crime counts are left out. `racepctblack` is cut at 6%."
        ),
        credit="Redmond (2011), UCI",
        licence=_CC_BY,
        files=(
            RawFile(
                "CommViolPredUnnormalizedData.txt",
                "a2359cfb8154c24f49c7cc64cfea01d9b5c33b9edcf48840a62f8fdcb3e1666f",
                f"{_UCI}/211/communities+and+crime+unnormalized.zip",
            ),
        ),
        columns=headers.CRIME,
        drop=(
            *_between(headers.CRIME, "communityname", "fold"),
            # Police figures, which most towns lack, and one column with a gap.
            *_between(headers.CRIME, "LemasSwornFT", "PolicAveOTWorked"),
            *_between(headers.CRIME, "PolicCars", "LemasGangUnitDeploy"),
            *("PolicBudgPerPop", "OtherPerCap"),
            # Counts of crimes, which leak the label.
            *_between(headers.CRIME, "murders", "arsonsPerPop"),
            "nonViolPerPop",
        ),
        roles=Roles(
            label=cut_at("ViolentCrimesPerPop", [374.06]),  # the median
            sensitive=(cut_at("racepctblack", [6]),),
        ),
    ),
    Dataset(
        name="diabetes",
        summary=(
            "45,715 readmitted patients, and whether that was within 30 days. Incomplete rows, identifiers and "
            "three mostly empty columns are left out."
        ),
        credit="Clore, Cios, DeShazo and Strack (2014), UCI",
        licence=_CC_BY,
        files=(
            RawFile(
                "diabetic_data.csv",
                "0689e7ec031237dc63031b938805c48377748761a3b26acab621567afa24df97",
                f"{_UCI}/296/diabetes+130-us+hospitals+for+years+1999-2008.zip",
            ),
        ),
        where="readmitted != 'NO'",
        drop=("encounter_id", "patient_nbr", "weight", "payer_code", "medical_specialty"),
        roles=Roles(
            label=_against_rest("readmitted", "<30", rest=">30"),
            sensitive=(_against_rest("race", "Caucasian"),),
            categorical=("admission_type_id", "discharge_disposition_id", "admission_source_id"),
        ),
    ),
    Dataset(
        name="dutch",
        summary="60,420 people, and whether their `occupation` is of a high level.",
        credit="Statistics Netherlands and Minnesota Population Center (2001), via Le Quy et al. (2022)",
        licence="no open licence stated",
        files=(
            RawFile(
                "dutch_census_2001.arff",
                "0e7e3f32668919c239db820f625815e1ea834c71402cdea595e03ef08c8616ef",
                f"{_LE_QUY}/Dutch_census/dutch_census_2001.arff",
            ),
        ),
        columns=headers.DUTCH,
        comment="@",
        roles=Roles(
            label=_against_rest("occupation", "2_1", rest="5_4_9"),
            sensitive=(Partition("sex", {"male": (1,), "female": (2,)}),),
            categorical=headers.DUTCH,
        ),
    ),
    Dataset(
        name="german",
        summary=(
            "1,000 applicants, and whether their `credit_risk` is good. `sex` is derived from "
            "`personal_status_sex`, which is left out. `age` is cut at 25."
        ),
        credit="Hofmann (1994), UCI",
        licence=_CC_BY,
        files=(
            RawFile(
                "german.data",
                "b21f3d81db8071257d5ff1deaeba1fd4303b62712e6fcc9715c7a86202cb5871",
                f"{_UCI}/144/statlog+german+credit+data.zip",
            ),
        ),
        separator=" ",
        columns=headers.GERMAN,
        roles=Roles(
            label=_against_rest("credit_risk", "good", 1, rest="bad"),
            sensitive=(
                Partition("sex", {"female": ("A92",), "male": None}, source="personal_status_sex"),
                cut_at("age", [25]),
            ),
            label_bias_range=(0.33, 0.67),
        ),
    ),
    Dataset(
        name="kdd",
        summary=(
            "284,556 people, and whether their `income` is over 50,000. Incomplete rows, the sampling weight and "
            "the columns on migration are left out."
        ),
        credit="US Census Bureau, donated by Lane and Kohavi (2000), UCI",
        licence=_CC_BY,
        files=(
            RawFile(
                "census-income.data",
                "3676a81db7d3528f3f8b9f3c699d0f0aa28db45e6e994fa0b8ed38327539ee86",
                f"{_UCI}/117/census+income+kdd.zip",
            ),
            RawFile(
                "census-income.test",
                "98402b1ab879573d0a7f38a699a40258080e25e33d3401e7bf9c96d3fa0fab8c",
                f"{_UCI}/117/census+income+kdd.zip",
            ),
        ),
        columns=headers.KDD,
        missing=("?", "NA"),
        drop=("instance_weight", *(name for name in headers.KDD if name.startswith("migration_"))),
        roles=Roles(
            label=_against_rest("income", "50000+", "50000+.", rest="- 50000"),
            sensitive=(Partition("sex"), _against_rest("race", "White")),
            categorical=("detailed_industry_recode", "detailed_occupation_recode"),
            label_bias_range=(0.05, 0.95),
        ),
    ),
    Dataset(
        name="law",
        summary="20,798 students, and `pass_bar`.",
        credit="Wightman (1998), LSAC, via Le Quy et al. (2022)",
        licence="not stated",
        files=(
            RawFile(
                "law_school_clean.csv",
                "23c1b173f3480beb7afc4957b107a9917dfc4a8dc9d87ea6034ec35222152452",
                f"{_LE_QUY}/experiments/data/law_school_clean.csv",
            ),
        ),
        roles=Roles(
            label=_against_rest("pass_bar", "1", 1, rest="0"),
            sensitive=(Partition("male"), Partition("race")),
            label_bias_range=(0.1, 0.9),
        ),
    ),
    Dataset(
        name="oulad",
        summary=(
            "21,562 students, and whether they passed. Incomplete rows, students who withdrew and `id_student` "
            "are left out."
        ),
        credit="Kuzilek, Hlosta and Zdrahal (2017), The Open University",
        licence=_CC_BY,
        files=(
            RawFile(
                "studentInfo.csv",
                "7e6f3e474a5eee00639d2a414a6c7e928745823c2d2c2563ca1780145f99b0d6",
                "https://analyse.kmi.open.ac.uk/open_dataset/download",
            ),
        ),
        where="final_result != 'Withdrawn'",
        drop=("id_student",),
        roles=Roles(
            label=_against_rest("final_result", "Pass", "Pass", "Distinction", rest="Fail"),
            sensitive=(Partition("gender"),),
        ),
    ),
    Dataset(
        name="student",
        summary=(
            "649 pupils, and whether their final grade `G3` is 10 or more. Earlier grades are left out. `age` is "
            "cut at 18."
        ),
        credit="Cortez and Silva (2008), UCI",
        licence=_CC_BY,
        files=(
            RawFile(
                "student-por.csv",
                "a7594a11d7771c0efe1a740824e0e833da9c4cad07c39a9766a874575563fb3f",
                f"{_UCI}/320/student+performance.zip",
            ),
        ),
        separator=";",
        drop=("G1", "G2"),  # earlier grades of the same course
        roles=Roles(label=cut_at("G3", [9]), sensitive=(Partition("sex"), cut_at("age", [18]))),
    ),
)

CATALOGUE = {dataset.name: dataset for dataset in _DATASETS}
