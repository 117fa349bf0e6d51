/* library.c: branchy, call-dense library code: SQLite parses, plans and runs some statements. */
#include <sqlite3.h>

#ifndef ROWS
#define ROWS 40
#endif
#define QUOTED(text) #text
#define DIGITS(number) QUOTED(number)

static const char statements[] =
	"CREATE TABLE orders(id INTEGER PRIMARY KEY, customer TEXT, price REAL);"
	"CREATE INDEX by_customer ON orders(customer);"
	"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < " DIGITS(
		ROWS) ")"
		      "  INSERT INTO orders SELECT i, 'customer ' || (i * 7 % 11), i * 1.25 FROM n;"
		      "SELECT customer, count(*), sum(price) FROM orders GROUP BY customer ORDER BY 3 DESC;"
		      "UPDATE orders SET price = price * 2 WHERE customer LIKE '%1';"
		      "DELETE FROM orders WHERE price > (SELECT avg(price) FROM orders);";

static int count_row(void *rows, int columns, char **values, char **names)
{
	(void)values;
	(void)names;
	*(int *)rows += columns > 0;
	return 0;
}

__attribute__((noinline)) int work(sqlite3 *database)
{
	int rows = 0;
	return sqlite3_exec(database, statements, count_row, &rows, 0) || !rows;
}

int main(void)
{
	sqlite3 *database;
	return sqlite3_open(":memory:", &database) || work(database) || sqlite3_close(database);
}
