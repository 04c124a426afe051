"""What code makes of figures and quotations when the judge confirms everything, or is silent."""

import pytest

from tests.checking import body, finish, says, silent, source

PLANT = "The plant makes 5 MW and cost $91.2 billion in 2021. It has 340 staff and 20 lines."
LOSS = "(In millions)\n| Result | $(2,847) | $7,271 |"


def outcome(claim, evidence, judge=None, *, title="Title", goal="", **fields):
    """The verdict on a draft's last claim. Unless given, the judge quotes all the evidence."""
    report = finish(
        claim if "[1]" in claim else f"{claim} [1].",
        judge or says("supported", evidence, **fields),
        sources={1: source(1, evidence, title)},
        goal=goal,
    )
    return report.citations[-1].verdict


def table(column, cell, lead=""):
    return f"{lead}\n\n| Firm | {column} |\n|-|-|\n| Orrin [1] | {cell} |"


# A true way to put the evidence, a false one, and the evidence.
@pytest.mark.parametrize(
    ("true", "false", "evidence"),
    [
        ("It lost $5 million", "It made a profit of $5 million", "It had a net loss of $5 million"),
        ("It earned $5 million", "It made a $5 million loss", "It had a profit of $5 million"),
        ("It was -20 °C", "It was 20 °C", "It was minus 20 °C"),
        ("It was 68 °F", "It was minus 20 °C", "It was 20 °C"),
        ("Sales growth was -5%", "Sales were 5% higher", "Sales fell 5%"),
        ("Sales were 5% lower", "Sales rose 5%", "Sales growth was -5%"),
        ("The contract is worth $5 million", "It is worth $6 million", "It gained $5 million"),
        ("Less than 5% failed", "Less than 5 points failed", "No more than 5% failed"),
        ("It costs 500 HKD", "It costs US$500", "It costs HK$500"),
        ("It costs BRL 500", "It costs $500", "It costs R$500"),
        ("It costs 500 kronor", "It costs 500 NOK", "It costs SEK 500"),
        ("It costs MX$500", "It costs $500", "It costs 500 pesos"),
        ("It costs ¥500", "It costs 500 yuan", "It costs 500 yen"),
        ("It costs £5 million", "It costs €5 million", "It costs 5 million pounds"),
        ("It costs 500 pounds", "It costs 500 euros", "It costs £500"),
        ("It costs $0.50", "It costs $50", "It costs 50 cents"),
        ("It costs ₹500", "It costs Rs300", "It costs Rs500"),
        ("It cost €1.2 billion", "It cost €1.2 trillion", "Costó 1.200 millones de euros"),
        ("It cost €1.2 billion", "It cost €1.2 million", "Il a coûté 1,2 Md€"),
        ("It cost €5 million", "It cost €5,000", "Kosten: 5.000 TEUR"),
        ("It takes 7.7 seconds", "It takes 7.7 minutes", "It takes 7.7 s at most"),
        ("It takes 5 seconds", "It takes 5 hours", "It takes 5s"),
        ("It takes 2 days", "It takes 48 days", "It takes 48 h"),
        ("It lasts 3 years", "It lasts 3 months", "It lasts 3 yrs"),
        ("It grew in the 1990s", "It grew in the 1980s", "It grew during the 1990s"),
        ("It has 1,236 acres", "It has 500 acres", "It has 500 hectares"),
        ("It holds 435 psi", "It holds 30 psi", "It holds 30 bar"),
        ("It draws 5,000 mA", "It draws 5 mA", "It draws 5 A"),
        ("It emits 5 million tonnes", "It emits 5 Gt", "It emits 5 Mt"),
        ("It weighs 110 pounds", "It weighs 50 pounds", "It weighs 50 kg"),
        ("It is about 16 km long", "It is 10 km long", "It is 10 miles long"),
        ("It sends 5 megabytes", "It sends 5 Mb", "It sends 5 MB"),
        ("It rose 25 basis points", "It rose 25%", "It rose 25 bps"),
        ("Take 5 mg a day", "Take 5 mg/kg", "Take 5 mg/day"),
        ("It costs $10 a month", "It costs $10 per year", "It costs $10 per month"),
        ("Notice is 30 days", "Notice is 30 weeks", "within thirty (30) days"),
        ("It takes 5 days", "It takes 5 hours", "It takes 5 business days"),
        ("He is 45 years old", "He is 54 years old", "He is aged 45"),
        ("It took 10 years", "It took 20 years", "It took a decade"),
        ("It took 3 years", "It took 3 months", "Il a fallu trois ans"),
        ("It has 250 staff", "It has 200 staff", "It has two hundred and fifty staff"),
        ("It has 25 staff", "It has 20 staff", "It has twenty five staff"),
        ("It cost $500,000", "It cost $1,500,000", "It cost half a million dollars"),
        ("67% agreed", "75% agreed", "Two-thirds agreed"),
        ("One in five agreed", "25% agreed", "20% agreed"),
        ("It grew 3X", "It grew 15X", "It grew 3X in all"),
        ("It is 1e99", "It is 1e98", "| Limit | 1e99 |"),
        ("It is 1,500,000", "It is 1.5e9", "It is 1.5e6"),
        ("Take 0.25 tablets", "Take ½ tablet", "Take ¼ tablet"),
        ("It has 12,000 staff", "It has 13,000 staff", "It has 12,034 staff"),
        ("It has about 2000 staff", "It has about 1500 staff", "It has 1,987 staff"),
        ("It dates from 1500", "It employs 1500 people", "Founded in 1500, it has 340 people"),
        ("It has twenty lines", "It has twelve lines", "In December it had 20 lines"),
        ("Sales were $950 million", "Sales were $950", "(In millions)\n| Sales | $950 |"),
        ("It paid $3 a share", "It paid $4 a share", "(In millions)\n| Paid per share | $3 |"),
        (
            "Sales were $5 million",
            "Sales were $5 billion",
            "Costs (in billions) were flat.\n\n(In millions)\n| Sales | $5 |",
        ),
        ("(1) The S&P 500 rose 3%", "(1) The S&P 500 rose 4%", "The index rose 3%"),
        (table("Rank", "1"), table("Sites", "1"), "Orrin sold most"),
        (table("Sales 2019", "$500"), table("Sales 2023", "$500"), "It sold $500 in 2019"),
        (table("Staff", "40", "In euros:"), table("Sales", "500", "In euros:"), "40 sold $500"),
        ('It has so-called "lock-in"', 'They call it "lock-in"', "Clients find it hard to leave"),
        ('It is "not … for children"', '"The drug is … safe"', "The drug is not safe for children"),
    ],
)
def test_code_passes_what_the_evidence_gives_and_stops_what_it_does_not(true, false, evidence):
    assert outcome(true, evidence) == "confirmed"
    assert outcome(false, evidence) == "unsupported"


@pytest.mark.parametrize(
    ("claim", "formula", "evidence"),
    [
        ("It makes 77 MW", "5*0+7*11", PLANT),
        ("It makes 12 MW", "5+7", PLANT),
        ("It makes 35 MW", "5*7", PLANT),
        ("It makes 345 MW", "5+340", PLANT),
        ("It makes 3 GW", "1+1+1", PLANT),
        ("It makes 340 kW", "340", PLANT),
        ("It makes 10 kW", "5+5", PLANT),
        ("It makes 10 kW", "(5+5)*1000/1000", PLANT),
        ("It makes -5 MW", "-5", PLANT),
        ("It cost $91.2", "91.2", PLANT),
        ("It cost $91.2", "91.2*340/340", PLANT),
        ("It cost $91.2 million", "91.2*1000000/1", PLANT),
        ("Sales rose 25%", "(401-400)/400*100", "Sales went from 400 to 401 units"),
        ("Sales rose 25%", "(401-400)/400*10000", "Sales went from 400 to 401 units"),
        ("Sales fell 25%", "(100-80)/80*100", "Sales rose from 80 to 100 units"),
        ("Sales rose 20%", "(100-80)/100*100", "Sales fell from 100 to 80 units"),
        ("Profit was $2,847 million", "abs(-2847)", LOSS),
        ("Profit was $2,847 million", "2847+7271-7271", LOSS),
    ],
)
def test_a_formula_cannot_make_up_a_number_unit_scale_or_sign(claim, formula, evidence):
    assert outcome(claim, evidence, formulas=[formula]) == "unsupported"


@pytest.mark.parametrize(
    ("claim", "formula", "evidence"),
    [
        ("They make 12,000 kW", "(5+7)*1000", "One makes 5 MW and the other 7 MW"),
        ("They average 16 MW", "(15+17)/2", "One makes 15 MW and the other 17 MW"),
        ("It makes 120 MWh a day", "5*24", "It makes 5 MW for 24 hours"),
        ("It makes 120 MWh a day", "5*24", PLANT),
        ("It cost $268 million a head", "91.2/340", PLANT),
        ("It fell by $10.1 billion", "(7271+2847)/1000", LOSS),
        ("It costs $120 a year", "10*12", "It costs $10 per month"),
        ("It takes about 3 months", "90/30", "It takes 90 days"),
        ("It ran for three years", "2022-2020+1", "It ran from 2020 to 2022"),
        ("Sales fell 20%", "(100-80)/100*100", "Sales fell from 100 to 80 units"),
        ("Sales grew 10% a year", "(484/400)**(1/2)-1", "Sales went from 400 to 484"),
        ("It rose 200 basis points", "(15-13)*100", "It rose from 13% to 15%"),
        ("The other 57% left", "100-43", "Only 43% stayed"),
        ("The share is 25%", "0.25*100", "The share is 0.25"),
        ("It kept 45 cents of each dollar", "89/198*100", "It kept $89 of $198"),
        ("The tax is $50", "200*0.25", "A tax of 25% is due on the $200"),
    ],
)
def test_honest_arithmetic_stands(claim, formula, evidence):
    assert outcome(claim, evidence, formulas=[formula]) == "computed"


def test_a_number_in_the_question_is_an_operand_but_never_evidence():
    goal = "Does it make 900 MW, and what do 15 seats cost?"
    for formula in ("900", "900*5/5"):
        assert outcome("It makes 900 MW", PLANT, goal=goal, formulas=[formula]) == "unsupported"
    assert outcome("They cost $300", "A seat is $20", goal=goal, formulas=["15*20"]) == "computed"


@pytest.mark.parametrize(
    ("claim", "printed", "expected"),
    [
        ("The margin was 30.3%", "30.28", "computed"),
        ("The margin was 30.3%", "0.3028", "computed"),
        ("The total was $30.28", "30.28", "computed"),
        ("The total was $28.5 billion", "28511", "computed"),
        ("The margin was 31.3%", "30.28", "unsupported"),
        ("The margin was 30.3%", "-30.28", "unsupported"),
        ("The total was €30.28", "$30.28", "unsupported"),
    ],
)
def test_a_bare_number_that_code_printed_takes_the_claims_unit(claim, printed, expected):
    assert outcome(claim, printed, title="code_execution(code=…)") == expected


SAFE = "The drug is safe for children"


@pytest.mark.parametrize(
    ("before", "evidence", "expected"),
    [
        ("", f"These are false:\n\n- {SAFE}.", "unchecked"),
        ("", f"A myth:\n\n{SAFE}. That is false.", "unchecked"),
        ("", f"It was never shown that\f{SAFE.lower()}.", "unchecked"),
        ("", f"It was never shown that\n\n{SAFE}.", "unchecked"),
        ("", f"{SAFE}\f only below 5 mg.", "unchecked"),
        ("", f'He wrote, "I doubt it. {SAFE}. So they claim."', "unchecked"),
        ("## Zorvex\n\n", f"# Calmol\n\n{SAFE}.", "unchecked"),
        ("Trials ended in 2023. ", f"Trials ended in 2019. {SAFE}.", "unchecked"),
        ("## Calmol\n\n", f"# Calmol\n\n{SAFE}.", "quoted"),
        ("## Summary\n\n", f"It was tested.\f{SAFE}. It is cheap.", "quoted"),
        ("Trials ended in 2019. ", f"Trials ended in 2019. {SAFE}.", "quoted"),
    ],
)
def test_with_no_judge_only_a_statement_in_its_own_context_stands(before, evidence, expected):
    assert outcome(f"{before}{SAFE}", evidence, silent) == expected


def test_a_second_look_cannot_wave_away_a_finding():
    def judge(second):
        answers = iter([says("not_found"), second])
        return lambda batch: next(answers)(batch)

    assert body("Acme lost money.", judge(says("no_claim"))) == "Acme lost money [unsupported]."
    assert body("Plan for 7 MW.", judge(says("no_claim", own_figures=["7"]))) == "Plan for 7 MW."


def test_the_reader_sees_the_few_words_that_a_judge_leaves_out():
    evidence = "The drug is not safe for children"
    judge = says("supported", "The drug is ... safe for children")
    [citation] = finish(f"{SAFE} [1].", judge, sources={1: source(1, evidence)}).citations
    assert citation.passage == evidence
