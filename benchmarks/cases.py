"""The built-in contraction and permutation cases, and readers for lists of others."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from model import BenchmarkError, Contraction, Permutation

MAX_RANK = 16
Parsed = TypeVar("Parsed")


def parse_contraction(spec: str, extents: str) -> Contraction:
    terms = re.fullmatch(r"([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)", spec)
    if not terms:
        raise ValueError(f"{spec!r} is not a two-operand einsum such as 'ab,bc->ac'")
    if not re.fullmatch(r"[a-zA-Z]=[1-9][0-9]*(,[a-zA-Z]=[1-9][0-9]*)*", extents):
        raise ValueError(f"{extents!r} is not a list of positive extents such as 'a=4,b=8'")
    sizes = {item[0]: int(item[2:]) for item in extents.split(",")}
    labels = set("".join(terms.groups()))
    if labels != set(sizes) or len(sizes) != len(extents.split(",")):
        raise ValueError(f"{extents!r} must give one extent for each label of {spec!r}")
    if any(len(set(term)) != len(term) or len(term) > MAX_RANK for term in terms.groups()):
        raise ValueError(f"each tensor of {spec!r} must have at most {MAX_RANK} labels, all unique")
    if any(spec.count(label) < 2 for label in labels):
        raise ValueError(f"each label of {spec!r} must be on at least two tensors")
    return Contraction(spec, sizes)


def parse_permutation(shape: str, axes: str) -> Permutation:
    for text in (shape, axes):
        if not re.fullmatch(r"[0-9]+(,[0-9]+)*", text):
            raise ValueError(f"{text!r} is not a list of numbers such as '2,0,1'")
    case = Permutation(tuple(map(int, shape.split(","))), tuple(map(int, axes.split(","))))
    if 0 in case.shape or len(case.shape) > MAX_RANK:
        raise ValueError(f"shape {shape} must have at most {MAX_RANK} extents, all positive")
    if sorted(case.axes) != list(range(len(case.shape))):
        raise ValueError(f"{axes} is not a permutation of the axes of shape {shape}")
    return case


def read_table(
    path: Path, columns: tuple[str, str], parse: Callable[[str, str], Parsed]
) -> list[Parsed]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except (OSError, UnicodeDecodeError) as error:
        raise BenchmarkError(f"cannot read {path}: {error}") from error
    rows = csv.DictReader(lines, delimiter="\t", restval="")
    try:
        if not set(columns) <= set(rows.fieldnames or ()):
            raise ValueError(f"the header needs the tab-separated columns {' and '.join(columns)}")
        cases = [parse(*(row[column].replace(" ", "") for column in columns)) for row in rows]
    except (ValueError, csv.Error) as error:
        raise BenchmarkError(f"{path}, line {max(rows.line_num, 1)}: {error}") from error
    if not cases:
        raise BenchmarkError(f"{path} has no cases")
    return cases


def contractions(path: Path | None) -> list[Contraction]:
    if path:
        return read_table(path, ("einsum", "extents"), parse_contraction)
    return [
        # A large tensor times a small matrix: memory and packing set the pace.
        parse_contraction("akb,kn->nba", "a=320,b=300,k=288,n=20"),
        parse_contraction("abkc,nk->cbna", "a=72,b=60,c=80,k=72,n=28"),
        parse_contraction("akbcd,kn->dcnba", "a=40,b=28,c=28,d=32,k=30,n=24"),
        # A short sum into a large, scattered output, as in coupled-cluster triples.
        parse_contraction("akbc,defk->fcebda", "a=24,b=16,c=18,d=16,e=18,f=16,k=22"),
        parse_contraction("abkc,dkef->cfbead", "a=18,b=16,c=20,d=24,e=16,f=14,k=28"),
        # A change of basis along one index.
        parse_contraction("nk,abck->abcn", "a=60,b=64,c=56,k=80,n=80"),
        parse_contraction("nk,abkc->abnc", "a=60,b=56,c=80,k=72,n=72"),
        parse_contraction("nk,akbc->anbc", "a=56,b=60,c=80,k=72,n=72"),
        # Large enough every way for arithmetic to set the pace.
        parse_contraction("kla,nlk->na", "a=240,k=200,l=180,n=232"),
        parse_contraction("bka,kn->bna", "a=224,b=200,k=216,n=208"),
        parse_contraction("ka,nk->na", "a=1300,k=1260,n=1220"),
        parse_contraction("kalb,lckd->dcab", "a=34,b=40,c=34,d=36,k=38,l=34"),
    ]


def permutations(path: Path | None) -> list[Permutation]:
    if path:
        return read_table(path, ("shape_rowmajor", "axes_rowmajor"), parse_permutation)
    # About 128 MB each, to outgrow the caches. Some keep the innermost axis and most move it.
    return [
        parse_permutation("5800,5600", "1,0"),
        parse_permutation("1024,32768", "1,0"),
        parse_permutation("320,330,304", "1,0,2"),
        parse_permutation("90,300,1200", "0,2,1"),
        parse_permutation("336,290,328", "2,1,0"),
        parse_permutation("80,70,88,64", "2,1,0,3"),
        parse_permutation("64,160,56,56", "0,2,3,1"),
        parse_permutation("80,66,14,432", "3,2,1,0"),
        parse_permutation("40,26,30,44,24", "3,1,0,2,4"),
        parse_permutation("26,40,30,26,40", "4,2,0,3,1"),
        parse_permutation("14,18,28,14,20,16", "3,0,4,2,1,5"),
        parse_permutation("24,14,18,14,12,32", "5,4,3,2,1,0"),
    ]
