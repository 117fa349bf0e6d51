"""The programs that the benchmarks of `step` run, at a size that they choose."""

import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent

Command = list[str | Path]


def compiled(folder: Path, name: str, *libraries: str) -> Path:
    subprocess.run(["gcc", "-O2", "-g", HERE / f"{name}.c", *libraries, "-o", folder / name],
                   check=True)
    return folder / name


def numbered_lines(path: Path, count: int) -> Path:
    path.write_text("".join(f"{n * 7919 % 1000} line {n}\n" for n in range(count)))
    return path


def sqlite(rows: int) -> Command:
    return ["sqlite3", ":memory:", f"""
        CREATE TABLE orders(id INTEGER PRIMARY KEY, customer TEXT, price REAL);
        CREATE INDEX by_customer ON orders(customer);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
          INSERT INTO orders SELECT i, 'customer ' || (i * 7919 % 10007), i * 1.25 FROM n;
        SELECT customer, count(*), sum(price) FROM orders GROUP BY 1 ORDER BY 3 DESC LIMIT 5;
        UPDATE orders SET price = price * 2 WHERE customer LIKE '%1';
        DELETE FROM orders WHERE price > (SELECT avg(price) FROM orders);
        SELECT count(*) FROM orders;"""]


def compiler(source: Path) -> Command:
    """cc1plus, without the driver and the assembler. It prints the assembly."""
    def ask(option: str) -> str:
        return subprocess.check_output(["g++", option], text=True).strip()

    return [ask("-print-prog-name=cc1plus"), "-quiet", "-imultiarch", ask("-print-multiarch"),
            "-D_GNU_SOURCE", "-O2", "-frandom-seed=1", source, "-o", "-"]
