from bs4 import BeautifulSoup

from gptcheck import evaluate, picturing
from gptcheck.notebooks.assembling import define_answer


def pictured(name, source):
    report = evaluate(name, define_answer(name, source))
    html = picturing.failure(report.message, picturing.exhibits_of(report))
    return report, BeautifulSoup(html, "html.parser")


def test_a_failure_shows_the_marked_line_and_the_wrong_entries():
    report, page = pictured("relu", "def relu(x):\n    return x.clamp(min=1)")
    assert [mark.text for mark in page("mark")] == ["1"] and "`" not in page.text
    assert "relu, line 2" in page.text and "return x.clamp(min=1)" in page.text
    got, expected = ([span.text for span in grid("span")] for grid in page.select("[style*=grid]"))
    assert (got, expected) == (["1", "1", "1", "2"], ["0", "0", "1", "2"])
    assert report.sample.wrong == [[True, True, False, False]]
    assert len(page.select("span[style*=bold]")) == 2


def test_a_large_result_is_shown_through_a_small_window():
    source = "def sinusoidal_positions(length, d_model):\n    return torch.zeros(length, d_model)"
    sample = pictured("sinusoidal_positions", source)[0].sample
    assert len(sample.got) <= 4 and len(sample.got[0]) <= 6 and any(map(any, sample.wrong))


def test_an_entry_that_is_marked_looks_different():
    body = "0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * x + 0.044715 * x**3))"
    sample = pictured("gelu", f"def gelu(x):\n    return {body}")[0].sample
    differs = [one != other for one, other in zip(sample.got[0], sample.expected[0], strict=True)]
    assert differs == sample.wrong[0] == [True] * 4


def test_the_learners_text_stays_text():
    line = 'return x.sin() if "<img src=x onerror=alert(1)>`</div>" else x'
    _, page = pictured("relu", f"def relu(x):\n    {line}")
    assert not page("img") and line in page.text
    _, page = pictured("relu", 'def relu(x):\n    raise ValueError("<script>1</script>")')
    assert not page("script") and "<script>1</script>" in page.text
