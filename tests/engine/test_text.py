import pytest

from engine.text import decode

ROWS = "".join(f"{row / 50},1.234,5.678\n" for row in range(500))


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        *(("Défaut près du poste", name) for name in ("cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le")),
        *((words, "cp1252") for words in ("Störung am Regler", "Tensión", "it’s fine", "20 °C", "Zeit (µs)")),
        ("Napięcie Łódź", "cp1250"),
        ("Ток линии", "cp1251"),
        ("A相电压", "gb18030"),
        ("plain", "utf-8-sig"),
    ],
)
def test_a_few_words_among_many_numbers_come_back(words, encoding):
    text = f"time,note\n{ROWS}3,{words}\n{ROWS}"
    assert decode(text.encode(encoding)) == text
