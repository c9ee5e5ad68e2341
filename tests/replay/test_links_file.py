import pytest

from pathlens.errors import PathlensError
from pathlens.replay import ParallelLink, load_links

TEXT = """\
[[link]]
name = "Zürich"
capacity_mbps = 10
delay_ms = 20

[[link]]
capacity_mbps = 2.5
delay_ms = 0
loss_rate = 0.01
buffer_packets = 64
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_alike_however_it_was_saved(tmp_path, encoding, newline):
    file = tmp_path / "links.toml"
    file.write_text(TEXT.replace(" = 20", " =\xa020"), encoding=encoding, newline=newline)
    assert load_links(file) == [ParallelLink("Zürich", 10, 20), ParallelLink("2", 2.5, 0, 0.01, 64)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (TEXT, "", "no list of links"),
        ("[[link]]", "[[links]]", "'links' has no meaning"),
        ("[[link]]", "[link]", "not valid TOML.*line 6"),
        ("2.5", "2,5", "not valid TOML.*line 7"),
        ("capacity_mbps = 10", "capacity = 10", "link 1 has an unknown key.*Use capacity_mbps"),
        ("delay_ms = 0", "", "link 2 needs delay_ms"),
        ("= 20", '= "20 ms"', "delay_ms of link 1 must be a number without quotes"),
        ("= 20", "= true", "must be a number"),
        ("= 20", "= nan", "must be from 0"),
        ("= 20", f"= {10**400}", "must be a number"),
        ("= 10", "= 0", "capacity_mbps of link 1 must be from"),
        ("= 64", "= 6.4", "a whole number"),
        ("= 0.01", "= 2", "For 2% write 0.02"),
        (TEXT[TEXT.rindex("[[") :], "", "number of links must be from 2"),
    ],
)
def test_a_fault_is_named_with_the_file(tmp_path, old, new, message):
    file = tmp_path / "links.toml"
    file.write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(PathlensError, match=f"links.toml.*{message}"):
        load_links(file)


def test_other_files_are_refused(samples, tmp_path):
    for file in (samples / "bursty-loss.pcap.zst", tmp_path, tmp_path / "absent.toml"):
        with pytest.raises(PathlensError, match=file.name):
            load_links(file)


def test_a_short_list_needs_no_file():
    assert load_links("100:10,2.5:25:1e-3") == [
        ParallelLink("1", 100, 10),
        ParallelLink("2", 2.5, 25, 0.001),
    ]
