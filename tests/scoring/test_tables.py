import math
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from malaria_bench import InputError
from malaria_bench.formats.tables import read_table
from tests.scoring.cases import save

COLUMNS = {"sample": ("sample_id", "patient"), "density": ("parasitemia",)}


def densities(*cells, separator=";"):
    lines = [f'"p{number}"{separator}"{cell}"' for number, cell in enumerate(cells)]
    text = "\n".join([f"sample_id{separator}parasitemia", *lines])
    return read_table(save("table.csv", text), COLUMNS).numbers("density").tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "12.000"], [1234.5, 12000]),
        (["1,234.5", "12,000"], [1234.5, 12000]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["0.125", "1.234"], [0.125, 1.234]),
        (["1\xa0234", "1'234'567", "1,234,567", "−3"], [1234, 1234567, 1234567, -3]),
        (["0.5", "0,25", "1E3"], [0.5, 0.25, 1000]),
    ],
)
def test_numbers_follow_the_tables_decimal_mark(cells, expected):
    assert densities(*cells) == expected


@pytest.mark.parametrize(("cell", "separator"), [("12,000", ","), ("12,000", ";"), ("12.000", ";")])
def test_a_number_that_could_be_either_is_refused(cell, separator):
    with pytest.raises(InputError, match=r"line 3.*decimal mark or a thousands separator"):
        densities("5", cell, separator=separator)


def test_blanks_are_nan():
    assert all(map(math.isnan, densities("", "NA", "n/a")))


@given(st.lists(st.floats(-1e9, 1e9)), st.sampled_from(",;\t|"), st.sampled_from(".,"))
def test_any_number_survives_any_separator_and_mark(numbers, separator, mark):
    numbers = [0.5, *numbers]
    assert densities(*(str(each).replace(".", mark) for each in numbers), separator=separator) == numbers


def test_titles_comments_and_repeated_headers_are_passed_over_in_a_zip_too():
    text = "Ward 3; 2024\n\nPatient; Parasitemia (/µL)\n a ;5\n;\n# checked\nPatient; Parasitemia (/µL)\nb\n"
    with zipfile.ZipFile("raw.zip", "w") as archive:
        archive.writestr("table.csv", text)
    table = read_table(zipfile.Path("raw.zip", "table.csv"), COLUMNS, ["sample"])
    assert (table.text("sample"), table.lines) == (["a", "b"], [4, 8])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("a,5\nb,6\n", "no sample column"),
        ("patient,Patient\na,b\n", "two columns named"),
        ('patient,note\na,"odd\nb,fine\n', "quotation"),
    ],
)
def test_a_table_without_one_clear_column_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(save("table.csv", text), COLUMNS, ["sample"])
