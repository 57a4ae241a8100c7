from tools.clang_tidy import Source, make_batches, parse_command, split


def source(path, *language_flags):
    return Source(path, language_flags, ())


def test_keeps_only_the_flags_that_change_meaning():
    command = (
        "gcc -O2 -std=c++20 -fno-tree-vrp -DX=1 -iquote . -isystem external/x -c a/b.cc -o b.o"
    )
    assert parse_command(command.split(), "/base") == Source(
        "a/b.cc", ("-std=c++20",), ("-DX=1", "-iquote.", "-isystem/base/external/x")
    )


def test_programs_and_other_dialects_are_checked_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p").mkdir()
    for name in ("a", "b", "bare"):
        (tmp_path / f"p/{name}.cc").write_text("")
    (tmp_path / "p/main.cc").write_text("int main() {}\n")
    a, b, main = source("p/a.cc"), source("p/b.cc"), source("p/main.cc")
    bare = source("p/bare.cc", "-ffreestanding")
    assert make_batches([main, bare, b, a]) == [[a, b], [bare], [main]]


def test_a_split_always_makes_progress():
    a, b, c = batch = [source("a.cc"), source("b.cc"), source("c.cc")]
    error = "./{}:1:2: error: redefinition of 'x' [clang-diagnostic-error]\n"
    assert split(batch, error.format("b.cc")) == ([a, c], [b])
    assert split(batch, error.format("header.h")) == ([a], [b, c])
    assert split(batch, "".join(error.format(each.path) for each in batch)) == ([a], [b, c])
