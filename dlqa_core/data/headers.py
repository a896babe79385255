"""Some published files have no header, so their columns are named here."""


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


ADULT = _names("""
    age workclass fnlwgt education education-num marital-status occupation relationship race sex
    capital-gain capital-loss hours-per-week native-country income
""")

CRIME = _names("""
    communityname state countyCode communityCode fold population householdsize racepctblack racePctWhite
    racePctAsian racePctHisp agePct12t21 agePct12t29 agePct16t24 agePct65up numbUrban pctUrban medIncome
    pctWWage pctWFarmSelf pctWInvInc pctWSocSec pctWPubAsst pctWRetire medFamInc perCapInc whitePerCap
    blackPerCap indianPerCap AsianPerCap OtherPerCap HispPerCap NumUnderPov PctPopUnderPov PctLess9thGrade
    PctNotHSGrad PctBSorMore PctUnemployed PctEmploy PctEmplManu PctEmplProfServ PctOccupManu
    PctOccupMgmtProf MalePctDivorce MalePctNevMarr FemalePctDiv TotalPctDiv PersPerFam PctFam2Par
    PctKids2Par PctYoungKids2Par PctTeen2Par PctWorkMomYoungKids PctWorkMom NumKidsBornNeverMar
    PctKidsBornNeverMar NumImmig PctImmigRecent PctImmigRec5 PctImmigRec8 PctImmigRec10 PctRecentImmig
    PctRecImmig5 PctRecImmig8 PctRecImmig10 PctSpeakEnglOnly PctNotSpeakEnglWell PctLargHouseFam
    PctLargHouseOccup PersPerOccupHous PersPerOwnOccHous PersPerRentOccHous PctPersOwnOccup PctPersDenseHous
    PctHousLess3BR MedNumBR HousVacant PctHousOccup PctHousOwnOcc PctVacantBoarded PctVacMore6Mos
    MedYrHousBuilt PctHousNoPhone PctWOFullPlumb OwnOccLowQuart OwnOccMedVal OwnOccHiQuart OwnOccQrange
    RentLowQ RentMedian RentHighQ RentQrange MedRent MedRentPctHousInc MedOwnCostPctInc
    MedOwnCostPctIncNoMtg NumInShelters NumStreet PctForeignBorn PctBornSameState PctSameHouse85
    PctSameCity85 PctSameState85 LemasSwornFT LemasSwFTPerPop LemasSwFTFieldOps LemasSwFTFieldPerPop
    LemasTotalReq LemasTotReqPerPop PolicReqPerOffic PolicPerPop RacialMatchCommPol PctPolicWhite
    PctPolicBlack PctPolicHisp PctPolicAsian PctPolicMinor OfficAssgnDrugUnits NumKindsDrugsSeiz
    PolicAveOTWorked LandArea PopDens PctUsePubTrans PolicCars PolicOperBudg LemasPctPolicOnPatr
    LemasGangUnitDeploy LemasPctOfficDrugUn PolicBudgPerPop murders murdPerPop rapes rapesPerPop robberies
    robbbPerPop assaults assaultPerPop burglaries burglPerPop larcenies larcPerPop autoTheft autoTheftPerPop
    arsons arsonsPerPop ViolentCrimesPerPop nonViolPerPop
""")

DUTCH = _names("""
    sex age household_position household_size prev_residence_place citizenship country_birth edu_level
    economic_status cur_eco_activity Marital_status occupation
""")

GERMAN = _names("""
    checking_status duration credit_history purpose credit_amount savings employment_since installment_rate
    personal_status_sex other_debtors residence_since property age other_installment_plans housing
    existing_credits job people_liable telephone foreign_worker credit_risk
""")

KDD = _names("""
    age class_of_worker detailed_industry_recode detailed_occupation_recode education wage_per_hour
    enroll_in_edu_inst_last_wk marital_stat major_industry_code major_occupation_code race hispanic_origin
    sex member_of_a_labor_union reason_for_unemployment full_or_part_time_employment_stat capital_gains
    capital_losses dividends_from_stocks tax_filer_stat region_of_previous_residence
    state_of_previous_residence detailed_household_and_family_stat detailed_household_summary_in_household
    instance_weight migration_code_change_in_msa migration_code_change_in_reg migration_code_move_within_reg
    live_in_this_house_1_year_ago migration_prev_res_in_sunbelt num_persons_worked_for_employer
    family_members_under_18 country_of_birth_father country_of_birth_mother country_of_birth_self
    citizenship own_business_or_self_employed fill_inc_questionnaire_for_veterans_admin veterans_benefits
    weeks_worked_in_year year income
""")
