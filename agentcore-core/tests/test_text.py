"""Files read alike in each encoding that an editor saves."""

import gzip
import random

import pytest

from agentcore.text import decode


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["", "a", '{"café": "日本語"}\r\n', "Привет, как дела? Всё хорошо.\n"])
def test_unicode_reads_alike(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "text", ["café", "São João", "Größe", "Zoë,Ångström\n", "Delivery,£25\n", "Hyvää päivää"]
)
def test_a_short_western_text_is_not_taken_for_another_code_page(text):
    assert decode(text.encode("cp1252")) == text


def test_valid_utf_8_is_never_read_as_anything_else():
    choose = random.Random(0)
    texts = ["For NVIDIA CUDA™ source.\n", "# coding: cp1252\né\n", "\x1b[31mred\x1b[0m", "%\n"]
    for _ in range(300):
        symbols = "".join(choose.choices("aY9{$\n\x07│█→✓€é漢ПÃ©😀\u0301", k=choose.randint(1, 9)))
        texts.append(symbols + " and some plain words" * choose.choice([0, 1, 200]))
    assert [decode(text.encode()) for text in texts] == texts


@pytest.mark.parametrize(
    "data",
    [
        b"\0\1\2\0" * 9,
        b"Plain words. " * 999 + b"\0",
        gzip.compress(b"Hello", mtime=0),
        random.Random(0).randbytes(200).replace(b"\0", b""),
        "Пароль меняют каждый месяц.".encode("cp1251"),
        "返品は一週間以内。".encode("cp932"),
    ],
    ids=["zeros", "late zero", "gzip", "random", "cp1251", "cp932"],
)
def test_binary_data_and_other_encodings_are_refused(data):
    with pytest.raises(UnicodeDecodeError):
        decode(data)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Siparişim nerede? Kargo çok geç geldi, değil mi?\n" * 20, "cp1254"),
        ("Teşekkürler", "cp1254"),
        ("ad,şehir\nAyşe,İstanbul\n", "cp1254"),
        ("Dziękuję", "cp1250"),
        ("imię,miasto\nPaweł,Kraków\n", "cp1250"),
        ("Děkuji, přijdu zítra.", "cp1250"),
        ("Ačiū, labas rytas", "cp1257"),
    ],
    ids=lambda value: ascii(value[:10]),
)
def test_a_code_page_that_is_close_to_windows_1252_is_not_taken_for_it(text, encoding):
    with pytest.raises(UnicodeDecodeError):
        decode(text.encode(encoding))


def test_a_text_that_fits_two_code_pages_is_refused_until_more_of_it_tells():
    menu = "item;price\nCafé crème;3,50 €\nMüsli;4,20 €\n"  # In Windows-1250 it has "crčme".
    with pytest.raises(UnicodeDecodeError):
        decode(menu.encode("cp1252"))
    menu += "Thé à la menthe;2,80 €\n"
    assert decode(menu.encode("cp1252")) == menu


def test_bad_bytes_can_be_replaced():
    assert decode("Un café, s'il vous plaît".encode()[:-2], "replace") == "Un café, s'il vous pla\ufffd"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "text", ["Hello", "a,b\n1,2\n", "Où est ma commande ?", "Привет, мир\n", "订单已发货。\n" * 3]
)
def test_utf_16_needs_no_bom(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_stray_zero_does_not_make_a_text_chinese():
    with pytest.raises(UnicodeDecodeError, match="binary data"):
        decode(b"hello\0 world")
    assert decode(b"hello\0 world", "replace") == "hello\0 world"
